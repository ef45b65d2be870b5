"""The GSR's response density, with no simulation: one `cone` integral for each response.

When many trials share their parameters, the integrals are taken on a grid of responses and
interpolated.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax._batching import map_trials
from gsrjax.likelihoods import cone, ellipse, grids
from gsrjax.spaces import AbstractSpace, FiniteSet, Ring
from gsrjax.spaces.axes import Segment
from gsrjax.spaces.manifold import AbstractManifold
from gsrjax.special import splines
from gsrjax.special.logspace import log_weighted_sum

_NODES_AT_ONCE = 12_000  # rays in one chunk of trials; more would spill out of the cache


def log_integral(
    space: AbstractSpace,
    kappa: Float[Array, "*#batch dim"],
    response: Array,
    weight: cone.LogWeight | None = None,
) -> Array:
    """Log of the integral of ``exp(kappa . x)`` over each fibre, per unit of response.

    For a single trial, ``exp(weight(x))`` may replace it; `kappa` then guides the nodes.
    """
    if isinstance(space, FiniteSet):
        return _of_alternatives(space, kappa, space.index(response), weight)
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
        log_density = jnp.asarray(sum(log_densities))
        needed = log_density > -jnp.inf if any(held) else None
        faces.append(_on_face(space, kappa, positions, held, needed, weight) + log_density)
    return (
        faces[0] if len(faces) == 1 else log_weighted_sum(jnp.stack(jnp.broadcast_arrays(*faces)))
    )


def _of_alternatives(
    space: FiniteSet, kappa: Array, index: Array, weight: cone.LogWeight | None
) -> Array:
    nodes = grids.direction_count(space, space.dim - 1)

    def one(space: FiniteSet, kappa: Array, index: Array) -> Array:
        none = space.vectors[:0]
        around = cone.Neighbourhood(
            space.vectors[index], none, none[:, None], none, space.vectors, None
        )
        return cone.log_integral(around, kappa, nodes, weight)

    def at(index: Array) -> Array:
        return map_trials(one, (space, kappa, index), (2, 1, 0), _NODES_AT_ONCE // nodes)

    shared = jnp.broadcast_shapes(space.batch_shape, kappa.shape[:-1])
    if math.prod(jnp.broadcast_shapes(shared, index.shape)) <= space.size * math.prod(shared):
        return at(index)
    table = at(jnp.arange(space.size).reshape(-1, *(1,) * len(shared)))
    return table.reshape(space.size, -1)[index, jnp.arange(math.prod(shared)).reshape(shared)]


def _on_face(
    space: AbstractManifold,
    kappa: Array,
    positions: Sequence[Array],
    held: tuple[bool, ...],
    needed: Array | None,
    weight: cone.LogWeight | None,
) -> Array:
    """The integral per unit of position, for responses that lie at an end of the `held` axes."""

    rays = grids.direction_count(space, space.dim - 1 - held.count(False))

    def at(position: Array, needed: Array | None = None) -> Array:
        if isinstance(space, Ring) and space.dim == 4 and weight is None:
            ratio, seen = space.amplitudes()[..., 1], space.seen_from(position, kappa)[1]
            if seen[..., 0].size >= ellipse.TRIALS_A_WIDTH * ratio.size:
                return ellipse.log_integral(ratio, seen)
        one = partial(_at_position, held, rays, weight)
        return map_trials(one, (space, kappa, position), (0, 1, 1), _NODES_AT_ONCE // rays, needed)

    shared = jnp.broadcast_shapes(space.batch_shape, kappa.shape[:-1])
    trials = jnp.broadcast_shapes(shared, *(position.shape for position in positions))
    tables = [grids.interpolator(space, index) for index in range(len(held))]
    nodes = [np.arange(2.0) if h else table[0] for h, table in zip(held, tables, strict=True)]
    counts = [len(line) for line in nodes]
    if math.prod(trials) <= 2 * math.prod(counts) * math.prod(shared):
        return at(jnp.stack(jnp.broadcast_arrays(*positions), -1), needed)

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
            table = table @ jnp.asarray(tables[index][1].T, table.dtype)
            between.append(positions[index] % 1 if space.axes[index].periodic else positions[index])
    return splines.evaluate(table, between, rows) if between else table[tuple(rows)]


def _at_position(
    held: tuple[bool, ...],
    nodes: int,
    weight: cone.LogWeight | None,
    space: AbstractManifold,
    kappa: Array,
    position: Array,
) -> Array:
    if weight is not None:
        weight = partial(
            _turned_back, weight, jax.jacfwd(lambda v: space.seen_from(position, v)[1])(kappa)
        )
    position, kappa = space.seen_from(position, kappa)
    point, tangents, second = space.derivatives(position)
    free, ends = np.flatnonzero(~np.array(held)), np.flatnonzero(held)
    outward = (2 * position[ends, None] - 1) * tangents[ends]
    around = cone.Neighbourhood(
        point,
        tangents[free],
        second[free][:, free],
        outward,
        *grids.rivals(space, kappa.dtype),
        space.exact_reach,
    )
    return cone.log_integral(around, kappa, nodes, weight)


def _turned_back(weight: cone.LogWeight, rotation: Array, exits: Array) -> Array:
    return weight(rotation.T @ exits)
