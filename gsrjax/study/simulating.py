"""Simulating a table of trials from the model that `gsrjax.fit` would fit to it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from gsrjax.inference.parameters import Parameter
from gsrjax.spaces.axes import Segment
from gsrjax.study import dataset as datasets
from gsrjax.study import designs, units
from gsrjax.study import geometry as geometries
from gsrjax.study.alternatives import listed
from gsrjax.study.cells import folded, to_numbers
from gsrjax.study.dataset import Dataset
from gsrjax.study.errors import InputError, listing
from gsrjax.study.fitting import formulas_of, options_of
from gsrjax.study.formulas import Formula
from gsrjax.study.options import Options
from gsrjax.study.reading import Data
from gsrjax.study.specification import Specification, specify
from gsrjax.study.table import Table, as_list

_DECIMALS = 9


def simulate(
    design: Data | int,
    parameters: Mapping[str, Any] | None = None,
    *,
    repeats: int = 1,
    draw: str | Sequence[str] = (),
    **keywords: Any,
) -> pd.DataFrame:
    """Simulate a table of trials, which `gsrjax.fit` can fit with the same keywords.

    Parameters
    ----------
    design
        A number of trials, whose target and other stimuli are then drawn uniformly. Or a table,
        as `gsrjax.fit` takes, with a row for each trial's stimuli, conditions and participant.
    parameters
        A value for each parameter that a fit would estimate, and for any other that should be on.
        `lapse` is 0 unless given. A value is a number on the natural scale, or the name of a
        column of such numbers. For a parameter with a formula it may be a list of coefficients,
        on the link's scale.
    repeats
        How many trials each row of the design stands for.
    draw
        Columns of stimuli to draw uniformly, rather than read from the design.
    **keywords
        Those of `gsrjax.fit` that describe the model, and `seed`. `response` and `rt` name the
        new columns; by default ``response`` (``x`` and ``y`` on a surface) and ``rt``.

    Returns
    -------
    pandas.DataFrame
        The design's columns and the new ones, which are empty where a trial never ended.
        ``attrs["notes"]`` counts such trials, and any rows left out.

    Examples
    --------
    >>> values = {"drift": 2.0, "threshold": 1.5, "ndt": 0.3}
    >>> trials = gj.simulate(500, values, model="cdm", period=360, target="hue")
    """
    options = options_with_columns(keywords)
    columns = listed(options.response)
    formulas = formulas_of(options)
    if twice := set(parameters or {}) & set(options.fix or {}):
        raise InputError(f"{listing(sorted(twice))} may be set or fixed, but not both.")
    given = {"lapse": 0, **(options.fix or {}), **(parameters or {})}
    second = units.per_second(options.rt_unit)
    with jax.enable_x64(True):
        geometry = geometries.from_options(options, columns)
        table, notes = designs.lay_out(design, options, geometry, repeats, draw)
        dataset = datasets.planned(table, options, formulas, columns, second)
        for reason, count in dataset.left_out.items():
            raise InputError(
                f"In {count // repeats:,} of the design's rows, {reason}. Fill it in, or pick "
                "rows with --where."
            )
        if len(dataset.axes) == 1 and isinstance(dataset.axes[0], Segment):
            dataset = dataclasses.replace(dataset, step=options.resolution)
        values = {name: _value(name, value, table) for name, value in given.items()}
        response, rt = _outcomes(dataset, options, formulas, values)

    new = _response_columns(dataset, response) | {options.rt: (rt * second).round(_DECIMALS)}
    if len({folded(name) for name in new}) <= len(columns):
        raise InputError("The response and the time each need a column of their own.")
    old = [table.column(name) for name in new if name in table]
    if used := [name for name in old if name in table.columns_read]:
        raise InputError(f"{used[0]!r} is part of the design. Give another --response or --rt.")
    trials = table.source.frame.drop(columns=old).reset_index(drop=True).assign(**new)
    notes += [note for note in dataset.notes if note not in notes]
    notes += [f"Replaced the design's {listing(old)}."] if old else []
    if unfinished := int(np.isnan(rt).sum()):
        notes.append(f"With no response in time, and so left empty: {unfinished:,} of the trials.")
    trials.attrs["notes"] = notes
    return trials


def options_with_columns(keywords: dict[str, Any]) -> Options:
    options = options_of({"model": None, "response": "response", "rt": "rt"} | keywords)
    axes = len(as_list(options.period)) + np.size(as_list(options.range)) // 2
    if "response" not in keywords and max(axes, len(getattr(options.space, "axes", ()))) == 2:
        return dataclasses.replace(options, response="x,y")
    return options


def _value(name: str, value: Any, table: Table) -> np.ndarray | list[float]:
    """A column's numbers as an array, or else a list of the numbers given."""
    try:
        numbers = to_numbers(value.split(",")) if isinstance(value, str) else as_list(value)
        numbers = np.array(numbers, float, ndmin=1)
    except TypeError, ValueError:
        numbers = np.array([np.nan])
    if numbers.ndim == 1 and numbers.size and np.isfinite(numbers).all():
        return numbers.tolist()
    if not isinstance(value, str) or value not in table:
        raise InputError(f"{name} must be a number, or a column of the design; got {value!r}.")
    column = table.numbers(value)
    table.refuse(value, np.isnan(column), f"leaves {name} with no value.")
    return column


