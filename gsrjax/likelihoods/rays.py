"""Integrals along great circles that leave a response's vector, out to its fibre's edge.

At angle ``a`` along one, the integrand is

    exp(axial cos a + across sin a) sin(a)**(normals - 1) prod(cos a - curvature sin a).

In ``t = tan(a/4)`` it needs no trigonometry, and Gauss-Jacobi nodes absorb the power of ``t``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax.special import exponential, quadrature
from gsrjax.special.logspace import log_weighted_sum
from gsrjax.special.reductions import dot


class Bundle(NamedTuple):
    """The drift's parts along the response's vector and along each ray, and the space's bend."""

    axial: Array
    across: Float[Array, " rays"]
    curvatures: list[Float[Array, " rays"]]


class Extent(NamedTuple):
    """What the rays cover: each runs up to ``cot a = reach``, and has a weight."""

    normals: int
    reach: Float[Array, " rays"]
    weights: Float[Array, " rays"]
    sideways: Float[Array, ""]
    """The squared length of the drift's whole part normal to the space."""


class Arcs(NamedTuple):
    """The exits ``point cos + across sin``. Kept apart, no exit needs a vector of its own."""

    point: Float[Array, " dim"]
    across: Float[Array, "dim rays"]
    cos: Float[Array, "*nodes rays"] | float
    sin: Float[Array, "*nodes rays"] | float

    @classmethod
    def to(cls, exits: Float[Array, "dim rays"]) -> Arcs:
        """Any exits at all."""
        return cls(jnp.zeros_like(exits[:, 0]), exits, 0.0, 1.0)

    def dot(self, vector: Float[Array, " dim"]) -> Float[Array, "*nodes rays"]:
        return (vector @ self.point) * self.cos + dot(vector, self.across, 0) * self.sin

    def form(self, matrix: Float[Array, "dim dim"]) -> Float[Array, "*nodes rays"]:
        """``exit . matrix . exit``, for a symmetric matrix."""
        pulled, sideways = matrix @ self.point, dot(matrix @ self.across, self.across, 0)
        mixed = (pulled @ self.point) * self.cos + 2 * dot(pulled, self.across, 0) * self.sin
        return mixed * self.cos + sideways * self.sin**2


def log_integral(bundle: Bundle, extent: Extent) -> Float[Array, ""]:
    """Log of the weighted sum of the rays' integrals."""
    normals = extent.normals
    end, focus = _ends(bundle.axial, extent)
    top = _greatest_exponent(bundle, extent)
    # Lengths are counted in units of 1 / focus, so that their powers cannot underflow.
    unit = jax.lax.stop_gradient(focus)
    total = jnp.sum(_sums(normals, (top, unit), bundle, end, extent.weights))
    return top + jnp.log(total) - normals * jnp.log(unit)


def log_integral_under(
    weight: Callable[[Arcs], Array],
    point: Float[Array, " dim"],
    across: Float[Array, "dim rays"],
    bundle: Bundle,
    extent: Extent,
    count: int = 12,
) -> Float[Array, ""]:
    """`log_integral` with ``exp(weight(x))`` for the drift's factor, on `count` nodes a ray."""
    normals, _, weights, sideways = extent
    end, _ = _ends(bundle.axial / 2, extent._replace(sideways=sideways / 4))  # only a guide
    nodes, shares = (
        jnp.asarray(x[:, None], end.dtype) for x in quadrature.gauss_jacobi(count, normals - 1)
    )
    cos, sin, measure = _measure(normals, nodes, end, 1, bundle)
    logs = weight(Arcs(point, across, cos, sin))
    return log_weighted_sum(logs.ravel(), jnp.maximum(measure * shares * weights, 0).ravel())


def _ends(axial: Array, extent: Extent) -> tuple[Array, Array]:
    """Each ray's last ``t``, and how many times a strong drift narrows the rays."""
    normals, reach, _, sideways = extent
    # A strong drift leaves no mass far from its own direction, so there the nodes stop short.
    lateral = jnp.sqrt(sideways + 1)
    size = jnp.sqrt(axial**2 + lateral**2)
    focus = jnp.maximum((size + axial) / (lateral + (normals**0.5 + 2.8) * size**0.5), 1)
    reach = jnp.where(reach < -500, -500, reach)  # beyond, the next line would lose its digits
    half = jnp.maximum(reach + jnp.sqrt(1 + reach**2), jnp.sqrt(focus**2 - 1 + 1e-6))  # cot(a/2)
    end = 1 / (half + jnp.sqrt(1 + half**2))
    return end, focus


