"""The trials to fit, as clean arrays in the user's own units."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gsrjax.spaces import FiniteSet
from gsrjax.spaces.axes import AbstractAxis, Segment
from gsrjax.study import geometry as geometries
from gsrjax.study import units
from gsrjax.study.alternatives import chosen, feature_columns
from gsrjax.study.errors import InputError, listing
from gsrjax.study.formulas import Formula
from gsrjax.study.options import Columns, Options
from gsrjax.study.table import Data, Table, as_list, label

EVERYONE = "all"


@dataclass(frozen=True, eq=False)
class Dataset:
    """One entry a trial. Responses, targets and sources have a last axis of 2 on a surface."""

    geometry: geometries.Geometry
    columns: list[str]
    """The names of the response's columns."""
    row: np.ndarray
    """Each trial's row in the file, or its index in the data frame."""
    participant: np.ndarray
    response: np.ndarray
    rt: np.ndarray
    target: np.ndarray | None
    sources: dict[str, np.ndarray]
    features: dict[str, np.ndarray]
    """In a race, each feature's value for each alternative."""
    swaps: np.ndarray | None
    """The non-targets, along the second axis."""
    swap_covariates: np.ndarray | None
    start: np.ndarray | None
    window: tuple[float, float] | None
    """The times, in seconds, between which responses are seen. A censored trial has a time at
    the end of it, and a response of NaN."""
    variables: pd.DataFrame
    """The columns that formulas use."""
    left_out: dict[str, int]
    marked: dict[str, int]
    """How many cells of each column were read as missing because of the `missing` option."""
    step: float | None
    """The step to which responses were rounded, on a coarse scale."""

    @property
    def axes(self) -> tuple[AbstractAxis, ...]:
        return geometries.axes_of(self.geometry)

    @property
    def answered(self) -> np.ndarray:
        """Which trials are not censored."""
        return ~np.isnan(self.response).reshape(len(self.rt), -1).any(1)

    @property
    def alternatives(self) -> list[str]:
        """The names of a finite set's alternatives; none on a continuum."""
        return _alternatives(self.geometry)


def _alternatives(geometry: geometries.Geometry) -> list[str]:
    if not isinstance(geometry, FiniteSet):
        return []
    return [label(name) for name in geometry.labels or range(geometry.size)]


def _names(table: Table, columns: Columns) -> list[str]:
    """One column, or several given as a sequence or as ``"x,y"``."""
    if isinstance(columns, str) and "," in columns and columns not in table.frame:
        columns = columns.split(",")
    return [table.column(name) for name in as_list(columns)]


def _located(table: Table, names: list[str], geometry: geometries.Geometry) -> np.ndarray:
    """The columns' values as places in the space; NaN where missing."""
    axes, alternatives = geometries.axes_of(geometry), _alternatives(geometry)
    if len(names) == len(alternatives):
        return chosen(table, names)
    if len(names) != max(len(axes), 1):
        raise InputError(
            f"{listing(names)} must be as many columns as the response has. "
            "For several stimuli, repeat the option."
        )
    if axes:
        values = [units.check_values(table, n, axis) for n, axis in zip(names, axes, strict=True)]
        return values[0] if len(axes) == 1 else np.stack(values, -1)
    labels = pd.Series(table.labels(names[0]))
    known = {name: float(index) for index, name in enumerate(alternatives)}
    as_numbers = pd.to_numeric(labels, errors="coerce").astype(float).map(label)  # 2.0 is 2
    indices = labels.map(known).fillna(as_numbers.map(known)).to_numpy(float)
    unknown = np.isnan(indices) & (labels != "").to_numpy()
    table.refuse(names[0], unknown, f"is not one of the alternatives: {listing(alternatives)}.")
    return indices


def _window(options: Options) -> tuple[float, float] | None:
    """The deadline or the truncation, in the table's unit of time."""
    if options.deadline is not None and options.truncate is not None:
        raise InputError(
            "Give --deadline to keep slow trials, or --truncate to drop them; not both."
        )
    ends = options.truncate if options.deadline is None else (0, options.deadline)
    if ends is None:
        return None
    numeric = np.shape(ends) == (2,) and np.asarray(ends).dtype.kind in "fi"
    if not numeric or not 0 <= ends[0] < ends[1] < np.inf:
        raise InputError(f"Times are seen from 0 or more to a later, finite time; got {ends}.")
    return float(ends[0]), float(ends[1])


