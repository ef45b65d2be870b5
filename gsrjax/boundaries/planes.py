"""A surface of flat faces, one for each alternative."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gsrjax.boundaries.base import AbstractSurface, Gaps
from gsrjax.dynamics.base import PerLane, State
from gsrjax.spaces import AbstractSpace
from gsrjax.spaces.finite import AbstractChoices
from gsrjax.special.reductions import first_greatest

FAR = 1e15  # the distance of a face that is out of play; its square is still finite


def project(
    vectors: Float[Array, "rows dim #lanes"], state: Float[Array, "dim #lanes"]
) -> Float[Array, "rows #lanes"]:
    """Each lane's `vectors` times its `state`."""
    if len(state) <= 4 and state.size <= 4096:  # too small to repay a call for a matrix product
        return sum(
            (vectors[:, k] * state[k] for k in range(1, len(state))), vectors[:, 0] * state[0]
        )
    return vectors[..., 0] @ state if vectors.shape[-1] == 1 else jnp.sum(vectors * state, 1)


def plane_crowding(faces: int, dim: int) -> float:
    """The square of the largest of `faces` normal draws is about ``2 log(faces)``."""
    return min(dim, 2 * math.log(faces))


class Planes(AbstractSurface):
    """Face `j` is reached when ``rows[j] . state + slopes[j] * time >= heights[j]``."""

    normals: Float[Array, "*#batch faces dim"]
    distances: Float[Array, "*#batch faces"]
    speeds: Float[Array, "*#batch faces"] | None
    lengths: Float[Array, "*#batch faces"]
    ranks: ClassVar[dict[str, int]] = {"normals": 2, "distances": 1, "speeds": 1, "lengths": 1}
    steady: ClassVar[bool] = True

    def __init__(self, rows: Array, heights: Array, slopes: Array | None = None) -> None:
        # A row of zeros is a face too far away to reach.
        self.lengths = jnp.sqrt(jnp.maximum(jnp.sum(rows**2, -1), 1e-18))
        self.normals = rows / self.lengths[..., None]
        self.distances = heights / self.lengths
        self.speeds = None if slopes is None else slopes / self.lengths

    def gaps(self, state: State, time: PerLane) -> Gaps:
        gaps = self.distances - project(self.normals, state)
        return gaps if self.speeds is None else gaps - self.speeds * time

    def crowding(self, dim: int) -> float:
        return plane_crowding(len(self.normals), dim)

    def resolution(self, dim: int) -> int:
        # Only steps near a corner err. Many faces in few dimensions are all corners.
        return 16 if len(self.normals) <= min(2 * dim, 16) else 64

    def clearance(self, low: State, high: State) -> PerLane:
        nearest = jnp.maximum(self.normals * low, self.normals * high).sum(1)
        return (self.distances - nearest).min(0)

    def winner(self, state: State, time: PerLane) -> Int[Array, " lanes"]:
        """The face whose row is furthest past its height."""
        return first_greatest(-self.gaps(state, time) * self.lengths, 0)

    def respond(self, space: AbstractSpace, state: State, time: PerLane) -> Array:
        assert isinstance(space, AbstractChoices)
        return space.response(self.winner(state, time))

    def reach(self, state: State, velocity: State, time: PerLane) -> PerLane:
        closing = project(self.normals, velocity) + (0 if self.speeds is None else self.speeds)
        closing = jnp.where(self.distances < FAR, closing, 0)
        return jnp.where(
            closing > 0, jnp.maximum(self.gaps(state, time), 0) / closing, jnp.inf
        ).min(0)
