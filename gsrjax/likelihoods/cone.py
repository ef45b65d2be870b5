"""The integral of ``exp(kappa . x)`` over the directions that decode to one response.

Those directions, the response's fibre, form a convex cone around its vector ``y``. Write one
as ``x = y cos a + u sin a``, with ``u`` a unit vector normal to ``y`` and to the space. Along
``u`` the fibre ends where some rival response ``z`` becomes as near, at

    cot a = max over z of  u . z / (1 - y . z),

here called the reach. Gauss-Legendre nodes cover ``a``. Fixed nodes cover ``u``, pulled by a
Möbius map toward where the mass lies. The result is continuous in all its arguments, and its
derivatives are those of the number returned.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax.special import quadrature

P = dict(pull=0.42, off=0.2, U=256, A=8, bulge=1.0)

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


def _directions(around: Neighbourhood, normals: Array, pull: Array) -> tuple[Array, Array]:
    """Nodes for ``u`` in the coordinates of `normals`, with their weights."""
    dim, held = len(normals), len(around.outward)
    fixed, weight = quadrature.sphere_nodes(dim, 32 if dim == 2 else P["U"], held)
    nodes = jnp.asarray(fixed, normals.dtype)
    weights = jnp.full(len(nodes), weight, nodes.dtype)
    if held == 2:  # at a corner, open the quadrant to the wedge that both edges allow
        along, across = normals[:2] @ around.outward[1]
        stretch = jnp.arctan2(across, -along) / (jnp.pi / 2)
        angle = stretch * jnp.arctan2(nodes[:, 0], nodes[:, 1])
        turned = jnp.hypot(nodes[:, 0], nodes[:, 1]) * jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        nodes, weights = nodes.at[:, :2].set(turned.T), weights * stretch
    if dim <= 2:
        return nodes, weights
    pull = jnp.where(jnp.arange(dim) < held, 0, pull)  # which keeps the outward side outward
    rho = pull / (1 + jnp.sqrt(1 + pull @ pull))
    scale = (1 - rho @ rho) / (1 + rho @ rho + 2 * nodes @ rho)
    return scale[:, None] * (nodes + rho) + rho, weights * scale ** (dim - 1)


def _rival_reach(around: Neighbourhood, normals: Array, directions: Array) -> Array:
    """The reach along each direction, as far as the listed rivals limit it."""
    offset = around.rivals - around.point
    gap = jnp.sum(offset**2, -1) / 2  # 1 - y . z, without cancellation
    distinct = gap > jnp.sqrt(jnp.finfo(gap.dtype).eps)
    gap = jnp.where(distinct, gap, 1)
    if around.bulge is not None:
        # Close rivals lie where the space is nearly straight, so their bulge is left out.
        near = 400 * jnp.sum(around.bulge**2, -1)
        bulge = P["bulge"] * around.bulge * (gap**2 / (gap**2 + near))[:, None]
        offset, gap = offset + bulge, gap - bulge @ around.point
    limits = (offset / gap[:, None]) @ normals.T
    score = jax.lax.stop_gradient(directions @ limits.T + jnp.where(distinct, 0, -jnp.inf))
    return jnp.sum(directions * limits[jnp.argmax(score, -1)], -1)


def log_integral(around: Neighbourhood, kappa: Float[Array, " dim"]) -> Float[Array, ""]:
    """Log of the integral, per unit of position along each of the free axes."""
    free = len(around.tangents)
    along, normals, area = _frame(around)
    dim, axial = len(normals), kappa @ around.point
    if dim == 0:
        return axial + jnp.log(area)

    # The space's curvature toward each normal, along orthonormal tangents.
    bending = around.second @ normals.T
    if free:
        inverse = _inverse(around.tangents @ along.T)
        bending = jnp.einsum("ia,abn,jb->ijn", inverse, bending, inverse)
    sideways = normals @ kappa
    pull = P["pull"] * sideways / max(dim - 1, 1)
    if free:
        mean = jnp.trace(bending) / free
        pull = pull - P["off"] * mean / jnp.sqrt(1 + mean @ mean)
    directions, weights = _directions(around, normals, pull)
    curvatures = _eigenvalues(bending @ directions.T)
    reach = around.exact_reach(directions @ normals)
    if reach is None:
        reach = _rival_reach(around, normals, directions)
        reach = jnp.maximum(reach, curvatures[0]) if free else reach

    # In t = tan(a/2) the integrand needs no trigonometry. A strong drift leaves no mass far
    # from its own direction, so there the nodes stop short of the fibre's edge.
    size = jnp.sqrt(kappa @ kappa + 1)
    peak = (size + axial) / (jnp.sqrt(sideways @ sideways + 1) + (dim**0.5 + 4) * jnp.sqrt(size))
    peak = jnp.maximum(peak, 1)
    edge = jnp.sqrt(1 + reach**2) + jnp.abs(reach)
    end = 1 / jnp.maximum(jnp.where(reach > 0, edge, 1 / edge), peak - 1 / peak)
    nodes, node_weights = (
        jnp.asarray(x, kappa.dtype)[:, None]
        for x in quadrature.gauss_legendre(12 if dim <= 2 else P["A"])
    )
    shrink = 1 / (1 + (nodes * end) ** 2)
    cos, sin = 2 * shrink - 1, 2 * nodes * end * shrink
    exponent = axial * cos + (directions @ sideways) * sin
    measure = (2 * peak * end * weights) * node_weights * shrink * (peak * sin) ** (dim - 1)
    for curvature in curvatures:
        measure = measure * (cos - sin * curvature)
    top = jax.lax.stop_gradient(jnp.max(exponent))
    total = jnp.sum(measure * jnp.exp(exponent - top))
    return top + jnp.log(area * total) - dim * jnp.log(peak)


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
