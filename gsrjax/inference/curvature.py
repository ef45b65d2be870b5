"""Standard errors and convergence, from the curvature of the log likelihood at an optimum."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gsrjax.inference.lbfgs import Point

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
    """Difference the exact gradient over about a tenth of a standard error.

    That compiles nothing more. It also averages over the tiny kinks that a GSR's quadrature
    has in the kernel width, which exact second derivatives would not see.
    """
    size = len(optimum.vector)

    def slope(index: int, step: float) -> np.ndarray:
        there = evaluate(optimum.vector + step * np.eye(size)[index])
        if not np.isfinite(there.loss):  # the edge of the support, as where ndt meets an rt
            return slope(index, step / 4) if abs(step) > 1e-9 else np.full(size, np.nan)
        return (there.gradient - optimum.gradient) / step

    own = np.array([slope(index, 1e-4)[index] for index in range(size)])
    steps = 0.1 / np.sqrt(np.fmax(own, 4))
    hessian = np.array([(slope(i, step) + slope(i, -step)) / 2 for i, step in enumerate(steps)])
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
    tried = [
        evaluate(optimum.vector + share * vectors @ move / scale)
        for move in moves
        for share in (1, 0.3, 0.1, 0.03)
    ]
    best = min([optimum, *tried], key=lambda point: point.loss)
    improvement = best.vector if best.loss < optimum.loss - _GAIN else None
    return Curvature(root @ root.T, scale, vectors[:, ~firm], improvement)
