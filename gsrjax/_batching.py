"""Running a function of one trial over many, in bounded memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from gsrjax import _devices

_WIDER = 256  # a CPU's chunk fits its cache; an accelerator's must keep its many cores busy


def map_trials(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    ranks: Sequence[int],
    chunk: int,
    needed: jax.Array | None = None,
) -> Any:
    """Apply `function` to each trial of `arguments`, whose leading axes broadcast.

    Every leaf of ``arguments[i]`` has ``ranks[i]`` trailing axes of its own. A leaf that all
    trials share is passed whole, so work that depends only on such leaves is done once. At
    most `chunk` trials are in a CPU's memory at a time, when differentiating too. Trials that
    are not `needed` may be skipped, and then give zeros.
    """
    chunk = chunk * _WIDER if _devices.accelerated() else chunk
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
    many = jax.vmap(one)
    if size <= chunk:
        return jax.tree.map(lambda out: out.reshape(shape + out.shape[1:]), many(varying))

    # Equal chunks compile once; the last is filled up with copies of the last trial.
    chunks = -(-size // chunk)
    length = -(-size // chunks)

    def split(leaf: jax.Array) -> jax.Array:
        filler = jnp.broadcast_to(leaf[-1], (chunks * length - size, *leaf.shape[1:]))
        return jnp.concatenate([leaf, filler]).reshape(chunks, length, *leaf.shape[1:])

    def in_chunks(body: Callable[[Any], Any], trials: Any) -> Any:
        results = jax.lax.map(jax.checkpoint(body, prevent_cse=False), jax.tree.map(split, trials))
        return jax.tree.map(lambda out: out.reshape(-1, *out.shape[2:])[:size], results)

    def unless_idle(pair: tuple[Any, jax.Array]) -> Any:
        trials, wanted = pair
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(many, trials))
        return jax.lax.cond(wanted.any(), many, lambda _: zeros, trials)

    if needed is None:
        results = in_chunks(many, varying)
    else:  # gather the needed trials, so that whole chunks are idle
        needed = jnp.broadcast_to(needed, shape).ravel()
        order = jnp.argsort(needed)
        results = in_chunks(unless_idle, jax.tree.map(lambda leaf: leaf[order], (varying, needed)))
        results = jax.tree.map(lambda out: out.at[order].set(out, unique_indices=True), results)
    return jax.tree.map(lambda out: out.reshape(shape + out.shape[1:]), results)
