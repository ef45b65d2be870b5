"""The GSR's response density, with no simulation: one `cone` integral for each response.

When many trials share their parameters, the integrals are taken on a grid of responses and
interpolated.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax._batching import map_trials
from gsrjax.likelihoods import cone, ellipse, grids, repeats, tables
from gsrjax.likelihoods.rays import Arcs
from gsrjax.spaces import AbstractSpace, FiniteSet, Ring
from gsrjax.spaces.axes import Segment
from gsrjax.spaces.manifold import AbstractManifold
from gsrjax.special import von_mises_fisher
from gsrjax.special.logspace import log_sum

_NODES_AT_ONCE = 12_000  # rays in one chunk of trials; more would spill out of the cache
_TABLE_AT_ONCE = 28_000  # but a table this small is quicker whole, as its gradient repeats nothing
_MOST_RESCALING = 0.05  # in nats


class _Face(NamedTuple):
    """Responses taken as held at an end of some axes, and free on the others."""

    held: tuple[bool, ...]
    positions: Sequence[Array]
    log_scale: Array
    """From a density over the free positions to one over responses."""


def log_integral(
    space: AbstractSpace,
    kappa: Float[Array, "*#batch dim"],
    response: Array,
    weight: cone.LogWeight | None = None,
) -> Array:
    """Log of the integral of ``exp(kappa . x)`` over each fibre, per unit of response.

    For one set of parameters, ``exp(weight(x))`` may replace it; `kappa` then guides the nodes.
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
    for choice in itertools.product(*options):
        held, positions, log_scales = zip(*choice, strict=True)
        faces.append(_Face(held, positions, jnp.asarray(sum(log_scales))))
    inside, *border = faces
    logs, masses = _on_faces(space, kappa, [inside], weight)
    if border:
        more_logs, more_masses = _on_faces(space, kappa, border, weight)
        logs, masses = logs + more_logs, masses + more_masses
    logs = [log + face.log_scale for log, face in zip(logs, faces, strict=True)]
    log = log_sum(logs) if border else logs[0]
    if len(masses) < len(logs):
        return log
    # Making a surface's tables sum to 1 cancels the error that is common to all responses, which
    # changes with the width and would bias its estimate. A large gap has some other cause.
    return log - _MOST_RESCALING * jnp.tanh(jnp.log(sum(masses) + 1e-9) / _MOST_RESCALING)


def table_size(space: AbstractSpace) -> int | None:
    """About how many integrals serve any number of responses; `None` if none is tabulated."""
    if isinstance(space, AbstractManifold):
        return math.prod(len(grids.line(space, index).nodes) for index in range(len(space.axes)))
    return space.size if isinstance(space, FiniteSet) else None


def is_ellipse(space: AbstractSpace) -> bool:
    """Whether the space has the quick rule of `ellipse`."""
    return isinstance(space, Ring) and space.dim == 4


def _of_alternatives(
    space: FiniteSet, kappa: Array, index: Array, weight: cone.LogWeight | None
) -> Array:
    nodes = grids.direction_count(space, space.dim - 1)
    chunk = _NODES_AT_ONCE // nodes

    def one(vectors: Array, kappa: Array, index: Array) -> Array:
        none = vectors[:0]
        around = cone.Neighbourhood(vectors[index], none, none[:, None], none, vectors, None)
        return cone.log_integral(around, kappa, nodes, weight)

    def at(index: Array) -> Array:
        return map_trials(one, (space.vectors, kappa, index), (2, 1, 0), chunk)

    shared = jnp.broadcast_shapes(space.batch_shape, kappa.shape[:-1])
    shape = jnp.broadcast_shapes(shared, index.shape)
    if math.prod(shape) <= space.size * math.prod(shared):
        if weight is not None or space.batch_shape or math.prod(shape) <= 4 * chunk:
            return at(index)
        each = jnp.broadcast_to(kappa, (*shape, space.dim)).reshape(-1, space.dim)
        index = jnp.broadcast_to(index, shape).ravel()
        return repeats.once_each(one, chunk, space.vectors, each, index).reshape(shape)
    table = at(jnp.arange(space.size).reshape(-1, *(1,) * len(shared)))
    return table.reshape(space.size, -1)[index, jnp.arange(math.prod(shared)).reshape(shared)]


