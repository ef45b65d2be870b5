"""Straight paths, whose exits are solved for and not stepped to."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gsrjax.boundaries import AbstractSurface
from gsrjax.dynamics import Ballistic
from gsrjax.simulation.lanes import Job, Record, Results, merge

_Outputs = tuple[Results, Record | None]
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
    surface, time, _ = jax.lax.while_loop(lambda flight: flight[2].any(), cross, first)
    return surface, jnp.where(time < jnp.inf, time, jnp.inf)


def simulate(key: PRNGKeyArray, job: Job, path_length: int | None = None) -> _Outputs:
    """Run every trial of `job`, and keep each path's two ends if `path_length` is given."""
    count = job.lane_count()

    def one_round(index: Array, outputs: _Outputs) -> _Outputs:
        results, record = outputs
        parts_key, delay_key = jax.random.split(jax.random.fold_in(key, index))
        trial = (index * count + jnp.arange(count)).astype(jnp.int32)
        dynamics, surface = job.parts(parts_key, trial)
        assert isinstance(dynamics, Ballistic)
        surface, time = _fly(dynamics, surface)
        ends = time < jnp.inf
        state = jnp.where(ends, dynamics.start + time * dynamics.drift, jnp.nan)
        response = job.respond(trial, surface, state, time)
        if record is not None:
            times = jnp.stack([jnp.zeros_like(time), jnp.where(ends, time, jnp.nan)])
            rows = jnp.concatenate([times[None], jnp.stack([dynamics.start, state], 1)])
            record = Record(record.rows.at[trial, :2].set(rows.T, mode="drop"), record.points)
        return job.write(delay_key, results, trial, response, time, state), record

    outputs = job.blank(key), job.blank_record(path_length)
    return jax.lax.fori_loop(0, -(-job.size // count), one_round, outputs) if job.size else outputs
