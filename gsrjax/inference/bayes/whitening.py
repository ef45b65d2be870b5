"""Coordinates in which a hierarchical posterior is nearly a standard normal law.

Let each person's log likelihood be roughly quadratic in their vector. Given the spreads, all
coefficients and effects are then jointly normal, with a mean and a Cholesky factor that follow
in closed form. Sampling the whitened residual removes the funnel, however much or little the
data say about each effect. The map is exact and its Jacobian is counted, so a poor quadratic
costs time, never accuracy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax.inference.bayes.hierarchy import Hierarchy


class Quadratic(NamedTuple):
    """The log likelihood ``slope @ vector - vector @ curvature @ vector / 2``."""

    slope: Float[np.ndarray, " vector"]
    curvature: Float[np.ndarray, "vector vector"]


def quadratic(
    points: Float[np.ndarray, "points vector"], gradients: Float[np.ndarray, "points vector"]
) -> Quadratic:
    """The concave quadratic whose gradients best match those at the points."""
    centre, pull = points.mean(0), gradients.mean(0)
    scores, sizes, axes = np.linalg.svd(points - centre, full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    scores, sizes, axes = scores[:, kept], sizes[kept, None], axes[kept]
    bend = -scores.T @ (gradients - pull) @ (sizes * axes).T
    values, vectors = np.linalg.eigh((bend + bend.T) / 2)
    root = (axes / sizes).T @ vectors * np.sqrt(np.maximum(values, 0))
    curvature = root @ root.T
    return Quadratic(pull + curvature @ centre, curvature)


class Whitening(eqx.Module):
    """The sum of the quadratics and the coefficients' prior, by blocks.

    `coupling` and `shared` have the slope as one more column, after the coefficients.
    """

    own: Float[np.ndarray, "participants effects effects"]
    coupling: Float[np.ndarray, "participants effects coefficients+1"]
    shared: Float[np.ndarray, "coefficients coefficients+1"]

    def __init__(self, hierarchy: Hierarchy, quadratics: Sequence[Quadratic]) -> None:
        slopes, curvatures = (np.stack(each) for each in zip(*quadratics, strict=True))
        pulls = np.concatenate([curvatures @ hierarchy.common, slopes[..., None]], -1)
        prior = np.column_stack([hierarchy.centring, hierarchy.centre])
        self.own = hierarchy.own.mT @ curvatures @ hierarchy.own
        self.coupling = hierarchy.own.mT @ pulls
        self.shared = (hierarchy.common.mT @ pulls).sum(0)
        self.shared += hierarchy.centring.T * hierarchy.precision @ prior

    @property
    def size(self) -> int:
        return len(self.shared) + self.own.shape[0] * self.own.shape[1]

    def __call__(
        self, root: Float[Array, "effects effects"], white: Float[Array, " size"]
    ) -> tuple[Array, Array, Array]:
        """The coefficients, each person's standardised effects, and the log Jacobian."""
        count, (people, effects, _) = len(self.shared), self.own.shape
        inner, inner_logs = _inverse_root(jnp.eye(effects) + root.T @ self.own @ root)
        reduced = inner @ (root.T @ self.coupling)
        flat = reduced.reshape(-1, count + 1)
        left = self.shared - flat[:, :count].T @ flat
        outer, outer_logs = _inverse_root(left[:, :count])
        coefficients = (outer @ left[:, count] + white[:count]) @ outer
        residual = reduced[..., count] - reduced[..., :count] @ coefficients
        residual = residual + white[count:].reshape(people, effects)
        return coefficients, jnp.sum(inner * residual[..., None], 1), inner_logs + outer_logs


def _inverse_root(matrices: Float[Array, "*batch size size"]) -> tuple[Array, Array]:
    """The inverse of each Cholesky factor, and the sum of their log determinants.

    By elimination, since batched LAPACK calls from several threads can wait for each other forever.
    """
    size = matrices.shape[-1]
    if not size:
        return matrices, jnp.zeros(())

    def eliminate(rest: Array, index: Array) -> tuple[Array, tuple[Array, Array]]:
        pivot = rest[..., index, index]
        row = rest[..., index, :] * jax.lax.rsqrt(pivot)[..., None]
        return rest - row[..., :size, None] * row[..., None, :], (row[..., size:], pivot)

    beside = jnp.concatenate([matrices, jnp.broadcast_to(jnp.eye(size), matrices.shape)], -1)
    rows, pivots = jax.lax.scan(eliminate, beside, jnp.arange(size))[1]
    return jnp.moveaxis(rows, 0, -2), -jnp.log(pivots).sum() / 2
