"""Running any number of trials in a fixed number of lanes, so that memory stays bounded."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gsrjax import _devices
from gsrjax._parts import AbstractPart, of_trials, on_lanes
from gsrjax.boundaries import AbstractSurface
from gsrjax.dynamics import AbstractDynamics
from gsrjax.dynamics.base import PerLane, State
from gsrjax.simulation.trials import Trials
from gsrjax.spaces import AbstractSpace

MAX_TRIALS = 2**30


class Delay(AbstractPart):
    """The non-decision time."""

    ndt: Float[Array, "*#batch"]
    ndt_range: Float[Array, "*#batch"] | None

    def draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
        if self.ndt_range is None:
            return self.ndt
        return self.ndt + self.ndt_range * jax.random.uniform(key, shape, self.ndt.dtype)


class Results(NamedTuple):
    """One row a trial. `state` is kept only on request."""

    response: Array
    time: Float[Array, " trials"]
    state: Float[Array, "trials dim"] | None

    def trials(self, shape: tuple[int, ...]) -> Trials:
        time = self.time.reshape(shape)
        return Trials(self.response.reshape(shape + self.response.shape[1:]), time, time < jnp.inf)


class Record(NamedTuple):
    """Each trial's path: its time, then its state, at every point. `points` may exceed the room."""

    rows: Float[Array, "trials length 1+dim"]
    points: Int[Array, " trials"]


