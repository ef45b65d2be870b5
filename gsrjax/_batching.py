"""Running a function of one trial over many, in bounded memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp


def map_trials(
    function: Callable[..., Any], arguments: Sequence[Any], ranks: Sequence[int], chunk: int
) -> Any:
    """Apply `function` to each trial of `arguments`, whose leading axes broadcast.

    Every leaf of ``arguments[i]`` has ``ranks[i]`` trailing axes of its own. A leaf that all
    trials share is passed whole, so work that depends only on such leaves is done once. At
    most `chunk` trials are in memory at a time, when differentiating too.
    """
    leaves, structure = jax.tree.flatten(list(arguments))
    leaf_ranks = [r for a, r in zip(arguments, ranks, strict=True) for _ in jax.tree.leaves(a)]
    batches = [leaf.shape[: leaf.ndim - r] for leaf, r in zip(leaves, leaf_ranks, strict=True)]
    shape = jnp.broadcast_shapes(*batches)
    size = math.prod(shape)
    shared, varying = {}, {}
    for index, (leaf, batch) in enumerate(zip(leaves, batches, strict=True)):
        own = leaf.shape[len(batch) :]
        if math.prod(batch) == 1:
            shared[index] = leaf.reshape(own)
        else:
            varying[index] = jnp.broadcast_to(leaf, shape + own).reshape(size, *own)

    def one(trial: dict[int, Any]) -> Any:
        merged = shared | trial
        return function(*jax.tree.unflatten(structure, [merged[i] for i in range(len(leaves))]))

    if not varying:
        return jax.tree.map(lambda out: out.reshape(shape + out.shape), one({}))
    if size <= chunk:
        return jax.tree.map(lambda out: out.reshape(shape + out.shape[1:]), jax.vmap(one)(varying))

    # Equal chunks compile once; the last is filled up with copies of the last trial.
    chunks = -(-size // chunk)
    length = -(-size // chunks)

    def split(leaf: jax.Array) -> jax.Array:
        filler = jnp.broadcast_to(leaf[-1], (chunks * length - size, *leaf.shape[1:]))
        return jnp.concatenate([leaf, filler]).reshape(chunks, length, *leaf.shape[1:])

    def join(out: jax.Array) -> jax.Array:
        return out.reshape(-1, *out.shape[2:])[:size].reshape(shape + out.shape[2:])

    body = jax.checkpoint(jax.vmap(one), prevent_cse=False)
    return jax.tree.map(join, jax.lax.map(body, jax.tree.map(split, varying)))
