"""How a start off the centre changes `moving_sphere`'s factor ``H``.

The density is expanded in the ball's eigenfunctions. Between steps each decays at its own rate,
and at each step the boundary's bend multiplies it by ``exp(bend |y|**2)``. At short times, where
that expansion cancels, paths are nearly straight, and the change follows from that.
"""

import math
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import chebyshev
from scipy import special

from gsrjax.special import exit_time, moving_sphere, off_centre, splines
from gsrjax.special.moving_sphere import CLOCK

_FIRST, _LAST = 44, 140  # steps of the clock; before them a path has not moved, after it forgets
_TIMES = CLOCK[_FIRST : _LAST + 1 : 4]
_KICKS = CLOCK[_FIRST + 2 : _LAST : 4]
_EARLY_MIDDLES = (np.r_[0, CLOCK[:_FIRST]] + CLOCK[: _FIRST + 1]) / 2
_COSINES = np.linspace(-1, 1, 17)
_LAST_ZERO, _TERMS = 70.0, 72


class _Modes(NamedTuple):
    """Eigenfunctions by degree, padded with zeros. A last row repeats degree 0 for the centre."""

    zeros: np.ndarray
    at_start: np.ndarray
    """Their values, as Chebyshev series in the start's radius."""
    basis: np.ndarray
    squares: np.ndarray
    """With `basis`, the eigen-decomposition of multiplying by ``|y|**2``."""
    harmonics: np.ndarray


@cache
def _modes(dim: int) -> _Modes:
    order = dim / 2 - 1
    degree, flat = off_centre.zeros_by_degree(dim, _LAST_ZERO)
    rows = [flat[degree == d] for d in [*range(degree[-1] + 1), 0]]
    zeros = np.array([np.pad(row, (0, len(rows[0]) - len(row))) for row in rows])
    real, orders = zeros > 0, order + np.r_[np.arange(len(rows) - 1), 0][:, None]
    safe = np.where(real, zeros, 1)
    nodes = chebyshev.chebpts1(_TERMS)
    radii = off_centre.MAX_RADIUS * (nodes[:, None, None] + 1) / 2
    values = special.jv(orders, zeros * radii) / radii**order
    values[:, -1] = safe[-1] ** order
    values = np.where(real, values / np.where(real, special.jv(orders + 1, safe), 1), 0)
    series = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, _TERMS - 1)), values, 1)
    apart = zeros[..., None] ** 2 - zeros[:, None] ** 2
    matrix = 8 * zeros[..., None] * zeros[:, None] / np.where(apart == 0, np.inf, apart**2)
    matrix += (
        np.eye(len(rows[0])) * np.where(real, (1 + 2 * (orders**2 - 1) / safe**2) / 3, -1)[:, None]
    )
    squares, basis = np.linalg.eigh(matrix)
    return _Modes(
        zeros, series, basis, squares, off_centre.harmonics(dim, np.arange(len(rows) - 1), _COSINES)
    )


def log_changes(
    dim: int, bends: Float[Array, " steps"], radius: Array
) -> Float[Array, "times cosines"]:
    """A spline for `at` of the change in ``log H``, for one start at `radius`."""
    dtype = bends.dtype
    zeros, series, basis, squares, harmonics = (jnp.asarray(x, dtype) for x in _modes(dim))
    place = jnp.clip(2 * radius / off_centre.MAX_RADIUS - 1, -1 + 1e-7, 1)
    first = jnp.tensordot(jnp.cos(jnp.arange(_TERMS) * jnp.arccos(place)), series, 1)
    rates = jnp.maximum(zeros**2 - exit_time.slowest_rate(dim), 0) / 2
    times, kicks = jnp.asarray(_TIMES, dtype), jnp.asarray(_KICKS, dtype)
    sizes = bends[_FIRST + 1 : _LAST + 1].reshape(-1, 4).sum(1)

    def advance(state: Array, step: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        before, size, after = step
        turned = jnp.sum(basis * (state * jnp.exp(-rates * before))[..., None], 1)
        state = jnp.sum(basis * (turned * jnp.exp(size * (squares - 0.25)))[:, None], 2)
        state = state * jnp.exp(-rates * after)
        return state, jnp.sum(state * zeros, 1)

    steps = (kicks - times[:-1], sizes, times[1:] - kicks)
    bent = jax.lax.scan(advance, first * jnp.exp(-rates * times[0]), steps)[1]
    terms = first * zeros * jnp.exp(-rates * times[1:, None, None])

    def summed(by_degree: Array, weights: Array = harmonics) -> Array:
        return jnp.stack(jnp.broadcast_arrays(by_degree[:, :-1] @ weights.T, by_degree[:, -1:]))

    plain, bulk = summed(terms.sum(-1)), summed(jnp.abs(terms).sum(-1), jnp.abs(harmonics))
    # Trust the series fully with 4.5 digits to spare, and not at all with 2.5.
    spare = jnp.abs(plain) / bulk / max(jnp.finfo(dtype).eps.item(), 1e-13)
    trust = jnp.clip(jnp.log10(jnp.maximum(spare, 1)) / 2 - 1.25, 0, 1)
    ratio = jnp.where(trust > 0, summed(bent), 1) / jnp.where(trust > 0, plain, 1)
    own, centred = jnp.log(jnp.abs(ratio)) + 0.25 * jnp.cumsum(sizes)[:, None]
    # The centre's series fails sooner than a near exit's, but its H is known at all times.
    early, middles = bends[: _FIRST + 1], jnp.asarray(_EARLY_MIDDLES, dtype)
    known = moving_sphere.at(moving_sphere.log_corrections(dim, bends), times[1:])
    known = known[:, None] - dim * early @ middles
    exact = own - known - trust[1] * (centred - known)

    def straight(when: Array, sizes: Array) -> Array:
        along = jnp.minimum(when / times[:, None], 1)  # the share of the path behind it
        sideways = jnp.outer(2 * (along * (1 - along)) @ sizes, jnp.asarray(_COSINES, dtype))
        return ((1 - along) ** 2 @ sizes * radius**2)[:, None] + sideways * radius

    table = straight(kicks, sizes)
    table = table.at[1:].add(trust[0] * (exact - table[1:])) + straight(middles, early)
    down, across = (jnp.asarray(splines.coefficient_matrix(n), dtype) for n in table.shape)
    return down @ table @ across.T


def at(changes: Float[Array, "*#batch times cosines"], s: Array) -> Float[Array, "*batch cosines"]:
    """The change at `s`, as a spline over the cosine between start and exit, mapped to [0, 1]."""
    position = jnp.clip(jnp.log(s / _TIMES[0].item()) / math.log(_TIMES[-1] / _TIMES[0]), 0, 1)
    return (
        splines.evaluate_each(changes, position, 2)
        * jnp.minimum(s / _TIMES[0].item(), 1)[..., None]
    )
