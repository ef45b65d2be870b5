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
from jaxtyping import Array, Float, Int

from gsrjax.likelihoods import rays
from gsrjax.special import quadrature

LogWeight = Callable[[Float[Array, "dim exits"]], Float[Array, " exits"]]


class Neighbourhood(NamedTuple):
    """The geometry around one response."""

    point: Float[Array, " dim"]
    tangents: Float[Array, "free dim"]
    """Derivatives along the axes on which the response can move both ways."""
    second: Float[Array, "free free dim"]
    outward: Float[Array, "held dim"]
    """Derivatives, pointing out of the space, along the axes on which it lies at an end."""
    rivals: Float[Array, "rivals dim"]
    bulge: Float[Array, "rivals dim"] | None
    """For rivals sampled from a continuum: by how much it bulges out between them, on average."""
    exact_reach: Callable[[Callable[[int], Array]], Array | None] = lambda coordinate: None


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

    def combine(self, with_fixed: Array, with_rho: Array) -> Array:
        return self.scale * (with_fixed + with_rho) + with_rho


def log_integral(
    around: Neighbourhood, kappa: Float[Array, " dim"], nodes: int, weight: LogWeight | None = None
) -> Float[Array, ""]:
    """Log of the integral, per unit of position along each free axis, with `nodes` for ``u``."""
    free = len(around.tangents)
    along, normals, area = _frame(around)
    dim, axial, sideways = len(normals), kappa @ around.point, normals @ kappa
    if dim == 0:
        return jnp.log(area) + (axial if weight is None else weight(around.point[:, None])[0])

    # The mass lies toward the drift, and away from where the space bends. The two factors
    # gave the least error on rings of 5 to 16 dimensions, up to |kappa| = 25.
    pull = 0.42 * sideways / max(dim - 1, 1)
    bending = around.second @ normals.T
    if free:
        inverse = _inverse(around.tangents @ along.T)
        bending = jnp.einsum("ia,abn,jb->ijn", inverse, bending, inverse)
        mean = jnp.trace(bending) / free
        pull = pull - 0.2 * mean / jnp.sqrt(1 + mean @ mean)
    directions = _directions(around, normals, pull, nodes)
    curvatures = _eigenvalues(directions.dot(bending))
    reach = around.exact_reach(lambda axis: directions.dot(normals[:, axis]))
    if reach is None:
        reach = _rival_reach(*_limits(around, normals), directions)
        reach = jnp.maximum(reach, curvatures[0]) if free else reach  # the nearest rivals of all
    bundle = rays.Bundle(axial, directions.dot(sideways), curvatures)
    if weight is None:
        return jnp.log(area) + rays.log_integral(bundle, reach, directions.weights, sideways)
    ends = (around.point, directions.dot(normals.T))
    return jnp.log(area) + rays.log_integral_under(
        weight, *ends, bundle, reach, directions.weights, sideways
    )


def log_over_sphere(weight: LogWeight, guide: Float[Array, " dim"]) -> Float[Array, ""]:
    """Log of the integral of ``exp(weight(x))`` over the sphere, as one fibre around `guide`."""
    guide = jax.lax.stop_gradient(guide) + 1e-6
    point, normals, size = _peel(jnp.eye(guide.size, dtype=guide.dtype), guide)
    units, share = quadrature.sphere_nodes(len(normals), {2: 32, 3: 96}.get(len(normals), 192))
    across = normals.T @ jnp.asarray(units.T, guide.dtype)
    zeros = jnp.zeros(len(units), guide.dtype)
    bundle = rays.Bundle(size / 4, zeros, [])  # a weaker guide, since it may point a little wrong
    return rays.log_integral_under(
        weight,
        point,
        across,
        bundle,
        zeros - 1e4,
        zeros + share,
        0 * normals[:, 0],
        40 if len(normals) == 1 else 24,
    )


