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


def node_count(normals: int) -> int:
    """How many nodes cover the directions normal to the space."""
    return {1: 2, 2: 32, 3: 96}.get(normals, 192 if normals <= 8 else 384)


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
    exact_reach: Callable[[Array], Array | None] = lambda directions: None


class _Directions(NamedTuple):
    """Nodes for ``u``, in the coordinates of the normals: ``scale * (fixed + shift * rho)``.

    Keeping these apart lets trials that share their geometry share the products with `fixed`.
    """

    fixed: Float[Array, "normals nodes"]
    rho: Float[Array, " normals"]
    scale: Float[Array, " nodes"]
    shift: Float[Array, " nodes"]
    weights: Float[Array, " nodes"]

    def dot(self, vectors: Float[Array, "... normals"]) -> Float[Array, "... nodes"]:
        return self.scale * (vectors @ self.fixed + self.shift * (vectors @ self.rho)[..., None])


def log_integral(around: Neighbourhood, kappa: Float[Array, " dim"]) -> Float[Array, ""]:
    """Log of the integral, per unit of position along each of the free axes."""
    free = len(around.tangents)
    along, normals, area = _frame(around)
    dim, axial, sideways = len(normals), kappa @ around.point, normals @ kappa
    if dim == 0:
        return axial + jnp.log(area)

    # The mass lies toward the drift, and away from where the space bends. The two factors
    # gave the least error on rings of 5 to 16 dimensions, up to |kappa| = 25.
    pull = 0.42 * sideways / max(dim - 1, 1)
    bending = around.second @ normals.T
    if free:
        inverse = _inverse(around.tangents @ along.T)
        bending = jnp.einsum("ia,abn,jb->ijn", inverse, bending, inverse)
        mean = jnp.trace(bending) / free
        pull = pull - 0.2 * mean / jnp.sqrt(1 + mean @ mean)
    directions = _directions(around, normals, pull)
    curvatures = _eigenvalues(directions.dot(bending))
    reach = around.exact_reach(directions.dot(normals.T).T)
    if reach is None:
        reach = _rival_reach(around, normals, directions)
        reach = jnp.maximum(reach, curvatures[0]) if free else reach  # the nearest rivals of all
    bundle = rays.Bundle(axial, directions.dot(sideways), curvatures)
    return jnp.log(area) + rays.log_integral(bundle, reach, directions.weights, sideways)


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


def _directions(around: Neighbourhood, normals: Array, pull: Array) -> _Directions:
    dim, held = len(normals), len(around.outward)
    nodes, weight = quadrature.sphere_nodes(dim, node_count(dim), held)
    fixed = jnp.asarray(nodes.T, normals.dtype)
    ones = jnp.ones(len(nodes), fixed.dtype)
    weights = weight * ones
    if held == 2:  # at a corner, open the quadrant to the wedge that both edges allow
        along, across = normals[:2] @ around.outward[1]
        stretch = jnp.arctan2(across, -along) / (jnp.pi / 2)
        angle = stretch * jnp.arctan2(fixed[0], fixed[1])
        turned = jnp.hypot(fixed[0], fixed[1]) * jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        fixed, weights = fixed.at[:2].set(turned), weights * stretch
    if dim <= 2:
        return _Directions(fixed, jnp.zeros(dim, fixed.dtype), ones, 0 * ones, weights)
    pull = jnp.where(jnp.arange(dim) < held, 0, pull)  # which keeps the outward side outward
    rho = pull / (1 + jnp.sqrt(1 + pull @ pull))
    shift = 2 * (1 + rho @ fixed) / (1 - rho @ rho)
    scale = 1 / (shift - 1)
    return _Directions(fixed, rho, scale, shift, weights * scale ** (dim - 1))


def _rival_reach(around: Neighbourhood, normals: Array, directions: _Directions) -> Array:
    """The reach along each direction, as far as the listed rivals limit it."""
    offset = around.rivals - around.point
    gap = jnp.sum(offset**2, -1) / 2  # 1 - y . z, without cancellation
    distinct = gap > jnp.sqrt(jnp.finfo(gap.dtype).eps) / 16
    gap = jnp.where(distinct, gap, 1)
    if around.bulge is not None:
        # Close rivals lie where the space is nearly straight, so their bulge is left out.
        near = 400 * jnp.sum(around.bulge**2, -1)
        bulge = around.bulge * (gap**2 / (gap**2 + near))[:, None]
        offset, gap = offset + bulge, gap - bulge @ around.point
    limits = (offset / gap[:, None]) @ normals.T
    best = _nearest_rival(*jax.lax.stop_gradient((limits, distinct, directions)))

    def pick(rows: Array) -> Array:
        return rows.at[best].get(mode="promise_in_bounds", wrap_negative_indices=False)

    own = jnp.sum(pick(limits) * directions.fixed.T, -1)
    return directions.scale * (own + directions.shift * pick(limits @ directions.rho))


def _nearest_rival(limits: Array, distinct: Array, directions: _Directions) -> Int[Array, " nodes"]:
    """For each direction, the row of `limits` that has the greatest product with it.

    XLA's `argmax` is ten times slower than its maximum. So each row's index is written over the
    last bits of its single-precision score, and the maximum carries it along.
    """
    limits, (fixed, rho, _, shift, _) = jax.tree.map(
        lambda x: x.astype(jnp.float32), (limits, directions)
    )
    base = jnp.where(distinct[:, None], limits @ fixed, -1e30)
    mask = 2 ** len(limits).bit_length() - 1

    def keep_best(top: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
        index, own, lean = row
        score = ((own + shift * lean).view(jnp.int32) & ~mask | index).view(jnp.float32)
        return jnp.where(score > top, score, top), None

    rows = (jnp.arange(len(limits), dtype=jnp.int32), base, limits @ rho)
    top, _ = jax.lax.scan(keep_best, jnp.full_like(shift, -jnp.inf), rows, unroll=8)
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
