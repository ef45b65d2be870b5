"""How long the steps are, and when to give a trial up. Both follow from the trial's own scale."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Int

from gsrjax import _checks
from gsrjax.boundaries import AbstractSurface
from gsrjax.dynamics import AbstractDiffusion, AbstractProcess, AbstractWalk
from gsrjax.dynamics.base import PerLane, State

MAX_TICKS = 2**30
_PATH_STEPS = 200  # in the time that a typical trial takes
_PATIENCE = 1000  # the default time limit, in units of the time that noise alone takes
_TOUCH = 5e-5  # as a share of its distance, a walk this near a face is on it but for rounding


class Stepping(eqx.Module):
    """The caller's settings for stepping. See `gsrjax.Model.with_stepping`."""

    step: float | None = eqx.field(static=True)
    max_time: float | None = eqx.field(static=True)

    def __init__(self, step: float | None = None, max_time: float | None = None) -> None:
        self.step = None if step is None else _checks.constant("step", step, above=0)
        self.max_time = (
            None if max_time is None else _checks.constant("max_time", max_time, above=0)
        )
        if self.step and not 1 <= (self.max_time or max(self.step, 10)) / self.step <= MAX_TICKS:
            raise ValueError(
                f"max_time must be from 1 to {MAX_TICKS} steps, and is taken as 10 s if not "
                f"given; got step={self.step:g} and max_time={self.max_time}."
            )


class Pace(NamedTuple):
    """Each lane's clock. Time is counted in whole ticks, so that no rounding builds up."""

    tick: PerLane
    """The shortest step, in seconds."""
    limit: PerLane
    """The time limit, in seconds."""
    spread: PerLane
    """The variance per second with which noise seeks the surface."""
    speed: PerLane
    """The fastest that the drift closes any gap."""
    touch: PerLane
    """A walk ends at this gap."""

    def leap(self, gap: PerLane, left: PerLane, resolution: int) -> Int[Array, " lanes"]:
        """The ticks in a step that is unlikely to close `gap`, but no more than `left` seconds."""
        seconds = 2 / resolution**0.5 * _time_to_close(gap, self.spread, self.speed)
        return jnp.maximum(jnp.minimum(seconds, left) / self.tick, 1).astype(jnp.int32)


def _time_to_close(gap: Array, spread: Array, speed: Array) -> Array:
    """Roughly the time that noise and drift take together; right when either acts alone."""
    return gap**2 / (spread + speed * gap)


def plan(
    dynamics: AbstractProcess,
    surface: AbstractSurface,
    start: State,
    settings: Stepping,
    leaps: bool,
    smooth: bool,
) -> Pace:
    """The pace of trials that begin at `start`.

    `leaps` says that steps will lengthen, and `smooth` asks for steps short enough to plot.
    """
    zero = jnp.zeros(1, start.dtype)
    gaps, central = surface.gaps(start, zero), surface.gaps(jnp.zeros_like(start[:, :1]), zero)
    # A start close to a face shrinks the step, but only so far; further if it can grow again.
    near = jnp.maximum(gaps, central / (64 if leaps else 4))
    nearest = near.min(0)
    reachable = jnp.maximum(gaps, central)
    farthest = jnp.where(reachable < 1e6 * nearest, reachable, nearest).max(0)
    spread = max(surface.crowding(len(start)), 2) * dynamics.sigma**2
    limit = (
        _PATIENCE * farthest**2 / spread if settings.max_time is None else zero + settings.max_time
    )

    if isinstance(dynamics, AbstractWalk):
        tick, speed = dynamics.step_time, zero
    else:
        assert isinstance(dynamics, AbstractDiffusion)
        probe = nearest**2 / spread
        later = surface.gaps(start + probe * dynamics.velocity(start, zero), probe)
        speeds = jnp.maximum(gaps - later, 0) / probe
        speed = speeds.max(0)
        steps = max(surface.resolution(len(start)), _PATH_STEPS * smooth)
        tick = _time_to_close(near, spread, speeds).min(0) / steps
        if settings.step is not None:
            tick = zero + settings.step
        elif settings.max_time is not None:
            tick = limit / jnp.ceil(limit / tick)
    return Pace(tick, jnp.minimum(limit, MAX_TICKS * tick), spread, speed, _TOUCH * nearest)