def load(data: Data, options: Options, formulas: Sequence[Formula]) -> Dataset:
    """Select, check and convert the trials. Every row left out is counted, with its reason."""
    wanted = [part for name in as_list(options.response) for part in str(name).split(",")]
    table = Table(data, [*wanted, options.rt], options.missing)
    response = _names(table, options.response)
    target = [] if options.target is None else _names(table, options.target)
    sources = [_names(table, source) for source in as_list(options.sources)]
    predictors = list(dict.fromkeys(name for formula in formulas for name in formula.columns))
    coded = {name for formula in formulas for name in formula.coded}
    if len({source[0] for source in sources}) < len(sources):
        raise InputError("A column is given as a --source twice.")
    geometry = geometries.from_options(options, response)

    swaps = [_names(table, columns) for columns in as_list(options.swaps)]
    covariates = [table.column(name) for name in as_list(options.swap_covariates)]
    start = [] if options.start is None else _names(table, options.start)
    if covariates and len(covariates) != len(swaps):
        raise InputError("Give one --swap-covariate for each --swap, in the same order.")
    window = _window(options)
    features = feature_columns(table, options, len(_alternatives(geometry)))

    def missing(names: list[str]) -> np.ndarray:
        return np.isnan(_located(table, names, geometry)).reshape(len(table), -1).any(1)

    def censored() -> np.ndarray:
        times = table.numbers(options.rt)
        return ~(times < options.deadline) if options.deadline else np.zeros(len(table), bool)

    table.keep_where(options.where or {})
    table.drop(missing(response) & ~censored(), f"{' or '.join(response)} is missing")
    if target:
        table.drop(missing(target), f"{' or '.join(target)} is missing")
    table.drop(np.isnan(table.numbers(options.rt)) & ~censored(), f"{options.rt} is missing")
    if censored().all() or (options.deadline or 0) > 50 * np.nanmax(table.numbers(options.rt)):
        raise InputError(
            f"The deadline is far from all times. Give it in the unit of {options.rt!r}."
        )
    if window and options.truncate is not None:
        times = table.numbers(options.rt)
        outside = (times < window[0]) | (times > window[1])
        table.drop(outside, f"{options.rt} is outside {window[0]:g} to {window[1]:g}")
    if options.participant is not None:
        table.drop(table.labels(options.participant) == "", f"{options.participant} is missing")
    for name in (name for names in features.values() for name in names):
        table.drop(np.isnan(table.numbers(name)), f"{name} is missing")
    for name in predictors:
        table.drop(table.variable(name, name in coded).isna().to_numpy(), f"{name} is missing")

    for index, axis in enumerate(geometries.axes_of(geometry)):
        if axis.periodic:
            angles = {
                names[index]: units.check_values(table, names[index], axis)
                for names in (response, target, start, *sources, *swaps)
                if names
            }
            units.check_period(angles, axis, (options.period, options.space) != (None, None))
    for names, name in zip(swaps, covariates, strict=False):
        table.refuse(
            name,
            np.isnan(table.numbers(name)) & ~missing(names),
            f"is missing where {names[0]} is not.",
        )
    second = units.second(table, options.rt, options.rt_unit)
    late, answers = censored(), _located(table, response, geometry).copy()
    answers[late] = np.nan
    step, axes = None, geometries.axes_of(geometry)
    if len(axes) == 1 and isinstance(axes[0], Segment) and options.model == "gsr":
        stated = options.resolution is not None or options.space is not None
        step = units.marks(answers, axes[0], stated)
        if step and not stated:
            geometry = geometries.from_options(
                dataclasses.replace(options, resolution=step), response
            )
    everyone = np.full(len(table), EVERYONE, object)
    return Dataset(
        geometry=geometry,
        columns=response,
        row=table.frame.index.to_numpy(),
        participant=everyone if options.participant is None else table.labels(options.participant),
        response=answers,
        rt=np.where(late, options.deadline or 0, table.numbers(options.rt)) / second,
        target=_located(table, target, geometry) if target else None,
        sources={names[0]: _located(table, names, geometry) for names in sources},
        features={n: np.stack([table.numbers(c) for c in own], 1) for n, own in features.items()},
        swaps=np.stack([_located(table, names, geometry) for names in swaps], 1) if swaps else None,
        swap_covariates=np.stack([table.numbers(n) for n in covariates], 1) if covariates else None,
        start=_located(table, start, geometry) if start else None,
        window=window and (window[0] / second, window[1] / second),
        variables=pd.DataFrame(
            {n: table.variable(n, n in coded) for n in predictors}, pd.RangeIndex(len(table))
        ),
        left_out=table.left_out,
        marked=table.marked,
        step=step,
    )
