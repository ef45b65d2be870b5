"""The result of a hierarchical Bayesian fit to a table."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import arviz_base
import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, PRNGKeyArray

from gsrjax import _progress
from gsrjax.inference import stand_in
from gsrjax.inference.bayes.evaluation import over_draws
from gsrjax.inference.bayes.sampling import Sample
from gsrjax.inference.problem import Problem
from gsrjax.inference.results import UNINFORMED
from gsrjax.interface import AbstractModel
from gsrjax.study import base, contrasts, diagnostics
from gsrjax.study.base import FIXED, AbstractTableFit
from gsrjax.study.errors import InputError, listing, suggestion
from gsrjax.study.layout import Layout
from gsrjax.study.quantities import Quantities, as_dataset, quantities_of

_THINNED = 100  # draws behind a mean for each trial
_METHODS = {"nuts": "by NUTS", "vi": "by variational inference", "prior": "the prior alone"}


@dataclass(frozen=True, eq=False, repr=False)
class BayesianFit(AbstractTableFit):
    """Draws of the group's and each participant's parameters.

    In its tables, `estimate` is the posterior mean, `std_error` the posterior standard deviation,
    and `lower` and `upper` the central 95% interval.
    """

    layout: Layout
    sample: Sample
    tables = ("group", "contrasts", "estimates", "coefficients", "fits", "priors")

    @property
    def participants(self) -> list[str]:
        return list(self.rows)

    @property
    def priors(self) -> pd.DataFrame:
        """Every prior, under the name that replaces it, with the 95% range that it implies."""
        return self.layout.priors

    @cached_property
    def quantities(self) -> dict[str, Quantities]:
        """Each free parameter's draws, as labelled arrays."""
        return quantities_of(self.layout, self.sample.latent, self.cells_of, self.participants)

    def _table(self, kind: str) -> pd.DataFrame:
        chained = self.options.method == "nuts"
        parts = {
            name: diagnostics.summarised(getattr(own, kind), chained)
            for name, own in self.quantities.items()
            if getattr(own, kind).size
        }
        if not parts:
            return pd.DataFrame()
        return pd.concat(parts, names=["parameter"]).reset_index(0).reset_index(drop=True)

    def _with_fixed(self, table: pd.DataFrame, **more: Any) -> pd.DataFrame:
        rows = [
            pd.DataFrame(
                {**more, "parameter": [name] * len(next(iter(more.values()), [0]))}
            ).assign(condition="", estimate=float(value), flag=FIXED)
            for name, value in self._fixed.items()
        ]
        return pd.concat([table, *rows], ignore_index=True)

    @cached_property
    def group(self) -> pd.DataFrame:
        """Each parameter for a typical participant, on its natural scale, in each condition.

        `flag` is ``uninformed`` where the data removed under half of the prior's variance.
        """
        learned = np.concatenate([own.learned for own in self.quantities.values()])
        vague = (learned < 0.5) & (self.options.method != "prior")
        return self._with_fixed(self._table("group").assign(flag=np.where(vague, UNINFORMED, "")))

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each parameter on its natural scale, for each participant and condition that they met."""
        table = self._table("personal")
        table.insert(0, "participant", table.pop("participant"))
        table.insert(7, "flag", "")
        met = [
            name not in self.cells_of or index in self.cells_of[name].met[who]
            for name in self.quantities
            for who in self.rows
            for index in range(len(self.conditions(name)))
        ]
        table = self._with_fixed(table[met], participant=self.participants)
        place = table.participant.map({who: index for index, who in enumerate(self.rows)})
        return table.iloc[np.argsort(place, kind="stable")].reset_index(drop=True)

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """On the link's scale: the common coefficients, and each effect's ``sd`` across people."""
        parts = [
            self._table(field).rename(columns={axis: "term"}).assign(kind=kind)
            for field, axis, kind in (
                ("coefficients", "term", "common"),
                ("sd", "effect", "sd"),
                ("correlation", "pair", "correlation"),
            )
        ]
        table = pd.concat([part for part in parts if len(part)], ignore_index=True)
        table.insert(1, "kind", table.pop("kind"))
        place = table.parameter.map(list(self.quantities).index)
        return table.iloc[np.argsort(place, kind="stable")].reset_index(drop=True)

    def differences(self, parameter: str, by: str | None = None) -> xr.DataArray:
        """Draws of a typical participant's difference between each two conditions.

        With `by`, they are between the levels of that column. Both levels are then averaged over
        the same values of the other factors: those at which the design tells them apart.
        """
        compared = [name for name, own in self.cells_of.items() if own.factors]
        if parameter not in compared:
            hint = suggestion(parameter, compared) if compared else "Give one, as in C(condition)."
            raise InputError(f"{parameter!r} has no formula with conditions. {hint}")
        factors = self.cells_of[parameter].factors
        if by is not None and by not in factors:
            raise InputError(f"{by!r} is not a condition of {parameter}. {suggestion(by, factors)}")
        apart = self._differences(parameter, by)
        if not apart.size:
            raise InputError(
                f"The formula of {parameter} has no common effect of {by or listing(factors)} "
                "that these trials can tell from its other terms."
            )
        return apart

    def _differences(self, parameter: str, by: str | None) -> xr.DataArray:
        own = self.layout.effects[parameter], self.cells_of[parameter], self.quantities[parameter]
        return contrasts.differences(*own, by)

    def contrast(self, parameter: str, by: str | None = None) -> pd.DataFrame:
        """The `differences` summarised, with the probability that each is above 0."""
        return contrasts.summarised(parameter, self.differences(parameter, by))

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """The `contrast` of each parameter by each of its factors that has up to 12 levels."""
        parts = [
            contrasts.summarised(name, apart)
            for name, own in self.cells_of.items()
            for factor in own.factors
            if own.rows[factor].nunique() <= 12 and (apart := self._differences(name, factor)).size
        ]
        empty = pd.DataFrame(columns=["parameter", "contrast", "estimate"])
        return pd.concat(parts, ignore_index=True) if parts else empty

    @cached_property
    def _vectors(self) -> np.ndarray:
        """Shaped ``(participants, draws of all chains, vector)``."""
        latent = self.sample.latent
        vectors = self.layout.hierarchy.vectors(latent.coefficients, latent.effects)
        return np.concatenate(vectors).swapaxes(0, 1)

    @cached_property
    def _scoring(self) -> list[Problem]:
        """Each person's problem, with the banks that the sampler used, if any."""
        if self.options.method == "prior":
            raise InputError("A prior has no likelihoods. Fit with --method nuts.")
        problems, banks = list(self.layout.problems.values()), self.sample.banks
        with jax.enable_x64(True):
            return problems if banks is None else banks.behind(problems)

    def _over_thinned(self, function: Any) -> Iterator[tuple[Problem, Any]]:
        some = np.linspace(0, self._vectors.shape[1] - 1, _THINNED).astype(int)
        for problem, vectors in zip(self._scoring, self._vectors, strict=True):
            yield problem, over_draws(function, problem, vectors[some])

    def _scores(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        for problem, (each, lapse) in self._over_thinned(base.scores):
            yield each.mean(0)[: problem.trials], lapse.mean(0)[: problem.trials]

    def _draws(self, keys: np.ndarray, repeats: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        count = self._vectors.shape[1]
        picked = np.resize(np.random.default_rng(keys[0]).permutation(count), repeats)
        for problem, vectors, key in zip(
            self.layout.problems.values(), self._vectors, keys, strict=True
        ):
            own = np.random.default_rng(key).integers(2**32, size=(repeats, 2), dtype=np.uint32)
            drawn = over_draws(_one_repeat, problem, vectors[picked], own)
            yield tuple(values.swapaxes(0, 1)[: problem.trials] for values in drawn)  # type: ignore[misc]

    def _pointwise(self, name: str) -> Iterator[np.ndarray]:
        """Each person's log likelihoods, shaped ``(chains, draws, trials)``."""
        pairs = list(zip(self._scoring, self._vectors, strict=True))
        for problem, vectors in _progress.bar(name, "participant", self.options.progress, pairs):
            each = over_draws(base.scores, problem, vectors)[0][:, : problem.trials]
            yield each.reshape(*self.sample.latent.coefficients.shape[:2], -1)

    @cached_property
    def loo(self) -> pd.DataFrame:
        """Each trial's leave-one-out log density, by Pareto-smoothed importance sampling."""
        found = self._in_order(map(diagnostics.leave_one_out, self._pointwise("Leaving one out")))
        table = pd.DataFrame(found, self.dataset.row, ["elpd_loo", "pareto_k", "p_loo"])
        table.insert(0, "participant", self.dataset.participant)
        return table

    @cached_property
    def datatree(self) -> xr.DataTree:
        """The draws for ArviZ, with the sampler's record, the trials and their log likelihoods."""
        drawn, dataset = as_dataset(self.quantities), self.dataset
        on_trials = {"trial": np.arange(len(dataset.rt))}
        about = {
            "row": ("trial", dataset.row),
            "participant": ("trial", dataset.participant.astype(str)),
        }
        axes = ("trial", "response_column")[: dataset.response.ndim]
        observed = {"response": (axes, dataset.response), "rt": ("trial", dataset.rt)}
        groups = {
            "prior" if self.options.method == "prior" else "posterior": drawn,
            "observed_data": xr.Dataset(observed, on_trials),
            "constant_data": xr.Dataset(about, on_trials),
        }
        if self.options.method != "prior":
            each = self._in_order(part.T.astype(np.float32) for part in self._pointwise("Scoring"))
            counted = {"chain": drawn.chain, "draw": drawn.draw}
            groups["log_likelihood"] = xr.DataArray(each.T, counted | on_trials).to_dataset(
                name="trials"
            )
            groups["sample_stats"] = arviz_base.dict_to_dataset(self.sample.statistics)
        return xr.DataTree.from_dict(groups)

    @cached_property
    def _mixing(self) -> pd.DataFrame:
        table = pd.concat([self.estimates, self.group, self.coefficients])
        return table[table.flag != FIXED]

    @cached_property
    def faults(self) -> list[str]:
        """Why the draws are not to be trusted, in plain words; empty if they are."""
        found: list[str] = []
        if self.options.method == "nuts":
            found += diagnostics.chain_faults(self.sample.statistics, self._mixing)
        if self.options.method == "vi":
            found += diagnostics.approximation_faults(self.sample.statistics["log_weight"])
        if self.sample.banks is not None:
            strains = (strain for _, strain in self._over_thinned(_strain))
            if far := [w for w, s in zip(self.rows, strains, strict=True) if (s > 1).mean() > 0.05]:
                found.append(
                    "NOT RELIABLE, because the posterior is wider than one simulation can cover, "
                    f"so its intervals are too narrow. Fix a weak parameter. For: {listing(far)}."
                )
        return found

    @property
    def converged(self) -> bool:
        """Whether there are no `faults`."""
        return not self.faults

    @cached_property
    def fits(self) -> pd.DataFrame:
        """One row a participant, with their mean log likelihood. AIC and BIC do not apply."""
        table = pd.DataFrame({"participant": self.participants})
        table["trials"] = [len(own) for own in self.rows.values()]
        each = np.full(len(self.dataset.rt), math.nan)
        if self.options.method != "prior":
            each = self.trials.log_likelihood.to_numpy()
        table["log_likelihood"] = [each[own].sum() for own in self.rows.values()]
        return table.assign(aic=math.nan, bic=math.nan, converged=self.converged)

    def _own_notes(self) -> Iterator[str]:
        method, statistics = self.options.method, self.sample.statistics
        shared = [name for name, own in self.layout.effects.items() if not own.varying]
        if shared and len(self.rows) > 1:
            yield f"The same for every participant: {listing(shared)}."
        if method == "prior":
            yield "These are draws from the priors; the responses were not used."
            return
        yield from self.faults
        if method == "vi":
            yield "This is a variational approximation. Confirm what you report by --method nuts."
        elif not self.faults:
            yield diagnostics.on_sound_chains(statistics, self._mixing)
        if self.sample.banks is not None:
            yield (
                f"The likelihood is simulated, from {self.sample.banks.size:,} draws a bank. "
                "Intervals leave out the simulation's error; another --seed shows its size."
            )
        yield from self._on_lapses()
        for name in self.group.parameter[self.group.flag == UNINFORMED].unique():
            yield f"{name} is left open by the data, so its estimate is mostly its prior."

    def summary(self) -> pd.DataFrame:
        """The `group` table."""
        return self.group

    @property
    def headline(self) -> str:
        """The model, the data and the method in one line."""
        kind = "hierarchical" if self.sample.latent.spreads.size else "Bayesian"
        return f"{self._subject}, {kind}, {_METHODS[self.options.method]}"


def _one_repeat(model: AbstractModel, response: Array, rt: Array, key: PRNGKeyArray) -> Any:
    return tuple(values[:, 0] for values in base.draws(model, response, rt, key, 1))


def _strain(model: AbstractModel, response: Array, rt: Array) -> Array:
    return jax.numpy.stack([each.strain for each in stand_in.readings(model, response, rt)]).max()
