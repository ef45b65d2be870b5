"""Running a function over many trials, in bounded memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.extend import core

from gsrjax import _devices

_WIDER = 256  # a CPU's chunk fits its cache; an accelerator's must keep its many cores busy
_SHORTEST = 2048  # of a slice; a shorter one might find a table over responses not worth building
_KEPT = "kept"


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

    def in_chunks(body: Callable[[Any], Any], trials: Any) -> Any:
        pieces = jax.tree.map(lambda leaf: _split(leaf, -(-size // chunk)), trials)
        results = jax.lax.map(_repeated(body), pieces)
        return jax.tree.map(lambda out: kept(out.reshape(-1, *out.shape[2:])[:size]), results)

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


def map_slices(
    function: Callable[..., Any],
    arguments: Any,
    ranks: Any,
    shape: tuple[int, ...],
    at_once: int,
    keeps: bool = True,
) -> Any:
    """``function(shape, *arguments)``, on slices of about `at_once` trials if there are many more.

    `function` takes a whole batch, and treats each trial by itself. For each leaf of `arguments`,
    `ranks` has the number of its own trailing axes; a result's own axes come first. Work on what
    the slices share, such as building a table, is done once. Unless it `keeps`, a gradient works
    out again even what is `kept`.
    """
    at_once = at_once * _WIDER if _devices.accelerated() else at_once
    total, size = math.prod(shape), max(shape, default=1)
    least = min(-(-total // at_once), size // _SHORTEST)
    if least <= 4:
        return function(shape, *arguments)
    count = min(range(least, least + least // 2), key=lambda count: -size % count)
    length, axis = -(-size // count), shape.index(size) - len(shape)
    own = tuple(length if index == axis else n for index, n in enumerate(shape, -len(shape)))
    leaves, structure = jax.tree.flatten(arguments)
    axes = {
        index: axis - rank
        for index, (leaf, rank) in enumerate(zip(leaves, jax.tree.leaves(ranks), strict=True))
        if leaf.ndim >= rank - axis and leaf.shape[axis - rank] == size
    }

    def trials_first(result: jax.Array) -> jax.Array:
        return jnp.moveaxis(jnp.broadcast_to(result, result.shape[: -len(own)] + own), axis, 0)

    def joined(others: jax.Array, last: jax.Array) -> jax.Array:
        earlier = others[1:].reshape((count - 1) * length, *last.shape[1:])
        return jnp.moveaxis(jnp.concatenate([earlier, last])[:size], 0, axis)

    def one(*pieces: jax.Array) -> Any:
        sliced = {i: jnp.moveaxis(piece, 0, axes[i]) for i, piece in zip(axes, pieces, strict=True)}
        merged = jax.tree.unflatten(
            structure, [sliced.get(i, leaf) for i, leaf in enumerate(leaves)]
        )
        return jax.tree.map(trials_first, function(own, *merged))

    pieces = [_split(jnp.moveaxis(leaves[i], axes[i], 0), count) for i in axes]
    first = [piece[0] for piece in pieces]
    rest = _repeated(_after_shared_work(one, first), keeps)
    # XLA gives one core to whatever it fuses with writing a result out, so each waits a turn.
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(rest, first))
    last, others = jax.lax.scan(lambda last, own: (rest(own), last), blank, pieces)
    return jax.tree.map(joined, others, last)


def kept(results: Any) -> Any:
    """Mark a few numbers a trial that are dear to work out, so that the gradient stores them."""
    return jax.tree.map(lambda result: checkpoint_name(result, _KEPT), results)


def _repeated(body: Callable[[Any], Any], keeps: bool = True) -> Callable[[Any], Any]:
    """`body`, which the gradient works out again, but for what is `kept` if it `keeps`."""
    policy = jax.checkpoint_policies.save_only_these_names(_KEPT) if keeps else None
    return jax.checkpoint(body, prevent_cse=False, policy=policy)


def _split(leaf: jax.Array, count: int) -> jax.Array:
    """Equal parts, which compile once. The last is filled up with copies of the last trial."""
    filler = jnp.broadcast_to(leaf[-1], (-len(leaf) % count, *leaf.shape[1:]))
    return jnp.concatenate([leaf, filler]).reshape(count, -1, *leaf.shape[1:])


def _after_shared_work(
    function: Callable[..., Any], like: list[jax.Array]
) -> Callable[[list[jax.Array]], Any]:
    """Take the steps of `function` that need no argument, and return the rest of it.

    Neither JAX nor XLA moves such steps out of a loop whose body is checkpointed.
    """
    traced, results = jax.make_jaxpr(function, return_shape=True)(*like)
    program, length = traced.jaxpr, len(like[0])
    varying, now, later = set(program.invars), [], []
    for step in program.eqns:
        # A broadcast over the trials is free where it is used, but not if it is stored.
        wide = any(length in getattr(result.aval, "shape", ()) for result in step.outvars)
        if wide or any(isinstance(name, core.Var) and name in varying for name in step.invars):
            later.append(step)
            varying.update(step.outvars)
        else:
            now.append(step)
    used = [name for step in later for name in step.invars if isinstance(name, core.Var)]
    shared = [name for name in dict.fromkeys(used) if name not in varying]

    def run(steps: list[Any], given: list[Any], wanted: list[Any], values: list[Any]) -> Any:
        part = core.Jaxpr(
            [], given, wanted, steps, debug_info=program.debug_info.with_unknown_names()
        )
        return jax.core.eval_jaxpr(part, [], *values)

    found = run(now, program.constvars, shared, traced.consts)
    return lambda pieces: jax.tree.unflatten(
        jax.tree.structure(results),
        run(later, shared + program.invars, program.outvars, found + pieces),
    )
