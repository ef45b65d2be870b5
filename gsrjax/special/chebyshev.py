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
    """Sum the series by Clenshaw's recurrence, dropping terms below the precision of `u`."""
    tail = np.cumsum(np.abs(series[::-1]))[::-1]
    terms = max(2, int(np.sum(tail > jnp.finfo(u.dtype).eps)))
    twice = 4 * u - 2
    near = far = jnp.zeros_like(u)
    for coefficient in series[terms - 1 : 0 : -1]:
        near, far = (coefficient - far) + twice * near, near
    return series[0] + twice / 2 * near - far


@evaluate.defjvp
def _evaluate_jvp(
    series: Series, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    # The derivative is another series; differentiating the recurrence would store every term.
    slope = tuple(chebyshev.chebder(series, scl=2).tolist())
    return evaluate(series, primals[0]), evaluate(slope, primals[0]) * tangents[0]
