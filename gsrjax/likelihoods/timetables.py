"""Fibre integrals that change with time, interpolated between a few times.

Drift variability, a collapse or a start gives each trial an integral of its own. When the trials
share their parameters, it is a smooth function of the time, and of the response.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import chebyshev

from gsrjax._batching import map_trials
from gsrjax.likelihoods import exits, fibre, tables
from gsrjax.likelihoods.exponents import Exponent
from gsrjax.spaces import AbstractSpace
from gsrjax.spaces.axes import AbstractAxis
from gsrjax.spaces.manifold import AbstractManifold
from gsrjax.special import splines
from gsrjax.special.chebyshev import horner

Rule = Callable[[Exponent, Array], Array]
_SHARES, _TIMES = 8, 16
_ELLIPSE_TRIALS = 6000  # with fewer, its own rule is quicker than a table as exact
_MOST_SHARING = 6  # dimensions; with more, the exits of all times at once take too much memory
_GUIDES = (6, 9)  # the times that place the exits for the earlier half, and for the later
_EARLIEST = -0.25  # no time has a lower place
_CELLS = 96  # of a spline over shares, or over the places of times from 0 to 1


def pays(space: AbstractSpace, response: Array, time: Array) -> bool:
    """Whether one space has enough trials for a table to be the quicker way."""
    size, responses = fibre.table_size(space), _batch(space, response)
    if size is None or space.batch_shape:
        return False
    trials = math.prod(jnp.broadcast_shapes(responses, time.shape))
    return trials > _TIMES * min(size, math.prod(responses))


def log_mass(space: AbstractSpace, kappa: Array, share: Array, response: Array) -> Array:
    """`exits.log_mass` for the slope ``share * kappa``, where `share` is from 0 to 1."""
    is_ellipse = fibre.is_ellipse(space)
    few = is_ellipse and share.size < _ELLIPSE_TRIALS
    if kappa.ndim > 1 or few or not pays(space, response, share):
        return exits.log_mass(space, share[..., None] * kappa, response)
    # The mass bends while the slope's length is under about 3, and then grows in proportion.
    length = jnp.sqrt(1 + kappa @ kappa) / 3
    count, cells = (2 * _SHARES, 24) if is_ellipse else (_SHARES, 6)
    shares = jnp.expm1(_nodes(count, kappa) * jnp.log1p(length)) / length

    def at_nodes(response: Array) -> Array:
        slopes = shares.reshape(-1, *(1,) * len(_batch(space, response)), 1) * kappa
        return exits.log_mass(space, slopes, response)

    def place_of(share: Array) -> Array:
        return jnp.log1p(share * length) / jnp.log1p(length)

    return _read(space, at_nodes, response, place_of, share, (cells, _CELLS))


def over_time(
    space: AbstractSpace,
    at_times: Callable[[Array, Array], Array],
    response: Array,
    tau: Array,
    gap: Array,
    speed: Array,
) -> Array:
    """A log mass at each scaled time `tau`. It is bounded, but for a pole at 0.

    ``at_times(times, response)`` gives it at a few times. The start lies `gap` from the sphere,
    and paths typically close that at `speed`.
    """
    knee, soonest = 2 * gap / speed, gap**2 / (80 + 2 * speed * gap)
    nodes = _nodes(_TIMES, tau)
    taus = (soonest + knee * nodes) / (1 - nodes)

    def taming(tau: Array) -> Array:
        return tau / (tau + 0.3 * knee)

    def at_nodes(response: Array) -> Array:
        return (at_times(taus, response).T * taming(taus)).T

    def place_of(position: Array) -> Array:
        return _EARLIEST + (1 - _EARLIEST) * position

    position = ((tau - soonest) / (tau + knee) - _EARLIEST) / (1 - _EARLIEST)
    cells = 8, round(_CELLS * (1 - _EARLIEST))
    return _read(space, at_nodes, response, place_of, position, cells) / taming(tau)


def at_times(
    space: AbstractSpace,
    rule: Rule | None,
    exponent_at: Callable[[Array], tuple[Exponent, Array]],
    taus: Float[Array, " times"],
    response: Array,
) -> Float[Array, "times *batch"]:
    """`exits.log_mass_under` at each time, where `exponent_at` gives the weight and its guide."""

    def by_rule(tau: Array) -> Array:
        assert rule is not None
        return jnp.asarray(jnp.vectorize(partial(rule, exponent_at(tau)[0]))(response))

    def on_shared_exits(group: Array, guiding: Array) -> Array:
        guide = exponent_at(guiding)[1]
        return jax.vmap(
            lambda tau: exits.log_mass_under(space, exponent_at(tau)[0].as_product, guide, response)
        )(group)

    def alone(tau: Array) -> Array:
        exponent, guide = exponent_at(tau)
        return exits.log_mass_under(space, exponent.at, guide, response)

    if rule is not None:
        return jax.vmap(by_rule)(taus)
    if len(_axes(space)) == 1 and space.dim <= _MOST_SHARING:
        groups = taus.reshape(len(_GUIDES), -1)
        return jnp.concatenate(jax.vmap(on_shared_exits)(groups, taus[np.array(_GUIDES)]))
    return jnp.asarray(map_trials(alone, (taus,), (0,), 1))


def is_closed_curve(space: AbstractSpace) -> bool:
    """Whether the space's trials read one spline over responses and times."""
    return [axis.periodic for axis in _axes(space)] == [True]


