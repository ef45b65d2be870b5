"""Getting near the posterior before sampling it: optima, quadratics and banks."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Float

from gsrjax.inference import anchoring, lbfgs, maximum_likelihood
from gsrjax.inference.bayes import whitening
from gsrjax.inference.bayes.hierarchy import Hierarchy
from gsrjax.inference.bayes.posterior import Crowd, Posterior, latents
from gsrjax.inference.bayes.whitening import Quadratic, Whitening
from gsrjax.inference.problem import Problem

_NEWTON_ROUNDS = 60
_REACH = 3.0  # standard deviations to a neighbouring bank; a pair covers 1.7 times its distance
_LEASH = 5.0  # gentle, since a steep wall would make paths diverge
_POINTS = 120  # at which each person's gradient is taken, to fit a quadratic


class Banks(NamedTuple):
    """All that is needed to draw each person's banks again."""

    anchors: Float[np.ndarray, "participants vector"]
    spreads: Float[np.ndarray, "participants vector"]
    """Of the posterior that each person's banks must cover."""
    simulated: tuple[int, ...]
    seed: int
    size: int

    def behind(self, problems: Iterable[Problem]) -> list[Problem]:
        """Each problem with its bank, and on a leash that keeps it within the bank's reach."""
        seeds = np.random.SeedSequence(self.seed).generate_state(len(self.anchors)).tolist()
        found = []
        for problem, anchor, spread, seed in zip(
            problems, self.anchors, self.spreads, seeds, strict=True
        ):
            marked = dataclasses.replace(problem, simulated=self.simulated)
            held = anchoring.anchored_at(marked, anchor, seed, self.size, _REACH * spread)
            found.append(dataclasses.replace(held, leash=np.array(_LEASH)))
        return found


