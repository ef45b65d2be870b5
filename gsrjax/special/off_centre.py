"""How a start away from the centre changes the driftless exit density of the unit ball.

For a start ``s`` and an exit ``x`` at distance ``D`` from it, the log of the density over that
from the centre is

    (1 - D**2) / (2 tau) + log(1 - s . x) + S,

where the rest ``S`` is smooth, 0 at ``tau = 0`` and at ``s = 0``, and finite at infinite times.
It is tabulated from the eigenfunction series where that has digits to spare. At shorter times
it is joined to its exact value and slope at ``tau = 0``.
"""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array
from numpy.polynomial import chebyshev, polynomial
from scipy import special

from gsrjax.special import exit_time, splines
from gsrjax.special.chebyshev import horner

MAX_RADIUS = 0.9
MAX_DIM = 16
_RADII, _SIDES, _TIMES = 25, 25, 49
_KNEE = 0.45  # the root of tau at the middle of the table
_LAST_ZERO = 150.0
_SHORTEST = 0.0045  # below this the series needs more zeros
_CANCELLATION = 3e8
_POWERS = 14  # of the side; more would only follow the table's own error


def zeros_by_degree(dim: int, last: float) -> tuple[np.ndarray, np.ndarray]:
    """The ball's eigenfunctions with Bessel zeros below `last`: their degrees and zeros."""
    orders, grid = dim / 2 - 1 + np.arange(2 if dim == 1 else last), np.arange(1.0, last, 1.5)
    values = np.where(grid > orders[:, None], special.jv(orders[:, None], grid), 1)
    which, cell = np.nonzero(np.diff(np.sign(values)))
    low, high = values[which, cell], values[which, cell + 1]
    zeros, order = grid[cell] + 1.5 * low / (low - high), orders[which]
    for _ in range(4):
        value = special.jv(order, zeros)
        zeros = zeros - value / (order / zeros * value - special.jv(order + 1, zeros))
    return which, zeros


def harmonics(dim: int, degrees: np.ndarray, cosine: np.ndarray) -> np.ndarray:
    """The zonal harmonics, scaled to sum to a point mass. `degrees` come last."""
    order, cosine = dim / 2 - 1, cosine[..., None]
    if dim == 1:
        return (degrees < 2) * cosine**degrees
    if dim == 2:
        return np.where(degrees, 2, 1) * special.eval_chebyt(degrees, cosine)
    return (1 + degrees / order) * special.eval_gegenbauer(degrees, order, cosine)


def _rests(dim: int, radius: float, sides: np.ndarray, tau: np.ndarray, modes: tuple) -> np.ndarray:
    """``S`` over `sides` (0 nearest the start, 1 farthest) and times, for one radius."""
    order, (degree, zeros, weights, decay) = dim / 2 - 1, modes
    squared = (1 - radius + 2 * radius * sides) ** 2
    along = (1 + radius**2 - squared) / 2
    waves = harmonics(dim, np.arange(degree[-1] + 1), np.clip(along / radius, -1, 1))
    terms = waves[:, degree] * weights * special.jv(order + degree, zeros * radius)
    total, size = terms @ decay, np.abs(terms) @ decay
    sound = (total * _CANCELLATION > size) & (tau > _SHORTEST)
    centred = exit_time.log_exit_density_on_host(dim, tau) + exit_time.slowest_rate(dim) * tau / 2
    rests = np.log(np.where(sound, total, 1) / radius**order) - centred
    rests = rests - (1 - squared[:, None]) / (2 * tau) - np.log1p(-along)[:, None]
    slopes = -((dim - 1) * along / (1 - along) + (radius**2 - along**2) / (1 - along) ** 3) / 2
    for rest, slope, usable in zip(rests, slopes, sound, strict=True):
        first = np.flatnonzero(~usable).max() + 1
        known = slice(first, first + 2)
        bend = np.polyfit(tau[known], (rest[known] / tau[known] - slope) / tau[known], 1)
        rest[:first] = tau[:first] * (slope + tau[:first] * np.polyval(bend, tau[:first]))
    return rests


@cache
def _table(dim: int) -> np.ndarray:
    order = dim / 2 - 1
    degree, zeros = zeros_by_degree(dim, _LAST_ZERO)
    place = np.linspace(0, 1, _TIMES).clip(1e-4, 1 - 1e-4)
    tau = (_KNEE * place / (1 - place)) ** 2
    decay = np.exp(-(zeros**2 - exit_time.slowest_rate(dim))[:, None].clip(0) * tau / 2)
    modes = (degree, zeros, zeros / special.jv(order + degree + 1, zeros), decay)
    sides = np.linspace(0, 1, _SIDES if dim > 1 else 2)
    radii = 1 - (1 - MAX_RADIUS) ** np.linspace(0, 1, _RADII)
    table = np.array([_rests(dim, radius, sides, tau, modes) for radius in radii[1:]])
    if dim == 1:  # only the two ends exist
        table = np.linspace(table[:, 0], table[:, 1], _SIDES, axis=1)
    table = np.concatenate([np.zeros_like(table[:1]), table])
    return splines.fit(table.swapaxes(1, 2), axes=3)


