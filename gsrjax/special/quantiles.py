"""Quantile tables, which turn one normal draw into one draw from a family of laws.

Inversion has no rejection loop, so every trial costs the same whatever its parameters.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import special

from gsrjax.special import splines

_MAX_SCORE = 8.5  # beyond any normal draw in double precision
_SCORES = np.linspace(-_MAX_SCORE, _MAX_SCORE, 257)
_CELLS = 500


def _quantiles(log_density: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Quantiles, at the normal scores, of a law on the line whose bulk is of order one."""
    search = np.sinh(np.linspace(-5.5, 5.5, 400))
    height = log_density(search)
    inside = np.flatnonzero(height > height.max() - 55)
    low, high = np.arcsinh(search.take([inside[0] - 1, inside[-1] + 1], mode="clip"))
    edges = np.sinh(np.linspace(low, high, _CELLS + 1))
    nodes, weights = np.polynomial.legendre.leggauss(3)
    half = np.diff(edges) / 2
    points = edges[:-1, None] + half[:, None] * (nodes + 1)
    mass = half * (np.exp(log_density(points) - height.max()) @ weights)
    below = np.cumsum(mass)[:-1] / mass.sum()
    above = np.cumsum(mass[::-1])[::-1][1:] / mass.sum()
    score = np.copysign(special.ndtri(np.minimum(below, above)), below - above)
    # Hermite interpolation of the inverse, whose slope is a ratio of the two densities.
    x = edges[1:-1]
    slope = mass.sum() * np.exp(height.max() - log_density(x) - score**2 / 2) / np.sqrt(2 * np.pi)
    i = np.searchsorted(score, _SCORES) - 1
    step = score[i + 1] - score[i]
    t = (_SCORES - score[i]) / step
    rise = x[i + 1] - x[i]
    bend = (1 - t) * (step * slope[i] - rise) - t * (step * slope[i + 1] - rise)
    return x[i] + t * rise + t * (1 - t) * bend


def tabulate(log_density: Callable[[float, np.ndarray], np.ndarray], members: int) -> np.ndarray:
    """Tabulate the unnormalised laws ``log_density(member, x)``, for members from 0 to 1."""
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        rows = [
            _quantiles(lambda x, member=member: log_density(member, x))  # type: ignore[misc]
            for member in np.linspace(0, 1, members)
        ]
    return splines.fit(np.array(rows), axes=2)


def at_score(
    table: np.ndarray, member: Float[Array, "*#batch"], score: Float[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """The quantile whose probability is that of the standard normal `score`."""
    return splines.evaluate(table, [member, score / (2 * _MAX_SCORE) + 0.5])


def draw(
    key: PRNGKeyArray, table: np.ndarray, member: Float[Array, "*#batch"], shape: tuple[int, ...]
) -> Float[Array, "*batch"]:
    """Draw from the laws picked by `member`."""
    return at_score(table, member, jax.random.normal(key, shape, member.dtype))


def search(cumulative: Float[Array, " cells"], share: Float[Array, "*batch"]) -> Array:
    """The cell in which `cumulative` passes each `share` of its last value; `share` is below 1."""

    def whole(values: Array) -> Array:
        return (values * 2**30).astype(jnp.int32)

    depth = (len(cumulative) - 1).bit_length()
    beyond = np.full(2**depth - len(cumulative), 2**30, np.int32)
    edges, level = jnp.append(whole(cumulative / cumulative[-1]), beyond), whole(share)

    def halve(cell: Array, size: Array) -> tuple[Array, None]:
        edge = edges.at[cell + (size - 1)].get(mode="clip", wrap_negative_indices=False)
        # A comparison would become a branch, which a processor guesses wrongly half the time.
        return cell + (size & ((edge - level) >> 31)), None

    sizes = jnp.asarray(2 ** np.arange(depth)[::-1], jnp.int32)
    return jax.lax.scan(halve, jnp.zeros_like(level), sizes)[0]
