"""The exit density of a sphere whose radius ``a(t)`` changes, from that of a fixed one.

Divide the state by the radius, and count time as ``s``, with ``ds = dt / a**2``. The exit
density is then the fixed ball's at ``s``, times known factors, times

    H(s) = E exp(integral of a a'' |y|**2 / 2 dt),

where the mean is over paths ``y`` in the unit ball that leave it at ``s``. A straight boundary
has ``H = 1``. For any other, ``H`` obeys a linear equation in the radius, whose steps over a
fixed grid of ``s`` do not depend on the boundary and are found once. Unlike the first-passage
integral equation, which subtracts, this keeps its relative accuracy far into both tails.
"""

import math
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import chebyshev
from scipy import linalg, special

from gsrjax.special import exit_time, splines

CLOCK = np.geomspace(5e-4, 60, 177)
"""The values of ``s`` at which steps end. The first step begins at 0."""
MAX_BEND = 0.7
"""In any one step. Beyond it the recursion is not accurate, and gives NaN."""
_NODES = 24


def _pull(dim: int, radius: np.ndarray, s: float) -> np.ndarray:
    """The slope, along the radius, of the log density of paths that are still inside."""
    order, zeros = dim / 2 - 1, exit_time.bessel_zeros(dim)
    if s < 0.025:  # a free Gaussian, less its image in the sphere
        log_image = (dim - 1) / 2 * np.log(2 / radius - 1) - 2 * (1 - radius) / s
        slope = 2 / s - (dim - 1) / (radius * (2 - radius))
        return -radius / s - slope / np.expm1(np.clip(-log_image, 1e-12, 700))
    zeros = zeros[zeros**2 < zeros[0] ** 2 + 150 / s]
    weights = zeros**order / special.jv(order + 1, zeros) ** 2
    weights = weights * np.exp((zeros[0] ** 2 - zeros**2) * s / 2)
    inside = zeros * radius[:, None]
    return -(special.jv(order + 1, inside) @ (zeros * weights)) / (
        special.jv(order, inside) @ weights
    )


@cache
def _steps(dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step, how it averages a function of ``|y|**2``, and the mean ``|y|**2`` in it.

    Both look back from each node at the step's end. The averages are three: weighted by the
    powers 0, 1 and 2 of a path's own mean ``|y|**2`` less that of all, over their factorials.
    A step's first axis is the nodes that are averaged. Also returns the row that gives a function's
    value on the sphere.
    """
    z = (chebyshev.chebpts1(_NODES) + 1) / 2
    to_series = np.linalg.inv(chebyshev.chebvander(2 * z - 1, _NODES - 1))
    first = chebyshev.chebval(2 * z - 1, chebyshev.chebder(to_series, scl=2)).T
    matrices, means = [], []
    for start, end in zip(np.r_[0, CLOCK[:-1]], CLOCK, strict=True):
        cuts = np.array([start, end]) if start else np.geomspace(end / 64, end, 13)
        step, weigh = np.eye(3 * _NODES), np.kron(np.eye(3, k=1), np.diag(z)) / (end - start)
        for early, late in zip(cuts, cuts[1:], strict=False):
            speed = dim + 2 * np.sqrt(z) * _pull(dim, np.sqrt(z), math.sqrt(early * late))
            generator = np.kron(np.eye(3), 2 * z[:, None] * first @ first + speed[:, None] * first)
            step = linalg.expm((generator + weigh) * (late - early)) @ step
        plain, once, twice = np.split(step[:_NODES], 3, axis=1)
        mean = once.sum(1, keepdims=True)
        matrices.append([plain, once - mean * plain, twice - mean * once + mean**2 * plain / 2])
        means.append(mean[:, 0])
    return np.moveaxis(np.array(matrices), -1, 1).copy(), np.array(means), to_series.sum(0)


def log_corrections(dim: int, bends: Float[Array, " steps"]) -> Float[Array, " coefficients"]:
    """A spline of ``log H`` for `at`, given the integral of ``a a'' / 2 dt`` over each step."""
    matrices, means, edge = (jnp.asarray(x, bends.dtype) for x in _steps(dim))

    def advance(values: Array, step: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        averages, bend, gains = step
        plain, once, twice = (averages * values[:, None, None]).sum(0)  # XLA runs `@` slower
        values = (plain + bend * (once + bend * twice)) * gains
        size = edge @ values
        return values / size, size

    steps = (matrices, bends, jnp.exp(bends[:, None] * means))
    _, sizes = jax.lax.scan(advance, jnp.ones(_NODES, bends.dtype), steps)
    spline = jnp.asarray(splines.coefficient_matrix(len(CLOCK)), bends.dtype)
    return jnp.where(jnp.abs(bends).max() <= MAX_BEND, spline @ jnp.cumsum(jnp.log(sizes)), jnp.nan)


def at(corrections: Float[Array, "*#batch coefficients"], s: Array) -> Array:
    """``log H(s)``. Past the grid, where the density is under ``exp(-70)``, it stays level."""
    position = jnp.clip(jnp.log(s / CLOCK[0].item()) / math.log(CLOCK[-1] / CLOCK[0]), 0, 1)
    value = splines.evaluate_each(corrections, position, 1)
    return value * jnp.minimum(s / CLOCK[0].item(), 1)
