"""What every table-level fit can tell: its trials, its conditions and its predictions."""

import abc
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray

from gsrjax import _checks
from gsrjax.deadlines import Windowed
from gsrjax.inference.maximum_likelihood import rows_of
from gsrjax.inference.parameters import Parameter
from gsrjax.interface import AbstractModel
from gsrjax.mixtures import Lapse, Mixture
from gsrjax.study import remarks
from gsrjax.study.conditions import Conditions, conditions_of, groups_of_trials
from gsrjax.study.dataset import Dataset
from gsrjax.study.options import Options
from gsrjax.study.specification import Specification
lazy from gsrjax.study.saving import save

FIXED = "fixed"
MAX_CONDITIONS = 24
_PREDICTED_TRIALS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class AbstractTableFit(abc.ABC):
    """Estimates for each participant, and predictions for each trial."""

    options: Options
    dataset: Dataset
    specification: Specification
    tables: ClassVar[tuple[str, ...]]
    """The names of the data frames that a report writes as files."""

    @cached_property
    @abc.abstractmethod
    def estimates(self) -> pd.DataFrame: ...

    @cached_property
    @abc.abstractmethod
    def fits(self) -> pd.DataFrame: ...

    @abc.abstractmethod
    def summary(self) -> pd.DataFrame: ...

    @property
    @abc.abstractmethod
    def headline(self) -> str: ...

    @abc.abstractmethod
    def _own_notes(self) -> Iterator[str]: ...

    @abc.abstractmethod
    def _scores(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """Each participant's `scores`."""

    @abc.abstractmethod
    def _draws(self, keys: np.ndarray, repeats: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """Each participant's `draws`, from one of `keys`."""

    @property
    def name(self) -> str:
        """The model in words."""
        if self.options.model == "race":
            return f"Race, {self.options.rule or 'absolute'} rule"
        if self.options.model == "scdm":
            return f"SCDM, {self.dataset.geometry.dim} accumulators"
        kind = {"cdm": "CDM", "gsr": "GSR", "projected": "Projected diffusion"}[self.options.model]
        return kind if kind == "CDM" else f"{kind}, {self.dataset.geometry.dim} dimensions"

    @property
    def _subject(self) -> str:
        people = f" from {len(self.rows)} participants" if len(self.rows) > 1 else ""
        return f"{self.name}: {len(self.dataset.rt):,} trials{people}"

    @property
    def left_out(self) -> dict[str, int]:
        """How many of the table's rows were not fitted, for each reason."""
        return self.dataset.left_out

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """Each participant's places among the fitted trials, in order of first appearance."""
        return rows_of(self.dataset.participant)

    def conditions(self, parameter: str) -> list[str]:
        """The names of a parameter's conditions, in order; one empty name if it has no formula."""
        found = self.cells_of.get(parameter)
        return [""] if found is None else found.personal_names.tolist()

    @cached_property
    def cells_of(self) -> dict[str, Conditions]:
        """The conditions of each parameter that has predictors."""
        return {
            name: conditions_of(design.formula, self.dataset.variables, self.rows)
            for name, design in self.specification.designs.items()
        }

    @cached_property
    def cells(self) -> list[tuple[str, np.ndarray]]:
        """The name and the trials of each crossing of the formulas' factors, or of each level."""
        factors = dict.fromkeys(f for each in self.cells_of.values() for f in each.factors)
        return groups_of_trials(self.dataset.variables, list(factors), MAX_CONDITIONS)

    @property
    def _fixed(self) -> dict[str, float]:
        """The parameters that are held at a value worth showing."""
        return {
            name: value
            for name, value in self.specification.parameters.items()
            if not isinstance(value, Parameter) and (name in (self.options.fix or {}) or value != 0)
        }

    def _in_order(self, parts: Iterable[Any]) -> Any:
        """Each participant's arrays, with trials first, joined in the order of the table."""
        order = np.argsort(np.concatenate(list(self.rows.values())))
        return jax.tree.map(lambda *values: np.concatenate(values)[order], *parts)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Each trial's log likelihood, and the probability that it was a lapse."""
        log_likelihood, lapse = self._in_order(self._scores())
        columns = {"log_likelihood": log_likelihood, "lapse_probability": lapse}
        return pd.DataFrame({"participant": self.dataset.participant, **columns}, self.dataset.row)

    def predict(self, repeats: int = 1, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Simulate every trial `repeats` times, with its participant's parameters.

        Those are the estimates, or in a Bayesian fit another draw for each repeat.

        Returns
        -------
        response, rt
            Shaped ``(trials, repeats)``, with a last axis of 2 for responses on a surface.
            Responses are in the table's units (an index on a finite set), times in seconds.
        """
        keys = np.random.SeedSequence(seed).generate_state(2 * len(self.rows)).reshape(-1, 2)
        repeats = _checks.count("repeats", repeats, 1, 10**6)
        response, rt = self._in_order(self._draws(keys, repeats))
        observed = self.dataset.response.reshape(len(rt), -1)
        if np.ndim(self.specification.origin):
            response = response + np.asarray(self.specification.origin)[:, None]
        parts = response.reshape(*rt.shape, -1)
        for index, axis in enumerate(self.dataset.axes):
            if axis.periodic:  # as the table has them: from 0, or around 0
                low = 0 if np.nanmin(observed[:, index]) >= 0 else axis.low
                parts[..., index] = (parts[..., index] - low) % axis.span + low
        return parts.reshape(response.shape), rt

    @cached_property
    def predictions(self) -> tuple[np.ndarray, np.ndarray]:
        """The result of `predict` that plots use: about 100,000 trials."""
        doublings = max(round(math.log2(_PREDICTED_TRIALS / len(self.dataset.rt))), 0)
        return self.predict(2**doublings)  # so that tables of a like size share a compilation

    @cached_property
    def notes(self) -> list[str]:
        """What a reader of the estimates should know, in plain words."""
        return [*remarks.on_the_data(self.dataset, self.specification), *self._own_notes()]

    def _on_lapses(self) -> Iterator[str]:
        if "max_rt" in self.specification.covariates:
            lapses = int((self.trials.lapse_probability > 0.5).sum())
            yield f"Trials that look like lapses: {lapses:,} of {len(self.trials):,}."

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the fit, with the trials that it saw, for `gsrjax.load`."""
        return save(self, path)

    def __repr__(self) -> str:
        table = self.summary().to_string(
            index=False, float_format="{:.3f}".format, na_rep="", max_rows=60
        )
        return "\n".join([self.headline, table, *self.notes])


def scores(model: AbstractModel, response: Array, rt: Array) -> tuple[Array, Array]:
    """Each trial's log likelihood, and its probability of being a lapse."""
    each = model.log_prob(response, rt)
    inner = model.model if isinstance(model, Windowed) else model
    if not isinstance(inner, Mixture) or not isinstance(inner.components[-1], Lapse):
        return each, jnp.zeros_like(each)
    whole = each if inner is model else inner.log_prob(response, rt)
    lapse = inner.weights[..., -1] * jnp.exp(inner.components[-1].log_prob(response, rt) - whole)
    return each, jnp.where(rt < model.high, lapse, 0) if isinstance(model, Windowed) else lapse


def draws(
    model: AbstractModel, response: Array, rt: Array, key: PRNGKeyArray, repeats: int
) -> tuple[Array, Array]:
    """Simulated responses and times, shaped ``(trials, repeats)``."""
    trials = model.sample(key, (repeats,) if model.batch_shape else (repeats, len(rt)))
    return jnp.swapaxes(trials.response, 0, 1), trials.rt.T