class Job(NamedTuple):
    """The trials to simulate, numbered through `shape`, to which every parameter broadcasts."""

    space: AbstractSpace
    dynamics: AbstractDynamics
    surface: AbstractSurface
    delay: Delay
    shape: tuple[int, ...]
    keep_state: bool
    shares: int = 1
    share: Int[Array, ""] | None = None
    """Which of the equal `shares` of the trials this is. Its own are numbered from 0."""

    @property
    def size(self) -> int:
        return math.prod(self.shape) // self.shares

    def _among_all(self, trial: Int[Array, " lanes"]) -> Int[Array, " lanes"]:
        return trial if self.share is None else trial + self.share * self.size

    def spread(self, simulate: Callable[[PRNGKeyArray, Job], Results], key: Array) -> Results:
        """``simulate(key, self)``; under gsrjax's mesh, with a share and a key for each device."""
        shares = jax.sharding.get_abstract_mesh().shape.get(_devices.AXIS, 1)
        if shares == 1:
            return simulate(key, self)

        def own(key: PRNGKeyArray, parts: tuple[Any, ...]) -> Results:
            share = jax.lax.axis_index(_devices.AXIS)
            job = Job(*parts, self.shape, self.keep_state, shares, share)  # type: ignore[call-arg]
            return simulate(jax.random.fold_in(key, share), job)

        specs: Any = {"in_specs": _devices.WHOLE, "out_specs": _devices.SPLIT}
        return jax.shard_map(own, check_vma=False, **specs)(key, self[:4])

    @property
    def dtype(self) -> jnp.dtype:
        return self.delay.ndt.dtype

    def lane_count(self, refilled: bool = True) -> int:
        """Enough lanes to fill the device, and on a CPU few enough to stay in its cache."""
        if (whole := math.prod(self.shape)) > MAX_TRIALS:
            raise ValueError(f"At most {MAX_TRIALS} trials fit in one call; got {whole}.")
        width = max(self.space.dim, getattr(self.space, "size", 1))
        least, most, room = (2**15, 2**20, 2**18) if _devices.accelerated() else (64, 1024, 2**8)
        if not refilled:  # every round ends all of its trials, so the rounds are few and equal
            rounds = -(-self.size // min(4 * most, 64 * max(room // width, 1)))
            return max(1, -(-self.size // max(rounds, 1)))
        # Lanes idle once no trial is left to start, so each should have several to run.
        return max(1, min(self.size, max(self.size // 8, least), most, 64 * max(room // width, 1)))

    def own[Tree](self, part: Tree, trial: Int[Array, " lanes"]) -> Tree:
        """`part` on these trials, with the lanes last."""
        return on_lanes(part, self.shape, self._among_all(trial))

    def in_rounds(
        self, key: PRNGKeyArray, draw: Callable[[PRNGKeyArray, Array], tuple[Array, PerLane, State]]
    ) -> Results:
        """Every trial, by ``draw(key, trials)``, which gives responses, times and last states."""
        count = self.lane_count(refilled=False)

        def one_round(index: Any, results: Results) -> Results:
            draw_key, delay_key = jax.random.split(jax.random.fold_in(key, index))
            trial = (index * count + jnp.arange(count)).astype(jnp.int32)
            return self.write(delay_key, results, trial, *draw(draw_key, trial))

        blank = self.blank(key)
        return (
            jax.lax.fori_loop(0, -(-self.size // count), one_round, blank) if self.size else blank
        )

    def parts(
        self, key: PRNGKeyArray, trial: Int[Array, " lanes"]
    ) -> tuple[AbstractDynamics, AbstractSurface]:
        """The dynamics and the surface of these trials."""
        dynamics, surface = self.own(self.dynamics, trial), self.own(self.surface, trial)
        first, second = jax.random.split(key)
        return dynamics.drawn(first, len(trial)), surface.drawn(second, len(trial))

    def start(self, dynamics: AbstractDynamics) -> State:
        """The first state under `dynamics` from `parts`."""
        origin = jnp.zeros((self.space.dim, 1), self.dtype)
        return origin if dynamics.start is None else dynamics.start

    def respond(self, trial: Array, surface: AbstractSurface, state: State, time: Array) -> Array:
        """The responses of these trials, were they to end here."""
        rank, trial = self.space.parameter_rank, self._among_all(trial)
        space = jax.tree.map(lambda leaf: of_trials(leaf, rank, self.shape, trial), self.space)
        return surface.respond(space, state, time)

    def blank(self, key: PRNGKeyArray) -> Results:
        """Room for the results, each marked as unfinished."""

        def one() -> Array:
            trial = jnp.zeros(1, jnp.int32)
            dynamics, surface = self.parts(key, trial)
            return self.respond(trial, surface, self.start(dynamics), jnp.zeros(1, self.dtype))

        space = self.space
        if self.size:
            like = jax.eval_shape(one)
        else:  # a parameter may have no rows to try
            like = jax.eval_shape(lambda: space.uniform(key, (1,)))
        return Results(
            jnp.full((self.size, *like.shape[1:]), _missing(like.dtype), like.dtype),
            jnp.full(self.size, jnp.inf, self.dtype),
            jnp.zeros((self.size, space.dim), self.dtype) if self.keep_state else None,
        )

    def blank_record(self, length: int | None) -> Record | None:
        """Room for paths of `length` points, if any are wanted."""
        if length is None:
            return None
        rows = jnp.full((self.size, length, 1 + self.space.dim), jnp.nan, self.dtype)
        return Record(rows, jnp.zeros(self.size, jnp.int32))

    def write(
        self,
        key: PRNGKeyArray,
        results: Results,
        trial: Int[Array, " lanes"],
        response: Array | None,
        time: PerLane,
        state: State,
    ) -> Results:
        """Record these trials' decisions, and drop any whose number is `size` or more."""
        rt = time + self.own(self.delay, trial).draw(key, trial.shape)

        def put(kept: Any, new: Array | None) -> Any:
            if kept is None or new is None:
                return kept
            return kept.at[trial].set(new, mode="drop", wrap_negative_indices=False)

        response = None if response is None else answered(response, rt)
        return Results(*map(put, results, (response, rt, state.T), strict=True))


def answered(response: Array, time: Float[Array, " trials"]) -> Array:
    """`response`, marked as missing where the trial is unfinished."""
    finished = (time < jnp.inf).reshape(-1, *(1,) * (response.ndim - 1))
    return jnp.where(finished, response, _missing(response.dtype))


def _missing(dtype: jnp.dtype) -> float:
    return jnp.nan if jnp.issubdtype(dtype, jnp.floating) else -1


def merge[Tree](chosen: Bool[Array, " lanes"], new: Tree, old: Tree) -> Tree:
    """`new` in the `chosen` lanes and `old` elsewhere. What all lanes share cannot differ."""
    return jax.tree.map(
        lambda a, b: jnp.where(chosen, a, b) if a is not b and a.shape[-1:] == chosen.shape else a,
        new,
        old,
    )
