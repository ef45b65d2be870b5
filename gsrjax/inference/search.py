"""The search for one participant's optimum, as a series of requests for descents.

A search does no descending of its own, so the same one serves a thread and a batch.
"""

from collections.abc import Sequence

import numpy as np

from gsrjax.inference import curvature
from gsrjax.inference.curvature import Curvature
from gsrjax.inference.lbfgs import Point, Request, Search
from gsrjax.inference.parameters import Block
from gsrjax.inference.problem import ImpossibleStart, Problem

_TIE = 1e-5  # nats; a tie goes to the earlier start
_SAME, _HOPELESS = 0.01, 20.0  # nats between the optima of a subsample


def scattered(problem: Problem, starts: int, seed: int) -> list[np.ndarray]:
    """The given start, then random ones around it."""
    blocks = problem.blocks.values()
    sizes = [block.start.size for block in blocks]
    noise = np.random.default_rng(seed).normal(size=(starts - 1, sum(sizes)))
    shifts = np.split(np.vstack([np.zeros(sum(sizes)), noise]), np.cumsum(sizes)[:-1], 1)
    parts = []
    for block, shift in zip(blocks, shifts, strict=True):
        linear = block.start.ravel() + block.link.spread * shift
        parts.append(linear if block.design is None else linear * block.closest(np.ones(())))
    return list(np.hstack(parts))


def _descents(problem: Problem, starts: Sequence[np.ndarray], steps: int) -> Search[list[Point]]:
    """Descend from each start. An impossible one moves toward the given start."""
    found = yield Request(starts, steps)
    failed = [index for index, point in enumerate(found) if not np.isfinite(point.loss)]
    if not failed:
        return found
    first = problem.start
    (given,) = yield Request([first], 0)
    if not np.isfinite(given.loss):
        problem.explain(first)
    for share in (*0.5 ** np.arange(1, 8), 0):
        again = yield Request([first + share * (starts[i] - first) for i in failed], steps)
        for index, point in zip(failed, again, strict=True):
            found[index] = point
        if not (failed := [index for index in failed if not np.isfinite(found[index].loss)]):
            break
    return found


def _best(points: Sequence[Point]) -> Point:
    best = points[0]
    for point in points[1:]:
        best = point if point.loss < best.loss - _TIE else best
    return best


def scouted(sample: Problem, starts: Sequence[np.ndarray], steps: int) -> Search[list[np.ndarray]]:
    """The distinct optima of a subsample that may prove the best on all trials."""
    try:
        found = yield from _descents(sample, starts, steps)
    except ImpossibleStart:  # it will be explained with all the trials
        return list(starts[:1])
    least, kept = _best(found).loss, list[Point]()
    for point in found:
        if point.loss < least + _HOPELESS and all(abs(point.loss - k.loss) > _SAME for k in kept):
            kept.append(point)
    return [point.vector for point in kept]


def optimum(
    problem: Problem, starts: Sequence[np.ndarray], steps: int
) -> Search[tuple[Point, Curvature]]:
    """The best point that `starts` lead to, and the curvature there."""
    best = _best((yield from _descents(problem, starts, steps)))

    def eased(block: Block) -> np.ndarray:
        linear = np.asarray(block.linear(best.vector))
        return linear - block.link.saturation(linear)

    # A parameter where its link is flat feels no gradient. Bring it in, and see if it returns.
    inside = problem.vector(eased)
    if np.abs(inside - best.vector).max() > 3:
        best = _best([best, *(yield from _descents(problem, [inside], steps))])
    shape = yield from curvature.measured(best)
    for _ in range(2):  # L-BFGS can stall at a kink or a saddle
        if shape.improvement is None:
            break
        best = _best([best, *(yield from _descents(problem, [shape.improvement], steps))])
        shape = yield from curvature.measured(best)
    return best, shape
