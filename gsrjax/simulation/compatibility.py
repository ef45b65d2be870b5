"""Refusing parts that make no sense together."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gsrjax import _checks
from gsrjax._parts import on_lanes
from gsrjax.boundaries import AbstractBoundary, AbstractSurface
from gsrjax.dynamics import AbstractDiffusion, AbstractDynamics, AbstractWalk, Ballistic
from gsrjax.spaces import AbstractSpace


def check_parts(
    space: AbstractSpace, dynamics: AbstractDynamics, boundary: AbstractBoundary
) -> None:
    """Raise, naming the parts, unless they can be simulated together."""
    name = type(dynamics).__name__
    if not isinstance(dynamics, AbstractDiffusion | AbstractWalk | Ballistic):
        raise TypeError(f"The dynamics {name} must extend AbstractDiffusion or AbstractWalk.")
    if dynamics.dim != space.dim:
        raise ValueError(
            f"The {'drift' if hasattr(dynamics, 'drift') else 'step'} has {dynamics.dim} entries "
            f"on its last axis, but the space has {space.dim} dimensions. "
            "`space.embed(response)` gives vectors that fit."
        )
    boundary.check(space, dynamics)
    if isinstance(dynamics, Ballistic):
        surface = jax.eval_shape(lambda: boundary.surface(space))
        if type(surface).reach is AbstractSurface.reach:
            raise TypeError(
                f"The dynamics {name} need a boundary that straight paths can be solved against, "
                f"and {type(boundary).__name__} has no method `reach`."
            )
    if dynamics.start is not None and not _checks.is_traced((space, dynamics, boundary)):
        shape = jnp.broadcast_shapes(space.batch_shape, dynamics.batch_shape, boundary.batch_shape)
        if math.prod(shape):
            _checks.require(
                f"The distance from start to the boundary {type(boundary).__name__}",
                _clearance(shape, space, dynamics, boundary),
                "above 0, wherever a trial may start",
                lambda gap: gap > 0,
            )


@functools.partial(jax.jit, static_argnums=0)
def _clearance(
    shape: tuple[int, ...],
    space: AbstractSpace,
    dynamics: AbstractDynamics,
    boundary: AbstractBoundary,
) -> Array:
    space, dynamics, boundary = _checks.in_one_precision((space, dynamics, boundary))
    trial = jnp.arange(math.prod(shape))
    own = on_lanes(dynamics, shape, trial)
    box = own.start_box()
    assert box is not None
    gaps = on_lanes(boundary.surface(space), shape, trial).clearance(*box) - own.start_radius()
    return jnp.broadcast_to(gaps, trial.shape).reshape(shape)
