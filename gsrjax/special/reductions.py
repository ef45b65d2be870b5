"""Reductions in the forms that XLA runs quickly on a CPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def first_greatest(values: Float[Array, "..."], axis: int = -1) -> Int[Array, "..."]:
    """`argmax`, about ten times quicker, over an axis under 2**24 long. Among NaN it is 0."""
    index = jax.lax.broadcasted_iota(values.dtype, values.shape, axis % values.ndim)
    short = values < values.max(axis, keepdims=True)
    return jnp.where(short, values.shape[axis], index).min(axis).astype(int)


def dot(first: Array, second: Array, axis: int = -1) -> Array:
    """The sum of products over a short axis, written out so that it fuses."""
    pairs = zip(jnp.unstack(first, axis=axis), jnp.unstack(second, axis=axis), strict=True)
    return jnp.asarray(sum(a * b for a, b in pairs))
