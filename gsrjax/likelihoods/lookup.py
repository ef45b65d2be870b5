"""One table over time, for many trials that share their parameters and differ in their choice."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax.special.logspace import log

CHUNK = 2**15
"""The terms that a direct evaluation keeps in memory at a time."""
_CELLS = 384
_TOLERANCE = 1e-7  # of a log density, or of its size if that is over 1


def pays(choices: int, response: Array, time: Array) -> bool:
    """Whether these trials are enough to be worth a table."""
    return math.prod(jnp.broadcast_shapes(response.shape, time.shape)) >= 2 * choices * _CELLS


def log_joint(
    log_choices: Callable[[Float[Array, " times"]], Float[Array, "choices times"]],
    direct: Callable[[Array, Array], Array],
    response: Array,
    time: Array,
) -> Array:
    """``direct(response, time)``, by cubics through `log_choices` over the span of the times.

    Where the table's own differences show it to be too coarse, `direct` runs instead.
    """
    frozen = jax.lax.stop_gradient(time)
    first = jnp.log(frozen.min())
    step = (jnp.log(frozen.max()) - first + 0.01) / _CELLS
    logs = log_choices(jnp.exp(first + step * jnp.arange(-1, _CELLS + 2, dtype=time.dtype)))
    possible = (logs != -jnp.inf).any(1, keepdims=True)
    logs = jnp.where(possible, logs, 0)
    # A cubic errs by 3/128 of the fourth difference, in which rounding is magnified too.
    tolerance = max(_TOLERANCE, 16 * float(jnp.finfo(time.dtype).eps))
    fine = 3 / 128 * jnp.abs(jnp.diff(logs, 4)) < tolerance * (1 + jnp.abs(logs[:, 2:-2]))
    a, b, c, d = (logs[:, k : k + _CELLS] for k in range(4))
    bend, cubic = (a - b + (c - b)) / 2, (d - a) / 6 + (b - c) / 2
    table = jnp.stack([jnp.where(possible, b, -jnp.inf), c - b - bend - cubic, bend, cubic], -1)

    def by_table() -> Array:
        position = (log(time) - first) / step
        cell = jnp.clip(jnp.floor(position), 0, _CELLS - 1)
        row, t = (response * _CELLS + cell).astype(jnp.int32), position - cell
        own = table.reshape(-1, 4).at[row].get(mode="clip", wrap_negative_indices=False)
        a, b, c, d = jnp.unstack(own, axis=-1)
        return a + t * (b + t * (c + t * d))

    # Unless it is checkpointed, what a gradient would keep of `direct` is filled with zeros.
    without = jax.checkpoint(lambda: direct(response, time), prevent_cse=False)
    return jax.lax.cond(fine.all(), by_table, without)
