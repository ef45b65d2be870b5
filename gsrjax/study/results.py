"""The result of a table-level fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray

from gsrjax import _checks
from gsrjax.deadlines import Windowed
from gsrjax.inference.parameters import Parameter
from gsrjax.inference.results import (
    AT_BOUND,
    UNINFORMED,
    Estimate,
    MaximumLikelihoodFit,
    Simulation,
)
from gsrjax.interface import AbstractModel
from gsrjax.mixtures import Lapse, Mixture
from gsrjax.study import remarks
from gsrjax.study.dataset import Dataset
from gsrjax.study.errors import listing
from gsrjax.study.options import Options
from gsrjax.study.specification import Specification
from gsrjax.study.table import label

FIXED = "fixed"
_PREDICTED_TRIALS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class TableFit:
    """Estimates for each participant, and predictions for each trial."""

    options: Options
    dataset: Dataset
    specification: Specification
    participants: dict[str, MaximumLikelihoodFit]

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
    def left_out(self) -> dict[str, int]:
        """How many of the table's rows were not fitted, for each reason."""
        return self.dataset.left_out

    @cached_property
    def fits(self) -> pd.DataFrame:
        """One row a participant. Likelihoods are per second and per unit of the response."""
        columns = ["trials", "log_likelihood", "aic", "bic", "converged"]
        rows = [[who, *(getattr(f, c) for c in columns)] for who, f in self.participants.items()]
        return pd.DataFrame(rows, columns=["participant", *columns])

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each parameter on its natural scale, for each participant and condition.

        `lower` and `upper` are a 95% interval. `flag` is empty, ``fixed``, ``at bound`` or
        ``uninformed``. With a simulated likelihood, `simulation_error` is its part of `std_error`.
        """
        conditions = {name: self._conditions(name) for name in self.specification.designs}
        rows = []
        for who, fit in self.participants.items():
            for name, parameter in self.specification.parameters.items():
                if name in conditions:
                    labels, design, met = conditions[name]
                    own = design[met[who]]
                    parts = *fit.estimate(name, own), fit.simulation_share(name, own)
                    found = zip(labels[met[who]], *parts, strict=True)
                    rows += [(who, name, *row) for row in found]
                elif isinstance(parameter, Parameter):
                    rows.append((who, name, "", *fit.estimate(name), fit.simulation_share(name)))
                elif name in (self.options.fix or {}) or parameter != 0:
                    rows.append((who, name, "", parameter, np.nan, np.nan, np.nan, FIXED, np.nan))
        names = ["participant", "parameter", "condition", *Estimate._fields, "share"]
        table = pd.DataFrame(rows, columns=names)
        share = table.pop("share")
        if self._simulations:
            table.insert(5, "simulation_error", share * table.std_error)
        return table

    @property
    def _simulations(self) -> dict[str, Simulation]:
        return {who: f.simulation for who, f in self.participants.items() if f.simulation}

    def conditions(self, parameter: str) -> list[str]:
        """The names of a parameter's conditions, in order; one empty name if it has no formula."""
        if parameter not in self.specification.designs:
            return [""]
        return self._conditions(parameter)[0].tolist()

    def _conditions(self, name: str) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """A parameter's conditions: their names, their rows of the design, and who met which."""
        design, variables = self.specification.designs[name], self.dataset.variables
        factors = design.formula.factors(variables)
        rows = design.conditions(variables, factors)
        cell = cell_numbers(variables, factors)
        met = {who: np.unique(cell[own]) for who, own in self._rows.items()}
        return (
            np.array(condition_names(rows[design.formula.columns], factors)),
            design.at(rows),
            met,
        )

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """The coefficients of each formula, on the parameter's link scale."""
        rows = [
            (who, name, *row)
            for who, fit in self.participants.items()
            for name, design in self.specification.designs.items()
            for row in zip(design.names, *fit.coefficients(name), strict=True)
        ]
        return pd.DataFrame(rows, columns=["participant", "parameter", "term", *Estimate._fields])

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        participant = pd.Series(self.dataset.participant)
        return participant.groupby(participant, sort=False).indices  # type: ignore[return-value]

    def _for_trials(self, function: Any, *per_participant: Any) -> Any:
        """`MaximumLikelihoodFit.for_trials` for everybody, in the order of the table."""
        parts = [
            fit.for_trials(function, *own)
            for fit, *own in zip(self.participants.values(), *per_participant, strict=True)
        ]
        order = np.argsort(np.concatenate([self._rows[who] for who in self.participants]))
        return jax.tree.map(lambda *values: np.concatenate(values)[order], *parts)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Each trial's log likelihood, and the probability that it was a lapse."""
        log_likelihood, lapse = self._for_trials(_scores)
        columns = {"log_likelihood": log_likelihood, "lapse_probability": lapse}
        return pd.DataFrame({"participant": self.dataset.participant, **columns}, self.dataset.row)

    def predict(self, repeats: int = 1, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Simulate every trial `repeats` times at its participant's estimates.

        Returns
        -------
        response, rt
            Shaped ``(trials, repeats)``, with a last axis of 2 for responses on a surface.
            Responses are in the table's units (an index on a finite set), times in seconds.
        """
        people = len(self.participants)
        keys = np.random.SeedSequence(seed).generate_state(2 * people).reshape(people, 2)
        repeats = _checks.count("repeats", repeats, 1, 10**6)
        response, rt = self._for_trials(_draws, keys, [repeats] * people)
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
        return self.predict(-(-_PREDICTED_TRIALS // len(self.dataset.rt)))

    @cached_property
    def notes(self) -> list[str]:
        """What a reader of the estimates should know, in plain words."""
        return list(self._notes())

    def _notes(self) -> Iterator[str]:
        yield from remarks.on_the_data(self.dataset, self.specification)
        if failed := [who for who, fit in self.participants.items() if not fit.converged]:
            yield f"NOT CONVERGED, so do not trust these estimates: {listing(failed)}."
        if simulations := self._simulations:
            error = np.linalg.norm([each.log_likelihood_error for each in simulations.values()])
            yield (
                f"The likelihood is simulated, with an error of about {error:.1f} in its log. "
                "Standard errors include the simulation's."
            )
            for fault in dict.fromkeys(each.fault for each in simulations.values() if each.fault):
                people = listing([who for who, each in simulations.items() if each.fault == fault])
                yield f"NOT RELIABLE, because {fault}: {people}."
        if "max_rt" in self.specification.covariates:
            lapses = int((self.trials.lapse_probability > 0.5).sum())
            yield f"Trials that look like lapses: {lapses:,} of {len(self.trials):,}."
        meanings = {AT_BOUND: "is at a bound of its range", UNINFORMED: "is left open by the data"}
        for (name, flag), rows in self.estimates.groupby(["parameter", "flag"], sort=False):
            if flag in meanings:
                people = listing(rows.participant.unique(), 12)
                whose = "" if self.options.participant is None else f" for: {people}"
                yield f"{name} {meanings[str(flag)]}{whose}."

    def summary(self) -> pd.DataFrame:
        """Each estimate, or with several participants its median and range across them."""
        estimates = self.estimates
        if len(self.participants) == 1:
            return estimates.drop(columns="participant")
        groups = estimates.groupby(["parameter", "condition"], sort=False).estimate
        summary = groups.agg(median="median", least="min", most="max", participants="size")
        order = [(p, c) for p in estimates.parameter.unique() for c in self.conditions(p)]
        return summary.loc[order].reset_index()

    @property
    def headline(self) -> str:
        """The model, the data and the fit in one line."""
        totals, count = self.fits.drop(columns="participant").sum(), len(self.fits)
        people = f" from {count} participants" if count > 1 else ""
        return (
            f"{self.name}: {int(totals.trials):,} trials{people}, "
            f"log likelihood {totals.log_likelihood:.2f}, AIC {totals.aic:.1f}"
        )

    def __repr__(self) -> str:
        table = self.summary().to_string(
            index=False, float_format="{:.3f}".format, na_rep="", max_rows=60
        )
        return "\n".join([self.headline, table, *self.notes])


def cell_numbers(variables: pd.DataFrame, factors: list[str]) -> np.ndarray:
    """Each trial's condition, numbered in the order of the factors' sorted levels."""
    if not factors:
        return np.zeros(len(variables), int)
    return variables.groupby(factors, observed=True).ngroup().to_numpy()


def condition_names(rows: pd.DataFrame, factors: list[str]) -> list[str]:
    """Such as ``"isSpeed=0, load=3.2 (mean)"``, for each of `rows`."""
    return [
        ", ".join(
            f"{c}={label(v)}" if c in factors else f"{c}={v:.4g} (mean)" for c, v in row.items()
        )
        for row in rows.to_dict("records")
    ]


def _scores(model: AbstractModel, response: Array, rt: Array) -> tuple[Array, Array]:
    each = model.log_prob(response, rt)
    inner = model.model if isinstance(model, Windowed) else model
    if not isinstance(inner, Mixture) or not isinstance(inner.components[-1], Lapse):
        return each, jnp.zeros_like(each)
    whole = each if inner is model else inner.log_prob(response, rt)
    lapse = inner.weights[..., -1] * jnp.exp(inner.components[-1].log_prob(response, rt) - whole)
    return each, jnp.where(rt < model.high, lapse, 0) if isinstance(model, Windowed) else lapse


def _draws(
    model: AbstractModel, response: Array, rt: Array, key: PRNGKeyArray, repeats: int
) -> tuple[Array, Array]:
    trials = model.sample(key, (repeats,) if model.batch_shape else (repeats, len(rt)))
    return jnp.swapaxes(trials.response, 0, 1), trials.rt.T
