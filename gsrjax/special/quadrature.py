"""Fixed quadrature nodes on a segment and on spheres."""

import math
from functools import cache

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array
from scipy import special

from gsrjax.special.von_mises_fisher import log_area


@cache
def gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def along_first_axis(count: int, dtype: DTypeLike, rank: int) -> list[Array]:
    """`gauss_legendre`, with an axis of its own before `rank` others to broadcast over."""
    return [jnp.asarray(x, dtype).reshape(-1, *(1,) * rank) for x in gauss_legendre(count)]


@cache
def gauss_jacobi(count: int, power: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1] for integrands that carry the factor ``x**power``."""
    nodes, weights = special.roots_jacobi(count, 0, power)
    return (nodes + 1) / 2, weights / 2 ** (power + 1)


@cache
def sphere_nodes(dim: int, count: int, folded: int = 0) -> tuple[np.ndarray, float]:
    """Evenly spread unit vectors, and the surface that each stands for.

    Only the part of the sphere where the first `folded` coordinates are positive is covered.
    """
    if dim == 1:
        nodes = np.array([[1.0], [-1.0]])[: 2 - folded]
    elif dim == 2:
        angle = (np.arange(count) + 0.5) / count * 2 * np.pi / 2**folded
        nodes = np.stack([np.sin(angle), np.cos(angle)], -1)
    else:
        nodes = _repelled(dim, count, folded)
    return nodes, math.exp(log_area(dim)) / 2**folded / len(nodes)


@cache
def ball_nodes(dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in the unit ball, and weights that give the mean over it."""
    radii, weights = gauss_jacobi(8 if dim == 1 else 4 if dim == 2 else 2, dim - 1)
    units, _ = sphere_nodes(dim, 12 if dim == 2 else max(32, 6 * dim))
    return (radii[:, None, None] * units).reshape(-1, dim), np.repeat(
        weights * dim / len(units), len(units)
    )


def _repelled(dim: int, count: int, folded: int) -> np.ndarray:
    """Pairs of points, opposite in their unfolded coordinates, pushed apart from all others.

    Opposite pairs integrate every odd function exactly.
    """
    signs = 1 - 2 * np.array(list(np.ndindex((2,) * (folded + 1))))
    mirrors = signs[:, np.minimum(np.arange(dim), folded)]
    points = _unit(np.random.default_rng(0).normal(size=(count // 2, dim)))
    spacing = (math.exp(log_area(dim)) / (count * 2**folded)) ** (1 / (dim - 1))
    velocity = np.zeros_like(points)
    for _ in range(80):
        others = (mirrors[:, None] * points).reshape(-1, dim)
        closeness = np.exp(2 / spacing**2 * (points @ others.T - 1))
        push = closeness @ others / closeness.sum(1, keepdims=True)
        velocity = 0.8 * velocity - (push - np.sum(push * points, 1, keepdims=True) * points)
        points = _unit(points + velocity)
        if folded:
            points = _stratified(points, folded)
    return np.concatenate([points, points * mirrors[1]])


def _unit(points: np.ndarray) -> np.ndarray:
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _stratified(points: np.ndarray, folded: int) -> np.ndarray:
    """Move the folded coordinates to even quantiles; repulsion alone shuns the fold."""

    def levels(values: np.ndarray) -> np.ndarray:
        return (np.argsort(np.argsort(values)) + 0.5) / len(values)

    head, tail = np.abs(points[:, :folded]), points[:, folded:]
    share = special.betaincinv(folded / 2, tail.shape[1] / 2, levels(np.sum(head**2, 1)))[:, None]
    angle = levels(np.arctan2(head[:, 0], head[:, -1])) * np.pi / 2
    head = np.stack([np.sin(angle), np.cos(angle)], 1) if folded == 2 else np.ones_like(head)
    return np.concatenate([np.sqrt(share) * head, np.sqrt(1 - share) * _unit(tail)], 1)
