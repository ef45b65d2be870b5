"""The one stepping loop, for every kind of dynamics and boundary.

A fixed set of lanes runs in rounds. A round gives each free lane the next trial, takes a few
steps, in which a lane that meets the surface waits, and then settles those lanes. So no trial
waits for the slowest, and the costly work of settling is shared among several steps. The loop
runs until every trial has ended: stopping sooner would lose the slow ones.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from gsrjax.boundaries.base import AbstractSurface, Gaps
from gsrjax.dynamics import AbstractDiffusion, AbstractProcess, AbstractWalk
from gsrjax.dynamics.base import PerLane, State
from gsrjax.simulation import bridge
from gsrjax.simulation.lanes import Job, Record, Results, answered, merge
from gsrjax.simulation.pace import Pace, Stepping, plan
from gsrjax.spaces.manifold import AbstractManifold
from gsrjax.special import noise

Flags = Bool[Array, " lanes"]
_LONG_STEPS_A_ROUND = 8
_SHORT_STEPS_A_ROUND = 24
_FEW_FACES = 16  # with more, a trial takes more steps and settling costs more, so rounds double


class _Lanes(NamedTuple):
    """The trials under way. A lane's time is ``since + ticks * pace.tick``."""

    trial: Int[Array, " lanes"]
    dynamics: AbstractProcess
    surface: AbstractSurface
    pace: Pace
    state: State
    since: PerLane
    ticks: Int[Array, " lanes"]
    lag: PerLane
    """By how much exponential waits have put the real clock ahead of that time."""
    taken: Int[Array, " lanes"]


class _Motion(NamedTuple):
    """The lanes within a round. One that has `met` the surface keeps its last step."""

    before: State
    state: State
    gaps: Gaps
    ticks: Int[Array, " lanes"]
    stride: Int[Array, " lanes"]
    lag: PerLane
    unmet: PerLane
    """The probability that the round's steps touched no face, over a uniform draw."""
    met: Flags


class _Loop(NamedTuple):
    job: Job
    settings: Stepping
    width: int
    recording: bool

    @property
    def walks(self) -> bool:
        return isinstance(self.job.dynamics, AbstractWalk)

    @property
    def leaps(self) -> bool:
        """Whether steps lengthen far from the surface."""
        dynamics, free = self.job.dynamics, self.settings.step is None and not self.recording
        return (
            free
            and isinstance(dynamics, AbstractDiffusion)
            and dynamics.steady
            and self.job.surface.steady
        )

    def begin(self, key: PRNGKeyArray, trial: Int[Array, " lanes"]) -> _Lanes:
        """Lanes at the start of these trials."""
        dynamics, surface = self.job.parts(key, trial)
        assert isinstance(dynamics, AbstractProcess)
        start = self.job.start(dynamics)
        pace = plan(dynamics, surface, start, self.settings, self.leaps, self.recording)
        # A start on or beyond the surface, which only traced code lets through, gets no time.
        inside = surface.gaps(start, jnp.zeros(1, start.dtype)).min(0) > pace.touch * self.walks
        pace = pace._replace(limit=jnp.where(inside, pace.limit, 0))
        state = jnp.broadcast_to(start, (len(start), self.width))
        zero, none = jnp.zeros(self.width, start.dtype), jnp.zeros_like(trial)
        return _Lanes(trial, dynamics, surface, pace, state, zero, none, zero, none)

    def move(self, key: PRNGKeyArray, lanes: _Lanes) -> tuple[_Motion, Any]:
        """Take a round's steps. Also returns each step's moving lanes and points, if recording."""
        dynamics, surface, pace, dtype = lanes.dynamics, lanes.surface, lanes.pace, self.job.dtype
        gaps = surface.gaps(lanes.state, lanes.since + lanes.ticks * pace.tick)
        long_steps = _LONG_STEPS_A_ROUND * (1 + (len(gaps) > _FEW_FACES))
        steps = long_steps if self.leaps else _SHORT_STEPS_A_ROUND
        resolution = surface.resolution(len(lanes.state))
        shock_key, wait_key = jax.random.split(key)
        waits = None
        if isinstance(dynamics, AbstractWalk) and dynamics.timing == "exponential":
            waits = -jnp.log(noise.uniform(wait_key, (steps, self.width), jnp.float32))

        def step(last: _Motion, draws: tuple[Any, Array | None]) -> tuple[_Motion, Any]:
            shock, wait = draws
            time = lanes.since + last.ticks * pace.tick
            left = pace.limit - time - last.lag
            moves = ~last.met & (left > 0)
            stride = pace.leap(last.gaps.min(0), left, resolution) if self.leaps else 1
            stride = jnp.where(moves, stride, last.stride)
            dt = stride * pace.tick if self.leaps else pace.tick
            state = jnp.where(moves, dynamics.advance(last.state, shock, time, dt), last.state)
            gaps, unmet = surface.gaps(state, time + dt), last.unmet
            if self.walks:
                meets = gaps.min(0) <= pace.touch
            else:
                unmet = unmet * bridge.miss_probability(last.gaps, gaps, dynamics.sigma**2 * dt)
                meets = unmet < 1
            lag = last.lag if wait is None else last.lag + moves * (wait - 1) * dt
            before = last.before if self.walks else jnp.where(moves, last.state, last.before)
            ticks, met = last.ticks + moves * stride, last.met | (moves & meets)
            seen = (moves, time + dt + lag, state) if self.recording else None
            return _Motion(before, state, gaps, ticks, stride, lag, unmet, met), seen

        # One uniform draw serves all of a round's steps: the lane stops once their joint
        # probability of a miss falls below it.
        level = noise.stored(wait_key, lambda key: noise.uniform(key, (self.width,), jnp.float32))
        unmet = 1 / level.astype(dtype)
        # One step of a walk can pass several faces. Those that remain are met with no new step.
        met = self.walks & (gaps.min(0) <= pace.touch) & (pace.limit > 0)
        one = jnp.ones_like(lanes.ticks)
        first = _Motion(lanes.state, lanes.state, gaps, lanes.ticks, one, lanes.lag, unmet, met)
        return jax.lax.scan(step, first, (dynamics.shocks(shock_key, steps, self.width), waits))

    def settle(self, key: PRNGKeyArray, lanes: _Lanes, motion: _Motion) -> tuple[_Lanes, State]:
        """Put the lanes that met the surface where they did so.

        Also returns the states from which to tell the face that each met.
        """
        pace, dtype = lanes.pace, self.job.dtype
        moved = lanes._replace(state=motion.state, ticks=motion.ticks, lag=motion.lag)
        normals, uniform = noise.pairs(key, (len(lanes.state) + 1, self.width), (self.width,))
        if self.walks:  # a nudge settles exact ties between faces at random
            return moved, motion.state + pace.touch * normals[1:]
        time = lanes.since + (motion.ticks - motion.stride) * pace.tick
        point, elapsed = bridge.exit_point(
            lanes.surface,
            motion.before,
            motion.state,
            time,
            motion.stride * pace.tick,
            lanes.dynamics.sigma,
            normals,
            uniform.astype(dtype),
        )
        there = moved._replace(state=point, since=time + elapsed, ticks=0 * motion.ticks)
        settled = merge(motion.met, there, moved)
        return settled, settled.state

    def note(self, record: Record, lanes: _Lanes, seen: Any, now: _Lanes) -> tuple[Record, Array]:
        """Add a round to the paths: its first point, its steps, and where `now` settled."""
        moves, times, states = seen
        first, last = ((x.since + x.ticks * x.pace.tick + x.lag)[None, None] for x in (lanes, now))
        taken = lanes.taken + jnp.cumsum(moves, 0, jnp.int32)
        room, rows = record.rows.shape[1], record.rows
        for point, time, state in (
            (lanes.taken[None], first, lanes.state[None]),
            (jnp.where(moves, taken, room), times[:, None], states),
            (taken[-1:], last, now.state[None]),
        ):
            values = jnp.swapaxes(jnp.concatenate([time, state], 1), 1, 2)
            rows = rows.at[lanes.trial, point].set(values, mode="drop")
        points = record.points.at[lanes.trial].set(taken[-1] + 1, mode="drop")
        return Record(rows, points), taken[-1]


