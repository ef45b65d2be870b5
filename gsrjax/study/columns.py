"""What the columns of a design matrix are: levels, indicators, covariates and their products."""

import numpy as np
import pandas as pd


def is_indicator(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.isin(matrix, (-1, 0, 1)).all(0))


def sizes(matrix: np.ndarray) -> np.ndarray:
    """The largest magnitude in each column; 1 in a column of zeros, so that it can divide."""
    return np.where(matrix.any(0), np.abs(matrix).max(0), 1)


def steps(matrix: np.ndarray) -> np.ndarray:
    """A large step in each column: 1 in an indicator, two standard deviations in a covariate."""
    spread = matrix.std(0)
    return np.where(is_indicator(matrix) | (spread == 0), 1, 2 * spread)


def levels(matrix: np.ndarray) -> np.ndarray:
    """Which columns hold the parameter itself: the intercept, or indicators that add up to one."""
    binary = np.flatnonzero(np.isin(matrix, (0, 1)).all(0) & matrix.any(0))
    for first in range(len(binary)):
        taken, total = np.zeros(matrix.shape[1], bool), np.zeros(len(matrix))
        for index in binary[first:]:
            if not total @ matrix[:, index]:
                taken[index], total = True, total + matrix[:, index]
        if total.all():
            return taken
    return np.zeros(matrix.shape[1], bool)


def centring(matrix: np.ndarray, variables: pd.DataFrame) -> np.ndarray:
    """The map from `matrix` to the one of the same span whose covariates are centred.

    They are centred inside products too, so that no prior depends on where a covariate's 0 lies.
    """
    size, probe = matrix.shape[1], np.random.default_rng(0).random(len(matrix))
    sums, whole, done = probe @ matrix, np.eye(size), np.zeros(size, bool)
    numbers = variables.select_dtypes("number").to_numpy(float)
    for index, covariate in enumerate([*numbers.T, *matrix.T], -numbers.shape[1]):
        if is_indicator(covariate) or (index >= 0 and done[index]):
            continue
        # Entry [j, k]: column k is column j times the covariate.
        is_product = np.isclose((probe * covariate @ matrix)[:, None], sums, 1e-11, 0) & (sums != 0)
        is_product &= np.cumsum(is_product, 0) == 1
        whole = whole @ (np.eye(size) - covariate.mean() * is_product)
        done |= is_product.any(0)
    return whole
