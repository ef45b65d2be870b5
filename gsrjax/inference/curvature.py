"""Standard errors and convergence, from the curvature of the log likelihood at an optimum."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gsrjax.inference.lbfgs import Point, Request, Search, answered

_FLAT = 1e-5  # a direction with less than this share of its parameters' own curvature is a ridge
_GAIN = 5e-3  # nats that a Newton step may still gain at a converged fit


class Curvature(NamedTuple):
    """The inverse of the observed information, apart from directions that have none."""

    covariance: np.ndarray
    scale: np.ndarray
    flat: np.ndarray
    """Columns span the directions with no information, in units of ``1 / scale``."""
    improvement: np.ndarray | None
    """A clearly better place, if the curvature leads to one."""

    def std_error(self, rows: np.ndarray) -> np.ndarray:
        """Of each combination ``row @ vector``; infinite if a flat direction moves it."""
        scaled = rows / self.scale
        adrift = np.linalg.norm(scaled @ self.flat, axis=-1) > 0.02 * np.linalg.norm(
            scaled, axis=-1
        )
        return np.where(adrift, np.inf, np.sqrt(np.sum(rows @ self.covariance * rows, -1)))


def measure(evaluate: Callable[[np.ndarray], Point], optimum: Point) -> Curvature:
    """`measured`, with a function that gives the loss and its gradient."""
    return answered(measured(optimum), lambda vector, _: evaluate(vector))


def _slopes(optimum: Point, moves: np.ndarray) -> Search[np.ndarray]:
    """How the gradient changes along each move, which is of one coordinate; NaN if unknown."""
    slopes, moves, left = np.full(moves.shape, np.nan), moves.copy(), np.arange(len(moves))
    while len(left):
        points = yield Request(list(optimum.vector + moves[left]), 0)
        steps, inside = moves[left].sum(1), np.isfinite([point.loss for point in points])
        changes = np.array([point.gradient for point in points]) - optimum.gradient
        slopes[left[inside]] = (changes / steps[:, None])[inside]
        # The rest passed the edge of the support, as where ndt meets an rt.
        left = left[~inside & (np.abs(steps) > 1e-9)]
        moves[left] /= 4
    return slopes


def measured(optimum: Point) -> Search[Curvature]:
    """Difference the exact gradient over about a tenth of a standard error.

    That compiles nothing more. It also averages over the tiny kinks that a GSR's quadrature
    has in the kernel width, which exact second derivatives would not see.
    """
    size = len(optimum.vector)
    own = np.diag((yield from _slopes(optimum, 1e-4 * np.eye(size))))
    steps = np.diag(0.1 / np.sqrt(np.fmax(own, 4)))
    both = yield from _slopes(optimum, np.concatenate([steps, -steps]))
    hessian = (both[:size] + both[size:]) / 2
    if not np.isfinite(hessian).all():
        return Curvature(np.zeros((size, size)), np.ones(size), np.eye(size), optimum.vector)
    scale = np.sqrt(np.maximum(np.diag(hessian), 1e-2))
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2 / np.outer(scale, scale))
    firm = values > _FLAT
    root = vectors[:, firm] / np.sqrt(values[firm]) / scale[:, None]
    slopes = optimum.gradient / scale @ vectors
    newton = -slopes / np.maximum(np.abs(values), 1e-3)
    moves = [newton] if -slopes @ newton / 2 > _GAIN else []
    if values[0] < -1e-3:  # a saddle, unless it is only a kink
        moves += [side * np.eye(size)[0] / np.sqrt(-values[0]) for side in (1, -1)]
    places = [
        optimum.vector + share * vectors @ move / scale
        for move in moves
        for share in (1, 0.3, 0.1, 0.03)
    ]
    tried = (yield Request(places, 0)) if places else []
    best = min([optimum, *tried], key=lambda point: point.loss)
    improvement = best.vector if best.loss < optimum.loss - _GAIN else None
    return Curvature(root @ root.T, scale, vectors[:, ~firm], improvement)
