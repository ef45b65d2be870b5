"""The published way to a simulated likelihood, compiled with Numba, as a baseline.

From Kvam and Turner, "Reconciling similarity across models of continuous selections":
simulate 5,000 trials in Euler steps of 10 ms, then smooth them with a kernel. The smoothing
here is binned, which is the fastest form.
"""

import numba
import numpy as np
from scipy import ndimage

TRIALS, STEP = 5000, 0.01


@numba.njit(fastmath=True, cache=True)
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


@numba.njit(fastmath=True, cache=True)
def varied_exits(rng, drifts, threshold, rate, step):
    """`exits` with a drift for each trial, to a sphere that shrinks exponentially."""
    states, times = np.zeros_like(drifts), np.empty(len(drifts))
    noise, shrink = np.sqrt(step), np.exp(-2 * rate * step)
    for trial in range(len(drifts)):
        state, steps, squared, limit = states[trial], 0, 0.0, threshold**2
        while squared < limit:
            squared, limit = 0.0, limit * shrink
            for axis in range(state.size):
                state[axis] += drifts[trial, axis] * step + noise * rng.standard_normal()
                squared += state[axis] ** 2
            steps += 1
        times[trial] = steps * step
    return states, times


@numba.njit(fastmath=True, cache=True)
def euler_rule(rng, rule, drift, threshold, gain, step, count):
    """Independent racers under a rule, numbered as in `gsrjax.presets.RULES`."""
    choices, times, state = np.empty(count, np.int32), np.empty(count), np.empty(drift.size)
    noise, out = np.sqrt(step), -1e9
    for trial in range(count):
        state[:], steps, lead, left = 0.0, 0, 0.0, drift.size
        while lead < threshold and left > 1:
            lead, total = out, 0.0
            for racer in range(drift.size):
                if state[racer] > out:
                    state[racer] += drift[racer] * step + noise * rng.standard_normal()
                    if rule == 3 and state[racer] < -threshold:
                        state[racer], left = out, left - 1
                    lead = max(lead, state[racer])
                    total += np.exp(gain * state[racer]) if rule == 2 else state[racer]
            if rule == 1:
                lead -= total / drift.size
            elif rule == 2:
                lead = np.exp(gain * lead) / total
            steps += 1
        choices[trial], times[trial] = state.argmax(), steps * step
    return choices, times


@numba.njit(fastmath=True, cache=True)
def walk(seed, vectors, concentration, size, threshold, step_time, count):
    """Von Mises steps in the plane at exponential times, until a support reaches the threshold."""
    np.random.seed(seed)
    choices, times = np.empty(count, np.int32), np.empty(count)
    for trial in range(count):
        x, y, steps, lead = 0.0, 0.0, 0, 0.0
        while lead < threshold:
            angle = np.random.vonmises(0.0, concentration)
            x, y, steps = x + size * np.cos(angle), y + size * np.sin(angle), steps + 1
            for index in range(len(vectors)):
                support = vectors[index, 0] * x + vectors[index, 1] * y
                if support > lead:
                    lead, choices[trial] = support, index
        times[trial] = np.random.gamma(steps, step_time)
    return choices, times


@numba.njit(fastmath=True, cache=True)
def lattice_walk(rng, probabilities, threshold, step_time, count):
    """Each step adds 1 to one of three supports, and takes 0.5 from the others."""
    choices, times, wins = np.empty(count, np.int32), np.empty(count), np.empty(3)
    first, second = probabilities[0], probabilities[0] + probabilities[1]
    for trial in range(count):
        wins[:], steps, lead = 0.0, 0, 0.0
        while lead < threshold:
            chance = rng.random()
            choices[trial] = index = (chance > first) + (chance > second)
            wins[index], steps = wins[index] + 1, steps + 1
            lead = 1.5 * wins[index] - 0.5 * steps
        times[trial] = rng.gamma(steps, step_time)
    return choices, times


@numba.njit(fastmath=True, cache=True)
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


@numba.njit(fastmath=True, cache=True)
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


def on_continuum(spans, periodic, responses, times, response, time):
    """Log densities at `response` and `time`, from simulated `responses` and `times`."""
    periodic = np.broadcast_to(periodic, len(spans))
    modes = ["wrap" if wraps else "reflect" for wraps in periodic] + ["constant"]
    bins = (64, 128) if len(spans) == 1 else (24, 24, 48)
    spans = [*spans, (0, max(times.max(), time.max()))]
    simulated, observed = np.column_stack([responses, times]), np.column_stack([response, time])
    return smoothed(simulated, observed, spans, modes, bins)


def among_choices(choices, times, choice, time):
    """`on_continuum` for finitely many responses: one estimate over time for each."""
    logs, span = np.full(len(time), np.log(1e-10)), [(0, time.max())]
    for index in np.flatnonzero(np.bincount(choices) > 1):
        own, asked = times[(choices == index) & (times <= span[0][1]), None], choice == index
        if len(own) > 1:
            density = smoothed(own, time[asked, None], span, ["constant"], (512,))
            logs[asked] = density + np.log(len(own) / len(times))
    return logs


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
    responses = grid[np.argmax(states @ vectors.T, 1)]
    return on_continuum(spans, periodic, responses, times, response, time)
