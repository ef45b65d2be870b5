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

from gsrjax.special import quadrature
from gsrjax.special.logspace import log_weighted_sum

_UNROLL = 3  # nodes in one pass over the rays; with all in one, XLA repeats the shared work


class Bundle(NamedTuple):
    """The drift's parts along the response's vector and along each ray, and the space's bend."""

    axial: Array
    across: Float[Array, " rays"]
    curvatures: list[Float[Array, " rays"]]


def log_integral(
    bundle: Bundle,
    reach: Float[Array, " rays"],
    weights: Float[Array, " rays"],
    sideways: Float[Array, " normals"],
) -> Float[Array, ""]:
    """Log of the weighted sum of the rays' integrals, each up to ``cot a = reach``.

    `sideways` is the whole part of the drift that is normal to the space.
    """
    normals = sideways.size
    end, focus = _ends(bundle.axial, reach, sideways)
    top = _greatest_exponent(normals, *jax.lax.stop_gradient((bundle, end)))
    # Lengths are counted in units of 1 / focus, so that their powers cannot underflow.
    unit = jax.lax.stop_gradient(focus)
    total = jnp.sum(_sums(normals, (top, unit), bundle, end) * weights)
    return top + jnp.log(total) - normals * jnp.log(unit)


def log_integral_under(
    weight: Callable[[Array], Array],
    point: Float[Array, " dim"],
    across: Float[Array, "dim rays"],
    bundle: Bundle,
    reach: Float[Array, " rays"],
    weights: Float[Array, " rays"],
    sideways: Float[Array, " normals"],
    count: int = 12,
) -> Float[Array, ""]:
    """`log_integral` with ``exp(weight(x))`` for the drift's factor, on `count` nodes a ray."""
    normals = sideways.size
    end, _ = _ends(bundle.axial / 2, reach, sideways / 2)  # the drift is only a guide
    nodes, shares = (
        jnp.asarray(x[:, None], end.dtype) for x in quadrature.gauss_jacobi(count, normals - 1)
    )
    cos, sin, measure = _measure(normals, nodes, end, 1, bundle)
    exits = point[:, None, None] * cos + across[:, None] * sin
    return log_weighted_sum(
        weight(exits.reshape(len(point), -1)), jnp.maximum(measure * shares * weights, 0).ravel()
    )


def _ends(axial: Array, reach: Array, sideways: Array) -> tuple[Array, Array]:
    """Each ray's last ``t``, and how many times a strong drift narrows the rays."""
    normals = sideways.size
    # A strong drift leaves no mass far from its own direction, so there the nodes stop short.
    lateral = jnp.sqrt(sideways @ sideways + 1)
    size = jnp.sqrt(axial**2 + lateral**2)
    focus = jnp.maximum((size + axial) / (lateral + (normals**0.5 + 2.8) * size**0.5), 1)
    edge = jnp.sqrt(1 + reach**2) + jnp.where(reach > 0, reach, -reach)
    half = jnp.maximum(
        jnp.where(reach > 0, edge, 1 / edge), jnp.sqrt(focus**2 - 1 + 1e-6)
    )  # cot(a/2)
    end = 1 / (half + jnp.sqrt(1 + half**2))
    return end, focus


def _rule(normals: int, bundle: Bundle) -> tuple[np.ndarray, np.ndarray]:
    """Few rays can afford many nodes each, and a corner's wide fibre needs them."""
    count = 12 if not bundle.curvatures else 10 if normals <= 3 else 6
    return quadrature.gauss_jacobi(count, normals - 1)


def _angle(t: Array) -> tuple[Array, Array, Array]:
    """Cosine and sine of the angle, and ``2 / (1 + t**2)``."""
    shrink = 2 / (1 + t * t)
    half_sin = t * shrink
    return 1 - 2 * half_sin**2, 2 * half_sin * (shrink - 1), shrink


def _greatest_exponent(normals: int, bundle: Bundle, end: Array) -> Array:
    axial, across, rough = (x.astype(jnp.float32) for x in (bundle.axial, bundle.across, end))

    def raised(top: Array, node: Array) -> tuple[Array, None]:
        cos, sin, _ = _angle(node * rough)
        exponent = axial * cos + across * sin
        return jnp.where(exponent > top, exponent, top), None

    nodes = jnp.asarray(_rule(normals, bundle)[0], jnp.float32)
    top, _ = jax.lax.scan(raised, jnp.full_like(rough, -jnp.inf), nodes, unroll=_UNROLL)
    return jnp.max(top).astype(end.dtype)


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
    normals: int, scales: tuple[Array, Array], node: Array, bundle: Bundle, end: Array
) -> Array:
    top, unit = scales
    cos, sin, measure = _measure(normals, node, end, unit, bundle)
    return measure * jnp.exp(bundle.axial * cos + bundle.across * sin - top)


def _over_nodes(
    rule: tuple[np.ndarray, np.ndarray], function: Callable[[Array], Any], like: Any
) -> Any:
    """The quadrature sum of `function`, whose results are shaped as `like`."""

    def add(totals: Any, pair: Array) -> tuple[Any, None]:
        return jax.tree.map(lambda a, b: a + pair[1] * b, totals, function(pair[0])), None

    pairs = jnp.asarray(np.stack(rule, -1), jax.tree.leaves(like)[0].dtype)
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, like), pairs, unroll=_UNROLL)[0]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sums(normals: int, scales: tuple[Array, Array], bundle: Bundle, end: Array) -> Array:
    return _over_nodes(
        _rule(normals, bundle), lambda node: _term(normals, scales, node, bundle, end), end
    )


@_sums.defjvp
def _sums_jvp(normals: int, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    # Summing the slopes beside the values spares reverse mode from storing every node.
    scales, *rest = primals
    inputs = jax.tree.map(lambda x: jnp.broadcast_to(x, rest[-1].shape), tuple(rest))

    def with_slopes(node: Array) -> tuple[Array, Any]:
        value, pull_back = jax.vjp(partial(_term, normals, scales, node), *inputs)
        return value, pull_back(jnp.ones_like(value))

    value, slopes = _over_nodes(_rule(normals, rest[0]), with_slopes, (inputs[-1], inputs))
    pairs = zip(jax.tree.leaves(slopes), jax.tree.leaves(tangents[1:]), strict=True)
    return value, sum(slope * tangent for slope, tangent in pairs)
