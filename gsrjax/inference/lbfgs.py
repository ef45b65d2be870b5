"""Optax's L-BFGS with its zoom line search, run to convergence in one compiled loop."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy import optax

from gsrjax import _traces

Vector = Float[Array, " size"]
_SLACK = 1e-4  # nats. With none, searches beside a quadrature's tiny kinks run to their limit


class Point(NamedTuple):
    """A place, with the loss and its gradient there."""

    vector: Any
    loss: Any
    gradient: Any


jax.export.register_namedtuple_serialization(Point, serialized_name="gsrjax.Point")


class Request(NamedTuple):
    """Descents that do not depend on one another. With `max_steps` 0 they are evaluations."""

    starts: Sequence[np.ndarray]
    max_steps: int


type Search[Result] = Generator[Request, list[Point], Result]
"""Yields requests, and is sent the point where each descent ended."""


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
    search = optax.scale_by_zoom_linesearch(20, tol=_SLACK, initial_guess_strategy="one")

    @jax.jit  # the search's loop is traced more than once, but this need not be
    def guarded(vector: Vector, idle: Array) -> Array:
        value = loss(jnp.where(idle, jax.lax.stop_gradient(vector), vector))
        return jnp.where(idle, -unseen, jnp.where(jnp.isfinite(value), value, jnp.inf))

    def advance(state: _State) -> _State:
        here, first = state.point, state.step == 0
        # In a batch, a descent that has ended goes on with the rest, and must not delay them.
        idle = ~unfinished(state)
        uphill, memory = curvature.update(here.gradient, state.memory, here.vector)
        # A link is flat far out, and a long step could strand a parameter there.
        direction = -uphill / jnp.maximum(jnp.max(jnp.abs(uphill)) / 2, 1)  # type: ignore[operator, arg-type]
        move, searched = search.update(
            jnp.where(first | idle, 0, direction),
            state.search,
            here.vector,
            value=here.loss,
            grad=here.gradient,
            value_fn=partial(guarded, idle=idle),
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
def compiled(form: Any, arrays: list[Any], start: Any, max_steps: Any) -> Point:
    """`minimize` for the loss of a problem that was split."""
    return minimize(_traces.joined(form, arrays).loss, start, max_steps)


def descent(problem: Any) -> Callable[[np.ndarray, int], Point]:
    """`minimize` for `problem.loss`, with its arrays put on the device once for all calls."""
    form, arrays = _traces.split(problem)
    arrays = jax.device_put(arrays)
    program = _traces.program(compiled, form, arrays, problem.start, 0)

    def descend(start: np.ndarray, max_steps: int) -> Point:
        return Point(*map(np.asarray, program(arrays, start, max_steps)))

    return descend


def answered[Result](search: Search[Result], descend: Callable[[np.ndarray, int], Point]) -> Result:
    """The result of `search`, with its descents made one after another."""
    try:
        starts, max_steps = next(search)
        while True:
            starts, max_steps = search.send([descend(start, max_steps) for start in starts])
    except StopIteration as end:
        return end.value
