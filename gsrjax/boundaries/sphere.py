"""The spherical boundary."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.boundaries.base import AbstractSurface, Gaps
from gsrjax.dynamics.base import AbstractDynamics, PerLane, State
from gsrjax.spaces import AbstractSpace, Accumulators, Orders


class Sphere(AbstractSurface):
    """Stop when the state is `threshold` (the papers' ``theta``) from the origin."""

    threshold: Float[Array, "*#batch"]
    steady: ClassVar[bool] = True

    def __init__(self, threshold: ArrayLike) -> None:
        self.threshold = _checks.positive("threshold", threshold)

    def check(self, space: AbstractSpace, dynamics: AbstractDynamics) -> None:
        if isinstance(space, Accumulators | Orders):
            remedy = "Absolute" if isinstance(space, Accumulators) else "AcceptReject"
            raise TypeError(
                f"The boundary Sphere does not fit the space {type(space).__name__}; use {remedy}."
            )

    def gaps(self, state: State, time: PerLane) -> Gaps:
        return (self.threshold - jnp.sqrt(jnp.sum(state**2, 0)))[None]

    def clearance(self, low: State, high: State) -> PerLane:
        return self.threshold - jnp.sqrt(jnp.sum(jnp.maximum(low**2, high**2), 0))

    def reach(self, state: State, velocity: State, time: PerLane) -> PerLane:
        room, outward = self.threshold**2 - jnp.sum(state**2, 0), jnp.sum(state * velocity, 0)
        return room / (outward + jnp.sqrt(outward**2 + room * jnp.sum(velocity**2, 0)))
