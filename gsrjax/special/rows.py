"""Operations over the first axis of arrays whose last axis runs over lanes."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def first_least(values: Float[Array, "rows lanes"]) -> Int[Array, " lanes"]:
    """``values.argmin(0)``, by two minima, which on a CPU are several times faster."""
    rows = jnp.arange(len(values), dtype=values.dtype)[:, None]
    return jnp.where(values == values.min(0), rows, len(values) - 1).min(0).astype(int)


def project(
    vectors: Float[Array, "rows dim #lanes"], state: Float[Array, "dim #lanes"]
) -> Float[Array, "rows #lanes"]:
    """Each lane's `vectors` times its `state`."""
    return vectors[..., 0] @ state if vectors.shape[-1] == 1 else jnp.sum(vectors * state, 1)
