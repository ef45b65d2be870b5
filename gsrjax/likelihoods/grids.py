"""How finely the fibre likelihood samples directions, rivals and responses.

Each count is about the least that keeps the mean error near 0.01 nats a trial up to
``|kappa|`` = 25, as ``benchmarks/accuracy.py`` measures it.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gsrjax.likelihoods import tables
from gsrjax.spaces import AbstractSpace, Ring
from gsrjax.spaces.manifold import AbstractManifold

RIVAL_DENSITY = (8, 3.7)  # points for each cycle of a curve, and of a surface


def direction_count(space: AbstractSpace, normals: int) -> int:
    """Nodes over the directions normal to the space. Sharp bends and corners need more."""
    if not isinstance(space, AbstractManifold):
        return {1: 2, 2: 256}.get(normals, 768)
    if normals <= 1:
        return 2
    if len(space.axes) == 2 and normals == space.dim - 1:  # a rectangle's border, with its corners
        return 144 if normals <= 10 else 384
    most = 192 if len(space.axes) == 1 else 96
    count = {2: 32, 3: 96}.get(normals, most if normals <= 8 else 2 * most)
    return count * math.ceil(max(space.cycles) / 8)


def rivals(space: AbstractManifold, dtype: jnp.dtype) -> tuple[Array, Array]:
    """A grid of the space's points, and how far the space bulges out between them.

    The best point of a grid falls short of the best point of a curve by a 24th of the second
    difference, on average, and by a little more where the grid is coarse. Adding that back removes
    the grid's bias.
    """
    density = RIVAL_DENSITY[len(space.axes) - 1]
    counts = tuple(int(density * (cycles + 1)) for cycles in space.cycles)
    points = space.point(jnp.asarray(space.grid(counts), dtype))
    bulge, share = jnp.zeros_like(points), (1 + (2 / density) ** 2) / 24
    for index, axis in enumerate(space.axes):
        difference = 2 * points - jnp.roll(points, 1, index) - jnp.roll(points, -1, index)
        inner = np.indices(counts)[index] % (counts[index] - 1) != 0
        bulge = bulge + jnp.where(axis.periodic | inner[..., None], share * difference, 0)
    return points.reshape(-1, space.dim), bulge.reshape(-1, space.dim)


def line(space: AbstractManifold, index: int) -> tables.Line:
    """The grid on which to tabulate the density along one axis."""
    cycles = space.cycles[index]
    if len(space.axes) == 2:
        count = int((6 if space.axes[index].periodic else 5.7) * (cycles + 1))
    elif isinstance(space, Ring) and space.dim % 2 == 0:
        count = 64 if space.dim <= 4 else max(42, int(7 * (cycles + 1)))
    else:
        count = int((14 if space.dim <= 4 or space.axes[0].periodic else 9) * (cycles + 1))
    return tables.line(space.axes[index].periodic, count)
