"""Fibre integrals that change with time, interpolated between a few times.

Drift variability, a collapse or a start gives each trial an integral of its own. When the trials
share their parameters, it is a smooth function of the time, and of the response.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import chebyshev

from gsrjax._batching import map_trials
from gsrjax.likelihoods import exits, fibre
from gsrjax.spaces import AbstractSpace
from gsrjax.special.chebyshev import horner

_SHARES, _TIMES = 8, 16


def pays(space: AbstractSpace, response: Array, time: Array) -> bool:
    """Whether one space has enough trials for tables to halve the number of integrals."""
    size, responses = fibre.table_size(space), _batch(space, response)
    if size is None or space.batch_shape:
        return False
    trials = math.prod(jnp.broadcast_shapes(responses, time.shape))
    return trials > 2 * _TIMES * min(size, math.prod(responses))


def log_mass(space: AbstractSpace, kappa: Array, share: Array, response: Array) -> Array:
    """`exits.log_mass` for the slope ``share * kappa``, where `share` is from 0 to 1."""
    slope = share[..., None] * kappa
    if kappa.ndim > 1 or fibre.is_ellipse(space) or not pays(space, response, share):
        return exits.log_mass(space, slope, response)
    # The mass bends while the slope's length is under about 3, and then grows in proportion.
    length = jnp.sqrt(1 + kappa @ kappa) / 3
    shares = jnp.expm1(_nodes(_SHARES, kappa) * jnp.log1p(length)) / length
    slopes = shares.reshape(-1, *(1,) * len(_batch(space, response)), 1) * kappa
    place = jnp.log1p(share * length) / jnp.log1p(length)
    return _through(exits.log_mass(space, slopes, response), place)


def over_time(log_mass_at: Callable[[Array], Array], tau: Array, gap: Array, speed: Array) -> Array:
    """A function of one scaled time, at each `tau`. It is bounded, but for a pole at 0.

    The start lies `gap` from the sphere, and paths typically close that at `speed`.
    """
    knee, soonest = 2 * gap / speed, gap**2 / (80 + 2 * speed * gap)
    nodes = _nodes(_TIMES, tau)
    taus = (soonest + knee * nodes) / (1 - nodes)

    def taming(tau: Array) -> Array:
        return tau / (tau + 0.3 * knee)

    values = map_trials(lambda tau: log_mass_at(tau) * taming(tau), (taus,), (0,), 1)
    return _through(values, (tau - soonest) / (tau + knee)) / taming(tau)


def _batch(space: AbstractSpace, response: Array) -> tuple[int, ...]:
    return response.shape[: response.ndim - len(space.response_shape)]


def _nodes(count: int, like: Array) -> Array:
    return jnp.asarray((1 + chebyshev.chebpts1(count)) / 2, like.dtype)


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
