"""One integral for all the trials of a finite set that have the same drift and response.

Which trials agree is known only while running, since a table's drifts come from its columns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int

from gsrjax._batching import map_trials

Integral = Callable[[Array, Array, Array], Any]
_RANKS = (2, 1, 0)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def once_each(
    integral: Integral,
    chunk: int,
    vectors: Float[Array, "size dim"],
    kappa: Float[Array, "trials dim"],
    index: Int[Array, " trials"],
) -> Any:
    """``integral(vectors, kappa, index)`` for each trial, with repeats left out of the work."""
    # Like trials have like scores, and so become neighbours. Others may, and are told apart below.
    scores = kappa @ jnp.sqrt(jnp.arange(kappa.shape[-1], dtype=kappa.dtype) + jnp.pi)
    order = jnp.lexsort((scores, index))
    kappa, index = kappa[order], index[order]
    new = jnp.any(kappa[1:] != kappa[:-1], -1) | (index[1:] != index[:-1])
    new = jnp.append(True, new)
    results = map_trials(integral, (vectors, kappa, index), _RANKS, chunk, new)
    leaders = jax.lax.cummax(jnp.where(new, jnp.arange(len(new)), 0))
    leaders = leaders.at[order].set(leaders, unique_indices=True)
    return jax.tree.map(lambda result: result[leaders], results)


def _once_each_jvp(
    integral: Integral, chunk: int, primals: tuple[Array, ...], tangents: tuple[Any, ...]
) -> tuple[Any, Any]:
    # Trials that agree may yet move apart, so each takes the common slope along its own change.
    vectors, kappa, index = primals
    turn, change = tangents[:2]
    change = jnp.zeros_like(kappa) if isinstance(change, SymbolicZero) else change
    if not isinstance(turn, SymbolicZero):  # a slope in every vector would be too large to keep
        return jax.jvp(
            lambda *moved: map_trials(integral, (*moved, index), _RANKS, chunk),
            (vectors, kappa),
            (turn, change),
        )

    def with_slopes(*trial: Array) -> tuple[Any, Any]:
        if isinstance(jax.eval_shape(integral, *trial), jax.ShapeDtypeStruct):
            return jax.value_and_grad(integral, 1)(*trial)
        return integral(*trial), jax.jacfwd(integral, 1)(*trial)

    values, slopes = once_each(with_slopes, chunk, *primals)
    return values, jax.tree.map(lambda slope: jnp.einsum("t...d,td->t...", slope, change), slopes)


once_each.defjvp(_once_each_jvp, symbolic_zeros=True)