def _axes(space: AbstractSpace) -> tuple[AbstractAxis, ...]:
    return space.axes if isinstance(space, AbstractManifold) else ()


def _batch(space: AbstractSpace, response: Array) -> tuple[int, ...]:
    return response.shape[: response.ndim - len(space.response_shape)]


def _nodes(count: int, like: Array) -> Array:
    return jnp.asarray((1 + chebyshev.chebpts1(count)) / 2, like.dtype)


def _read(
    space: AbstractSpace,
    at_nodes: Callable[[Array], Float[Array, "nodes *batch"]],
    response: Array,
    place_of: Callable[[Array], Array],
    position: Array,
    cells: tuple[int, int],
) -> Array:
    """Each trial's value at its `position`, from 0 to 1, which has a place among the nodes.

    On a closed curve, one spline over responses and positions spares each trial a look-up at
    every node. Its `cells` are those for each tabulated response, and those over the positions.
    """
    count = fibre.table_size(space) or 0
    if not is_closed_curve(space) or response.size <= count:
        return _through(at_nodes(response), place_of(position))
    (axis,), line, dtype = _axes(space), tables.line(True, count, cells[0]), position.dtype
    values = at_nodes(axis.value(jnp.asarray(line.nodes, dtype)))
    fine = _through(values[..., None], place_of(jnp.linspace(0, 1, cells[1] + 1, dtype=dtype)))
    fine = fine @ jnp.asarray(splines.coefficient_matrix(cells[1] + 1).T, dtype)
    table = jnp.asarray(line.spline, dtype) @ fine
    turns = axis.position(response)[0]
    return splines.on_surface(table, turns - jnp.floor(turns), position)


def _through(values: Float[Array, "nodes *batch"], place: Array) -> Array:
    """The polynomial through `values` at the nodes, up to a `place` of 1; below 0, its tangent."""
    count = len(values)
    to_series = np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(count), count - 1))
    to_powers = [np.pad(chebyshev.cheb2poly(row), (0, count))[:count] for row in np.eye(count)]
    to_slope = -2 * np.arange(count) ** 2 * (-1.0) ** np.arange(count)
    # In one step, the large entries of these matrices' product would cost many digits.
    for matrix in (to_series, np.vstack([to_slope, np.transpose(to_powers)])):
        values = jnp.tensordot(jnp.asarray(matrix, values.dtype), values, 1, precision="highest")
    inside = jnp.where(place > 0, place, 0)
    return horner(list(values[1:]), 2 * inside - 1) + values[0] * (place - inside)
