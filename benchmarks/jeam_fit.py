"""JEAM with SciPy's differential evolution, as a process of its own: the baseline of fit.py."""

import sys
import time

import numpy as np
import pandas as pd
from jeam.Models.Circular import CircularDiffusionModel
from scipy.optimize import differential_evolution

MODEL = CircularDiffusionModel()


def fit(trials):
    """One participant's log likelihood, per radian of orientation."""
    parts = [
        (part.rt.to_numpy(), 2 * part.deviation.to_numpy(), part.jitter.to_numpy() // 15 - 1)
        for _, part in trials.groupby("isSpeed")
    ]

    def loss(values):
        return -sum(
            MODEL.joint_lpdf(
                rt, angle, np.outer(values[2:5][level], [1, 0]), values[5], threshold
            ).sum()
            for (rt, angle, level), threshold in zip(parts, values, strict=False)
        )

    bounds = [(0.5, 5)] * 2 + [(0, 8)] * 3 + [(0, 1)]
    return len(trials) * np.log(2) - differential_evolution(loss, bounds, seed=0).fun


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    MODEL.joint_lpdf(np.ones(2), np.ones(2), np.ones(2), 0.1, np.float64(1))  # compiles
    start = time.perf_counter()
    total = sum(fit(trials) for _, trials in table.groupby("Participant"))
    print(time.perf_counter() - start, total)
