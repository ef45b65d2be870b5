"""The CDM's likelihood and draws, beside JEAM. Run: python benchmarks/cdm.py"""

import jax
import mpmath
import numpy as np
from jeam.Models.Circular import CircularDiffusionModel
from timing import header, race, row

import gsrjax as gj

jax.config.update("jax_enable_x64", True)
DRIFT, THRESHOLD, NDT = np.array([1.5, 0.5]), 1.5, 0.3
KEY, JEAM = jax.random.key(0), CircularDiffusionModel()


def reference(response, rt):
    """The Bessel series in 40 digits."""
    mpmath.mp.dps = 40
    zeros = [mpmath.besseljzero(0, k) for k in range(1, 60)]
    weights = [j / mpmath.besselj(1, j) for j in zeros]
    series = [
        mpmath.log(
            sum(w * mpmath.exp(-(j**2) * tau / 2) for w, j in zip(weights, zeros, strict=True))
        )
        for tau in (rt - NDT) / THRESHOLD**2
    ]
    tilt = (
        THRESHOLD * (DRIFT @ [np.cos(response), np.sin(response)]) - DRIFT @ DRIFT * (rt - NDT) / 2
    )
    return np.array(series, float) + tilt - np.log(2 * np.pi * THRESHOLD**2)


@jax.jit
def log_prob(values, response, rt):
    return gj.cdm(values[:2], values[2], ndt=values[3]).log_prob(response, rt)


def likelihood(count):
    model = gj.cdm(DRIFT, THRESHOLD, ndt=NDT)
    trials, values = model.sample(KEY, count), jax.numpy.array([*DRIFT, THRESHOLD, NDT])
    response, rt = np.array(trials.response), np.array(trials.rt)
    ways = (
        lambda: log_prob(values, trials.response, trials.rt),
        lambda: JEAM.joint_lpdf(rt, response, DRIFT, NDT, THRESHOLD),
        lambda: model.log_prob(response, rt),
    )
    exact = reference(response[:300], rt[:300])
    errors = [np.abs(way()[:300] - exact).max() for way in ways[:2]]
    ours, theirs, plain = race(*ways)
    row(f"CDM likelihood, {count:,} trials", ours, theirs, errors)
    row("The same outside `jit`, with its checks", plain, theirs)


def draws(label, drift):
    """Times are per trial; errors are of the mean time, as a share of it."""
    shared, few = drift.ndim == 1, 2000
    model = gj.cdm(drift, THRESHOLD, ndt=NDT)
    ways = (
        lambda: model.sample(KEY, (200_000,) if shared else ()).rt,
        lambda count=few: (
            JEAM.simulate(drift if shared else drift[:count], NDT, THRESHOLD, n_sample=count).rt
        ),
    )
    ours, theirs = race(*ways, rounds=3)
    means = np.broadcast_to(model.mean_time(), 200_000)
    errors = [abs(np.mean(rt) / means[: len(rt)].mean() - 1) for rt in (ways[0](), ways[1](30_000))]
    row(f"CDM draws, {label} parameters, a trial", ours / 200_000, theirs / few, errors)


if __name__ == "__main__":
    header()
    likelihood(2000)
    likelihood(200_000)
    draws("shared", DRIFT)
    draws("per-trial", DRIFT + 0.5 * np.random.default_rng(0).normal(size=(200_000, 2)))
