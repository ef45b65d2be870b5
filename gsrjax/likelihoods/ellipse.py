"""The fibre integral of a ring in four dimensions, where the fibre is a spherical ellipse.

``x . y(r)`` peaks at ``r = 0`` just when it falls short of its value there by
``(1 - cos r)(c0 + c1 cos r + c2 sin r)``, with ``c0 >= hypot(c1, c2)``. So the fibre is a cone
with an elliptic section, which depends only on the `ratio` of the two harmonics' amplitudes.

It has a plane of symmetry, that of the two cosines. Gauss-Legendre nodes lie in rows of equal
height above that plane. All trials share them, and each row shares its exponentials with its
mirror image. For a strong drift, the ellipse is cut into panels, each with as many nodes.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax._batching import kept
from gsrjax.special import quadrature
from gsrjax.special.exponential import exp
from gsrjax.special.trigonometry import cos_sin

TRIALS_A_WIDTH = 16  # with fewer, placing the nodes costs more than sharing them saves
MOST_WIDTHS = 8  # with more among the trials, a pass for each costs more than sharing saves
_ROWS, _COLUMNS = 8, 16  # in one panel, not counting mirror images
_PANEL_KAPPA = 16  # the strongest drift that one panel resolves
_MOST_CUTS = 12


class _Parts(NamedTuple):
    """A vector's parts along the first and second cosines, and out of their plane."""

    first: Array
    second: Array
    height: Array


def log_integral(
    ratio: Float[Array, "*#batch"], kappa: Float[Array, "*#batch 4"], grouped: bool = False
) -> Array:
    """Log of the integral per turn, given `kappa` as seen from the response.

    If `grouped`, the ratios take at most `MOST_WIDTHS` values, and each value gets one pass.
    """
    height = (kappa[..., 3] - 2 * ratio * kappa[..., 1]) * jax.lax.rsqrt(1 + 4 * ratio**2)
    height = jnp.where(height < 0, -height, height)
    parts = _Parts(*jnp.broadcast_arrays(kappa[..., 0], kappa[..., 2], height))
    ratio = ratio.reshape((1,) * (height.ndim - ratio.ndim) + ratio.shape)
    return _log_sum(_over_groups if grouped else _over_panels, ratio, parts)


def levels(ratio: Array) -> Float[Array, " levels"]:
    """The ``MOST_WIDTHS + 1`` least different ratios; infinite where there are no more."""

    def above(level: Array, _: None) -> tuple[Array, Array]:
        level = jnp.min(jnp.where(_exceeds(ratio, level), ratio, jnp.inf))
        return level, level

    ratio = jax.lax.stop_gradient(ratio)
    return jax.lax.scan(above, jnp.asarray(-1, ratio.dtype), length=MOST_WIDTHS + 1)[1]


def cuts_for(needs: Array) -> Array:
    """The cuts each way that serve all trials, if each `needs` about that many panels."""
    most = jnp.max(jnp.where(needs > 0, jax.lax.stop_gradient(needs), 0), initial=0)
    return jnp.clip(jnp.ceil(jnp.sqrt(most)), 1, _MOST_CUTS).astype(jnp.int32)


def exits(index: Array, cuts: Array, ratio: Array) -> tuple[list[Array], Array]:
    """The four coordinates and the weights of one panel's nodes and their mirror images."""
    rows, weights = _panel(index, cuts, ratio)
    height = jnp.stack([rows.height, -rows.height])[..., None] * jax.lax.rsqrt(1 + 4 * ratio**2)
    parts = jnp.broadcast_arrays(rows.first, -2 * ratio * height, rows.second, height, weights)
    return [part.ravel() for part in parts[:4]], parts[4].ravel()


def _exceeds(ratio: Array, level: Array) -> Array:
    """By more than the rounding with which a formula may give one condition's width."""
    return ratio > level * (1 + 16 * jnp.finfo(ratio.dtype).eps.item())


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _over_groups(ratio: Array, kappa: _Parts, with_slopes: bool) -> tuple[Array, list[Array]]:
    """`_over_panels`, once for each of the ratios' `levels`."""
    each = levels(ratio)

    def add_group(index: Array, results: Any) -> Any:
        own = _over_panels(each[index].reshape((1,) * ratio.ndim), kappa, with_slopes)
        return jax.tree.map(partial(jnp.where, ratio >= each[index]), own, results)

    unknown = jnp.full_like(kappa.height, jnp.nan)
    start = (unknown, [unknown] * (4 if with_slopes else 0))
    return jax.lax.fori_loop(0, jnp.sum(each < jnp.inf), add_group, start)


