"""The normal law's upper tail, in a form whose differences do not cancel.

The hazard, or density over tail probability, is ``x + excess(x)``. So the tail probability is
``density / hazard``, and its integral from `x` on is ``density * excess / hazard``.
"""

import math
from functools import cache

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy import special

from gsrjax.special import chebyshev

PEAK = 1 / math.sqrt(2 * math.pi)
"""The density at 0."""
_KNEE = 4.0


@cache
def _series() -> chebyshev.Series:
    def scaled(u: np.ndarray) -> np.ndarray:
        x, fraction = _KNEE / u - _KNEE, 0 * u
        for k in range(400, 0, -1):  # Laplace's continued fraction, which is slow near 0
            fraction = k / (x + fraction)
        return np.where(x > 1.5, fraction, 2 * PEAK / special.erfcx(x / math.sqrt(2)) - x) / u

    return chebyshev.fit(scaled, 28)


@jax.custom_jvp
def excess(x: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """By how much, on average, a standard normal draw above `x` exceeds it; `x` is 0 or more."""
    # XLA keeps the result of a division, where it would repeat the series for each of its uses.
    return chebyshev.evaluate(_series(), _KNEE / (_KNEE + x)) / (1 + x / _KNEE)


excess.defjvps(lambda change, value, x: change * (value * (x + value) - 1))
