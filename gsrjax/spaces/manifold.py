"""Smooth curves and surfaces on the unit sphere: the response spaces of the GSR."""

import abc
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax._batching import map_trials
from gsrjax.spaces import scaling
from gsrjax.spaces.continuum import AbstractContinuum
from gsrjax.special.reductions import dot, first_greatest

MAX_DIM = 16
Position = Float[Array, "*batch axes"]


class AbstractManifold(AbstractContinuum):
    """A smooth map from the positions on one or two `axes` to unit vectors."""

    @abc.abstractmethod
    def coordinates(self, position: Position) -> Float[Array, "*batch dim"]:
        """A vector of any length that points along `point`, twice differentiable."""

    @property
    @abc.abstractmethod
    def cycles(self) -> tuple[float, ...]:
        """How often the fastest coordinate oscillates along each axis. Grids follow from it."""

    @abc.abstractmethod
    def similarity_kept(self) -> float:
        """How much of the similarity that the space was built from it keeps, from 0 to 1.

        This is the squared correlation, over pairs of responses, between that similarity and
        the cosine between their vectors.
        """

    def point(self, position: Position) -> Float[Array, "*batch dim"]:
        """The unit vector at each position."""
        vector = self.coordinates(position)
        return vector * jax.lax.rsqrt(jnp.sum(vector**2, -1, keepdims=True))

    def derivatives(self, position: Float[Array, " axes"]) -> tuple[Array, Array, Array]:
        """`point` at one position, with its first and second derivatives; `dim` comes last.

        They leave out the change in the length of `coordinates`. That is quicker, and moves each
        only along the point and the lower derivatives.
        """
        vector, slope, second = self.expansion(position)
        scale = jax.lax.rsqrt(vector @ vector)
        return scale * vector, scale * slope, scale * second

    def expansion(self, position: Float[Array, " axes"]) -> tuple[Array, Array, Array]:
        """`coordinates` at one position, with its first and second derivatives."""
        return expanded(self.coordinates, position)

    def seen_from(self, position: Array, vector: Array) -> tuple[Array, Array]:
        """A position and a vector that a symmetry of the space makes equal to those given.

        A space that looks the same everywhere returns one constant position, so that the
        geometry around it is worked out once for all trials.
        """
        return position, vector

    def modes(self, position: Position) -> tuple[Array, Array]:
        """A curve's coordinates as a factor of a product, with their correlations.

        Similarity is proportional to ``1 + a . b`` for the modes ``a`` and ``b`` of two
        positions, plus terms in ``a`` or ``b`` alone that the correlations weight.
        """
        return self.point(position), jnp.zeros(self.dim, position.dtype)

    def exact_reach(self, coordinate: Callable[[int], Array]) -> Array | None:
        """The fibre's edge (see `gsrjax.likelihoods.cone`), where it has a closed form.

        `coordinate` gives each direction's part along one dimension.
        """
        return None

    def vector(self, response: Array) -> Float[Array, "*batch dim"]:
        parts = zip(self.axes, self.split(response), strict=True)
        return self.point(
            jnp.stack(jnp.broadcast_arrays(*(a.position(v)[0] for a, v in parts)), -1)
        )

    def nearest(self, state: Float[Array, "*batch dim"]) -> Array:
        position = map_trials(_nearest_position, (self, state), (0, 1), chunk=1024)
        return self.join([axis.value(position[..., i]) for i, axis in enumerate(self.axes)])


class AbstractKernelSpace(AbstractManifold):
    """A classical scaling: each coordinate is one mode of a kernel, scaled by its weight."""

    @abc.abstractmethod
    def target_similarity(self, positions: np.ndarray) -> np.ndarray:
        """The kernel between every two of `positions`, shaped ``(points, axes)``."""

    def similarity_kept(self) -> float:
        if self.batch_shape:
            raise ValueError("similarity_kept needs one width, not one for each trial.")
        positions = self.grid((120,) if len(self.axes) == 1 else (20, 20))
        positions = positions.reshape(-1, len(self.axes))
        vectors = np.asarray(self.point(jnp.asarray(positions)))
        return scaling.kept(vectors, self.target_similarity(positions))


def expanded(function: Callable[[Array], Array], position: Array) -> tuple[Array, Array, Array]:
    """A vector function's value and its first and second derivatives, with its own axis last."""

    def first(position: Array) -> tuple[Array, tuple[Array, Array]]:
        slope, value = jax.jacfwd(lambda p: (function(p),) * 2, has_aux=True)(position)
        return slope, (value, slope)

    second, (value, slope) = jax.jacfwd(first, has_aux=True)(position)
    return value, slope.T, jnp.moveaxis(second, 0, -1)


def _nearest_position(space: AbstractManifold, state: Float[Array, " dim"]) -> Array:
    """Maximise ``state . point``: the best point of a grid, then Newton's method."""
    density = 32 if len(space.axes) == 1 else 8
    counts = tuple(int(density * (cycles + 1)) for cycles in space.cycles)
    grid = jnp.asarray(space.grid(counts).reshape(-1, len(counts)), state.dtype)
    cell = 1 / jnp.asarray(counts, state.dtype)
    bounded = np.array([not axis.periodic for axis in space.axes])
    state = state / jnp.maximum(jnp.linalg.norm(state), jnp.finfo(state.dtype).tiny)

    def improve(_: int, position: Array) -> Array:
        slope, curve = _support_derivatives(space, state, position)
        slope, bend = slope * cell, -curve * jnp.outer(cell, cell)
        held = bounded & jnp.where(slope < 0, position <= 0, position >= 1)
        slope = jnp.where(held, 0, slope)
        bend = jnp.where(held[:, None] | held, jnp.eye(len(counts), dtype=bend.dtype), bend)
        moved = position + cell * _damped_step(bend, slope)
        return jnp.where(bounded, jnp.clip(moved, 0, 1), moved)

    start = grid[first_greatest(space.point(grid) @ state)]
    return jax.lax.fori_loop(0, 4 * len(counts), improve, start)


def _support_derivatives(
    space: AbstractManifold, state: Array, position: Array
) -> tuple[Array, Array]:
    """The gradient and the Hessian of ``state . point``."""
    point, tangents, second = space.derivatives(position)
    support, growth = dot(state, point), dot(tangents, point)
    slope = dot(tangents, state) - support * growth
    metric = dot(tangents[:, None], tangents) - jnp.outer(growth, growth)
    turning = jnp.outer(growth, slope) + jnp.outer(slope, growth)
    return slope, dot(second, state - support * point) - turning - support * metric


def _damped_step(bend: Array, slope: Array) -> Array:
    """Newton's step in one or two dimensions, damped so that it climbs and is at most 1."""
    least = jnp.linalg.norm(slope) + 1e-12
    if slope.shape == (1,):
        return slope / jnp.maximum(bend[0], least)
    (a, b), (_, c) = bend
    shift = jnp.maximum(least - (a + c) / 2 + jnp.hypot((a - c) / 2, b), 0)
    a, c = a + shift, c + shift
    step = jnp.stack([c * slope[0] - b * slope[1], a * slope[1] - b * slope[0]])
    return step / jnp.maximum(a * c - b**2, least**2)
