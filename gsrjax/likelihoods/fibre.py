"""The GSR's response density, with no simulation: one `cone` integral for each response.

When many trials share their parameters, the integrals are taken on a grid of responses and
interpolated.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cache, partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax._batching import map_trials
from gsrjax.likelihoods import cone
from gsrjax.spaces import AbstractSpace, FiniteSet, Ring
from gsrjax.spaces.axes import Segment
from gsrjax.spaces.manifold import AbstractManifold
from gsrjax.special import splines
from gsrjax.special.logspace import log_weighted_sum

Q = dict(plane=6, grid=14, M=8, M2=5)
_NODES_AT_ONCE = 2**15  # rays in one chunk of trials; more would spill out of the cache


def log_integral(
    space: AbstractSpace, kappa: Float[Array, "*#batch dim"], response: Array
) -> Array:
    """Log of the integral of ``exp(kappa . x)`` over each response's fibre, per unit of response."""
    if isinstance(space, FiniteSet):
        return _of_alternatives(space, kappa, space.index(response))
    if not isinstance(space, AbstractManifold):
        raise TypeError(f"There is no fibre likelihood for the space {type(space).__name__}.")

    # On each bounded axis a response may be interior, or held at an end, which has a mass of
    # its own. Each combination is a face of the space.
    options = []
    for axis, value in zip(space.axes, space.split(response), strict=True):
        position, slope = axis.position(value)
        options.append([(False, position, jnp.log(slope))])
        if isinstance(axis, Segment):
            side = (value > (axis.low + axis.high) / 2).astype(value.dtype)
            options[-1].append((True, side, axis.log_end_density(value)))
    faces = []
    for face in itertools.product(*options):
        held, positions, log_densities = zip(*face, strict=True)
        faces.append(_on_face(space, kappa, positions, held) + sum(log_densities))
    return (
        faces[0] if len(faces) == 1 else log_weighted_sum(jnp.stack(jnp.broadcast_arrays(*faces)))
    )


def _chunk(normals: int) -> int:
    return _NODES_AT_ONCE // cone.node_count(normals)


def _of_alternatives(space: FiniteSet, kappa: Array, index: Array) -> Array:
    def one(space: FiniteSet, kappa: Array, index: Array) -> Array:
        none = space.vectors[:0]
        around = cone.Neighbourhood(
            space.vectors[index], none, none[:, None], none, space.vectors, None
        )
        return cone.log_integral(around, kappa)

    def at(index: Array) -> Array:
        return map_trials(one, (space, kappa, index), (2, 1, 0), _chunk(space.dim - 1))

    shared = jnp.broadcast_shapes(space.batch_shape, kappa.shape[:-1])
    if math.prod(jnp.broadcast_shapes(shared, index.shape)) <= space.size * math.prod(shared):
        return at(index)
    table = at(jnp.arange(space.size).reshape(-1, *(1,) * len(shared)))
    return table.reshape(space.size, -1)[index, jnp.arange(math.prod(shared)).reshape(shared)]


def _on_face(
    space: AbstractManifold, kappa: Array, positions: Sequence[Array], held: tuple[bool, ...]
) -> Array:
    """The integral per unit of position, for responses that lie at an end of the `held` axes."""

    def at(position: Array) -> Array:
        chunk = _chunk(space.dim - 1 - held.count(False))
        return map_trials(partial(_at_position, held), (space, kappa, position), (0, 1, 1), chunk)

    shared = jnp.broadcast_shapes(space.batch_shape, kappa.shape[:-1])
    trials = jnp.broadcast_shapes(shared, *(position.shape for position in positions))
    grids = [
        _interpolator(axis.periodic, _grid_size(space, index))
        for index, axis in enumerate(space.axes)
    ]
    nodes = [np.arange(2.0) if h else grid[0] for h, grid in zip(held, grids, strict=True)]
    counts = [len(line) for line in nodes]
    if math.prod(trials) <= 2 * math.prod(counts) * math.prod(shared):
        return at(jnp.stack(jnp.broadcast_arrays(*positions), -1))

    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), -1)
    table = at(jnp.asarray(grid.reshape(*counts, *(1,) * len(shared), -1), kappa.dtype))
    table = table.reshape(*counts, -1)
    rows = [jnp.arange(math.prod(shared)).reshape(shared)]
    between = []
    # Each pass moves one axis from the front to the back, so the held ones must go first.
    order = sorted(range(len(held)), key=lambda index: not held[index])
    table = table.transpose(*order, len(order))
    for index in order:
        table = jnp.moveaxis(table, 0, -1)
        if held[index]:
            rows.append(positions[index].astype(int))
        else:
            table = table @ jnp.asarray(grids[index][1].T, table.dtype)
            between.append(positions[index] % 1 if space.axes[index].periodic else positions[index])
    return splines.evaluate(table, between, rows) if between else table[tuple(rows)]


def _grid_size(space: AbstractManifold, index: int) -> int:
    """Nodes along one axis of the table, enough for 0.01 nats a trial at ``|kappa|`` = 25."""
    cycles = space.cycles[index]
    if len(space.axes) == 2:
        return int(Q["plane"] * (cycles + 1))
    if isinstance(space, Ring) and space.dim % 2 == 0:
        return 64 if space.dim <= 4 else max(42, int(7 * (cycles + 1)))
    return int(Q["grid"] * (cycles + 1))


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


def _at_position(
    held: tuple[bool, ...], space: AbstractManifold, kappa: Array, position: Array
) -> Array:
    position, kappa = space.seen_from(position, kappa)
    point, tangents, second = space.derivatives(position)
    free, ends = np.flatnonzero(~np.array(held)), np.flatnonzero(held)
    outward = (2 * position[ends, None] - 1) * tangents[ends]
    around = cone.Neighbourhood(
        point,
        tangents[free],
        second[free][:, free],
        outward,
        *_rivals(space, kappa.dtype),
        space.exact_reach,
    )
    return cone.log_integral(around, kappa)


def _rivals(space: AbstractManifold, dtype: jnp.dtype) -> tuple[Array, Array]:
    """A grid of the space's points, and how far the space bulges out between them.

    The best point of a grid falls short of the best point of a curve by a 24th of the second
    difference, on average. Adding that back removes the grid's bias.
    """
    counts = tuple(
        int((Q["M"] if len(space.axes) == 1 else Q["M2"]) * (cycles + 1)) for cycles in space.cycles
    )
    points = space.point(jnp.asarray(space.grid(counts), dtype))
    bulge = jnp.zeros_like(points)
    for index, axis in enumerate(space.axes):
        difference = 2 * points - jnp.roll(points, 1, index) - jnp.roll(points, -1, index)
        inner = np.indices(counts)[index] % (counts[index] - 1) != 0
        bulge = bulge + jnp.where(axis.periodic | inner[..., None], difference / 24, 0)
    return points.reshape(-1, space.dim), bulge.reshape(-1, space.dim)
