"""Chebyshev series on [0, 1], fitted on the host and evaluated in JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import chebyshev

Series = tuple[float, ...]


def fit(function: Callable[[Any], Any], terms: int) -> Series:
    """Interpolate `function` at the Chebyshev nodes, which avoid both ends."""
    return tuple(chebyshev.chebinterpolate(lambda x: function((x + 1) / 2), terms - 1).tolist())


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def evaluate(series: Series, u: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Sum the series, dropping terms below the precision of `u`.

    It is summed by Horner's rule in ``T_4``, with cubics for coefficients. Clenshaw's recurrence
    uses each step twice, which can take XLA minutes to compile when it is fused with a reshape.
    """
    tail = np.cumsum(np.abs(series[::-1]))[::-1]
    rest = np.array(series[: max(2, int(np.sum(tail > jnp.finfo(u.dtype).eps)))])
    cubics = []
    while rest.any():
        rest, remainder = chebyshev.chebdiv(rest, (0, 0, 0, 0, 1))
        cubics.append(chebyshev.cheb2poly(remainder).tolist())
    x = 2 * u - 1
    return horner([horner(cubic, x) for cubic in cubics], 1 + 8 * x**2 * (x**2 - 1))


def horner(coefficients: list[Any], x: Array) -> Array:
    """The polynomial with these coefficients, the constant first."""
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


@evaluate.defjvp
def _evaluate_jvp(
    series: Series, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    # The derivative is another series; differentiating the sum would store every term.
    slope = tuple(chebyshev.chebder(series, scl=2).tolist())
    return evaluate(series, primals[0]), evaluate(slope, primals[0]) * tangents[0]
