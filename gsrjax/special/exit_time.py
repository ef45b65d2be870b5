"""The time at which driftless Brownian motion first leaves the unit ball from its centre.

With ``nu = dim/2 - 1``, ``j`` the first zero of ``J_nu`` and ``u = tau / (tau + 1/dim)``,

    log f(tau) = -1/(2 tau) - j**2 tau/2 - (nu + 2) log u + R(u),

where the rest ``R`` is smooth on [0, 1]. One short Chebyshev series for ``R`` serves every
time, in place of the usual Bessel series, which cancels badly at short times.
"""

from functools import cache

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import special

from gsrjax.special import chebyshev

MAX_DIM = 32
_TERMS = 44


@cache
def bessel_zeros(dim: int) -> np.ndarray:
    """The zeros of ``J_nu`` below 160. SciPy has them for whole orders only."""
    order = dim / 2 - 1
    grid = np.arange(1.0, 160.0, 0.5)
    zeros = grid[np.flatnonzero(np.diff(np.sign(special.jv(order, grid))))] + 0.25
    for _ in range(6):
        zeros = zeros - special.jv(order, zeros) / special.jvp(order, zeros)
    return zeros


def slowest_rate(dim: int) -> float:
    """``j**2``: the density's tail falls as ``exp(-j**2 tau / 2)``."""
    return float(bessel_zeros(dim)[0] ** 2)


def _by_series(dim: int, tau: np.ndarray) -> np.ndarray:
    """``log f + j**2 tau/2`` from the eigenfunction series, unnormalised; for long times."""
    order, zeros = dim / 2 - 1, bessel_zeros(dim)
    decay = np.exp(-(zeros**2 - zeros[0] ** 2) * tau[:, None] / 2)
    return np.log(decay @ (zeros ** (order + 1) / special.jv(order + 1, zeros)))


def _by_inversion(dim: int, tau: np.ndarray) -> np.ndarray:
    """``log f + 1/(2 tau)`` by inverting the Laplace transform, unnormalised; for short times.

    The contour ``z = a + iy``, with ``z**2/2`` the Laplace variable, passes near the saddle,
    where the integrand hardly oscillates.
    """
    order, tau = dim / 2 - 1, tau[:, None]
    saddle = np.sqrt(np.maximum(1 / tau**2 - dim / tau, 4 / tau))
    step = 0.1 / np.sqrt(tau)
    z = saddle + 1j * step * (np.arange(200) + 0.5)
    growth = np.exp((z * tau - 1) ** 2 / (2 * tau) + 1j * z.imag)
    integrand = growth * z ** (order + 1) / special.ive(order, z)
    return np.log((integrand.real * step).sum(axis=1) / np.pi)


@cache
def _rest(dim: int) -> chebyshev.Series:
    order = dim / 2 - 1

    def rest(u: np.ndarray) -> np.ndarray:
        tau = u / (dim * (1 - u))
        short = u < 0.5
        value = np.empty_like(u)
        value[short] = _by_inversion(dim, tau[short]) + slowest_rate(dim) * tau[short] / 2
        value[~short] = _by_series(dim, tau[~short]) + 1 / (2 * tau[~short])
        return value + (order + 2) * np.log(u) - order * np.log(2) - special.gammaln(order + 1)

    return chebyshev.fit(rest, _TERMS)


def log_exit_density(dim: int, tau: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Log density of the exit time at `tau`, which must be positive and finite."""
    u = tau / (tau + 1 / dim)
    asymptotes = -0.5 / tau - slowest_rate(dim) / 2 * tau - (dim / 2 + 1) * jnp.log(u)
    return asymptotes + chebyshev.evaluate(_rest(dim), u)


def log_exit_density_on_host(dim: int, tau: np.ndarray) -> np.ndarray:
    """`log_exit_density` in float64 whatever JAX's precision, for tables."""
    u = tau / (tau + 1 / dim)
    rest = np.polynomial.chebyshev.chebval(2 * u - 1, _rest(dim))
    return rest - 0.5 / tau - slowest_rate(dim) / 2 * tau - (dim / 2 + 1) * np.log(u)
