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
from gsrjax.study.alternatives import chosen, feature_columns, named
from gsrjax.study.cells import label
from gsrjax.study.errors import InputError, listing
from gsrjax.study.formulas import Formula
from gsrjax.study.options import Columns, Options
from gsrjax.study.reading import Data
from gsrjax.study.table import Table, as_list

EVERYONE = "all"
_JSPSYCH = ("trial_type", "trial_index", "time_elapsed")
PLACEHOLDER_RT = 60.0  # longer than any non-decision time that is really in seconds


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
    notes: Sequence[str] = ()
    """Choices made in reading the table, such as which sheet, in plain words."""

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
        return alternatives_of(self.geometry)


def alternatives_of(geometry: geometries.Geometry) -> list[str]:
    if not isinstance(geometry, FiniteSet):
        return []
    return [label(name) for name in geometry.labels or range(geometry.size)]


def column_names(table: Table, columns: Columns) -> list[str]:
    """One column, or several given as a sequence or as ``"x,y"``."""
    if isinstance(columns, str) and "," in columns and columns not in table:
        columns = columns.split(",")
    return [table.column(name) for name in as_list(columns)]


def _located(table: Table, names: list[str], geometry: geometries.Geometry) -> np.ndarray:
    """The columns' values as places in the space; NaN where missing."""
    axes, alternatives = geometries.axes_of(geometry), alternatives_of(geometry)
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
    return named(table, names[0], alternatives)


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
    response = column_names(table, options.response)
    geometry, window = geometries.from_options(options, response), _window(options)
    if table.column(options.rt) in response:
        raise InputError(f"{options.rt!r} cannot be both the response and the time.")
    table.drop_extra_rows()
    table.keep_where(options.where or {})
    _keep_trials(table, options, response, geometry)
    if window and options.truncate is not None:
        times = table.numbers(options.rt)
        outside = (times < window[0]) | (times > window[1])
        table.drop(outside, f"{options.rt} is outside {window[0]:g} to {window[1]:g}")
    second = units.second(table, options.rt, options.rt_unit)
    dataset = planned(table, options, formulas, response, second, observed=True)

    late, answers = _censored(table, options), _located(table, response, geometry).copy()
    answers[late] = np.nan
    step, axes = None, dataset.axes
    if len(axes) == 1 and isinstance(axes[0], Segment) and options.model == "gsr":
        stated = options.resolution is not None or options.space is not None
        step = units.marks(answers, axes[0], stated)
        geometry = geometry_at(step, options, response)
    rt = np.where(late, options.deadline or 0, table.numbers(options.rt)) / second
    return dataclasses.replace(dataset, geometry=geometry, response=answers, rt=rt, step=step)


def geometry_at(step: float | None, options: Options, response: list[str]) -> geometries.Geometry:
    """The space, with the `step` found in the responses as its resolution if none was stated."""
    if step and options.resolution is None and options.space is None:
        options = dataclasses.replace(options, resolution=step)
    return geometries.from_options(options, response)


def _censored(table: Table, options: Options) -> np.ndarray:
    if not options.deadline:
        return np.zeros(len(table), bool)
    return ~(table.numbers(options.rt) < options.deadline)


def _drop_absent(
    table: Table, names: list[str], geometry: geometries.Geometry, spared: np.ndarray | bool = False
) -> None:
    """Leave out the rows that lack a place, without yet asking what the others hold."""
    alternatives = alternatives_of(geometry)
    if len(names) == len(alternatives):
        absent = np.isnan(chosen(table, names))
    else:
        absent = np.any([table.absent(name, but=alternatives) for name in names], 0)
    table.drop(absent & ~np.asarray(spared), f"{' or '.join(names)} is missing")