@cache
def _powers(dim: int) -> np.ndarray:
    """``log(1 - s . x) + S`` as a polynomial in ``2 side - 1``, for each radius and time."""
    points = chebyshev.chebpts1(96)
    sides, knots = (1 + points) / 2, np.arange(-1, _SIDES + 1)
    away = np.abs(sides[:, None] * (_SIDES - 1) - knots)
    basis = ((2 - away).clip(0) ** 3 - 4 * (1 - away).clip(0) ** 3) / 6
    radii = 1 - (1 - MAX_RADIUS) ** np.linspace(0, 1, _RADII)[:, None]
    gaps = np.log((1 - radii**2 + (1 - radii + 2 * radii * sides) ** 2) / 2)
    values = _table(dim) @ basis.T + splines.fit(gaps)[:, None]
    return values @ np.linalg.pinv(polynomial.polyvander(points, _POWERS - 1)).T


def _coefficients(dim: int, *places: Array) -> Array:
    return splines.evaluate(_powers(dim), places, share=False)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _along_sides(dim: int, radius: Array, time: Array, x: Array) -> Array:
    return horner(list(_coefficients(dim, radius, time)), x)


def _along_sides_jvp(
    dim: int, primals: tuple[Array, ...], tangents: tuple[Any, ...]
) -> tuple[Array, Array]:
    # Going through the two places, reverse mode takes two sums over the exits, not one a power.
    *places, x = primals
    own = _coefficients(dim, *places)
    slopes = [jax.jacfwd(_coefficients, k)(dim, *places) for k in (1, 2)]
    pairs = zip([*slopes, own[1:] * jnp.arange(1, _POWERS)], tangents, strict=True)
    moves = [horner(list(s), x) * move for s, move in pairs if not isinstance(move, SymbolicZero)]
    return horner(list(own), x), sum(moves[1:], moves[0])


_along_sides.defjvp(_along_sides_jvp, symbolic_zeros=True)


def radius_of(squared: Array) -> Array:
    """A start's distance from the centre, kept just above 0 so that the centre has a gradient."""
    return jnp.sqrt(squared + jnp.finfo(squared.dtype).eps.item() ** 0.75)


def _places(squared: Array, along: Array, tau: Array) -> tuple[list[Array], Array, Array]:
    """Where the radius and the time lie in the table, where the exits do, and 0 or else NaN."""
    radius = radius_of(squared)
    distance = jnp.sqrt(1 + radius**2 - 2 * along)
    side = (1 - along / radius) / (distance + 1 - radius)
    root = jnp.sqrt(tau)
    places = [jnp.log1p(-radius) / np.log1p(-MAX_RADIUS).item(), root / (root + _KNEE)]
    return places, side, jnp.where(radius <= MAX_RADIUS + 1e-4, 0 * radius, jnp.nan)


def log_ratio(dim: int, squared: Array, along: Array, tau: Array) -> Array:
    """The log ratio, given the start's `squared` length and its product `along` the exit.

    `squared` is a single number. `along` may hold many exits, at one `tau` or at one each. Starts
    beyond `MAX_RADIUS` give NaN.
    """
    places, side, beyond = _places(squared, along, tau)
    if tau.ndim:  # many trials share one slice of the table
        rest = splines.on_surface(splines.evaluate(_table(dim), places[:1]), places[1], side)
        rest = rest + jnp.log1p(-along)
    elif side.size > 8:  # many exits share one row of the table, and then need no look-up each
        rest = _along_sides(dim, *places, 2 * side - 1)
    else:
        rest = jnp.log1p(-along) + splines.evaluate(_table(dim), [*places, side], share=False)
    return (2 * along - squared) / (2 * tau) + rest + beyond


def expansion(dim: int, squared: Array, along: Array, tau: Array) -> tuple[Array, list[Array]]:
    """`log_ratio` less ``along / tau``, as coefficients for `tau` of terms that do without it."""
    places, side, beyond = _places(squared, along, tau)
    terms = [jnp.ones_like(side), 2 * side - 1]
    for power in range(2, _POWERS):
        terms.append(terms[power // 2] * terms[power - power // 2])
    return _coefficients(dim, *places).at[0].add(beyond - squared / (2 * tau)), terms
