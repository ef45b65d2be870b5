"""A smooth function on [0, 1] to nearly full precision, from few values and with few look-ups.

Each panel has a polynomial of high degree through Chebyshev nodes. That is cut into short cells,
each with a quintic of its own.
"""

from functools import cache

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import chebyshev, polynomial

from gsrjax.special.chebyshev import horner
from gsrjax.special.splines import locate

NODES = 20
_CELLS, _POWERS = 64, 6


def nodes(panels: int, like: Array) -> Float[Array, "panels nodes"]:
    """Where `through` needs the function's values."""
    own = (1 + chebyshev.chebpts1(NODES)) / 2
    return jnp.asarray((np.arange(panels)[:, None] + own) / panels, like.dtype)


def through(values: Float[Array, "panels nodes"], position: Array) -> Array:
    """The function at each position, from its `values` at the `nodes`."""
    level = values[:, :1]  # taken out, it adds no rounding to the higher powers
    rows = jnp.tensordot(values - level, jnp.asarray(_to_cells(), values.dtype), 1)
    rows = (rows + level[..., None] * (np.arange(_POWERS) == 0)).reshape(-1, _POWERS)
    cell, t = locate(position, len(rows))
    # Fused with what follows, a gather of whole rows can be ten times slower.
    own = [power.at[cell].get(mode="clip", wrap_negative_indices=False) for power in rows.T]
    return horner(own, 2 * t - 1)


@cache
def _to_cells() -> Float[np.ndarray, "nodes cells powers"]:
    points = chebyshev.chebpts1(_POWERS)
    places = (2 * np.arange(_CELLS)[:, None] + 1 + points) / _CELLS - 1
    to_series = np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(NODES), NODES - 1))
    to_powers = np.linalg.inv(polynomial.polyvander(points, _POWERS - 1))
    return chebyshev.chebval(places, to_series) @ to_powers.T
