"""Fixed quadrature nodes on a segment and on spheres."""

import math
from functools import cache

import numpy as np
from scipy import special

from gsrjax.special.von_mises_fisher import log_area


@cache
def gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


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


def _repelled(dim: int, count: int, folded: int) -> np.ndarray:
    """Points pushed away from each other and from each other's mirror images."""
    if folded:
        mirrors = np.ones((2**folded, dim))
        mirrors[:, :folded] = 1 - 2 * np.array(list(np.ndindex((2,) * folded)))
        free = count
    else:  # opposite pairs integrate every odd function exactly
        mirrors, free = np.array([[1.0], [-1.0]]), count // 2
    points = np.random.default_rng(0).normal(size=(free, dim))
    spacing = (math.exp(log_area(dim)) / (free * len(mirrors))) ** (1 / (dim - 1))
    sharpness = 2 / spacing**2
    velocity = np.zeros_like(points)
    for _ in range(80):
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        others = (mirrors[:, None] * points).reshape(-1, dim)
        closeness = np.exp(sharpness * (points @ others.T - 1))
        push = closeness @ others / closeness.sum(1, keepdims=True)
        velocity = 0.8 * velocity - (push - np.sum(push * points, 1, keepdims=True) * points)
        points = points + velocity
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    if not folded:
        return np.concatenate([points, -points])
    points[:, :folded] = np.abs(points[:, :folded])
    return points