def _peel(basis: Array, vector: Array) -> tuple[Array, Array, Array]:
    """Split orthonormal rows into the direction of `vector`'s part in them, and the others.

    Also returns that part's length. Reflecting onto the last row, where a point of a scaled
    space has least weight, makes the rows turn smoothly as the response moves.
    """
    part = basis @ vector
    length = jnp.linalg.norm(part)
    unit = part / length
    mirror = unit.at[-1].add(jnp.where(unit[-1] > -0.98, 1, -1))
    others = basis[:-1] - jnp.outer(mirror[:-1], mirror @ basis) * (2 / (mirror @ mirror))
    return unit @ basis, others, length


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
    dim, held = len(normals), len(around.outward)
    nodes, weight = quadrature.sphere_nodes(dim, count, held)
    units = jnp.asarray(nodes.T, normals.dtype)
    weights = jnp.full(len(nodes), weight, units.dtype)
    if held == 2:  # at a corner, open the quadrant to the wedge that both edges allow
        along, across = normals[:2] @ around.outward[1]
        stretch = jnp.arctan2(across, -along) / (jnp.pi / 2)
        angle = stretch * jnp.arctan2(units[0], units[1])
        turned = jnp.hypot(units[0], units[1]) * jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        units, weights = units.at[:2].set(turned), weights * stretch
    if dim <= 2:
        return _Directions(units, jnp.zeros(dim, units.dtype), jnp.ones_like(weights), weights)
    pull = jnp.where(jnp.arange(dim) < held, 0, pull)  # which keeps the outward side outward
    rho = pull / (1 + jnp.sqrt(1 + pull @ pull))
    scale = (1 - rho @ rho) / (1 + rho @ rho + 2 * rho @ units)
    return _Directions(units, rho, scale, weights * scale ** (dim - 1))


def _limits(around: Neighbourhood, normals: Array) -> tuple[Float[Array, "normals rivals"], Array]:
    """Each rival's ``z / (1 - y . z)``, and whether it is distinct from the response itself."""
    if around.bulge is None:  # alternatives may lie very close, so subtract before multiplying
        offsets = around.rivals - around.point
        gap = jnp.sum(offsets**2, -1) / 2
        return normals @ offsets.T / jnp.where(gap > 0, gap, 1), gap > 0
    gap = 1 - around.rivals @ around.point
    distinct = gap > jnp.sqrt(jnp.finfo(gap.dtype).eps) / 8
    gap = jnp.where(distinct, gap, 1)
    # Close rivals lie where the space is nearly straight, so their bulge is left out.
    share = gap**2 / (gap**2 + 400 * jnp.sum(around.bulge**2, -1))
    lateral = normals @ around.rivals.T + share * (normals @ around.bulge.T)
    return lateral / (gap - share * (around.bulge @ around.point)), distinct


def _rival_reach(limits: Array, distinct: Array, directions: _Directions) -> Array:
    """The reach along each direction, as far as the listed rivals limit it."""
    best = _nearest_rival(*jax.lax.stop_gradient((limits, distinct, directions)))
    with_fixed = _picked_dot(limits, best, directions.fixed)
    return directions.combine(with_fixed, _pick(directions.rho @ limits, best))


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


def _nearest_rival(limits: Array, distinct: Array, directions: _Directions) -> Int[Array, " nodes"]:
    """For each direction, the column of `limits` that has the greatest product with it.

    XLA's `argmax` is ten times slower than its maximum. So each rival's index is written over
    the last bits of its single-precision score, and the maximum carries it along.
    """
    limits, single = jax.tree.map(lambda x: x.astype(jnp.float32), (limits, directions))
    rows = [single.combine(fixed, rho) for fixed, rho in zip(single.fixed, single.rho, strict=True)]
    mask = 2 ** (len(distinct) - 1).bit_length() - 1

    count, penalties = len(distinct), jnp.where(distinct, 0, -1e30).astype(jnp.float32)
    block = min(count, 8)

    def keep_best(step: Array, top: Array) -> Array:
        start = jnp.minimum(step * block, count - block).astype(jnp.int32)
        some, penalty = (
            jax.lax.dynamic_slice_in_dim(x, start, block, -1) for x in (limits, penalties)
        )
        for k in range(block):
            score = sum((some[axis, k] * row for axis, row in enumerate(rows)), penalty[k])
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


def _eigenvalues(matrix: Array) -> list[Array]:
    """Eigenvalues, largest first, of symmetric matrices of up to two leading rows."""
    if len(matrix) < 2:
        return [row[0] for row in matrix]
    (a, b), (_, c) = matrix
    spread = jnp.sqrt(((a - c) / 2) ** 2 + b**2 + 1e-12)
    return [(a + c) / 2 + spread, (a + c) / 2 - spread]
