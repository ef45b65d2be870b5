"""Accepting and rejecting alternatives one by one (the framework paper's Section 2.2)."""

from typing import ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import replace
from gsrjax.boundaries.base import AbstractSurface, Gaps
from gsrjax.boundaries.planes import FAR, Planes
from gsrjax.boundaries.rules import AbstractRule, checked_scale
from gsrjax.dynamics.base import PerLane, State
from gsrjax.spaces import AbstractSpace, FiniteSet, Orders


class AcceptReject(AbstractRule):
    """Accept an alternative at support `threshold`, and reject it at ``-reject`` (Eq. 6).

    An accepted alternative takes the best place still free, and a rejected one the worst.
    Either way it leaves the set, and the last one left takes the last place. The trial ends
    when the places that the space asks for are filled:

    - a finite set asks for the best, so rejections eliminate until one is accepted or left;
    - `gsrjax.spaces.best_worst` asks for the best and the worst;
    - `gsrjax.spaces.rankings` asks for all.

    Parameters
    ----------
    threshold, reject
        Both are positive. By default they are equal.
    scale, reject_scale
        A factor on each for each alternative. By default the second is the first.
    """

    threshold: Float[Array, "*#batch"]
    reject: Float[Array, "*#batch"] | None
    scale: Float[Array, "*#batch size"] | None
    reject_scale: Float[Array, "*#batch size"] | None
    ranks: ClassVar[dict[str, int]] = {"scale": 1, "reject_scale": 1}
    spaces: ClassVar[tuple[type[FiniteSet], type[Orders]]] = (FiniteSet, Orders)

    def __init__(
        self,
        threshold: ArrayLike,
        reject: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        reject_scale: ArrayLike | None = None,
    ) -> None:
        self.threshold = _checks.positive("threshold", threshold)
        self.reject = None if reject is None else _checks.positive("reject", reject)
        self.scale, self.reject_scale = checked_scale(scale), checked_scale(reject_scale)

    def surface(self, space: AbstractSpace) -> _Places:
        assert isinstance(space, FiniteSet | Orders)
        scale = self.scale if self.reject_scale is None else self.reject_scale
        lower = (self.threshold if self.reject is None else self.reject)[..., None]
        lower = lower * (jnp.ones(space.size, lower.dtype) if scale is None else scale)
        heights = jnp.concatenate(jnp.broadcast_arrays(self.thresholds, lower), -1)
        planes = Planes(jnp.concatenate([space.vectors, -space.vectors], -2), heights)
        wanted = space.places if isinstance(space, Orders) else (0,)
        none = jnp.zeros((), int)
        return _Places(planes, jnp.full(space.size, -1, int), none, none, wanted)


class _Places(AbstractSurface):
    """The accepting faces, then the rejecting ones, and the places taken so far."""

    planes: Planes
    place: Int[Array, "*#batch size"]
    """Each alternative's place, or -1 while it is in play."""
    accepted: Int[Array, "*#batch"]
    rejected: Int[Array, "*#batch"]
    wanted: tuple[int, ...] = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"place": 1}
    steady: ClassVar[bool] = True

    def drawn(self, key: PRNGKeyArray, lanes: int) -> Self:
        own = {name: getattr(self, name) for name in ("place", "accepted", "rejected")}
        return replace(
            self, **{k: jnp.broadcast_to(v, (*v.shape[:-1], lanes)) for k, v in own.items()}
        )

    def _in_play(self) -> Planes:
        gone = jnp.concatenate([self.place, self.place]) >= 0
        return replace(self.planes, distances=jnp.where(gone, FAR, self.planes.distances))

    def gaps(self, state: State, time: PerLane) -> Gaps:
        return self._in_play().gaps(state, time)

    def crowding(self, dim: int) -> float:
        return self.planes.crowding(dim)

    def resolution(self, dim: int) -> int:
        return 2 * self.planes.resolution(dim)  # later crossings come closer together

    def clearance(self, low: State, high: State) -> PerLane:
        return self.planes.clearance(low, high)

    def reach(self, state: State, velocity: State, time: PerLane) -> PerLane:
        return self._in_play().reach(state, velocity, time)

    def crossed(self, state: State, time: PerLane) -> tuple[Self, Bool[Array, " lanes"]]:
        size, face = len(self.place), self._in_play().winner(state, time)
        accepts = face < size
        taken = jnp.where(accepts, self.accepted, size - 1 - self.rejected)
        place = jnp.where(jnp.arange(size)[:, None] == face % size, taken, self.place)
        accepted, rejected = self.accepted + accepts, self.rejected + ~accepts
        one_left = accepted + rejected == size - 1
        place = jnp.where(one_left & (place < 0), accepted, place)
        wanted = jnp.array(self.wanted)[:, None]
        filled = ((wanted < accepted) | (wanted >= size - rejected)).all(0)
        return replace(self, place=place, accepted=accepted, rejected=rejected), filled | one_left

    def respond(self, space: AbstractSpace, state: State, time: PerLane) -> Array:
        holds = self.place == jnp.array(self.wanted)[:, None, None]
        order = jnp.sum(holds * jnp.arange(len(self.place))[:, None], 1).T
        return order if isinstance(space, Orders) else order[:, 0]
