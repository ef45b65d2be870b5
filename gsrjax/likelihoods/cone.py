"""The integral of ``exp(kappa . x)`` over the directions that decode to one response.

Those directions, the response's fibre, form a convex cone around its vector ``y``. Write one
as ``x = y cos a + u sin a``, with ``u`` a unit vector normal to ``y`` and to the space. Along
``u`` the fibre ends where some rival response ``z`` becomes as near, at

    cot a = max over z of  u . z / (1 - y . z),

here called the reach. Fixed nodes cover ``u``, pulled by a Möbius map toward where the mass
lies, and `rays` integrates over ``a``. The result is continuous in all its arguments, and its
derivatives are those of the number returned.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from gsrjax.likelihoods import rays
from gsrjax.special import quadrature
from gsrjax.special.trigonometry import cos_sin

LogWeight = Callable[[rays.Arcs], Array]
_SHARP = 1e9  # the curvature that stands for a corner


class Neighbourhood(NamedTuple):
    """The geometry around one response."""

    point: Float[Array, " dim"]
    tangents: Float[Array, "free dim"]
    """Derivatives along the axes on which the response can move both ways.

    All derivatives may be off by a multiple of `point`, and `second` by tangents too.
    """
    second: Float[Array, "free free dim"]
    outward: Float[Array, "held dim"]
    """Derivatives, pointing out of the space, along the axes on which it lies at an end."""
    rivals: Float[Array, "rivals dim"]
    bulge: Float[Array, "rivals dim"] | None
    """For rivals sampled from a continuum: by how much it bulges out between them, on average."""
    exact_reach: Callable[[Callable[[int], Array]], Array | None] = lambda coordinate: None
    corner: Bool[Array, ""] | None = None
    """On a rectangle's border: whether the one tangent, too, points out of the space."""


class _Directions(NamedTuple):
    """Nodes for ``u``, in the coordinates of the normals: ``scale (fixed + rho) + rho``.

    Kept apart, these need no array with an entry for each trial, node and coordinate.
    """

    fixed: Float[Array, "normals nodes"]
    rho: Float[Array, " normals"]
    scale: Float[Array, " nodes"]
    weights: Float[Array, " nodes"]

    def dot(self, vectors: Float[Array, "... normals"]) -> Float[Array, "... nodes"]:
        return self.combine(vectors @ self.fixed, (vectors @ self.rho)[..., None])

    def dots(self, vectors: Float[Array, "rows normals"]) -> list[Float[Array, " nodes"]]:
        """`dot` row by row, which spares the gradient a slow sum over the rows."""
        pairs = zip(vectors @ self.fixed, vectors @ self.rho, strict=True)
        return [self.combine(*pair) for pair in pairs]

    def combine(self, with_fixed: Array, with_rho: Array) -> Array:
        return self.scale * (with_fixed + with_rho) + with_rho


class _Limits(NamedTuple):
    """Each rival ``z`` stops the direction ``u`` at ``cot a = (u . lateral - handicap) / gap``."""

    lateral: Float[Array, "normals rivals"]
    gap: Float[Array, " rivals"]
    """``1 - y . z``."""
    handicap: Float[Array, " rivals"]
    """Zero, but for rivals that stand for the response itself."""


def log_integral(
    around: Neighbourhood, kappa: Float[Array, " dim"], nodes: int, weight: LogWeight | None = None
) -> Float[Array, ""]:
    """Log of the integral, per unit of position along each free axis, with `nodes` for ``u``."""
    free, corner = len(around.tangents), around.corner
    along, normals, area = _frame(around)
    dim, axial = len(normals), kappa @ around.point
    if dim == 0:
        only = rays.Arcs.to(around.point[:, None])
        return jnp.log(area) + (axial if weight is None else weight(only)[0])
    if corner is not None:  # a corner has one normal more than an edge, which leaves it zero
        normals = jnp.concatenate([jnp.where(corner, along, 0), normals])

    sideways, bending = normals @ kappa, _times(around.second, normals)
    if free:  # per unit of length along the space, not of position
        inverse = _inverse(_times(around.tangents, along))
        bending = jnp.einsum("ia,abn,jb->ijn", inverse, bending, inverse)
        bending = bending if corner is None else jnp.where(corner, 0, bending)

    # The mass lies toward the drift, and away from where the space bends. The factors gave the
    # least error on rings of 5 to 16 dimensions and on planes, up to |kappa| = 25.
    toward, away = (0.27, 0.35) if free + len(around.outward) == 2 else (0.42, 0.2)
    pull = toward * sideways / max(dim - 1, 1)
    if free:
        mean = jnp.trace(bending) / free
        pull = pull - away * mean / jnp.sqrt(1 + mean @ mean)
    directions = _directions(around, normals, pull, nodes)
    across, *bends = directions.dots(
        jnp.stack([sideways, *(bending[a, b] for a in range(free) for b in range(a + 1))])
    )
    curvatures = _eigenvalues(bends)
    if corner is not None:  # it is the limit of an edge that bends away ever more sharply
        curvatures = [jnp.where(corner, -_SHARP, curvatures[0])]
        area = jnp.where(corner, 1 / _SHARP, area)
    reach = around.exact_reach(lambda axis: directions.dot(normals[:, axis]))
    if reach is None:
        reach = _rival_reach(_limits(around, normals), directions)
        reach = jnp.maximum(reach, curvatures[0]) if free else reach  # the nearest rivals of all
    bundle = rays.Bundle(axial, across, curvatures)
    extent = rays.Extent(dim, reach, directions.weights, sideways @ sideways)
    if weight is None:
        return jnp.log(area) + rays.log_integral(bundle, extent)
    ends = (around.point, directions.dot(normals.T))
    return jnp.log(area) + rays.log_integral_under(weight, *ends, bundle, extent)


