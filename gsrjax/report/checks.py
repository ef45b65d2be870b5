"""Predictive checks: statistics of the trials beside their range over simulated experiments."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gsrjax.report import sample
from gsrjax.study.base import AbstractTableFit

_SIMULATED_TRIALS = 2_000_000


def predictive_checks(
    fit: AbstractTableFit, repeats: int | None = None, seed: int = 0
) -> pd.DataFrame:
    """Errors or choices, and quantiles of time, in each condition: observed and predicted.

    The experiment is simulated `repeats` times; by default 200, or down to 40 for a large one.
    A fit with ``method="prior"`` gives prior predictive checks.

    Returns
    -------
    pandas.DataFrame
        `lower` and `upper` hold 95% of the simulated experiments, and `outside` says whether
        the observed value lies beyond them.
    """
    if repeats is None:
        repeats = int(np.clip(_SIMULATED_TRIALS // len(fit.dataset.rt), 40, 200))
    predictions, rows = fit.predict(repeats, seed), []
    for name, values, share in _measures(fit, predictions):
        both = np.column_stack(values)
        for condition, own in fit.cells:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # every trial may be censored
                found = (
                    np.nanmean(both[own], 0)
                    if share is None
                    else np.quantile(both[own], share, 0, method="inverted_cdf")
                )
                spread = np.nanquantile(found[1:], (0.5, 0.025, 0.975), method="inverted_cdf")
            rows.append((name, condition, found[0], *spread))
    names = ["statistic", "condition", "observed", "predicted", "lower", "upper"]
    table = pd.DataFrame(rows, columns=names)
    return table.assign(outside=(table.observed < table.lower) | (table.observed > table.upper))


def _measures(
    fit: AbstractTableFit, predictions: sample.Predictions
) -> Iterator[tuple[str, sample.Pair, float | None]]:
    """A name, a value for each trial, and the quantile to take, or `None` for the mean."""
    dataset = fit.dataset
    if sample.has_target(fit):
        sizes = sample.error_sizes(fit, predictions)
        yield "mean size of error" if dataset.axes else "error rate", sizes, None
    elif dataset.axes:
        answers = sample.responses(fit, predictions)
        for index, column in enumerate(dataset.columns):
            own = (
                answers
                if len(dataset.axes) == 1
                else sample.Pair(*(v[..., index] for v in answers))
            )
            yield f"mean {column}", own, None
    else:
        answers = sample.responses(fit, predictions)
        for index, name in enumerate(dataset.alternatives):
            yield f"share of {name}", sample.Pair(*(1.0 * (v == index) for v in answers)), None
    for share in (0.1, 0.5, 0.9):
        yield f"{share:.0%} quantile of time", sample.times(fit, predictions), share
