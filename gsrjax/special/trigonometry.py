"""Cosine and sine by polynomials.

In double precision XLA's own call the C library one number at a time, which took most of
the time of a CDM likelihood. These vectorise, and are as accurate.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@jax.custom_jvp
def cos_sin(turns: Float[Array, "*batch"]) -> tuple[Array, Array]:
    """Cosine and sine of ``2 pi turns``."""
    halves = jnp.round(2 * turns)
    angle = math.pi * (2 * turns - halves)  # within a quarter turn of zero
    sign = 1 - 2 * (halves - 2 * jnp.floor(halves / 2))
    squared = angle**2
    cos = sin = jnp.zeros_like(angle)
    for k in range(10 if angle.dtype == jnp.float64 else 6, -1, -1):
        cos = 1 / math.factorial(2 * k) - squared * cos
        sin = 1 / math.factorial(2 * k + 1) - squared * sin
    return sign * cos, sign * angle * sin


@cos_sin.defjvp
def _cos_sin_jvp(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    cos, sin = cos_sin(primals[0])
    change = 2 * math.pi * tangents[0]
    return (cos, sin), (-sin * change, cos * change)