def _on_faces(
    space: AbstractManifold, kappa: Array, faces: list[_Face], weight: cone.LogWeight | None
) -> tuple[list[Array], list[Array]]:
    """The integral per unit of position on each face, and a tabulated surface's probabilities."""
    rank, held = len(space.axes), np.array([face.held for face in faces])
    at = partial(_at_positions, space, kappa, weight)
    shared = jnp.broadcast_shapes(space.batch_shape, kappa.shape[:-1])
    responses = jnp.broadcast_shapes((1,) * len(shared), *(p.shape for p in faces[0].positions))
    lines = [
        [tables.ENDS if end else grids.line(space, index) for index, end in enumerate(face.held)]
        for face in faces
    ]
    counts = [[len(line.nodes) for line in own] for own in lines]
    sizes = [math.prod(own) for own in counts]
    trials = math.prod(jnp.broadcast_shapes(shared, responses))
    if len(faces) * trials <= 2 * sum(sizes) * math.prod(shared):

        def stacked(parts: Iterable[Array]) -> Array:
            return jnp.stack([jnp.broadcast_to(part, responses) for part in parts])

        position = jnp.stack([stacked(f.positions[i] for f in faces) for i in range(rank)], -1)
        needed = stacked(face.log_scale for face in faces) > -jnp.inf if held.any() else None
        held = held.reshape(-1, *(1,) * len(responses), rank)
        return list(at(position, held, _NODES_AT_ONCE, needed)), []

    shape = (-1, *(1,) * len(shared), rank)
    grid = jnp.asarray(np.concatenate([tables.points(own) for own in lines]), kappa.dtype)
    values = at(grid.reshape(shape), np.repeat(held, sizes, 0).reshape(shape), _TABLE_AT_ONCE)
    total = von_mises_fisher.log_normaliser(space.dim, jnp.sum(kappa**2, -1))
    total = total + von_mises_fisher.log_area(space.dim)
    logs, masses = [], []
    for index, part in enumerate(jnp.split(values, np.cumsum(sizes)[:-1])):
        table = part.reshape(*counts[index], *shared)
        logs.append(tables.interpolate(lines[index], table, faces[index].positions))
        if rank == 2 and weight is None:
            masses.append(tables.mass(lines[index], table - total))
    return logs, masses


def _at_positions(
    space: AbstractManifold,
    kappa: Array,
    weight: cone.LogWeight | None,
    position: Array,
    held: np.ndarray,
    at_once: int,
    needed: Array | None = None,
) -> Array:
    """The integrals inside a space, or on its border: there one kernel serves every face."""
    kinds = np.unique(held.reshape(-1, len(space.axes)), axis=0)
    rays = grids.direction_count(space, space.dim - 1 - int(np.sum(~kinds, 1).min()))
    always, varying = (kinds[0], None) if len(kinds) == 1 else (None, jnp.asarray(held))
    one = partial(_at_position, always, rays, weight)

    def by_cones() -> Array:
        arguments = (space, kappa, position, varying)
        return map_trials(one, arguments, (0, 1, 1, 1), at_once // rays, needed)

    if weight is not None or not is_ellipse(space):
        return by_cones()
    assert isinstance(space, Ring)
    ratio, seen = space.amplitudes()[..., 1], space.seen_from(position, kappa)[1]
    if seen[..., 0].size >= ellipse.TRIALS_A_WIDTH * ratio.size:
        return ellipse.log_integral(ratio, seen)
    if seen[..., 0].size < ellipse.TRIALS_A_WIDTH * ellipse.MOST_WIDTHS:
        return by_cones()
    # A width for each trial is most often one for each of a few conditions.
    few = ellipse.levels(ratio)[-1] == jnp.inf
    return jax.lax.cond(few, partial(ellipse.log_integral, ratio, seen, True), by_cones)


def _at_position(
    always_held: np.ndarray | None,
    nodes: int,
    weight: cone.LogWeight | None,
    space: AbstractManifold,
    kappa: Array,
    position: Array,
    held: Array,
) -> Array:
    """One integral. On a rectangle's border, `held` says where; elsewhere `always_held` does."""
    if weight is not None:
        weight = partial(
            _turned_back, weight, jax.jacfwd(lambda v: space.seen_from(position, v)[1])(kappa)
        )
    position, kappa = space.seen_from(position, kappa)
    point, tangents, second = space.derivatives(position)
    outward, corner = (2 * position[:, None] - 1) * tangents, None
    if always_held is None:  # the edge runs along the first axis if the second is held
        corner = held.all()
        tangents = jnp.where(corner, outward[:1], jnp.where(held[1], tangents[:1], tangents[1:]))
        second = jnp.where(held[1], second[:1, :1], second[1:, 1:])
        outward = jnp.where(held[1], outward[1:], outward[:1])
    else:
        free, ends = np.flatnonzero(~always_held), np.flatnonzero(always_held)
        tangents, second, outward = tangents[free], second[free][:, free], outward[ends]
    rivals = grids.rivals(space, kappa.dtype)
    around = cone.Neighbourhood(
        point, tangents, second, outward, *rivals, space.exact_reach, corner
    )
    return cone.log_integral(around, kappa, nodes, weight)


def _turned_back(weight: cone.LogWeight, rotation: Array, exits: Arcs) -> Array:
    return weight(exits._replace(point=exits.point @ rotation, across=rotation.T @ exits.across))
