"""Maximum likelihood by simulation: anchor, climb while the bank serves, and anchor again."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from gsrjax.inference import curvature, lbfgs, preparation, simulated, stand_in
from gsrjax.inference.curvature import Curvature
from gsrjax.inference.draws import CHUNK
from gsrjax.inference.lbfgs import Point
from gsrjax.inference.neighbours import Neighbours
from gsrjax.inference.problem import Problem
from gsrjax.inference.results import MaximumLikelihoodFit, Simulation
from gsrjax.inference.simulated import Prepared, Reading

_DRAWS_A_TRIAL = 50
_LEAST_DRAWS, _MOST_DRAWS = 6 * CHUNK, 256 * CHUNK
_SCOUTING_DRAWS = 3 * CHUNK
_SCOUTING_ROUNDS, _FULL_ROUNDS = 30, 6
_SETTLED = 0.12, 1.0  # a strain, and a gain in nats; see `_Round.settled`
_HALVES = 6
_TOO_NOISY = 0.5  # the simulation's error, over the data's, above which the bank grows
_GROWTHS = 2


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
    return stand_in.readings(problem.model(vector), problem.response, problem.rt)


class _Search:
    """The state that carries over from one anchor to the next."""

    def __init__(self, problem: Problem, max_steps: int, seed: int) -> None:
        self.problem, self.max_steps = problem, max_steps
        self.key, self.random = jax.random.key(seed), np.random.default_rng(seed)
        self.vector = problem.vector(lambda block: block.start)
        parts = range(len(problem.simulated_parts(self.vector)))
        self.neighbours = [Neighbours(problem, part, len(self.vector)) for part in parts]
        self.rounds = self.dim = 0

    def anchored(self, prepared: list[Prepared], leash: float = 0.0) -> Problem:
        likelihoods = tuple(each.likelihood(per_trial=False) for each in prepared)
        return dataclasses.replace(self.problem, likelihoods=likelihoods, leash=np.array(leash))

    def full_size(self, bank_size: int | None) -> int:
        """The draws in a full bank: `bank_size` or the default, rounded up to whole chunks."""
        if bank_size is None:
            paired = any(each.around(self.vector)[1] for each in self.neighbours)  # 3 banks or more
            wanted = _DRAWS_A_TRIAL * len(self.problem.rt) // (1 + paired)
            bank_size = min(max(wanted, _LEAST_DRAWS), _MOST_DRAWS)
        return CHUNK * -(-bank_size // CHUNK)

    def simulate(self, size: int, room: int) -> list[Prepared]:
        prepared = []
        for neighbours in self.neighbours:
            self.key, key = jax.random.split(self.key)
            model, pairs = neighbours.around(self.vector)
            # Dimensions only grow, and in large steps, since each new number compiles anew.
            widest = max(m.space.dim for m in (model, *(m for pair in pairs for m in pair)))
            self.dim = max(self.dim, 8 * -(-widest // 8))
            draws = preparation.simulate(model, pairs, key, size, self.dim)
            prepared.append(Prepared(model, pairs, draws, room, complete=True))
        return prepared

    def read(self, problem: Problem, prepared: list[Prepared]) -> list[Reading]:
        """The readings at the current vector, from which the next pairs learn their distances."""
        readings = jax.device_get(_readings(problem, self.vector))
        for neighbours, reading, each in zip(self.neighbours, readings, prepared, strict=True):
            neighbours.adapt(reading.slopes[:, problem.real], each.draws[0])
        return readings

    def climb(self, size: int, room: int) -> _Round:
        prepared = self.simulate(size, room)
        problem = self.anchored(prepared, leash=2.0 * self.problem.trials)
        descend = lbfgs.descent(problem)
        first, best = descend(self.vector, 0), descend(self.vector, self.max_steps)
        if not np.isfinite(best.loss):
            problem.explain(self.vector)
        self.vector, self.rounds = best.vector, self.rounds + 1
        readings = self.read(problem, prepared)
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
        count = len(last.prepared[0].draws[0].time)
        kept = np.sort(self.random.permutation(count)[: count // 2])
        return self.anchored(
            [
                each._replace(draws=[draws.subset(kept) for draws in each.draws], like=like)
                for each, like in zip(last.prepared, last.problem.likelihoods, strict=True)
            ]
        )

    def errors(self, last: _Round) -> tuple[Point, Curvature, np.ndarray, float]:
        """The optimum, its curvature, and the simulation's errors in the vector and the loss."""
        evaluate = _evaluator(last.problem)
        best = evaluate(last.best.vector)
        shape = curvature.measure(evaluate, best)
        points, noise = [], np.zeros(len(best.vector))
        for _ in range(_HALVES):
            half = self.half(last)
            points.append(_evaluator(half)(best.vector))
            again = jax.device_get(_readings(half, best.vector))
            for neighbours, ours, theirs in zip(self.neighbours, last.readings, again, strict=True):
                apart = (ours.slopes - theirs.slopes)[:, half.real]
                noise += neighbours.information(apart) / _HALVES

        def without_noise(vector: np.ndarray) -> Point:
            there, away = evaluate(vector), vector - best.vector
            return Point(vector, there.loss - noise @ away**2 / 2, there.gradient - noise * away)

        # Noise in the difference between two banks would pass for information.
        if noise.any():
            shape = curvature.measure(without_noise, best)._replace(improvement=shape.improvement)
        moves = np.array([point.gradient - best.gradient for point in points]) @ shape.covariance
        spread = float(np.std([point.loss for point in points], ddof=1))
        return best, shape, moves.T @ moves / _HALVES, spread


def _evaluator(problem: Problem) -> Callable[[np.ndarray], Point]:
    descend = lbfgs.descent(problem)
    return lambda vector: descend(vector, 0)


def anchored_at(
    problem: Problem, vector: np.ndarray, seed: int, bank_size: int | None = None
) -> Problem:
    """`problem` with full banks at `vector`, and no climbing. One `seed` gives one result.

    Call it in double precision. Problems of one model, length and `bank_size` come back with
    arrays of the same shapes, provided that they need the same number of pairs.
    """
    search = _Search(dataclasses.replace(problem, likelihoods=()), 0, seed)
    search.vector = np.asarray(vector, float)
    size = search.full_size(bank_size)
    if any(each.around(search.vector)[1] for each in search.neighbours):
        pilot = search.simulate(min(size, _SCOUTING_DRAWS), size)
        search.read(search.anchored(pilot), pilot)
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