def _outcomes(
    dataset: Dataset, options: Options, formulas: list[Formula], values: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's response and time in seconds; NaN if there is none."""
    if not np.array_equal(values["lapse"], [0]):
        # A fit spreads lapses up to the participant's slowest time, so find that first.
        attentive = {n: value for n, value in values.items() if n not in ("lapse", "timeout")}
        others = [formula for formula in formulas if formula.parameter not in ("lapse", "timeout")]
        rt = _outcomes(dataset, options, others, attentive | {"lapse": [0.0]})[1]
        slowest = dataset.window[1] if dataset.window else np.nanmax(rt)
        dataset = dataclasses.replace(dataset, rt=np.nan_to_num(rt, nan=slowest))
    # To `specify`, a single number is a fixed value, and all else is freed by a formula. The
    # threshold stays free, since a specification must have something to estimate.
    modelled = {formula.parameter for formula in formulas}
    fixed = {
        name: value[0]
        for name, value in values.items()
        if isinstance(value, list) and len(value) == 1 and name not in (*modelled, "threshold")
    }
    if fixed.get("ndt", 0) >= datasets.PLACEHOLDER_RT:
        raise InputError(
            f"ndt is {fixed['ndt']:g}, which looks like milliseconds. Parameters are in seconds."
        )
    freed = [Formula(f"{name} ~ 1") for name in values if name not in (*fixed, *modelled)]
    specification = specify(dataset, dataclasses.replace(options, fix=fixed), formulas + freed)
    free = [name for name, own in specification.parameters.items() if isinstance(own, Parameter)]
    if lacking := [name for name in free if name not in values]:
        raise InputError(f"Give a value for {listing(lacking)}, as in --set {lacking[0]}=VALUE.")
    natural = {name: _natural(name, values[name], specification) for name in free}
    model = specification.build(
        **specification.parameters | specification.constants | natural | specification.covariates
    )
    trials = model.sample(
        jax.random.key(options.seed), () if model.batch_shape else len(dataset.rt)
    )
    finished, response = np.asarray(trials.finished), np.asarray(trials.response, float)
    response = np.where(finished, (response + specification.origin).T, np.nan).T
    return response, np.where(finished, trials.rt, np.nan)


def _natural(name: str, value: np.ndarray | list[float], specification: Specification) -> Any:
    """A parameter on its natural scale: one number, or one a trial."""
    design = specification.designs.get(name)
    if isinstance(value, np.ndarray):
        return value
    if design is None:
        if len(value) > 1:
            raise InputError(f"{name} has no formula, so it takes one number, such as 1.5.")
        return value[0]
    if len(value) != len(design.names):
        raise InputError(
            f"{name} has a formula, so it takes a column, or a coefficient on its link's scale for "
            f"each of: {listing(design.names)}."
        )
    return specification.parameters[name].resolved_link.natural(design.matrix @ value)


def _response_columns(dataset: Dataset, response: np.ndarray) -> dict[str, Any]:
    """Responses as a table has them: by name, or in the units and the turn of the target."""
    names, alternatives = dataset.columns, dataset.alternatives
    if len(names) == len(alternatives):
        return {name: (response == index).astype(int) for index, name in enumerate(names)}
    if alternatives:
        return {names[0]: pd.Series(response).map(dict(enumerate(alternatives)))}
    columns = {}
    for index, (name, axis) in enumerate(zip(names, dataset.axes, strict=True)):
        values = response.reshape(len(response), -1)[:, index].round(_DECIMALS)
        if axis.periodic:
            targets = None if dataset.target is None else dataset.target.reshape(len(values), -1)
            low = 0 if targets is not None and targets[:, index].min() >= 0 else axis.low
            columns[name] = ((values - low) % axis.span + low).round(_DECIMALS)
        else:
            columns[name] = values.clip(axis.low, axis.high)
    return columns