def _rule(normals: int, bundle: Bundle) -> tuple[np.ndarray, np.ndarray]:
    """Few rays can afford many nodes each, and the wide fibre of an end needs them."""
    count = 10 if normals <= 3 else 6
    if (normals, len(bundle.curvatures)) == (7, 2):  # enough in 10 dimensions, but not in 16
        count = 4
    return quadrature.gauss_jacobi(count if bundle.curvatures else 12, normals - 1)


def _in_one_pass(nodes: Array) -> int:
    """How many nodes to take in one pass over the rays. With all, XLA repeats the shared work."""
    return 2 if len(nodes) % 3 else 3


def _angle(t: Array) -> tuple[Array, Array, Array]:
    """Cosine and sine of the angle, and ``2 / (1 + t**2)``."""
    shrink = 2 / (1 + t * t)
    half_sin = t * shrink
    return 1 - 2 * half_sin**2, 2 * half_sin * (shrink - 1), shrink


def _greatest_exponent(bundle: Bundle, extent: Extent) -> Array:
    axial, across, reach, sideways = (
        jax.lax.stop_gradient(x).astype(jnp.float32)
        for x in (bundle.axial, bundle.across, extent.reach, extent.sideways)
    )
    rough, _ = _ends(axial, extent._replace(reach=reach, sideways=sideways))

    def raised(top: Array, node: Array) -> tuple[Array, None]:
        cos, sin, _ = _angle(node * rough)
        exponent = axial * cos + across * sin
        return jnp.where(exponent > top, exponent, top), None

    nodes = jnp.asarray(_rule(extent.normals, bundle)[0], jnp.float32)
    top, _ = jax.lax.scan(raised, jnp.full_like(rough, -jnp.inf), nodes, unroll=_in_one_pass(nodes))
    return jnp.max(top).astype(bundle.axial.dtype)


def _measure(
    normals: int, node: Array, end: Array, unit: Any, bundle: Bundle
) -> tuple[Array, Array, Array]:
    """Cosine and sine at a node, and the integrand there less its exponential and its power."""
    cos, sin, shrink = _angle(node * end)
    length = 2 * unit * end * shrink
    measure = length * (length * (shrink - 1)) ** (normals - 1)
    for curvature in bundle.curvatures:
        measure = measure * (cos - sin * curvature)
    return cos, sin, measure


def _term(
    normals: int,
    scales: tuple[Array, Array],
    exp: Callable[[Array], Array],
    node: Array,
    bundle: Bundle,
    end: Array,
) -> Array:
    top, unit = scales
    cos, sin, measure = _measure(normals, node, end, unit, bundle)
    return measure * exp(bundle.axial * cos + bundle.across * sin - top)


def _over_nodes(
    rule: tuple[np.ndarray, np.ndarray], function: Callable[[Array], Any], like: Any
) -> Any:
    """The quadrature sum of `function`, whose results are shaped as `like`."""

    def add(totals: Any, pair: Array) -> tuple[Any, None]:
        return jax.tree.map(lambda a, b: a + pair[1] * b, totals, function(pair[0])), None

    pairs = jnp.asarray(np.stack(rule, -1), jax.tree.leaves(like)[0].dtype)
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, like), pairs, unroll=_in_one_pass(pairs))[
        0
    ]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sums(
    normals: int, scales: tuple[Array, Array], bundle: Bundle, end: Array, weights: Array
) -> Array:
    term = partial(_term, normals, scales, exponential.exp)
    return _over_nodes(_rule(normals, bundle), lambda node: weights * term(node, bundle, end), end)


@_sums.defjvp
def _sums_jvp(normals: int, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    # Summing the slopes beside the values spares reverse mode from storing every node. XLA works
    # out its own exponential once for them all, but would repeat a polynomial for each.
    scales, bundle, end, weights = primals
    inputs = jax.tree.map(lambda x: jnp.broadcast_to(x, end.shape), (bundle, end))

    def with_slopes(node: Array) -> tuple[Array, Any]:
        value, pull_back = jax.vjp(partial(_term, normals, scales, jnp.exp, node), *inputs)
        return value, pull_back(weights)

    value, slopes = _over_nodes(_rule(normals, bundle), with_slopes, (end, inputs))
    pairs = zip(jax.tree.leaves((slopes, value)), jax.tree.leaves(tangents[1:]), strict=True)
    return weights * value, sum(slope * tangent for slope, tangent in pairs)
