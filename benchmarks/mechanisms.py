"""Likelihoods with variability, collapse and a biased start. Run: python benchmarks/mechanisms.py

Errors are mean absolute errors in nats a trial, on 2,000 trials. The references are brute-force
averages of the plain density, the integral equation at a fine step, and the Bessel series.
"""

import jax
import numpy as np
import published
from jeam.Models.Circular import CircularDiffusionModel
from reference import averaged, off_centre
from timing import header, race, row

import gsrjax as gj

jax.config.update("jax_enable_x64", True)
DRIFT, THRESHOLD, NDT, CHECKED = np.array([1.5, 0.5]), 2.0, 0.3, 100


def compare(work, options, size, baseline, reference):
    def build(size):
        return gj.cdm(DRIFT, THRESHOLD, ndt=NDT, **options(size))

    trials, size = build(size).sample(jax.random.key(0), 2000)[:2], jax.numpy.array(size)
    response, rt = map(np.array, trials)
    each = jax.jit(lambda size, *trials: build(size).log_prob(*trials))
    ways = (lambda: each(size, *trials), lambda: baseline(response, rt))
    exact = reference(response[:CHECKED], rt[:CHECKED])
    row(work, *race(*ways), [np.abs(way()[:CHECKED] - exact).mean() for way in ways])


def jeam_collapse(shape, step):
    model = CircularDiffusionModel(shape)
    return lambda response, rt: model.joint_lpdf(
        rt, response, DRIFT, NDT, THRESHOLD, 0.5, approximation_step=step
    )


if __name__ == "__main__":
    header()
    fixed, rng, grid = (
        CircularDiffusionModel(),
        np.random.default_rng(0),
        np.linspace(-np.pi, np.pi, 60),
    )
    compare(
        "CDM with drift and ndt variability, against JEAM",
        lambda size: {"drift_sd": size[0], "ndt_range": size[1]},
        [0.7, 0.2],
        lambda response, rt: fixed.joint_lpdf(
            rt, response, DRIFT, NDT, THRESHOLD, s_v=0.7, s_t=0.2
        ),
        lambda response, rt: averaged(DRIFT, THRESHOLD, 0.7, 0.2, response, rt - NDT),
    )
    for shape, rate in (("linear", 0.25), ("exponential", 0.5), ("hyperbolic", 0.5)):
        compare(
            f"CDM with {shape} collapse, against JEAM",
            lambda size, shape=shape: {"collapse": gj.collapse.NAMED[shape](size)},
            rate,
            jeam_collapse(shape, 0.01),
            jeam_collapse(shape, 0.0005),
        )
    setup = (
        grid,
        np.c_[np.cos(grid), np.sin(grid)],
        [(-np.pi, np.pi)],
        True,
        DRIFT,
        THRESHOLD,
        1.0,
    )
    compare(
        "CDM with a biased start, against the published method",
        lambda size: {"start": size},
        [0.6, 0.0],
        lambda response, rt: published.log_likelihood(
            rng, *setup, response, rt - NDT, np.array([0.6, 0])
        ),
        lambda response, rt: off_centre(DRIFT, THRESHOLD, 0.6, response, rt - NDT),
    )
