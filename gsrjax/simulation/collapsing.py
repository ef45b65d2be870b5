"""Draws from the centre of a collapsing sphere, with no time steps.

The time comes from its density, by inversion. Given it, the direction is von Mises-Fisher.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from gsrjax._parts import replace
from gsrjax.boundaries import AbstractBoundary, ChangingSphere
from gsrjax.dynamics import AbstractDynamics, Diffusion
from gsrjax.dynamics.base import PerLane, State
from gsrjax.simulation import stepping
from gsrjax.simulation.lanes import Job, Results
from gsrjax.simulation.pace import Stepping
from gsrjax.special import noise, off_centre, quantiles, von_mises_fisher

_CELLS = 1024
_TOLERANCE = 2e-4  # of the table's total probability
_LARGEST_CELL = 0.02


def applies(dynamics: AbstractDynamics, boundary: AbstractBoundary) -> bool:
    """Whether trials start at the centre of a collapsing sphere, and differ at most in drift."""
    if not (isinstance(dynamics, Diffusion) and isinstance(boundary, ChangingSphere)):
        return False
    spreads = jax.tree.leaves((dynamics.sigma, dynamics.drift_sd))
    shared = not (boundary.batch_shape or any(spread.shape for spread in spreads))
    central = dynamics.start is None and dynamics.dim <= off_centre.MAX_DIM
    return shared and central and boundary.collapse is not None and boundary.threshold_range is None


def _inverse(heights: Float[Array, " nodes"], cumulative: Array, share: Array) -> Array:
    """Where, in cells, the area under the broken line through `heights` reaches this `share`."""
    cell, level = quantiles.search(cumulative, share), share * cumulative[-1]
    left, right = heights[cell], heights[cell + 1]
    area = jnp.maximum(level - cumulative[cell] + (left + right) / 2, 0)
    there = jnp.sqrt(jnp.maximum(left**2 + 2 * area * (right - left), 0))
    return cell + jnp.minimum(2 * area / (left + there + jnp.finfo(area.dtype).tiny), 1)


def simulate(
    key: PRNGKeyArray, job: Job, likelihood: Callable[[Diffusion, ChangingSphere], Any]
) -> Results:
    """Draw every trial of `job`. `likelihood` gives the law of the time for some parts.

    The trials are stepped after all if their drifts differ in length, or if the density does not
    sum to 1, as when the collapse is too abrupt for it.
    """
    dynamics, sphere = job.dynamics, job.surface
    assert isinstance(dynamics, Diffusion)
    assert isinstance(sphere, ChangingSphere)
    if not job.size:
        return job.blank(key)
    drifts = dynamics.drift.reshape(-1, dynamics.dim)
    law, zero = likelihood(replace(dynamics, drift=drifts[0]), sphere), jnp.zeros((), job.dtype)
    first, last = law.window(zero, zero + jnp.inf)
    step = jnp.log(last / first) / _CELLS
    times = first * jnp.exp(step * jnp.arange(_CELLS + 1, dtype=job.dtype))
    heights = step * times * jnp.exp(law.log_time(times))
    masses = (heights[1:] + heights[:-1]) / 2
    cumulative = jnp.cumsum(masses)

    def draw(key: PRNGKeyArray, trial: Array) -> tuple[Array, PerLane, State]:
        time_key, direction_key = jax.random.split(key)
        share = noise.uniform(time_key, trial.shape, job.dtype)
        time = first * jnp.exp(step * _inverse(heights, cumulative, share))
        radius = sphere.threshold * jnp.maximum(sphere.collapse.share(time), 1e-6)  # type: ignore[union-attr]
        variance = dynamics.sigma**2 + (
            0 if dynamics.drift_sd is None else dynamics.drift_sd**2 * time
        )
        kappa = job.own(dynamics, trial).drift * (radius / variance)
        state = radius * von_mises_fisher.sample_quickly(direction_key, kappa.T, trial.shape).T
        return job.respond(trial, sphere, state, time), time, state

    squared = jnp.sum(drifts**2, -1)
    alike = jnp.all(jnp.abs(squared - squared[0]) <= 1e-5 * squared[0])
    sound = (jnp.abs(cumulative[-1] - 1) < _TOLERANCE) & (masses.max() < _LARGEST_CELL)
    return jax.lax.cond(
        alike & sound,
        lambda: job.in_rounds(key, draw),
        lambda: stepping.simulate(key, job, Stepping())[0],
    )
