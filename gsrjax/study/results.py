"""The result of a table-level fit by maximum likelihood."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gsrjax.inference.parameters import Parameter
from gsrjax.inference.results import (
    AT_BOUND,
    UNINFORMED,
    Estimate,
    MaximumLikelihoodFit,
    Simulation,
)
from gsrjax.study import base
from gsrjax.study.base import FIXED, AbstractTableFit
from gsrjax.study.errors import listing


@dataclass(frozen=True, eq=False, repr=False)
class TableFit(AbstractTableFit):
    """Each participant's own maximum-likelihood estimates, and predictions for each trial."""

    participants: dict[str, MaximumLikelihoodFit]
    tables = ("estimates", "coefficients", "fits")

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
        designs = {
            name: np.split(self.specification.designs[name].at(own.personal_rows), len(self.rows))
            for name, own in self.cells_of.items()
        }
        rows = []
        for person, (who, fit) in enumerate(self.participants.items()):
            for name, parameter in self.specification.parameters.items():
                if name in designs:
                    labels, met = self.cells_of[name].personal_names, self.cells_of[name].met
                    own = designs[name][person][met[who]]
                    parts = *fit.estimate(name, own), fit.simulation_share(name, own)
                    found = zip(labels[met[who]], *parts, strict=True)
                    rows += [(who, name, *row) for row in found]
                elif isinstance(parameter, Parameter):
                    rows.append((who, name, "", *fit.estimate(name), fit.simulation_share(name)))
                elif name in self._fixed:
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

    def _scores(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        return [fit.for_trials(base.scores, grouped=True) for fit in self.participants.values()]

    def _draws(self, keys: np.ndarray, repeats: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        fits = zip(self.participants.values(), keys, strict=True)
        return [fit.for_trials(base.draws, key, repeats) for fit, key in fits]

    def _own_notes(self) -> Iterator[str]:
        if any(formula.grouped_by for formula in self.specification.formulas):
            yield "Each participant is fitted apart. To pool them, give --method nuts."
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
        yield from self._on_lapses()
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
        totals = self.fits[["log_likelihood", "aic"]].sum()
        return f"{self._subject}, log likelihood {totals.log_likelihood:.2f}, AIC {totals.aic:.1f}"