class _Carry(NamedTuple):
    key: PRNGKeyArray
    started: Int[Array, ""]
    free: Flags
    lanes: _Lanes
    results: Results
    record: Record | None


def simulate(
    key: PRNGKeyArray, job: Job, settings: Stepping, path_length: int | None = None
) -> tuple[Results, Record | None]:
    """Run every trial of `job`, and keep the first `path_length` points of each if it is given."""
    loop = _Loop(job, settings, job.lane_count(), path_length is not None)
    # A search for the nearest response would be made in every round, for every lane.
    plain = type(job.surface).respond is AbstractSurface.respond and not loop.walks
    deferred, wants_state = plain and isinstance(job.space, AbstractManifold), job.keep_state
    job = job._replace(keep_state=wants_state or deferred)

    def one_round(carry: _Carry) -> _Carry:
        key, begin_key, move_key, settle_key, delay_key = jax.random.split(carry.key, 5)
        trial = jnp.minimum(carry.started + jnp.cumsum(carry.free, dtype=jnp.int32), job.size + 1)
        lanes = merge(carry.free, loop.begin(begin_key, trial - 1), carry.lanes)
        motion, seen = loop.move(move_key, lanes)
        now, telling = loop.settle(settle_key, lanes, motion)
        record = carry.record
        if record is not None:
            record, taken = loop.note(record, lanes, seen, now)
            now = now._replace(taken=taken)

        time = now.since + now.ticks * now.pace.tick
        surface, final = now.surface.crossed(telling, time)
        now = now._replace(surface=merge(motion.met, surface, now.surface))
        in_time = time + now.lag <= now.pace.limit * (1 + 1e-6)
        finished = motion.met & final & in_time
        # A lane that took no step has run out of time. Testing that, and not the clock again,
        # leaves rounding no way to keep the loop alive. A lane that holds NaN ends too.
        goes_on = jnp.where(motion.met, in_time, motion.ticks > lanes.ticks)
        goes_on = goes_on & ~jnp.isnan(motion.gaps.min(0)) & (now.pace.tick > 0)
        ended = finished | ~goes_on | (now.trial == job.size)
        results = job.write(
            delay_key,
            carry.results,
            jnp.where(ended, now.trial, job.size),
            None if deferred else job.respond(now.trial, now.surface, telling, time),
            jnp.where(finished, time + now.lag, jnp.inf),
            now.state,
        )
        return _Carry(key, trial[-1], ended, now, results, record)

    record = job.blank_record(path_length)
    if job.size == 0:
        return loop.job.blank(key), record
    like = jax.eval_shape(loop.begin, key, jnp.zeros(loop.width, jnp.int32))
    lanes = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), like)
    first = _Carry(key, jnp.int32(0), jnp.ones(loop.width, bool), lanes, job.blank(key), record)
    last = jax.lax.while_loop(lambda c: (c.started < job.size) | ~c.free.all(), one_round, first)
    results = last.results
    if deferred:
        assert results.state is not None
        every = jnp.arange(job.size, dtype=jnp.int32)
        response = job.respond(every, job.surface, results.state.T, results.time)
        state = results.state if wants_state else None
        results = Results(answered(response, results.time), results.time, state)
    return results, last.record
