"""Optax's L-BFGS with its zoom line search, run to convergence in one compiled loop."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

Vector = Float[Array, " size"]


class Point(NamedTuple):
    """A place, with the loss and its gradient there."""

    vector: Any
    loss: Any
    gradient: Any


class _State(NamedTuple):
    point: Point
    memory: Any
    search: Any
    step: Array
    stalls: Array


def minimize(loss: Callable[[Vector], Array], start: Vector, max_steps: Array) -> Point:
    """Descend from `start`. With `max_steps` 0, only evaluate the loss and gradient there.

    The loss is compiled once, inside the line search: a first step of length zero evaluates
    the start. Where it is not finite it counts as infinite, and the search steps back.
    """
    curvature = optax.scale_by_lbfgs(memory_size=20)
    search = optax.scale_by_zoom_linesearch(max_linesearch_steps=20, initial_guess_strategy="one")

    @jax.jit  # the search's loop is traced more than once, but this need not be
    def guarded(vector: Vector) -> Array:
        value = loss(vector)
        return jnp.where(jnp.isfinite(value), value, jnp.inf)

    def advance(state: _State) -> _State:
        here, first = state.point, state.step == 0
        uphill, memory = curvature.update(here.gradient, state.memory, here.vector)
        # A link is flat far out, and a long step could strand a parameter there.
        direction = -uphill / jnp.maximum(jnp.max(jnp.abs(uphill)) / 2, 1)  # type: ignore[operator, arg-type]
        move, searched = search.update(
            jnp.where(first, 0, direction),
            state.search,
            here.vector,
            value=here.loss,
            grad=here.gradient,
            value_fn=guarded,
        )
        there = Point(here.vector + move, searched.value, searched.grad)  # type: ignore[attr-defined]
        better = (there.loss <= here.loss) & jnp.all(jnp.isfinite(there.gradient))
        stalls = jnp.where(here.loss - there.loss > 1e-7, 0, state.stalls + 1)
        return _State(
            optax.tree.where(better, there, here),
            optax.tree.where(first, state.memory, memory),
            searched,
            state.step + 1,
            jnp.where(better, stalls, 3),
        )

    def unfinished(state: _State) -> Array:
        steep = jnp.max(jnp.abs(state.point.gradient)) > 1e-5
        return (state.step == 0) | (steep & (state.stalls < 3) & (state.step <= max_steps))

    unseen = jnp.asarray(1e30, start.dtype)
    point, zero = Point(start, unseen, jnp.zeros_like(start)), jnp.zeros((), jnp.int32)
    state = _State(point, curvature.init(start), search.init(start), zero, zero)
    point = jax.lax.while_loop(unfinished, advance, state).point
    return point._replace(loss=jnp.where(point.loss < unseen, point.loss, jnp.inf))


@partial(jax.jit, static_argnums=(0,))
def _compiled(static: Any, arrays: list[Any], start: Any, max_steps: Any) -> Point:
    structure, constants = static
    leaves = [
        array if constant is None else constant[0]
        for array, constant in zip(arrays, constants, strict=True)
    ]
    return minimize(jax.tree.unflatten(structure, leaves).loss, start, max_steps)


def descent(problem: Any) -> Callable[[np.ndarray, int], Point]:
    """`minimize` for `problem.loss`, with its arrays put on the device once for all calls."""
    leaves, structure = jax.tree.flatten(problem)
    arrays = jax.device_put([leaf if eqx.is_array(leaf) else None for leaf in leaves])
    constants = tuple(None if eqx.is_array(leaf) else (leaf,) for leaf in leaves)

    def descend(start: np.ndarray, max_steps: int) -> Point:
        return Point(*map(np.asarray, _compiled((structure, constants), arrays, start, max_steps)))

    return descend
