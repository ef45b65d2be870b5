"""The fibre integral of a ring in four dimensions, with a start or a drift covariance.

The `Exponent` is turned to the response's own frame, so that all trials share the nodes of
`ellipse`. Its polynomial part, and the sums that give its slopes, are then matrix products.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gsrjax._batching import kept
from gsrjax.likelihoods import ellipse, fibre
from gsrjax.likelihoods.exponents import Exponent
from gsrjax.spaces import AbstractSpace, Ring
from gsrjax.special import off_centre, von_mises_fisher

_PANEL_STEEPNESS = 40  # one panel resolves this to about 1e-6


def applies(space: AbstractSpace, change: Array | None) -> bool:
    """Whether the trials share one ellipse, and their `Exponent` has no such `change`."""
    return fibre.is_ellipse(space) and not space.batch_shape and change is None


def cuts_for(pull: Array, start: Array | None) -> Array:
    """How finely to cut the ellipse for all of these trials, given the lengths of their vectors."""
    steepness = pull
    if (
        start is not None
    ):  # the density of exits peaks more sharply, the nearer the start is to them
        gap = 1 - jnp.minimum(start, off_centre.MAX_RADIUS)
        steepness = steepness + start * (2 * pull / gap + 6 / gap**2)
    return ellipse.cuts_for(steepness / _PANEL_STEEPNESS)


def log_mass(space: AbstractSpace, cuts: Array, exponent: Exponent, response: Array) -> Array:
    """`exits.log_mass_under` for one trial."""
    assert isinstance(space, Ring)
    position, slope = space.axes[0].position(response)

    def seen(vectors: Array) -> Array:
        return space.seen_from(position[None], vectors)[1]

    bend, start = exponent.bend, exponent.start
    turned = exponent._replace(
        constant=jnp.zeros((), position.dtype),
        pull=seen(exponent.pull),
        bend=None if bend is None else seen(seen(bend).T),
        start=None if start is None else seen(start),
    )
    integral = _log_sum(cuts, space.amplitudes()[1], turned)
    return exponent.constant + integral + jnp.log(slope) - von_mises_fisher.log_area(4)


@jax.custom_jvp
def _log_sum(cuts: Array, ratio: Array, exponent: Exponent) -> Array:
    return _over_panels(cuts, ratio, exponent, False)[0]


@_log_sum.defjvp
def _log_sum_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    cuts, ratio, exponent = primals
    value, slopes = kept(_over_panels(cuts, ratio, exponent, True))
    moves = jax.jvp(_inputs, primals[1:], tangents[1:])[1]
    return value, sum(jnp.sum(slope * move) for slope, move in zip(slopes, moves, strict=True))


def _inputs(ratio: Array, exponent: Exponent) -> list[Array]:
    """What `_over_panels` gives the slopes in."""
    inputs, start = [ratio, exponent.coefficients()], exponent.start
    return inputs if start is None else [*inputs, start, start @ start, exponent.clock]


def _over_panels(
    cuts: Array, ratio: Array, exponent: Exponent, with_slopes: bool
) -> tuple[Array, list[Array]]:
    inputs = _inputs(ratio, exponent)
    coefficients = jnp.append(inputs[1], 1)

    def rows_at(index: Array, ratio: Array) -> Array:
        coordinates, weights = ellipse.exits(index, cuts, ratio)
        return jnp.stack([*exponent.terms(coordinates), jnp.log(weights)])

    def add_panel(index: Array, carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        rows, moves = jax.jvp(partial(rows_at, index), (ratio,), (jnp.ones_like(ratio),))
        logs = coefficients @ rows
        if exponent.start is not None:
            start, squared, clock = inputs[2:]
            point = [squared, start @ rows[:4], clock]
            logs = logs + off_centre.log_ratio(4, *point)
        top = jax.lax.stop_gradient(jnp.maximum(carry[0], logs.max()))
        masses = jnp.exp(logs - top)
        sums = [masses.sum()]
        if with_slopes:
            plain, moved = jnp.split(masses @ jnp.concatenate([rows, moves]).T, 2)
            sums += [coefficients @ moved, plain[:-1]]
        if with_slopes and exponent.start is not None:
            # As matrix products, even plain sums are several times quicker.
            columns = jnp.concatenate([rows[:4], moves[:4], jnp.ones_like(rows[:1])]).T
            by_squared, by_along, by_clock = (
                (masses * _slope(point, k)) @ columns for k in range(3)
            )
            sums[1] = sums[1] + start @ by_along[4:8]
            sums += [by_along[:4], by_squared[-1], by_clock[-1]]
        shrink = jnp.exp(carry[0] - top)
        return top, [total * shrink + more for total, more in zip(carry[1], sums, strict=True)]

    zeros = [jnp.zeros_like(part) for part in [ratio, *inputs * with_slopes]]
    top, (total, *slopes) = jax.lax.fori_loop(0, cuts**2, add_panel, (zeros[0] - jnp.inf, zeros))
    return top + jnp.log(total), [slope / total for slope in slopes]


def _slope(point: list[Array], index: int) -> Array:
    """Of `off_centre.log_ratio` at each exit, in one of its arguments."""

    def moved(value: Array) -> Array:
        return off_centre.log_ratio(4, *(value if k == index else x for k, x in enumerate(point)))

    return jax.jvp(moved, (point[index],), (jnp.ones_like(point[index]),))[1]
