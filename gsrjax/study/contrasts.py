"""Differences between conditions for a typical participant."""

import itertools

import numpy as np
import pandas as pd
import xarray as xr

from gsrjax.study import columns, diagnostics
from gsrjax.study.conditions import Conditions, condition_names
from gsrjax.study.effects import Effects
from gsrjax.study.quantities import Quantities, around_their_mean


def _estimable(design: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which of `rows` the trials inform: those that are combinations of the design's rows."""
    scale = columns.sizes(design)
    seen = np.linalg.qr(design / scale, mode="r")
    outside = rows / scale - rows / scale @ np.linalg.pinv(seen, 1e-9) @ seen
    return np.abs(outside).max(-1) < 1e-6


def differences(
    effects: Effects, conditions: Conditions, draws: Quantities, by: str | None
) -> xr.DataArray:
    """Draws for each pair of levels that can be compared; for a number column, its two ends."""
    compared = conditions.factors if by is None else [by]
    levels = conditions.rows[compared].drop_duplicates().sort_values(compared)
    if by is not None and effects.design.formula.is_covariate(levels, by):
        levels = levels.iloc[[0, -1]]
    others = conditions.rows.drop(columns=compared)
    grid = levels.merge(others.drop_duplicates(), "cross") if others.shape[1] else levels
    common, link = effects.design.common, effects.link
    rows = common.at(grid).reshape(len(levels), -1, len(common.names))
    known, names, found = _estimable(common.matrix, rows), condition_names(levels, compared), {}
    for early, late in itertools.combinations(range(len(levels)), 2):
        both = known[early] & known[late]
        if np.any(rows[early, both] != rows[late, both]):
            first, second = (draws.coefficients.values @ rows[i, both].T for i in (early, late))
            found[f"({names[late]}) - ({names[early]})"] = (
                link.natural(around_their_mean((second - first).mean(-1)))
                if link.is_circular
                else (link.natural(second) - link.natural(first)).mean(-1)
            )
    counted = {name: draws.group[name] for name in ("chain", "draw")}
    values = np.array(list(found.values())).reshape(len(found), *draws.group.shape[:2])
    return xr.DataArray(np.moveaxis(values, 0, -1), counted | {"contrast": list(found)})


def summarised(parameter: str, apart: xr.DataArray) -> pd.DataFrame:
    table = diagnostics.summarised(apart, chained=False)
    table.insert(0, "parameter", parameter)
    return table.assign(probability_positive=(apart.values > 0).mean((0, 1)))
