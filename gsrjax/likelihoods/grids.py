"""How finely the fibre likelihood samples directions, rivals and responses.

Each count is about the least that keeps the mean error near 0.01 nats a trial up to
``|kappa|`` = 25, as ``benchmarks/accuracy.py`` measures it.
"""

import math
from functools import cache, partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gsrjax.spaces import AbstractSpace, Ring
from gsrjax.spaces.manifold import AbstractManifold
from gsrjax.special import splines

RIVAL_DENSITY = (8, 5.4)  # points for each cycle of a curve, and of a surface


def direction_count(space: AbstractSpace, normals: int) -> int:
    """Nodes over the directions normal to the space. Sharp bends and corners need more."""
    if not isinstance(space, AbstractManifold):
        return {1: 2, 2: 256}.get(normals, 768)
    if normals <= 1:
        return 2
    if normals == space.dim - 1 and len(space.axes) == 2:
        return 512
    return {2: 32, 3: 96}.get(normals, 192 if normals <= 8 else 384) * math.ceil(
        max(space.cycles) / 8
    )


def rivals(space: AbstractManifold, dtype: jnp.dtype) -> tuple[Array, Array]:
    """A grid of the space's points, and how far the space bulges out between them.

    The best point of a grid falls short of the best point of a curve by a 24th of the second
    difference, on average. Adding that back removes the grid's bias.
    """
    density = RIVAL_DENSITY[len(space.axes) - 1]
    counts = tuple(int(density * (cycles + 1)) for cycles in space.cycles)
    points = space.point(jnp.asarray(space.grid(counts), dtype))
    bulge = jnp.zeros_like(points)
    for index, axis in enumerate(space.axes):
        difference = 2 * points - jnp.roll(points, 1, index) - jnp.roll(points, -1, index)
        inner = np.indices(counts)[index] % (counts[index] - 1) != 0
        bulge = bulge + jnp.where(axis.periodic | inner[..., None], difference / 24, 0)
    return points.reshape(-1, space.dim), bulge.reshape(-1, space.dim)


def interpolator(space: AbstractManifold, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions at which to tabulate the density along one axis, and the map to its spline."""
    cycles = space.cycles[index]
    if len(space.axes) == 2:
        count = int(6 * (cycles + 1))
    elif isinstance(space, Ring) and space.dim % 2 == 0:
        count = 64 if space.dim <= 4 else max(42, int(7 * (cycles + 1)))
    else:
        count = int((14 if space.dim <= 4 or space.axes[0].periodic else 9) * (cycles + 1))
    return _interpolator(space.axes[index].periodic, count)


@cache
def _interpolator(periodic: bool, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and the map from values there to a fine spline through their spectral interpolant."""
    fine, index = np.linspace(0, 1, 6 * count + 1), np.arange(count)
    if periodic:
        nodes = index / count
        harmonics = np.arange(count // 2 + 1)
        weights = np.where((harmonics == 0) | (2 * harmonics == count), 1, 2) / count
        waves = np.exp(2j * np.pi * fine[:, None] * harmonics) * weights
        values = (waves @ np.exp(-2j * np.pi * harmonics[:, None] * nodes)).real
    else:
        nodes = (1 - np.cos(np.pi * (index + 0.5) / count)) / 2
        basis = partial(np.polynomial.chebyshev.chebvander, deg=count - 1)
        values = basis(2 * fine - 1) @ np.linalg.inv(basis(2 * nodes - 1))
    return nodes, splines.fit(values)
