"""Maximum likelihood by simulation: anchor, climb while the bank serves, and anchor again."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gsrjax.inference import curvature, lbfgs, preparation, simulated, stand_in
from gsrjax.inference.curvature import Curvature
from gsrjax.inference.draws import CHUNK, DRIFTS
from gsrjax.inference.lbfgs import Point
from gsrjax.inference.neighbours import Neighbours
from gsrjax.inference.parameters import Block
from gsrjax.inference.problem import Problem
from gsrjax.inference.results import MaximumLikelihoodFit, Simulation
from gsrjax.inference.simulated import Prepared, Reading

_DRAWS_A_TRIAL = 100  # or a quarter of that in each bank, if there are pairs
_LEAST_DRAWS, _MOST_DRAWS = 6 * CHUNK, 256 * CHUNK
_SCOUTING_DRAWS, _SCOUTING_STEPS = 3 * CHUNK, 20
_SCOUTING_ROUNDS, _FULL_ROUNDS = 30, 6
_SETTLED = 0.12, 1.0  # a strain, and a gain in nats; see `_Round.settled`
_HALVES = 6
_TOO_NOISY = 0.5  # the simulation's error, over the data's, above which the bank grows
_GROWTHS = 2
_HARMLESS = 0.005  # nats a trial
_FLAT = 3.0  # how far a parameter may stay in the flat end of its link


class _Round(NamedTuple):
    """One anchor, and the best point within its reach."""

    problem: Problem
    prepared: list[Prepared]
    best: Point
    gain: float
    readings: list[Reading]

    def settled(self, strain: float, gain: float) -> bool:
        """Whether the best point is near the anchor, or is hardly better than it."""
        moved = max(float(reading.strain) for reading in self.readings)
        return moved < strain or (moved < 0.9 and self.gain < gain)


@eqx.filter_jit
def _readings(problem: Problem, vector: Any) -> list[Reading]:
    """With each trial's slopes cut to its part's share of the trial: a lapse tells nothing."""
    model = problem.model(vector)
    whole, found = model.log_prob(problem.response, problem.rt), []
    for own in stand_in.readings(model, problem.response, problem.rt):
        share = jnp.where(problem.real, jnp.exp(jnp.minimum(own.log_prob - whole, 0)), 0)
        found.append(own._replace(slopes=jnp.nan_to_num(share * own.slopes)))
    return found


class _Search:
    """The state that carries over from one anchor to the next."""

    def __init__(self, problem: Problem, max_steps: int, seed: int) -> None:
        self.problem, self.max_steps = problem, max_steps
        self.key, self.random = jax.random.key(seed), np.random.default_rng(seed)
        self.vector = problem.vector(lambda block: block.start)
        parts = range(len(problem.simulated_parts(self.vector)))
        self.neighbours = [Neighbours(problem, part, len(self.vector)) for part in parts]
        self.rounds = 0

    def anchored(self, prepared: list[Prepared], leash: float = 0.0) -> Problem:
        likelihoods = tuple(each.likelihood() for each in prepared)
        return dataclasses.replace(self.problem, likelihoods=likelihoods, leash=np.array(leash))

    def full_size(self, bank_size: int | None) -> int:
        """The draws in a full bank: `bank_size` or the default, rounded up to whole chunks."""
        if bank_size is None:
            paired = any(each.around(self.vector)[1] for each in self.neighbours)  # 3 banks or more
            wanted = _DRAWS_A_TRIAL * len(self.problem.rt) // (4 if paired else 1)
            bank_size = min(max(wanted, _LEAST_DRAWS), _MOST_DRAWS)
        return CHUNK * -(-bank_size // CHUNK)

    def simulate(self, size: int, room: int) -> list[Prepared]:
        prepared = []
        for neighbours in self.neighbours:
            self.key, key = jax.random.split(self.key)
            model, pairs = neighbours.around(self.vector)
            stock = preparation.stocked(model, pairs, key, size, room)
            prepared.append(Prepared(model, pairs, stock, complete=True))
        return prepared

    def read(self, problem: Problem, prepared: list[Prepared]) -> list[Reading]:
        """The readings at the current vector, from which the next pairs learn their distances."""
        readings = jax.device_get(_readings(problem, self.vector))
        for neighbours, reading, each in zip(self.neighbours, readings, prepared, strict=True):
            neighbours.adapt(reading.slopes[:, problem.real], each.stock)
        return readings

    def eased(self) -> np.ndarray:
        """The vector, brought in from where a link is so flat that no new bank could move it."""

        def linear(block: Block) -> np.ndarray:
            now = np.asarray(block.linear(self.vector))
            beyond = block.link.saturation(now)
            return now - beyond + np.clip(beyond, -_FLAT, _FLAT)

        return self.problem.vector(linear)

    def climb(self, size: int, room: int) -> _Round:
        prepared = self.simulate(size, room)
        problem = self.anchored(prepared, leash=2.0 * self.problem.trials)
        descend = lbfgs.descent(problem)
        steps = self.max_steps if size == room else min(self.max_steps, _SCOUTING_STEPS)
        first, best = descend(self.vector, 0), descend(self.vector, steps)
        if not np.isfinite(best.loss):
            problem.explain(self.vector)
        self.vector, self.rounds = best.vector, self.rounds + 1
        readings = self.read(problem, prepared)
        eased = self.eased()  # a parameter that is merely small must stay where it is
        if descend(eased, 0).loss < best.loss + _HARMLESS * problem.trials:
            self.vector = eased
        free = dataclasses.replace(problem, leash=np.array(0.0))
        return _Round(free, prepared, best, float(first.loss - best.loss), readings)

    def settle(self, size: int, room: int, rounds: int, strain: float, gain: float) -> _Round:
        for _ in range(rounds):
            last = self.climb(size, room)
            if last.settled(strain, gain):
                break
        return last

    def half(self, last: _Round) -> Problem:
        """The problem again, from a random half of each bank.

        Half a sample differs from the whole as much as the whole differs from the truth.
        """
        blocks = len(last.prepared[0].stock.anchor.time) // DRIFTS  # each has every drift once
        kept = np.repeat(self.random.permutation(blocks) < blocks // 2, DRIFTS)
        wholes = zip(last.prepared, last.problem.likelihoods, strict=True)
        halves = tuple(each.part(whole, kept) for each, whole in wholes)
        return dataclasses.replace(last.problem, likelihoods=halves)

    def errors(self, last: _Round) -> tuple[Point, Curvature, np.ndarray, float]:
        """The optimum, its curvature, and the simulation's errors in the vector and the loss."""
        evaluate = _evaluator(last.problem)
        best = evaluate(last.best.vector)
        shape = curvature.measure(evaluate, best)
        points, noise = [], np.zeros((len(best.vector),) * 2)
        for _ in range(_HALVES):
            half = self.half(last)
            points.append(_evaluator(half)(best.vector))
            again = jax.device_get(_readings(half, best.vector))
            for neighbours, ours, theirs in zip(self.neighbours, last.readings, again, strict=True):
                noise += neighbours.information(ours.slopes - theirs.slopes) / _HALVES

        def without_noise(vector: np.ndarray) -> Point:
            there, away = evaluate(vector), vector - best.vector
            pull = noise @ away
            return Point(vector, there.loss - pull @ away / 2, there.gradient - pull)

        # Noise in the difference between two banks would pass for information.
        if noise.any():
            shape = curvature.measure(without_noise, best)._replace(improvement=shape.improvement)
        moves = np.array([point.gradient - best.gradient for point in points]) @ shape.covariance
        spread = float(np.std([point.loss for point in points], ddof=1))
        return best, shape, moves.T @ moves / _HALVES, spread


