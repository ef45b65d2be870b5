"""Observed trials beside the model's predictions for them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gsrjax.inference.parameters import Parameter
from gsrjax.study.base import AbstractTableFit
from gsrjax.study.cells import label
from gsrjax.study.errors import InputError, suggestion
from gsrjax.study.table import as_list

Where = Mapping[str, Any] | np.ndarray | None
Predictions = tuple[np.ndarray, np.ndarray] | None


class Pair(NamedTuple):
    """One quantity for the observed trials, and for each one's simulated repeats."""

    observed: np.ndarray
    predicted: np.ndarray

    def of(self, rows: np.ndarray) -> Pair:
        return Pair(self.observed[rows], self.predicted[rows])


def select(fit: AbstractTableFit, where: Where, participant: Any) -> np.ndarray:
    """Which trials have the participant and the values of formula columns that are asked for."""
    dataset = fit.dataset
    if isinstance(where, np.ndarray):
        chosen, where = where.astype(bool), None
    else:
        chosen = np.ones(len(dataset.rt), bool)
    for name, wanted in (where or {}).items():
        if name not in dataset.variables:
            raise InputError(f"No formula uses {name!r}. {suggestion(name, dataset.variables)}")
        labels = dataset.variables[name].map(label)
        chosen = chosen & labels.isin([label(value) for value in as_list(wanted)]).to_numpy()
    if participant is not None:
        chosen = chosen & np.isin(dataset.participant, [label(p) for p in as_list(participant)])
    if not chosen.any():
        raise InputError("No fitted trial matches that participant and those values.")
    return chosen


def times(fit: AbstractTableFit, predictions: Predictions = None) -> Pair:
    observed = np.where(fit.dataset.answered, fit.dataset.rt, np.inf)
    return Pair(observed, (predictions or fit.predictions)[1])


def responses(fit: AbstractTableFit, predictions: Predictions = None) -> Pair:
    drawn, rt = predictions or fit.predictions
    return Pair(fit.dataset.response, np.where(np.isfinite(rt.T), drawn.T, np.nan).T)


def from_target(fit: AbstractTableFit, places: np.ndarray) -> np.ndarray:
    """`places`, with trials first, less each trial's target; the short way round on a ring."""
    dataset = fit.dataset
    rank = max(len(dataset.axes), 1)
    target = np.zeros_like(dataset.response) if dataset.target is None else dataset.target
    offsets = places.reshape(len(target), -1, rank) - target.reshape(-1, 1, rank)
    for index, axis in enumerate(dataset.axes):
        if axis.periodic:
            offsets[..., index] = (offsets[..., index] - axis.low) % axis.span + axis.low
    return offsets.reshape(places.shape)


def errors(fit: AbstractTableFit, predictions: Predictions = None) -> Pair:
    return Pair(*(from_target(fit, places) for places in responses(fit, predictions)))


def error_sizes(fit: AbstractTableFit, predictions: Predictions = None) -> Pair:
    """The distance from the target; on a finite set, 1 for any error."""
    dataset, signed = fit.dataset, errors(fit, predictions)
    if not dataset.axes:
        return Pair(*(np.sign(np.abs(values)) for values in signed))
    if len(dataset.axes) == 1:
        return Pair(*(np.abs(values) for values in signed))
    spans = [axis.span / dataset.axes[0].span if _mixed(fit) else 1 for axis in dataset.axes]
    return Pair(*(np.linalg.norm(values / spans, axis=-1) for values in signed))


def _mixed(fit: AbstractTableFit) -> bool:
    """Whether the axes may be in different units."""
    return any(axis.periodic for axis in fit.dataset.axes)


def has_target(fit: AbstractTableFit) -> bool:
    """Whether errors are known, rather than responses alone."""
    return bool(fit.specification.build.aims) and not any(
        isinstance(fit.specification.parameters.get(name), Parameter)
        for name in fit.specification.build.aims
    )
