"""Table 1 of Kvam and Turner, "Reconciling similarity across models of continuous selections".

    python benchmarks/table1.py [cdm] [gsr] [scdm] [fit]

Each cell is one likelihood of 2,000 simulated trials, beside the published method compiled with
Numba. gsrjax's time is for the value with its gradient, and the baseline's for the value alone.
Errors are mean absolute errors in nats a trial. For the SCDM, which has no exact answer, they are
from a kernel estimate of 400,000 other trials, and so include that estimate's own error.
"""

import os
import sys
import time

# On a small matrix, the threads of LAPACK only wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax
import jax.numpy as jnp
import numpy as np
import published
from scipy import optimize, special
from timing import duration, header, race, row, seconds

import gsrjax as gj

# Appendix C's values in seconds, with angles measured from the target. It gives no width, second
# source or start, so those are ours.
DRIFT, THRESHOLD, SIGMA, NDT, WIDTH, TARGET, OTHER = 5.0, 5.0, 2.0, 0.25, 0.5, 0.0, 2.0
POINT = np.array([DRIFT, THRESHOLD, NDT, WIDTH])
TRIALS, RING = 2000, [(-np.pi, np.pi)]
GRID = np.linspace(-np.pi, np.pi, 360, endpoint=False)
KEY, DATA_KEY, REFERENCE_KEY = jax.random.split(jax.random.key(0), 3)
CELLS = {  # simulations, dimensions, accumulators, start, second source
    "high resolution": (5000, 10, 100, 0.0, 0.0),
    "low resolution": (100, 3, 20, 0.0, 0.0),
    "start bias": (1000, 5, 50, 1.0, 0.0),
    "multimodal": (1000, 5, 50, 0.0, 0.8),
}


def with_gradient(log_prob, build, trials):
    function = jax.jit(
        jax.value_and_grad(lambda p, f: f(build(p), trials.response, trials.rt).sum())
    )
    point = jnp.asarray(POINT)
    return lambda: function(point, log_prob)


def simulated(name, build, trials, baseline, truth):
    """One row for a simulated likelihood. Its banks are timed once compiled."""
    model = build(POINT)
    likelihood = gj.SimulatedLikelihood(model, KEY, per_trial=False)
    banks = seconds(lambda: gj.SimulatedLikelihood(model, KEY, per_trial=False))
    log_prob = jax.tree_util.Partial(gj.SimulatedLikelihood.log_prob, likelihood)
    errors = [np.abs(x - truth).mean() for x in (log_prob(model, *trials[:2]), baseline())]
    ours, theirs = race(with_gradient(log_prob, build, trials), baseline, rounds=3)
    row(f"{name} (banks once: {duration(banks)})", ours, theirs, errors)


def series(terms, response, elapsed):
    """The CDM's Bessel series, whose zeros are found once."""
    zeros = special.jn_zeros(0, terms)
    weights, scale = zeros / special.j1(zeros), (SIGMA / THRESHOLD) ** 2

    def log_prob():
        passage = published.bessel_series(zeros, weights, elapsed * scale) * scale / (2 * np.pi)
        tilt = THRESHOLD * DRIFT * np.cos(response - TARGET) - DRIFT**2 * elapsed / 2
        return np.log(np.maximum(passage, 1e-300)) + tilt / SIGMA**2

    return log_prob


def spherical(name, space, draws, bias, second):
    def build(p):
        drift = p[0] * (space.embed(TARGET) + second * space.embed(OTHER))
        start = bias * space.embed(OTHER) if bias else None
        return gj.gsr(space, drift, p[1], sigma=SIGMA, ndt=p[2], start=start)

    model, random = build(POINT), np.random.default_rng(0)
    trials = model.sample(DATA_KEY, TRIALS)
    truth = model.log_prob(*trials[:2])
    response, elapsed = np.asarray(trials.response, float), np.asarray(trials.rt, float) - NDT
    vectors, drift = (np.asarray(x, float) for x in (space.embed(GRID), model.dynamics.drift))
    start = bias * np.asarray(space.embed(OTHER), float)

    def baseline():
        return published.log_likelihood(
            random,
            GRID,
            vectors,
            RING,
            True,
            drift,
            THRESHOLD,
            SIGMA,
            response,
            elapsed,
            start,
            draws,
        )

    exact = with_gradient(jax.tree_util.Partial(gj.Model.log_prob), build, trials)
    if space.dim == 2 and not bias:
        terms = series(150 if draws == 5000 else 40, response, elapsed)
        row(f"{name}, analytic", *race(exact, terms), (0, np.abs(terms() - truth).mean()))
    else:
        error = np.abs(baseline() - truth).mean()
        row(f"{name}, exact", *race(exact, baseline, rounds=3), (0, error))
    if bias:  # the scaled start then moves with the threshold, which needs a pair of banks
        build = _with_start_in_scale(build, space, bias)
    simulated(f"{name}, simulated", build, trials, baseline, truth)


def _with_start_in_scale(build, space, bias):
    """The same model, with its threshold held and its noise free in its place."""

    def rescaled(p):
        drift = build(p).dynamics.drift
        start = bias * space.embed(OTHER)
        return gj.gsr(
            space, drift, THRESHOLD, sigma=SIGMA * THRESHOLD / p[1], ndt=p[2], start=start
        )

    return rescaled


