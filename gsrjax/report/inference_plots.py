"""Plots of contrasts, chains, predictive checks, comparisons and recovery studies."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gsrjax.report import canvas
from gsrjax.report.canvas import MARK, OBSERVED, PREDICTED, plain
from gsrjax.report.fit_plots import name_conditions
from gsrjax.study.base import FIXED
from gsrjax.study.errors import InputError, suggestion

_COLUMN = re.compile(r"(?:^|(?<=, ))([^,=]+)=")


def _rows(table: pd.DataFrame, column: str, name: str) -> pd.DataFrame:
    if name not in set(table[column]):
        raise InputError(f"There is no {column} {name!r}. {suggestion(name, table[column])}")
    return table[table[column] == name]


def _bayesian(fit: Any) -> Any:
    if not hasattr(fit, "group"):
        raise InputError("This plot needs a Bayesian fit, such as one with method='nuts'.")
    return fit


def _forest(ax: Axes, names: Any, middle: Any, lower: Any, upper: Any) -> None:
    places = -np.arange(len(names))
    ax.axvline(0, color=MARK, lw=0.8, ls="--")
    ax.hlines(places, lower, upper, OBSERVED, lw=3)
    ax.plot(middle, places, "o", color=PREDICTED, ms=5)
    ax.set_yticks(places, map(plain, names))
    ax.set(ylim=(0.5 - len(names), 0.5))


def contrast(fit: Any, parameter: str, by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A typical participant's differences between conditions, with 95% intervals.

    They are between the levels of the column `by`, or else of each factor in turn.
    """
    fit = _bayesian(fit)
    table = fit.contrast(parameter, by) if by else _rows(fit.contrasts, "parameter", parameter)
    ax = canvas.axes(ax)
    _forest(ax, table.contrast, table.estimate, table.lower, table.upper)
    ax.set(xlabel=plain(f"difference in {parameter}"))
    return ax


def traces(fit: Any, parameter: str, *, ax: Axes | None = None) -> Axes:
    """Each chain's draws of a typical participant's value, in the condition that mixed worst."""
    group = _bayesian(fit).group
    rows = _rows(group[group.flag != FIXED], "parameter", parameter)
    worst = int(np.argmax(rows.r_hat)) if "r_hat" in rows else 0
    draws = fit.quantities[parameter].group.values[..., worst]
    ax, kept = canvas.axes(ax), np.arange(0, draws.shape[1], max(draws.shape[1] // 250, 1))
    ax.plot(kept, draws[:8, kept].T, lw=0.5, alpha=0.7)
    ax.set(xlabel="draw", ylabel=plain(f"{parameter}\n{rows.condition.iloc[worst]}".strip()))
    return ax


def predictive_checks(
    table: pd.DataFrame, statistic: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """One statistic of `gsrjax.predictive_checks`, by default the first, in each condition."""
    statistic = table.statistic.iloc[0] if statistic is None else statistic
    ax, rows = canvas.axes(ax), _rows(table, "statistic", statistic)
    places = np.arange(len(rows))
    ax.vlines(places, rows.lower, rows.upper, PREDICTED, lw=6, alpha=0.6, label="predicted")
    ax.plot(places, rows.observed, "o", color=OBSERVED, mec=MARK, mew=0.7, label="observed")
    names = rows.condition.tolist()
    columns = {", ".join(_COLUMN.findall(name)) for name in names}
    if len(columns) == 1:  # name the columns once, under their levels
        names = [_COLUMN.sub("", name) for name in names]
        ax.set(xlabel=plain(columns.pop()))
    name_conditions(ax, names)
    ax.set(ylabel=plain(statistic))
    return ax


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each model's distance from the best in `gsrjax.compare`; for LOO, with 2 standard errors."""
    ax, reach = canvas.axes(ax), 2 * table.get("difference_error", 0)
    _forest(
        ax,
        table.model.astype(str),
        table.difference,
        table.difference - reach,
        table.difference + reach,
    )
    ax.set(xlabel="distance from the best")
    return ax


def recovery(study: Any, parameter: str, *, ax: Axes | None = None) -> Axes:
    """Estimates against the values behind them, from `gsrjax.recover`. Flagged ones are hollow."""
    ax, rows = canvas.axes(ax), _rows(study.estimates, "parameter", parameter)
    sound, flagged = rows[rows.flag == ""], rows[rows.flag != ""]
    ax.vlines(sound.true, sound.lower, sound.upper, OBSERVED, lw=1)
    ax.plot(sound.true, sound.estimate, "o", color=PREDICTED, ms=3.5)
    ax.plot(flagged.true, flagged.estimate, "o", color=MARK, mfc="none", ms=3.5)
    ax.axline((rows.true.mean(),) * 2, slope=1, color=MARK, lw=0.8, ls="--")
    ax.set(xlabel=plain(f"true {parameter}"), ylabel="estimate")
    return ax
