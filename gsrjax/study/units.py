"""Catching columns that are in other units than the options say."""

import math

import numpy as np

from gsrjax.spaces.axes import AbstractAxis, Segment
from gsrjax.study.errors import InputError
from gsrjax.study.table import IF_A_GAP, Table

_PERIODS = {"pi": math.pi, "2pi": 2 * math.pi}
_COARSE = 50  # on a scale with more steps, the density at a mark stands for its whole step
_ENOUGH = 20  # fewer trials than this say little about units


def period(value: float | str) -> float:
    """A period given as a number, ``"pi"`` or ``"2pi"``."""
    try:
        number = _PERIODS.get(str(value).casefold().replace("*", "")) or float(value)
    except TypeError, ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"--period must be 180, 360, pi, 2pi or a positive number; got {value!r}.")
    return number


def per_second(unit: str | None) -> float:
    """How many of `unit` make a second."""
    if unit not in (None, "s", "ms"):
        raise InputError(f"--rt-unit must be s or ms; got {unit!r}.")
    return 1000.0 if unit == "ms" else 1.0


def second(table: Table, column: str, unit: str | None) -> float:
    """How many of the column's units make a second. With no `unit`, it must look like seconds."""
    times = table.numbers(column)
    table.refuse(column, times <= 0, f"is not a positive time. {IF_A_GAP}")
    median = np.nanmedian(times)
    if unit is None and median > 60:
        raise InputError(
            f"Column {column!r} has a median of {median:g}, which looks like milliseconds. "
            "Give --rt-unit ms, or --rt-unit s if those really are seconds."
        )
    if unit == "ms" and median < 30:
        raise InputError(
            f"Column {column!r} has a median of {median:g}, which is too fast for milliseconds. "
            "Give --rt-unit s."
        )
    return per_second(unit)


def check_values(table: Table, column: str, axis: AbstractAxis) -> np.ndarray:
    """The column's numbers, which must lie on `axis` wherever they are not missing."""
    values = table.numbers(column)
    present = ~np.isnan(values)
    if not axis.periodic:
        fault = f"lies outside the range, {axis.domain}. Change --range. {IF_A_GAP}"
        table.refuse(column, present & ~axis.contains(values), fault)  # type: ignore[arg-type]
        shares = values[present]
        if axis.span >= 50 and np.all((shares >= 0) & (shares <= 1)) and len(np.unique(shares)) > 5:
            raise InputError(
                f"All of {column!r} lies between 0 and 1, but the range is {axis.domain}. If they "
                "are proportions, as a spreadsheet's percentages are, give --range 0 1."
            )
        return values
    table.refuse(
        column,
        np.abs(values) > 2.001 * axis.span,
        f"is over twice the period of {axis.span:.4g}. For degrees give --period 360 (180 for "
        f"orientations). {IF_A_GAP}",
    )
    return values


def check_period(columns: dict[str, np.ndarray], axis: AbstractAxis, stated: bool) -> None:
    """Refuse angles that fill only a sliver, just half, or far more than the period's circle."""
    distinct = {name: np.unique(values[~np.isnan(values)]) for name, values in columns.items()}
    for name, values in distinct.items():
        telling = len(values) >= _ENOUGH or (len(values) > 2 and np.any(values % 0.5))
        if axis.span >= 90 and telling and np.abs(values).max() <= 2 * math.pi + 0.01:
            raise InputError(
                f"All of {name!r} lies within 2pi of 0, which looks like radians, but the period "
                f"is {axis.span:g}. Convert it, or give --period 2pi (pi for orientations)."
            )
    values, names = np.concatenate(list(distinct.values())), " and ".join(map(repr, columns))
    if stated or len(values) < _ENOUGH:
        return
    if 0.9 * math.pi < np.ptp(values) < math.pi + 0.01:
        raise InputError(
            f"The values of {names} fill just half a circle. Give --period pi if they are "
            "orientations, or --period 2pi if they are not."
        )
    if np.ptp(values) > 4 * math.pi + 0.01:
        raise InputError(f"The values of {names} span over two turns in radians. Give --period.")


def marks(responses: np.ndarray, axis: Segment, stated: bool) -> float | None:
    """The step of a coarse scale's marks, if nearly all responses lie on them."""
    shares = (responses[~np.isnan(responses)] - axis.low) / axis.span
    if not stated and (len(shares) < _ENOUGH or len(np.unique(shares)) < 4):
        return None
    for count in [axis.span / axis.resolution] if stated else range(2, _COARSE + 1):
        on_a_mark = np.abs(shares * count - np.round(shares * count)) < 1e-6
        if count <= _COARSE and on_a_mark.mean() >= (0.9 if stated else 1):
            return axis.span / count
    return None