def _evaluator(problem: Problem) -> Callable[[np.ndarray], Point]:
    """The loss and its gradient, worked out once for each vector."""
    descend = lbfgs.descent(problem)
    remembered = functools.cache(lambda vector: descend(np.array(vector), 0))
    return lambda vector: remembered(tuple(vector))


def anchored_at(
    problem: Problem,
    vector: np.ndarray,
    seed: int,
    bank_size: int | None = None,
    least_steps: np.ndarray | float = 0.0,
) -> Problem:
    """`problem` with full banks at `vector`, and no climbing. One `seed` gives one result.

    Call it in double precision. Problems of one model, length and `bank_size` come back with
    arrays of the same shapes, provided that they need the same number of pairs, and that an SCDM's
    noise needs at most 40 dimensions. Each pair lies at least `least_steps` from the anchor, if
    it can.
    """
    search = _Search(dataclasses.replace(problem, likelihoods=()), 0, seed)
    search.vector = np.asarray(vector, float)
    size = search.full_size(bank_size)
    if any(each.around(search.vector)[1] for each in search.neighbours):
        pilot = search.simulate(min(size, _SCOUTING_DRAWS), size)
        search.read(search.anchored(pilot), pilot)
    for neighbours in search.neighbours:
        neighbours.steps = np.maximum(neighbours.steps, least_steps)
    return search.anchored(search.simulate(size, size))


def fit(problem: Problem, max_steps: int, seed: int, bank_size: int | None) -> MaximumLikelihoodFit:
    """Scout with small banks, settle with full ones, and grow those while they are too noisy."""
    search = _Search(problem, max_steps, seed)
    size = search.full_size(bank_size)
    search.settle(min(size, _SCOUTING_DRAWS), size, _SCOUTING_ROUNDS, 0.2, 2.0)
    noisiness = np.inf
    for growths in range(_GROWTHS + 1):
        last = search.settle(size, size, _FULL_ROUNDS, *_SETTLED)
        best, shape, covariance, spread = search.errors(last)
        # A parameter that the data leave open has an infinite error, and so does not count.
        errors = shape.std_error(np.eye(len(best.vector)))
        before, noisiness = noisiness, np.max(np.sqrt(np.diag(covariance)) / np.fmax(errors, 1e-15))
        fixed = bank_size is not None or growths == _GROWTHS or 3 * size > _MOST_DRAWS
        if noisiness <= _TOO_NOISY or fixed or noisiness > 0.8 * before:  # or growth did not help
            break
        size *= 3

    share = min(float(reading.effective_share) for reading in last.readings)
    faults = {
        "the bank's weights are degenerate": not share >= 5 * simulated.DEGENERATE,
        "the estimates kept moving from one bank to the next": not last.settled(*_SETTLED),
        "the simulation's error exceeds the data's": not noisiness <= 1,
    }
    fault = "; ".join(reason for reason, found in faults.items() if found)
    simulation = Simulation(size, search.rounds, share, covariance, spread, fault)
    total = shape._replace(covariance=shape.covariance + covariance)
    return MaximumLikelihoodFit(last.problem, best.vector, total, -float(best.loss), simulation)