def log_over_sphere(weight: LogWeight, guide: Float[Array, " dim"]) -> Float[Array, ""]:
    """Log of the integral of ``exp(weight(x))`` over the sphere, as one fibre around `guide`."""
    guide = jax.lax.stop_gradient(guide) + 1e-6
    point, normals, size = _peel(jnp.eye(guide.size, dtype=guide.dtype), guide)
    units, share = quadrature.sphere_nodes(len(normals), {2: 32, 3: 96}.get(len(normals), 192))
    across = normals.T @ jnp.asarray(units.T, guide.dtype)
    zeros = jnp.zeros(len(units), guide.dtype)
    bundle = rays.Bundle(size / 4, zeros, [])  # a weaker guide, since it may point a little wrong
    extent = rays.Extent(len(normals), zeros - 1e4, zeros + share, zeros[0])
    count = 40 if len(normals) == 1 else 24
    return rays.log_integral_under(weight, point, across, bundle, extent, count)


@jax.custom_jvp
def _times(vectors: Array, rows: Array) -> Array:
    """``vectors @ rows.T``. Written out, small products fuse, and spare a library call each."""
    return jnp.asarray(sum(vectors[..., k, None] * rows[:, k] for k in range(rows.shape[1])))


_times.defjvps(
    lambda change, _, vectors, rows: change @ rows.T,
    lambda change, _, vectors, rows: vectors @ change.T,
)


def _peel(basis: Array, vector: Array) -> tuple[Array, Array, Array]:
    """Split orthonormal rows into the direction of `vector`'s part in them, and the others.

    Also returns that part's length. Reflecting onto the last row, where a point of a scaled
    space has least weight, makes the rows turn smoothly as the response moves.
    """
    part = basis @ vector
    squared = jnp.sum(part * part)
    inverse = jax.lax.rsqrt(squared)
    unit = part * inverse
    sign = jnp.where(unit[-1] > -0.98, 1, -1)
    row = unit @ basis
    others = basis[:-1] - jnp.outer(unit[:-1], (row + sign * basis[-1]) / (1 + sign * unit[-1]))
    return row, others, squared * inverse


def _frame(around: Neighbourhood) -> tuple[Array, Array, Array]:
    """Orthonormal rows along the tangents and normal to the space, and the area element."""
    _, normals, _ = _peel(jnp.eye(around.point.size, dtype=around.point.dtype), around.point)
    rows, area = [], jnp.ones((), normals.dtype)
    for index, vector in enumerate([*around.tangents, *around.outward]):
        row, normals, length = _peel(normals, vector)
        rows.append(row[None])
        area = area * length if index < len(around.tangents) else area
    frame = jnp.concatenate([*rows, normals])
    return frame[: len(around.tangents)], frame[len(around.tangents) :], area


def _directions(around: Neighbourhood, normals: Array, pull: Array, count: int) -> _Directions:
    extra = around.corner is not None
    dim, held = len(normals) - extra, len(around.outward)
    nodes, weight = quadrature.sphere_nodes(dim, count, held)
    units = jnp.asarray(np.pad(nodes.T, [(int(extra), 0), (0, 0)]), normals.dtype)
    weights = jnp.full(len(nodes), weight, units.dtype)
    if around.corner is not None:  # open the quadrant to the wedge that both edges allow
        nodes, weight = quadrature.sphere_nodes(dim + 1, count, 2)
        along, across = normals[:2] @ around.outward[0]
        stretch = jnp.arctan2(across, -along) / (jnp.pi / 2)
        length, angle, rest = (
            jnp.asarray(x, units.dtype)
            for x in (np.hypot(*nodes.T[:2]), np.arctan2(*nodes.T[:2]), nodes.T[2:])
        )
        cos, sin = cos_sin(stretch * angle / (2 * jnp.pi))
        turned = jnp.concatenate([length * jnp.stack([sin, cos]), rest])
        units = jnp.where(around.corner, turned, units)
        weights = jnp.where(around.corner, weight * stretch, weights)
    if dim <= 2:
        return _Directions(units, jnp.zeros_like(pull), jnp.ones_like(weights), weights)
    pull = jnp.where(jnp.arange(len(pull)) < held + extra, 0, pull)  # so outward stays outward
    rho = pull / (1 + jnp.sqrt(1 + pull @ pull))
    scale = (1 - rho @ rho) / (1 + rho @ rho + 2 * rho @ units)
    if around.corner is not None:
        weights = weights * jnp.where(around.corner, scale, 1)
    return _Directions(units, rho, scale, weights * scale ** (dim - 1))