def cdm():
    for cell, (draws, _, _, bias, second) in list(CELLS.items())[:3]:
        spherical(f"CDM, {cell}", gj.spaces.Circle(), draws, bias, second)


def gsr():
    for cell, (draws, dim, _, bias, second) in CELLS.items():
        spherical(f"GSR, {cell}", gj.spaces.ring(WIDTH, dim), draws, bias, second)


def accumulators(draws, count, bias, second):
    """A builder, its trials, and the baseline as a function of the parameters."""
    angles = np.linspace(-np.pi, np.pi, count, endpoint=False)

    def kernel(centre, width=WIDTH):
        return np.exp(-((((angles - centre + np.pi) % (2 * np.pi) - np.pi) / width) ** 2))

    profile, start = kernel(TARGET) + second * kernel(OTHER), bias * kernel(OTHER)

    def build(p):
        # With a start, the noise is free in place of the threshold, as above.
        threshold, sigma = (THRESHOLD, SIGMA * THRESHOLD / p[1]) if bias else (p[1], SIGMA)
        options = {"sigma": sigma, "ndt": p[2], "start": start if bias else None}
        return gj.scdm(angles, p[3], p[0] * profile, threshold, 2 * np.pi, **options)

    trials = build(POINT).sample(DATA_KEY, TRIALS)
    response, rt = (np.asarray(x, float) for x in trials[:2])

    def baseline(p=POINT):
        random = np.random.default_rng(0)  # one seed for every call, so that a search can end
        covariance = sum(
            np.exp(-(((angles - angles[:, None] + k * 2 * np.pi) / p[3]) ** 2))
            for k in range(-2, 3)
        )
        factor = SIGMA * np.linalg.cholesky(covariance + 1e-9 * np.eye(count))
        winners, times = published.euler_scdm(
            random, factor, p[0] * profile, p[1], published.STEP, draws, start - start.mean()
        )
        # Half a spacing of jitter keeps the accumulators from aliasing with the bins.
        places = angles[winners] + random.uniform(-np.pi, np.pi, draws) / count
        drawn = np.column_stack([(places + np.pi) % (2 * np.pi) - np.pi, times + p[2]])
        spans = [*RING, (0, max(rt.max(), drawn[:, 1].max()))]
        return published.smoothed(
            drawn, np.c_[response, rt], spans, ["wrap", "constant"], (64, 128)
        )

    return build, trials, baseline


def scdm():
    for cell, (draws, _, count, bias, second) in CELLS.items():
        build, trials, baseline = accumulators(draws, count, bias, second)
        model = build(POINT)
        many = model.sample(REFERENCE_KEY, 400_000)
        truth = gj.KernelDensity(model.space, *many[:2], shift=NDT).log_prob(*trials[:2])
        simulated(f"SCDM, {cell}", build, trials, baseline, truth)


def fit():
    """Both start from one place, 10 to 30% off the truth.

    Nelder-Mead has SciPy's defaults, which are those of the paper's `fminsearch`: a first simplex
    of 5%, and an end once points and values agree to 0.0001. On a likelihood that is simulated
    with new noise each time they never do, so it has one seed throughout.
    """
    draws, _, count, bias, second = CELLS["high resolution"]
    build, trials, baseline = accumulators(draws, count, bias, second)
    first, names = POINT * [0.8, 0.9, 0.7, 1.2], ("drift", "threshold", "ndt", "width")
    parameters = {name: gj.Parameter(x, "log") for name, x in zip(names, first, strict=True)}
    fits, losses, clock = [], [], []

    def named(**values):
        return build([values[name] for name in names])

    def ours():
        fits.append(gj.maximize_likelihood(named, parameters, *trials[:2], progress=False))

    def loss(point):
        losses.append(-baseline(point).sum() if point.min() > 0 else np.inf)
        clock.append(time.perf_counter())
        return losses[-1]

    cold, warm = seconds(ours), seconds(ours)
    compiling = seconds(baseline) - seconds(baseline)
    start = time.perf_counter()
    theirs = optimize.minimize(loss, first, method="Nelder-Mead")
    spent, near = clock[-1] - start, np.argmax(np.array(losses) < theirs.fun + 1)
    found = np.array([fits[-1].estimates[name] for name in names]), theirs.x
    errors = [np.abs(values / POINT - 1).max() for values in found]
    row(f"SCDM fit, compiled, against {theirs.nfev} evaluations", warm, spent, errors)
    row("The same, both with compilation", cold, spent + compiling)
    row(f"Compiled, against the {near + 1} that came within 1 nat", warm, clock[near] - start)
    print(f"\n{fits[-1]}\nNelder-Mead: {dict(zip(names, theirs.x.round(3).tolist(), strict=True))}")


if __name__ == "__main__":
    header()
    for part in sys.argv[1:] or ["cdm", "gsr", "scdm", "fit"]:
        {"cdm": cdm, "gsr": gsr, "scdm": scdm, "fit": fit}[part]()
