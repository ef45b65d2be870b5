"""The lattice walk with no steps: its exit and number of steps come from their exact law."""

from functools import cache

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray
from scipy import special

from gsrjax.boundaries import AbstractBoundary, Lattice
from gsrjax.dynamics import AbstractDynamics, Categorical, RandomWalk
from gsrjax.dynamics.base import PerLane, State
from gsrjax.simulation.lanes import Job, Results
from gsrjax.special import lattice, noise, quantiles, splines

_MAX_SCORE = 5.5  # beyond any draw of `noise.normal`


def applies(dynamics: AbstractDynamics, boundary: AbstractBoundary) -> bool:
    """Whether this is a lattice walk whose trials share their probabilities, and so one table."""
    on_lattice = isinstance(boundary, Lattice) and isinstance(dynamics, RandomWalk)
    return on_lattice and not dynamics.directions.batch_shape  # type: ignore[attr-defined]


@cache
def _gamma_table(most: int) -> np.ndarray:
    """For 1 to `most` exponential waits, a spline of the log of their mean over normal scores."""
    waits, scores = np.arange(1, most + 1), np.linspace(-_MAX_SCORE, _MAX_SCORE, 45)[:, None]
    logs = np.log(special.gammainccinv(waits, special.ndtr(-scores)) / waits)
    return splines.fit(logs).T


def _mean_wait(score: PerLane, steps: Int[Array, " lanes"], most: int) -> PerLane:
    position = score / (2 * _MAX_SCORE) + 0.5
    return jnp.exp(splines.evaluate(_gamma_table(most), [position], [steps - 1]))


def simulate(key: PRNGKeyArray, job: Job, boundary: AbstractBoundary) -> Results:
    """Draw every trial of `job`."""
    walk = job.dynamics
    assert isinstance(boundary, Lattice)
    assert isinstance(walk, RandomWalk)
    assert isinstance(walk.directions, Categorical)
    shares, exits = walk.directions.probabilities, lattice.exits(boundary.steps)
    counts, loops = exits.all_counts.reshape(-1, 3), int(lattice.horizon(boundary.steps)) // 3
    # Each outcome is a number of loops, then a winner, then one of that winner's exits.
    masses = jnp.asarray(np.tile(np.exp(exits.logs[:loops]), 3), job.dtype)
    masses *= jnp.exp(lattice.log_weights(counts, shares))
    masses *= jnp.exp(lattice.log_weights(np.arange(loops)[:, None, None].repeat(3, 2), shares))
    cumulative = jnp.cumsum(masses.ravel())
    lengths = (counts.sum(1) + 3 * np.arange(loops)[:, None]).astype(np.int32).ravel()
    winners = np.tile(np.arange(3, dtype=np.int32).repeat(len(exits.counts)), loops)
    ends = jnp.asarray(counts, job.dtype) @ walk.directions.directions.vectors

    def draw(key: PRNGKeyArray, trial: Array) -> tuple[Array, PerLane, State]:
        score, share = noise.pairs(key, trial.shape)
        outcome = quantiles.search(cumulative, share)
        steps, winner = (jnp.take(table, outcome, mode="clip") for table in (lengths, winners))
        time = steps * job.own(walk, trial).step_time
        if walk.timing == "exponential":
            time *= _mean_wait(score, steps, int(lengths.max()))
        time = jnp.where(cumulative[-1] > 0, time, jnp.inf)  # unless a probability is NaN
        return winner.astype(int), time, ends[outcome % len(counts)].T

    return job.in_rounds(key, draw)