def _limits(around: Neighbourhood, normals: Array) -> _Limits:
    if around.bulge is None:  # alternatives may lie very close, so subtract before multiplying
        offsets = around.rivals - around.point
        gap = jnp.sum(offsets**2, -1) / 2
        return _Limits(normals @ offsets.T, jnp.where(gap > 0, gap, 1), jnp.where(gap > 0, 0, 1e20))
    rivals = around.rivals + around.bulge
    gap = 1 - rivals @ around.point
    # Within its own bulge a rival cannot be told from the response, so it fades out on the way.
    least = jnp.sqrt(jnp.finfo(gap.dtype).eps) / 8
    near = jnp.sqrt(7 * jnp.sum(around.bulge**2, -1) + (2 * least) ** 2)
    clear = jnp.where(gap > near, gap, near)
    handicap = jnp.where(gap > least, clear * (clear / jnp.where(gap > least, gap, 1) - 1), 1e20)
    return _Limits(normals @ rivals.T, clear, handicap)


def _rival_reach(limits: _Limits, directions: _Directions) -> Array:
    """The reach along each direction, as far as the listed rivals limit it."""
    best = _nearest_rival(*jax.lax.stop_gradient((limits, directions)))
    with_fixed = _picked_dot(limits.lateral, best, directions.fixed)
    lateral = directions.combine(with_fixed, _pick(directions.rho @ limits.lateral, best))
    # Ending in a division keeps XLA from fusing the gathers into, and so slowing, what follows.
    return (lateral - _pick(limits.handicap, best)) / _pick(limits.gap, best)


def _pick(rows: Array, index: Array) -> Array:
    return rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


@jax.custom_jvp
def _picked_dot(columns: Array, index: Array, others: Array) -> Array:
    """``sum(columns[:, index] * others, 0)``, in the form that XLA fuses into one pass."""
    return jnp.asarray(
        sum(_pick(row, index) * other for row, other in zip(columns, others, strict=True))
    )


# Transposed, whole columns scatter several times faster than single numbers.
_picked_dot.defjvps(
    lambda change, _, columns, index, others: jnp.sum(_pick(change.T, index) * others.T, -1),
    None,
    lambda change, _, columns, index, others: jnp.sum(_pick(columns.T, index) * change.T, -1),
)


def _nearest_rival(limits: _Limits, directions: _Directions) -> Int[Array, " nodes"]:
    """For each direction, the rival that stops it first.

    XLA's `argmax` is ten times slower than its maximum. So each rival's index is written over
    the last bits of its single-precision score, and the maximum carries it along.
    """
    # A score of zero would become subnormal, and be flushed with its index; hence the 1e-30.
    terms = (limits.lateral / limits.gap, 1e-30 - limits.handicap / limits.gap)
    terms, single = jax.tree.map(lambda x: x.astype(jnp.float32), (terms, directions))
    rows = [single.combine(fixed, rho) for fixed, rho in zip(single.fixed, single.rho, strict=True)]
    count = len(limits.gap)
    mask = 2 ** (count - 1).bit_length() - 1
    block = min(range(min(count, 8), min(count, 12) + 1), key=lambda size: -count % size)

    def keep_best(step: Array, top: Array) -> Array:
        start = jnp.minimum(step * block, count - block).astype(jnp.int32)
        some, base = (jax.lax.dynamic_slice_in_dim(x, start, block, -1) for x in terms)
        for k in range(block):
            score = sum(some[axis, k] * row for axis, row in enumerate(rows)) + base[k]
            score = (score.view(jnp.int32) & ~mask | start + k).view(jnp.float32)
            top = jnp.where(score > top, score, top)
        return top

    top = jax.lax.fori_loop(0, -(-count // block), keep_best, jnp.full_like(rows[0], -jnp.inf))
    return top.view(jnp.int32) & mask


def _inverse(matrix: Array) -> Array:
    """The inverse of a 1 x 1 or 2 x 2 matrix."""
    if len(matrix) == 1:
        return 1 / matrix
    (a, b), (c, d) = matrix
    return jnp.array([[d, -b], [-c, a]]) / (a * d - b * c)


def _eigenvalues(triangle: list[Array]) -> list[Array]:
    """Eigenvalues, largest first, of a symmetric matrix of up to two rows, given its lower half."""
    if len(triangle) < 2:
        return triangle
    a, b, c = triangle
    spread = jnp.sqrt(((a - c) / 2) ** 2 + b**2 + 1e-12)
    return [(a + c) / 2 + spread, (a + c) / 2 - spread]