@_over_groups.defjvp
def _over_groups_jvp(with_slopes: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    # Only second derivatives come here. Ratios that agree may yet move apart, so none is shared.
    return jax.jvp(partial(_over_panels, with_slopes=with_slopes), primals, tangents)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_sum(rule: Callable[..., Any], ratio: Array, kappa: _Parts) -> Array:
    return rule(ratio, kappa, False)[0]


@_log_sum.defjvp
def _log_sum_jvp(
    rule: Callable[..., Any], primals: tuple[Array, _Parts], tangents: tuple[Any, ...]
) -> tuple[Any, Any]:
    value, slopes = kept(rule(*primals, True))
    pairs = zip(slopes, jax.tree.leaves(tangents), strict=True)
    return value, sum(slope * tangent for slope, tangent in pairs)


def _over_panels(ratio: Array, kappa: _Parts, with_slopes: bool) -> tuple[Array, list[Array]]:
    """The log of the sum over all nodes, and its slopes in `ratio` and each part of `kappa`."""
    squared = jax.lax.stop_gradient(sum(part**2 for part in kappa))
    cuts = cuts_for(jnp.sqrt(squared) / _PANEL_KAPPA)

    def exponents(row: _Parts, top: Any = 0) -> Array:
        in_plane = kappa.first * row.first + kappa.second * row.second
        return in_plane + (kappa.height * row.height - top)

    def raised(top: Array, row: _Parts) -> tuple[Array, None]:
        for first, second in zip(row.first, row.second, strict=True):
            exponent = exponents(_Parts(first, second, row.height))
            top = jnp.where(exponent > top, exponent, top)
        return top, None

    def add_row(top: Array, totals: list[Array], given: Any) -> tuple[list[Array], None]:
        row, rise, factors = given
        mass, *moments = jnp.einsum("kn...,n...->k...", factors, exp(exponents(row, top)))
        mirror = exp(-2 * kappa.height * row.height)
        terms = [mass * (1 + mirror)]
        if with_slopes:
            first, second, grown, first_moved, second_moved = (m * (1 + mirror) for m in moments)
            above = mass * (1 - mirror)
            moved = kappa.first * first_moved + kappa.second * second_moved
            terms += [
                grown + moved + kappa.height * rise * above,
                first,
                second,
                row.height * above,
            ]
        return [total + term for total, term in zip(totals, terms, strict=True)], None

    def add_panel(index: Array, carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        (rows, weights), (moves, growth) = jax.jvp(
            partial(_panel, index, cuts), (ratio,), (jnp.ones_like(ratio),)
        )
        factors = [weights]
        if with_slopes:
            factors += [weights * rows.first, weights * rows.second, growth]
            factors += [weights * moves.first, weights * moves.second]
        top = jax.lax.stop_gradient(jax.lax.scan(raised, carry[0], rows)[0])
        totals = [total * exp(carry[0] - top) for total in carry[1]]
        given = (rows, moves.height, jnp.stack(factors, 1))
        return top, jax.lax.scan(partial(add_row, top), totals, given)[0]

    zeros = jnp.zeros_like(squared)
    start = (zeros - jnp.inf, [zeros] * (5 if with_slopes else 1))
    top, (total, *slopes) = jax.lax.fori_loop(0, cuts**2, add_panel, start)
    return top + jnp.log(total), [slope / total for slope in slopes]


def _panel(index: Array, cuts: Array, ratio: Array) -> tuple[_Parts, Array]:
    """The nodes and weights of one of ``cuts**2`` panels, shaped ``(rows, columns, *batch)``."""

    def rule(count: int) -> list[Array]:
        return quadrature.along_first_axis(count, ratio.dtype, ratio.ndim)

    # The rows are the upper half of a composite rule for an angle from -1/4 to 1/4 of a turn.
    band, row = jnp.divmod(jnp.arange(_ROWS)[:, None] + _ROWS * (cuts + index // cuts), 2 * _ROWS)
    nodes, shares = rule(2 * _ROWS)
    cos, sin = cos_sin((band.reshape(nodes[row].shape) + nodes[row]) / (2 * cuts) - 1 / 4)
    slant = 2 * ratio
    lead = (1 + jnp.sqrt(1 + 4 * slant**2)) / 2  # the ellipse's centre lies along (lead, slant)
    wide, tall = 1 / (lead**2 + slant**2), 1 / (lead * (1 + slant**2) + slant**2)
    summit = jnp.sqrt(1 - slant**2 * tall)
    radius = jnp.sqrt(1 - (summit * sin) ** 2)
    half = jnp.arctan2(lead * jnp.sqrt(wide) * cos, slant * jnp.sqrt(wide * cos**2 + tall * sin**2))
    area = 2 * math.pi * shares[row] * summit * cos * half / cuts**2

    nodes, shares = rule(_COLUMNS)
    angle = jnp.arctan2(slant, lead) + half * (2 * (index % cuts + nodes) / cuts - 1)
    first, second = (radius * part for part in cos_sin(angle / (2 * math.pi)))
    jacobian = 2 * math.pi * (first + 2 * slant * second) / jnp.sqrt(1 + slant**2)
    return _Parts(first, second, (summit * sin)[:, 0]), jacobian * area * shares