def _keep_trials(
    table: Table, options: Options, response: list[str], geometry: geometries.Geometry
) -> None:
    """Leave out the rows that are not whole trials, such as an experiment's instruction screens."""
    _drop_absent(table, response, geometry, spared=_censored(table, options))
    if options.target is not None:
        _drop_absent(table, column_names(table, options.target), geometry)
    if not options.deadline:
        table.drop(table.absent(options.rt), f"{options.rt} is missing")
    picked = [table.column(name) for name in options.where or {}]
    if all(name in table for name in _JSPSYCH) and table.column("trial_type") not in picked:
        kinds = table.levels("trial_type")
        if len(kinds) > 1:
            raise InputError(
                f"These rows come from several of jsPsych's plugins: {listing(kinds)}. Say which "
                "are the trials, with --where trial_type=NAME for each."
            )
    if options.deadline:
        times = table.numbers(options.rt)
        if _censored(table, options).all() or options.deadline > 50 * np.nanmax(times):
            raise InputError(
                f"The deadline is far from all times. Give it in the unit of {options.rt!r}."
            )


def planned(
    table: Table,
    options: Options,
    formulas: Sequence[Formula],
    response: list[str],
    second: float,
    observed: bool = False,
) -> Dataset:
    """The trials' design: all but their outcomes, for which there are placeholders.

    Parameters
    ----------
    response
        The names of the response's columns, which the table has if they were `observed`.
    second
        How many of the table's units of time make a second.
    """
    geometry, window = geometries.from_options(options, response), _window(options)
    axes = geometries.axes_of(geometry)
    target, start = (
        [] if columns is None else column_names(table, columns)
        for columns in (options.target, options.start)
    )
    sources, swaps = (
        [column_names(table, columns) for columns in as_list(stimuli)]
        for stimuli in (options.sources, options.swaps)
    )
    covariates = [table.column(name) for name in as_list(options.swap_covariates)]
    features = feature_columns(table, options, len(alternatives_of(geometry)))
    predictors = list(dict.fromkeys(name for formula in formulas for name in formula.columns))
    coded = {name for formula in formulas for name in formula.coded}
    if len({source[0] for source in sources}) < len(sources):
        raise InputError("A column is given as a --source twice.")
    if covariates and len(covariates) != len(swaps):
        raise InputError("Give one --swap-covariate for each --swap, in the same order.")

    if target:
        _drop_absent(table, target, geometry)
    people = [] if options.participant is None else [options.participant]
    for name in people:
        table.drop(table.labels(name) == "", f"{name} is missing")
    for name in (name for names in features.values() for name in names):
        table.drop(table.absent(name), f"{name} is missing")
    for name in predictors:
        table.drop(table.variable(name, name in coded).isna().to_numpy(), f"{name} is missing")
    variables = {name: table.variable(name, name in coded) for name in predictors}
    for name in (*people, *(n for n, values in variables.items() if values.dtype == "category")):
        table.note_doubtful_labels(name)

    def located(names: list[str]) -> np.ndarray:
        return _located(table, names, geometry)

    roles = (response if observed else [], target, start, *sources, *swaps)
    places = {tuple(names): located(names).reshape(len(table), -1) for names in roles if names}
    for index, axis in enumerate(axes):
        if axis.periodic and places:
            angles = {names[index]: values[:, index] for names, values in places.items()}
            units.check_period(angles, axis, (options.period, options.space) != (None, None))
    for names, name in zip(swaps, covariates, strict=False):
        lacking = np.isnan(table.numbers(name)) & ~np.isnan(places[tuple(names)]).any(1)
        table.refuse(name, lacking, f"is missing where {names[0]} is not.")
    corner = np.squeeze([axis.low for axis in axes] or 0)
    return Dataset(
        geometry=geometry,
        columns=response,
        row=table.index.to_numpy(),
        participant=table.labels(people[0]) if people else np.full(len(table), EVERYONE, object),
        response=np.full((len(table), *corner.shape), corner, float),
        rt=np.full(len(table), PLACEHOLDER_RT),
        target=located(target) if target else None,
        sources={names[0]: located(names) for names in sources},
        features={n: np.stack([table.numbers(c) for c in own], 1) for n, own in features.items()},
        swaps=np.stack([located(names) for names in swaps], 1) if swaps else None,
        swap_covariates=np.stack([table.numbers(n) for n in covariates], 1) if covariates else None,
        start=located(start) if start else None,
        window=window and (window[0] / second, window[1] / second),
        variables=pd.DataFrame(variables, pd.RangeIndex(len(table))),
        left_out=table.left_out,
        marked=table.marked,
        step=None,
        notes=table.notes,
    )
