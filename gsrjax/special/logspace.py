"""Sums of probabilities held as logarithms, with no NaN in any gradient."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@jax.custom_jvp
def log(x: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """The logarithm of a finite `x`.

    In double precision XLA's own calls the C library one number at a time. This vectorises, and
    is as accurate.
    """
    if x.dtype != jnp.float64:
        return jnp.log(x)
    doublings = (x.view(jnp.int64) - _ROOT_HALF_BITS) >> 52
    rest = (x.view(jnp.int64) - (doublings << 52)).view(jnp.float64)
    ratio, series = (rest - 1) / (rest + 1), jnp.zeros_like(x)
    for power in range(19, 0, -2):
        series = 2 / power + ratio**2 * series
    value = doublings.astype(jnp.int32).astype(x.dtype) * math.log(2) + ratio * series
    return jnp.where(x > 0, value, jnp.where(x == 0, -jnp.inf, jnp.nan))


log.defjvps(lambda change, _, x: change / x)


def log_weighted_sum(logs: Float[Array, "terms *batch"], weights: ArrayLike = 1.0) -> Array:
    """``log(sum(weights * exp(logs)))`` over the first axis; any weight or term may be zero."""
    # Only a scale is needed, and XLA's logarithm vectorises in single precision alone.
    single = jnp.asarray(jax.lax.stop_gradient(weights), jnp.float32)
    sizes = jnp.where(jnp.asarray(weights) > 0, jnp.log(jnp.maximum(single, 2e-38)), -jnp.inf)
    top = jax.lax.stop_gradient(jnp.max(logs + sizes, 0))
    possible = top != -jnp.inf
    top = jnp.where(possible, top, 0)
    # A term with no weight may dwarf the others. Capping it keeps 0 * exp(term) at 0.
    excess = jnp.minimum(logs - top, 0.95 * jnp.log(jnp.finfo(logs.dtype).max))
    terms = weights * jnp.exp(excess)
    total = sum(terms) if 0 < len(terms) <= 4 else jnp.sum(terms, 0)  # a few fuse, written out
    return jnp.where(possible, top + jnp.log(jnp.where(possible, total, 1)), -jnp.inf)


@jax.custom_jvp
def log_sum(logs: Sequence[Array]) -> Array:
    """``log(sum(exp(logs)))`` for a few terms that broadcast, in one pass; any may be ``-inf``."""
    top = functools.reduce(jnp.maximum, logs)
    top = jnp.where(top == -jnp.inf, 0, top)
    return top + log(sum(jnp.exp(term - top) for term in logs))


@log_sum.defjvp
def _log_sum_jvp(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Array, Array]:
    total = log_sum(*primals)
    level = jnp.where(total == -jnp.inf, 0, total)
    shares = [jnp.exp(term - level) for term in primals[0]]
    whole = jnp.where(total == -jnp.inf, 1, sum(shares))  # 1, but for the rounding of `total`
    pairs = zip(shares, *tangents, strict=True)
    return total, jnp.asarray(sum(share / whole * change for share, change in pairs))


def log_complement(log_probability: Array) -> Array:
    """``log(1 - p)``, for a `p` that is not close to 1."""
    return jnp.log1p(-jnp.exp(log_probability))


def log_difference(larger: Array, smaller: Array) -> Array:
    """``log(exp(larger) - exp(smaller))``; ``-inf`` where they are equal."""
    apart = larger > smaller
    gap = jnp.where(apart, smaller - jnp.where(apart, larger, 0), -1)
    return jnp.where(apart, larger + jnp.log(-jnp.expm1(gap)), -jnp.inf)


def safe_log(values: Array) -> Array:
    """The logarithm, and ``-inf`` at 0 or less."""
    return jnp.where(values > 0, jnp.log(jnp.where(values > 0, values, 1)), -jnp.inf)
