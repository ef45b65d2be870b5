"""Spherical boundaries."""

from typing import ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import replace
from gsrjax.boundaries.base import AbstractSurface, Gaps
from gsrjax.boundaries.collapse import AbstractCollapse
from gsrjax.dynamics.base import AbstractDynamics, PerLane, State
from gsrjax.spaces import AbstractSpace, Accumulators, Orders
from gsrjax.special import noise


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


class ChangingSphere(AbstractSurface):
    """A sphere that differs from trial to trial, or shrinks within one.

    Parameters
    ----------
    threshold, threshold_range
        The radius at time 0 is uniform on ``[threshold, threshold + threshold_range]``.
    collapse
        From `gsrjax.boundaries.collapse`.
    """

    threshold: Float[Array, "*#batch"]
    threshold_range: Float[Array, "*#batch"] | None
    collapse: AbstractCollapse | None

    def __init__(
        self,
        threshold: ArrayLike,
        threshold_range: ArrayLike = 0.0,
        collapse: AbstractCollapse | None = None,
    ) -> None:
        if collapse is not None and not isinstance(collapse, AbstractCollapse):
            raise TypeError(
                "collapse must come from gsrjax.collapse, such as Linear(rate) or "
                f"Custom(function); got {collapse!r}."
            )
        self.threshold = _checks.positive("threshold", threshold)
        self.threshold_range = _checks.optional("threshold_range", threshold_range)
        self.collapse = collapse

    def _at(self, time: PerLane) -> Sphere:
        share = 1 if self.collapse is None else self.collapse.share(time)
        return replace(Sphere(1.0), threshold=self.threshold * share)

    def check(self, space: AbstractSpace, dynamics: AbstractDynamics) -> None:
        Sphere(1.0).check(space, dynamics)

    def drawn(self, key: PRNGKeyArray, lanes: int) -> Self:
        if self.threshold_range is None:
            return self
        share = noise.uniform(key, (lanes,), self.threshold.dtype)
        return replace(self, threshold=self.threshold + self.threshold_range * share)

    def gaps(self, state: State, time: PerLane) -> Gaps:
        return self._at(time).gaps(state, time)

    def resolution(self, dim: int) -> int:
        return 64 if self.collapse is None else 192  # a smaller sphere curves more

    def clearance(self, low: State, high: State) -> PerLane:
        return self._at(jnp.zeros(1, low.dtype)).clearance(low, high)
