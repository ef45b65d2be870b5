"""Finding the free parameters that reshape a model, and a pair of models around each."""

import numpy as np

from gsrjax.inference import frames
from gsrjax.inference.bank import Stock
from gsrjax.inference.draws import Draws
from gsrjax.inference.frames import LEFT_OVER, Frame
from gsrjax.inference.preparation import Pair
from gsrjax.inference.problem import Problem
from gsrjax.model import Model

_SIGNAL = 0.25  # the change in a typical trial's log density that a neighbour should bring
_LARGEST_CHANGE = 0.3  # in a scaled number, or in the log of a width
_LONGEST_STEP = 1.5
_NEGLIGIBLE = 2e-4
_NEGLIGIBLE_LEFT_OVER = 5e-3


class Neighbours:
    """The pairs for one simulated part of a problem, whose distances adapt from round to round."""

    def __init__(self, problem: Problem, part: int, size: int) -> None:
        self.problem, self.part = problem, part
        self.steps = np.full(size, 0.25)
        self.used: list[int] = []
        """The coordinates of the vector that have a pair, in the pairs' order."""
        self.places = np.zeros((0, size))
        """How far each coordinate moves the model along each pair."""
        self.draws = Draws(np.zeros(1), np.full(1, 0.2))

    def _model(self, vector: np.ndarray) -> Model:
        return self.problem.simulated_parts(vector)[self.part]

    def _pair(self, frame: Frame, vector: np.ndarray, index: int) -> tuple[Pair, np.ndarray]:
        """A valid pair along one coordinate, and the part of its change in shape that counts."""
        for attempts_left in reversed(range(12)):
            step = self.steps[index] * np.eye(len(vector))[index]
            try:
                pair = self._model(vector - step), self._model(vector + step)
            except ValueError:  # a neighbour lies outside the parameter's range
                if not attempts_left:
                    raise
                self.steps[index] /= 2
                continue
            (low, _), (high, _) = (frames.frame_shape(frame, model) for model in pair)
            changes = []
            for name in low.keys() - {frames.LOST}:
                change = (high[name] - low[name]) / 2
                change = change.mean(0) if name == LEFT_OVER else change.ravel()
                least = _NEGLIGIBLE_LEFT_OVER if name == LEFT_OVER else _NEGLIGIBLE
                changes.append((name, change * (np.abs(change).max() > least)))
            whole = np.concatenate([change for _, change in sorted(changes, key=lambda x: x[0])])
            largest = np.abs(whole).max()
            if frames.split(pair[0]).drift is None or largest < 1.05 * _LARGEST_CHANGE:
                break
            self.steps[index] *= _LARGEST_CHANGE / largest
        return pair, whole

    def around(self, vector: np.ndarray) -> tuple[Model, list[Pair]]:
        """The anchor at `vector`, and enough pairs to span every way that its shape can change."""
        model = self._model(vector)
        frame = frames.frame_of(model, self.draws)
        found = {index: self._pair(frame, vector, index) for index in range(len(vector))}
        spanned = np.zeros((0, len(found[0][1])))
        chosen = []
        for index in sorted(found, key=lambda index: -np.abs(found[index][1]).max()):
            change = found[index][1]
            new = change - change @ spanned.T @ spanned
            if np.linalg.norm(new) > 0.1 * np.linalg.norm(change):
                spanned = np.vstack([spanned, new / np.linalg.norm(new)])
                chosen.append(index)
        self.used = sorted(chosen)
        changes = np.array([found[index][1] for index in range(len(vector))]).T
        self.places = np.linalg.pinv(changes[:, self.used]) @ changes / self.steps
        return model, [found[index][0] for index in self.used]

    def adapt(self, slopes: np.ndarray, stock: Stock) -> None:
        """Move each pair so that its banks differ clearly, but still smoothly."""
        self.draws, paces = stock.anchor, np.asarray(stock.whole.paces)
        spread = np.log(self.draws.time[np.isfinite(self.draws.time)]).std()
        shifts = (paces[2::2] - paces[1::2]) / 2 / spread
        for index, own, shift in zip(self.used, slopes, shifts, strict=True):
            signal = np.sqrt(np.mean(own**2) + (shift / 2) ** 2)  # a change of pace is milder
            factor = np.clip(_SIGNAL / (signal + 1e-9), 0.3, 2)
            self.steps[index] = min(self.steps[index] * factor, _LONGEST_STEP)

    def information(self, slopes: np.ndarray) -> np.ndarray:
        """The curvature, over the whole vector, that these slopes would give."""
        scores = self.places.T @ slopes
        return scores @ scores.T
