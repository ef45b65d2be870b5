"""The driftless exit time from the centre of a collapsing sphere. See `special.moving_sphere`.

`rate` is ``(sigma / threshold)**2``: the scaled time per second, at time 0.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gsrjax import _checks
from gsrjax._batching import map_trials
from gsrjax.boundaries.collapse import FIRST_INSTANT, AbstractCollapse
from gsrjax.special import exit_time, moving_off_centre, moving_sphere, off_centre

_CLOSED = 1e-6  # at this share of its first radius, a sphere holds no path


class Radial(NamedTuple):
    """The sphere at one time, in units of its first radius."""

    log_density: Array
    """Of the exit time, per second."""
    radius: Array
    clock: Array
    """The scaled time at which a fixed ball is equivalent."""
    first_slope: Array
    """Of the radius against scaled time, at time 0."""
    open: Array
    """Where false, the sphere has closed and the other fields are placeholders."""


def _with_slope(collapse: AbstractCollapse, time: Array) -> tuple[Array, Array]:
    return jax.jvp(collapse.share, (time,), (jnp.ones_like(time),))


def radial(dim: int, collapse: AbstractCollapse | None, rate: Array, time: Array) -> Radial:
    """The sphere and its exit density at `time`."""
    if collapse is None:
        clock, one = rate * time, jnp.ones((), time.dtype)
        return Radial(
            exit_time.log_exit_density(dim, clock) + jnp.log(rate), one, clock, 0 * one, one > 0
        )
    is_open = collapse.share(time) > _CLOSED
    time = jnp.where(is_open, time, 1e-6)
    radius, slope = _with_slope(collapse, time)
    clock = rate * collapse.clock(time)
    log_density = exit_time.log_exit_density(dim, clock) + jnp.log(rate)
    log_density += (dim / 2 - 2) * jnp.log(radius) - radius * slope / (2 * rate)
    if not collapse.straight:
        corrections = map_trials(
            lambda *own: moving_sphere.log_corrections(dim, _bends(*own)),
            (collapse, rate),
            (0, 0),
            1024,
        )
        log_density += moving_sphere.at(corrections, clock)
    first_slope = _with_slope(collapse, jnp.asarray(FIRST_INSTANT, time.dtype))[1] / rate
    return Radial(log_density, radius, clock, first_slope, is_open)


def start_change(
    dim: int, collapse: AbstractCollapse, rate: Array, start: Array, clock: Array
) -> Array:
    """What a curved collapse adds to the log density from `start`. See `moving_off_centre.at`."""

    def solve(collapse: AbstractCollapse, rate: Array, radius: Array) -> Array:
        return moving_off_centre.log_changes(dim, _bends(collapse, rate), radius)

    radius = off_centre.radius_of(jnp.sum(start**2, -1))
    return moving_off_centre.at(map_trials(solve, (collapse, rate, radius), (0, 0, 0), 16), clock)


@jax.jit
def sharpest_bend(collapse: AbstractCollapse, rate: Array) -> Array:
    """For each trial, what `moving_sphere.MAX_BEND` limits."""
    collapse, rate = _checks.in_one_precision((collapse, rate))
    return map_trials(lambda *own: jnp.abs(_bends(*own)).max(), (collapse, rate), (0, 0), 1024)


def _bends(collapse: AbstractCollapse, rate: Array) -> Array:
    """The integral of ``a a'' / 2`` over each step of the clock, for one trial's parameters."""

    def speed(time: Array) -> Array:
        return jnp.maximum(collapse.share(time), 0) ** 2 / rate

    @partial(
        jax.checkpoint, prevent_cse=False
    )  # repeating a step is quicker than storing its parts
    def advance(time: Array, step: Array) -> tuple[Array, Array]:
        """One Runge-Kutta step of the time that goes with the clock."""
        first = speed(time)
        second = speed(time + step * first / 2)
        third = speed(time + step * second / 2)
        later = time + step * (first + 2 * second + 2 * third + speed(time + step * third)) / 6
        return later, later

    halves = jnp.asarray(np.repeat(np.diff(moving_sphere.CLOCK, prepend=0) / 2, 2), rate.dtype)
    times = jnp.append(
        FIRST_INSTANT, jax.lax.scan(advance, jnp.zeros_like(rate) + FIRST_INSTANT, halves)[1]
    )
    radii, slopes = _with_slope(collapse, times)

    def trapezoids(stride: int) -> Array:
        return (
            (radii[stride::stride] + radii[:-stride:stride])
            * jnp.diff(slopes[::stride])
            / (4 * rate)
        )

    return (4 * trapezoids(1).reshape(-1, 2).sum(1) - trapezoids(2)) / 3


def radial_clock(collapse: AbstractCollapse, rate: Array, time: Array) -> Array:
    """`Radial.clock`, but infinite once the sphere has closed."""
    return jnp.where(collapse.share(time) > _CLOSED, rate * collapse.clock(time), jnp.inf)


def lifetime(dim: int) -> float:
    """The scaled time in which all but a negligible share of the paths inside leave."""
    return (50 + dim) / exit_time.slowest_rate(dim)


def last_time(holds: Callable[[Array], Array], early: Array, late: Array) -> Array:
    """By bisection, the time between `early` and `late` up to which `holds` is true."""

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.sqrt(ends[0] * ends[1])
        inside = holds(middle)
        return jnp.where(inside, middle, ends[0]), jnp.where(inside, ends[1], middle)

    shape = jnp.broadcast_shapes(early.shape, late.shape, jax.eval_shape(holds, late).shape)
    ends = jnp.broadcast_to(early, shape), jnp.broadcast_to(late, shape)
    return jax.lax.fori_loop(0, 16, halve, ends)[1]
