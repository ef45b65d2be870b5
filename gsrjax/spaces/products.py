"""Surfaces: the product of two one-dimensional spaces, and the plane."""

import itertools
from collections.abc import Sequence
from functools import partial

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.spaces import kernels
from gsrjax.spaces.axes import AbstractAxis
from gsrjax.spaces.intervals import interval
from gsrjax.spaces.manifold import (
    MAX_DIM,
    AbstractKernelSpace,
    AbstractManifold,
    Position,
    expanded,
)
from gsrjax.spaces.tabulated import rescaled

Pairs = tuple[tuple[int, int], ...]


class Product(AbstractKernelSpace):
    """Similarity is the product of the two factors' own. See `product`.

    Each coordinate multiplies a mode of one factor by a mode of the other, where mode 0 is the
    constant. Which `pairs` are kept does not depend on the widths, so the space is smooth in
    them; a Cholesky factor then gives the centred kernel exactly, within those pairs.
    """

    factors: tuple[AbstractManifold, AbstractManifold]
    pairs: Pairs = eqx.field(static=True)

    @property
    def axes(self) -> tuple[AbstractAxis, ...]:
        return self.factors[0].axes + self.factors[1].axes

    @property
    def dim(self) -> int:
        return len(self.pairs)

    @property
    def cycles(self) -> tuple[float, ...]:
        return tuple(
            max(_cycles(factor.axes[0].periodic, max(modes)), 2)
            if isinstance(factor, AbstractKernelSpace)
            else factor.cycles[0]
            for factor, modes in zip(self.factors, zip(*self.pairs, strict=True), strict=True)
        )

    def coordinates(self, position: Position) -> Float[Array, "*batch dim"]:
        first, second = (self._modes(i, position[..., i : i + 1]) for i in range(2))
        return self._combined(first, second)

    def expansion(self, position: Float[Array, " axes"]) -> tuple[Array, Array, Array]:
        """By the product rule, so that each factor is differentiated along its own axis only."""
        (x, dx, ddx), (y, dy, ddy) = (
            map(jnp.ravel, expanded(partial(self._modes, i), position[i : i + 1])) for i in range(2)
        )
        terms = self._combined(jnp.stack([x, dx, x, ddx, dx, x]), jnp.stack([y, y, dy, y, dy, ddy]))
        return terms[0], terms[1:3], jnp.stack([terms[3:5], terms[4:]])

    def _modes(self, index: int, position: Position) -> Array:
        """One factor's constant, and its modes up to the last that a pair takes."""
        most = max(pair[index] for pair in self.pairs)
        modes = self.factors[index].modes(position)[0][..., :most]
        return jnp.concatenate([jnp.ones_like(modes[..., :1]), modes], -1)

    def _combined(self, first: Array, second: Array) -> Array:
        """Coordinates from the factors' modes. Matrices pick them, as gathers compile slowly."""
        gram, pairs = jnp.ones((), first.dtype), np.array(self.pairs).T
        for factor, picks in zip(self.factors, pairs, strict=True):
            correlations = factor.modes(jnp.zeros(1, first.dtype))[1]
            picked = correlations @ (np.arange(1, correlations.shape[-1] + 1)[:, None] == picks)
            cross = picked[..., None] * (picks == 0)
            gram = gram * (cross + jnp.swapaxes(cross, -1, -2) + (picks[:, None] == picks))
        root = jnp.linalg.cholesky(gram + 1e-4 * jnp.eye(self.dim, dtype=first.dtype))
        products = first[..., None] * second[..., None, :]
        products = products.reshape(*products.shape[:-2], -1)
        kept = np.arange(products.shape[-1])[:, None] == pairs[0] * second.shape[-1] + pairs[1]
        return jnp.einsum("...i,...ij->...j", products, kept @ root)

    def target_similarity(self, positions: np.ndarray) -> np.ndarray:
        similarity = np.ones((len(positions),) * 2)
        for factor, along in zip(self.factors, positions.T[..., None], strict=True):
            if isinstance(factor, AbstractKernelSpace):
                similarity *= factor.target_similarity(along)
            else:
                points = np.asarray(factor.point(jnp.asarray(along)))
                similarity *= (1 + points @ points.T) / 2
        return similarity


def _cycles(periodic: bool, mode: int) -> float:
    """How often a mode oscillates along its axis."""
    return (mode + 1) // 2 if periodic else (mode + 1) / 2


def _slowest_pairs(factors: Sequence[tuple[bool, int, float]], dim: int) -> Pairs:
    """The `dim` smoothest pairs of modes, given each factor's periodicity, modes and length."""

    def roughness(pair: tuple[int, ...]) -> tuple[bool, float]:
        total = sum(
            (_cycles(periodic, mode) ** 2 - _cycles(periodic, 0) ** 2) / length**2
            for (periodic, _, length), mode in zip(factors, pair, strict=True)
        )
        # Two modes of each factor come first: without them, responses would share a direction.
        return (min(pair) > 0 or max(pair) > 2), round(total, 9)

    pairs = list(itertools.product(*(range(modes + 1) for _, modes, _ in factors)))[1:]
    _checks.count("dim", dim, 4, min(MAX_DIM, len(pairs)))
    return tuple((a, b) for a, b in sorted(pairs, key=roughness)[:dim])


def product(first: AbstractManifold, second: AbstractManifold, dim: int = 8) -> Product:
    """Responses that are pairs: a torus from two rings, a cylinder from a ring and a scale.

    Two responses are as similar as the product of their similarities in each factor. The
    space keeps the `dim` (4 to 16) smoothest products of the factors' own dimensions.
    """
    for factor in (first, second):
        if not isinstance(factor, AbstractManifold) or len(factor.axes) != 1:
            raise TypeError(
                "product takes two one-dimensional spaces, such as a ring and an interval; "
                f"got {type(factor).__name__}."
            )
    pairs = _slowest_pairs([(f.axes[0].periodic, f.dim, 1.0) for f in (first, second)], dim)
    return Product((first, second), pairs)


def plane(
    low: Sequence[float],
    high: Sequence[float],
    width: ArrayLike,
    dim: int = 10,
    resolution: float | None = None,
    *,
    kernel: kernels.Kernel = "gaussian",
    scaling: str = "classical",
) -> AbstractManifold:
    """Responses ``(x, y)`` in a rectangle, such as clicks on a screen.

    Edges and corners have probabilities of their own, spread as on an `interval`.

    Parameters
    ----------
    low, high
        Opposite corners, each ``(x, y)``, in one unit.
    width
        The kernel's width, from 0.02 times the longer side to twice the shorter.
    dim
        Dimensions of evidence, 4 to 16. On a square, 5, 7, 9, 10 and 12 treat both sides alike.
    kernel
        It acts on each axis, and the two multiply. For the Gaussian, that is the kernel of the
        straight-line distance; for the exponential, of the city-block distance.
    scaling
        As for `ring`. Stress scaling uses the paper's grid of 9 by 9 points.
    """
    if np.shape(low) != (2,) or np.shape(high) != (2,):
        raise ValueError(f"low and high must each be a corner (x, y); got {low!r} and {high!r}.")
    sides = [
        _checks.constant("high", b, above=_checks.constant("low", a)) - a
        for a, b in zip(low, high, strict=True)
    ]
    pairs = _slowest_pairs([(False, MAX_DIM, side / max(sides)) for side in sides], dim)
    x, y = (
        interval(a, b, width, max(modes), resolution, kernel=kernel)
        for a, b, modes in zip(low, high, zip(*pairs, strict=True), strict=True)
    )
    return rescaled(Product((x, y), pairs), scaling, (9, 9))
