"""The published way to a simulated likelihood, compiled with Numba, as a baseline.

From Kvam and Turner, "Reconciling similarity across models of continuous selections":
simulate 5,000 trials in Euler steps of 10 ms, then smooth them with a kernel. The smoothing
here is binned, which is the fastest form.
"""

import numba
import numpy as np
from scipy import ndimage

TRIALS, STEP = 5000, 0.01


@numba.njit(fastmath=True)
def exits(rng, start, drift, threshold, sigma, trials, step):
    """Euler trials from `start` to the sphere: the final states and the times."""
    states, times = np.zeros((trials, drift.size)) + start, np.empty(trials)
    noise = sigma * np.sqrt(step)
    for trial in range(trials):
        state, steps, squared = states[trial], 0, 0.0
        while squared < threshold**2:
            squared = 0.0
            for axis in range(drift.size):
                state[axis] += drift[axis] * step + noise * rng.standard_normal()
                squared += state[axis] ** 2
            steps += 1
        times[trial] = steps * step
    return states, times


@numba.njit(fastmath=True)
def euler_scdm(rng, factor, drift, threshold, step, count, start):
    """The published loop: a full multivariate normal a step, then the mean taken out."""
    size, root = drift.size, np.sqrt(step)
    choices, times, noise = np.empty(count, np.int32), np.empty(count), np.empty(size)
    for trial in range(count):
        state, steps = start.copy(), 0
        while state.max() < threshold:
            for row in range(size):
                noise[row] = rng.standard_normal()
            for row in range(size):
                total = 0.0
                for column in range(row + 1):
                    total += factor[row, column] * noise[column]
                state[row] += drift[row] * step + root * total
            state -= state.mean()
            steps += 1
        choices[trial], times[trial] = state.argmax(), steps * step
    return choices, times


@numba.njit(fastmath=True)
def bessel_series(zeros, weights, tau):
    """The density of the CDM's scaled time with no drift."""
    total = np.zeros(tau.size)
    for trial in range(tau.size):
        for term in range(zeros.size):
            total[trial] += weights[term] * np.exp(-(zeros[term] ** 2) * tau[trial] / 2)
    return total


def smoothed(simulated, observed, spans, modes, bins):
    """A binned Gaussian kernel estimate with Scott's bandwidth. Columns are coordinates."""
    spans = np.asarray(spans, float)
    cell = (spans[:, 1] - spans[:, 0]) / bins
    index = np.clip(((simulated - spans[:, 0]) / cell).astype(int), 0, np.array(bins) - 1)
    counts = np.bincount(np.ravel_multi_index(index.T, bins), minlength=np.prod(bins))
    bandwidth = simulated.std(0) * len(simulated) ** (-1 / (len(bins) + 4))
    density = ndimage.gaussian_filter(
        counts.reshape(bins) / (len(simulated) * cell.prod()), bandwidth / cell, mode=modes
    )
    at = ((observed - spans[:, 0]) / cell - 0.5).T
    return np.log(ndimage.map_coordinates(density, at, order=1, mode="nearest") + 1e-10)


def log_likelihood(
    rng,
    grid,
    vectors,
    spans,
    periodic,
    drift,
    threshold,
    sigma,
    response,
    time,
    start=None,
    trials=TRIALS,
):
    """Each trial's log density. `vectors` are those of the responses in `grid`."""
    start = np.zeros_like(drift) if start is None else start
    states, times = exits(rng, start, drift, threshold, sigma, trials, STEP)
    simulated = np.column_stack([grid[np.argmax(states @ vectors.T, 1)], times])
    modes = ["wrap" if periodic else "reflect"] * len(spans) + ["constant"]
    bins = (64, 128) if len(spans) == 1 else (24, 24, 48)
    spans = [*spans, (0, max(times.max(), time.max()))]
    return smoothed(simulated, np.column_stack([response, time]), spans, modes, bins)