class Approach:
    """Each person's problem, with a quadratic that is like its likelihood near `vectors`."""

    def __init__(
        self,
        problems: Mapping[Any, Problem],
        hierarchy: Hierarchy,
        starts: int,
        seed: int,
        progress: bool,
        bank_size: int | None,
    ) -> None:
        self._priors = list(zip(*hierarchy.marginals(), strict=True))
        held = {
            label: dataclasses.replace(problem, prior=prior)
            for (label, problem), prior in zip(problems.items(), self._priors, strict=True)
        }
        fits = maximum_likelihood.optimise(held, starts, seed, progress, bank_size)
        self.problems = [fit.problem for fit in fits.values()]
        self.vectors = np.array([fit.vector for fit in fits.values()])
        size = max(fit.simulation.bank_size if fit.simulation else 0 for fit in fits.values())
        spreads = np.sqrt([np.diag(fit.curvature.covariance) for fit in fits.values()])
        self.banks = (
            Banks(self.vectors, spreads, self.problems[0].simulated, seed, size) if size else None
        )
        self.hierarchy, self.seed = hierarchy, seed
        if hierarchy.angles.any():
            self._unwrap()
        self._anchor()
        self.quadratics = [self._nearby(person) for person in range(len(self.problems))]
        self._agree()

    def _unwrap(self) -> None:
        """Cut the circle opposite the people's mean, and centre the hierarchy there."""
        hierarchy = self.hierarchy
        for name, first in self.problems[0].blocks.items():
            if not first.link.is_circular:
                continue
            blocks = [problem.blocks[name] for problem in self.problems]
            means = np.array(
                [b.linear(v).mean() for b, v in zip(blocks, self.vectors, strict=True)]
            )
            turns = np.round((means - np.angle(np.exp(1j * means).sum())) / (2 * math.pi))
            for block, vector, own in zip(blocks, self.vectors, turns, strict=True):
                vector[block.span] -= block.closest(np.asarray(2 * math.pi * own))
        pooled = np.linalg.lstsq(np.concatenate(hierarchy.common), self.vectors.ravel())[0]
        centre = np.where(hierarchy.angles, hierarchy.centring @ pooled, hierarchy.centre)
        self.hierarchy = eqx.tree_at(lambda tree: tree.centre, hierarchy, centre)

    def _anchor(self) -> None:
        """Give each person a bank of their own at their vector, if the likelihood needs one."""
        if self.banks is not None:
            self.banks = self.banks._replace(anchors=self.vectors.copy())
            self.problems = self.banks.behind(self.problems)
        self._descents = [lbfgs.descent(problem) for problem in self.problems]

    def _score(self, person: int, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood and its gradient, from the optimiser's own compiled loss."""
        point = self._descents[person](vector, 0)
        mean, precision = self._priors[person]
        pull = precision @ (vector - mean)
        return float(pull @ (vector - mean) / 2 - point.loss), pull - point.gradient

    def _nearby(self, person: int) -> Quadratic:
        centre, points, gradients = self.vectors[person], [], []
        for direction in np.concatenate([np.eye(len(centre)), -np.eye(len(centre))]):
            for step in 0.002 / 8 ** np.arange(8):  # shorter at the edge of the support
                value, gradient = self._score(person, centre + step * direction)
                if np.isfinite(value):
                    points.append(centre + step * direction)
                    gradients.append(gradient)
                    break
        return whitening.quadratic(np.array(points), np.array(gradients))

    def _agree(self) -> None:
        """Move each quadratic toward the joint optimum, until it holds there.

        With a shared ndt, say, one person's quadratic knows nothing of the wall at their fastest
        response until it is taken close to that wall.
        """
        scales = self.hierarchy.scales_at(np.full(self.hierarchy.scales, 0.5))
        for _ in range(_NEWTON_ROUNDS):
            white = Whitening(self.hierarchy, self.quadratics)
            mode = latents(self.hierarchy, white, np.append(scales, np.zeros(white.size)))
            wanted = self.hierarchy.vectors(mode.coefficients, mode.effects)
            arrived = [self._move(person, vector) for person, vector in enumerate(wanted)]
            if all(arrived):
                return

    def _move(self, person: int, wanted: np.ndarray) -> bool:
        """Go as far toward `wanted` as the quadratic roughly holds; say if that is all the way."""
        start, (slope, curvature) = self.vectors[person].copy(), self.quadratics[person]
        here = self._score(person, start)[0]
        for share in 0.5 ** np.arange(20):
            move = share * (wanted - start)
            expected = move @ (slope - curvature @ (start + move / 2))
            if self._score(person, start + move)[0] - here > expected - abs(expected) - 3:
                self.vectors[person] = start + move
                break
        if share < 1 or abs(expected) > 3:
            self.quadratics[person] = self._nearby(person)
        return bool(share == 1)

    def learn(self, posterior: Posterior, positions: np.ndarray) -> None:
        """Fit the quadratics over these draws from `posterior`, with banks at their mean."""
        rows = positions.reshape(-1, posterior.size)
        rows = rows[:: max(len(rows) // max(_POINTS, 4 * self.vectors.shape[1]), 1)]
        drawn = latents(posterior.hierarchy, posterior.whitening, rows)
        vectors = self.hierarchy.vectors(drawn.coefficients, drawn.effects)
        self.vectors = vectors.mean(0)
        if self.banks is not None:
            self.banks = self.banks._replace(spreads=np.fmax(self.banks.spreads, vectors.std(0)))
        self._anchor()
        for person, points in enumerate(vectors.swapaxes(0, 1)):
            values, gradients = map(
                np.array, zip(*(self._score(person, point) for point in points), strict=True)
            )
            possible = np.isfinite(values)
            if len(np.unique(values[possible])) > 2 * points.shape[1]:
                self.quadratics[person] = whitening.quadratic(points[possible], gradients[possible])

    def posterior(self) -> Posterior:
        crowd = Crowd([dataclasses.replace(problem, prior=None) for problem in self.problems])
        return Posterior(self.hierarchy, Whitening(self.hierarchy, self.quadratics), crowd)
