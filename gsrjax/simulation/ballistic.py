"""Straight paths, whose exits are solved for and not stepped to."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gsrjax.boundaries import AbstractSurface
from gsrjax.dynamics import Ballistic
from gsrjax.dynamics.base import PerLane, State
from gsrjax.simulation.lanes import Job, Record, Results, merge

_Flight = tuple[AbstractSurface, Array, Array]


def _fly(dynamics: Ballistic, surface: AbstractSurface) -> tuple[AbstractSurface, Array]:
    """The surface after the last crossing, and its time; infinite if there is no end."""

    def cross(flight: _Flight) -> _Flight:
        surface, time, going = flight
        wait = surface.reach(dynamics.start + time * dynamics.drift, dynamics.drift, time)
        time = jnp.where(going, time + wait, time)
        arrives = going & (time < jnp.inf)
        after, final = surface.crossed(dynamics.start + time * dynamics.drift, time)
        return merge(arrives, after, surface), time, arrives & ~final

    zero = jnp.zeros_like(dynamics.start[0])
    inside = surface.gaps(dynamics.start, zero).min(0) > 0
    first = surface, jnp.where(inside, zero, jnp.inf), inside
    if type(surface).crossed is AbstractSurface.crossed:  # the first crossing is the last
        surface, time, _ = cross(first)
    else:
        surface, time, _ = jax.lax.while_loop(lambda flight: flight[2].any(), cross, first)
    return surface, jnp.where(time < jnp.inf, time, jnp.inf)


def _draw(key: PRNGKeyArray, job: Job, trial: Array) -> tuple[Array, PerLane, State, State]:
    """These trials' responses, times, last states and starts."""
    dynamics, surface = job.parts(key, trial)
    assert isinstance(dynamics, Ballistic)
    surface, time = _fly(dynamics, surface)
    state = jnp.where(time < jnp.inf, dynamics.start + time * dynamics.drift, jnp.nan)
    return job.respond(trial, surface, state, time), time, state, dynamics.start


def simulate(
    key: PRNGKeyArray, job: Job, path_length: int | None = None
) -> tuple[Results, Record | None]:
    """Run every trial of `job`, and keep each path's two ends if `path_length` is given."""
    record = job.blank_record(path_length)
    if record is None or not job.size:
        return job.in_rounds(key, lambda key, trial: _draw(key, job, trial)[:3]), record
    (draw_key, delay_key), trial = jax.random.split(key), jnp.arange(job.size, dtype=jnp.int32)
    response, time, state, start = _draw(draw_key, job, trial)
    times = jnp.stack([jnp.zeros_like(time), jnp.where(time < jnp.inf, time, jnp.nan)])
    rows = jnp.concatenate([times[None], jnp.stack([start, state], 1)])
    results = job.write(delay_key, job.blank(key), trial, response, time, state)
    return results, Record(record.rows.at[:, :2].set(rows.T), record.points)
