"""Comparing fits of different models to the same trials."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gsrjax.study.base import AbstractTableFit
from gsrjax.study.errors import InputError
from gsrjax.study.fitting import fit
from gsrjax.study.reading import Data
from gsrjax.study.results import TableFit
lazy from gsrjax.study.diagnostics import PARETO_K


def _same_trials(first: AbstractTableFit, second: AbstractTableFit) -> bool:
    def measure(result: AbstractTableFit) -> tuple[Any, ...]:
        """What the density is per unit of; a scale's ends depend on its resolution."""
        steps = [getattr(axis, "resolution", None) for axis in result.dataset.axes]
        return (
            result.dataset.window,
            len(result.dataset.alternatives),
            steps,
            [a.span for a in result.dataset.axes],
        )

    return measure(first) == measure(second) and all(
        pd.DataFrame(getattr(first.dataset, name)).equals(
            pd.DataFrame(getattr(second.dataset, name))
        )
        for name in ("participant", "response", "rt")
    )


def compare(
    fits: Mapping[str, AbstractTableFit] | Sequence[AbstractTableFit], by: str | None = None
) -> pd.DataFrame:
    """Rank fits of the same trials; the best comes first. Fits of different trials are refused.

    Parameters
    ----------
    by
        ``"aic"`` (the default) or ``"bic"`` for maximum-likelihood fits, summed over
        participants. ``"loo"`` for Bayesian ones: the expected log density of a new trial from
        the same people, summed over trials.

    Returns
    -------
    pandas.DataFrame
        `difference` is each fit's distance from the best, and `best_for` the number of
        participants for whom it wins. With LOO, `difference_error` is that distance's standard
        error, and `unreliable` counts the trials whose Pareto k is over 0.7.
    """
    named = dict(fits) if isinstance(fits, Mapping) else {result.name: result for result in fits}
    if len(named) < max(len(fits), 2):
        raise InputError("Give two or more fits, in a dictionary if any have the same name.")
    kinds = {isinstance(result, TableFit) for result in named.values()}
    if len(kinds) > 1:
        raise InputError("A Bayesian fit does not compare with one by maximum likelihood.")
    allowed = ("aic", "bic") if kinds.pop() else ("loo",)
    if by not in (None, *allowed):
        raise InputError(f"These fits compare by {' or '.join(allowed)}; got {by!r}.")
    first = next(iter(named))
    for name, result in named.items():
        if not _same_trials(named[first], result):
            raise InputError(
                f"{first!r} and {name!r} saw different trials, or the same ones on different "
                "response scales, so their likelihoods do not compare."
            )
    table = _by_loo(named) if "loo" in allowed else _by_information(named, by or "aic")
    table["converged"] = [bool(result.fits.converged.all()) for result in named.values()]
    table = table.rename_axis("model").reset_index()
    return table.sort_values("difference", kind="stable", ignore_index=True)


def _wins(costs: pd.DataFrame) -> pd.Series:
    return costs.idxmin(axis=1).value_counts().reindex(costs.columns, fill_value=0)


def _by_information(named: Mapping[str, Any], by: str) -> pd.DataFrame:
    table = pd.DataFrame([f.fits[["log_likelihood", "aic", "bic"]].sum() for f in named.values()])
    table.index = pd.Index(list(named))
    counts = [sum(each.free_parameters for each in f.participants.values()) for f in named.values()]
    table.insert(0, "parameters", counts)
    table["difference"] = table[by] - table[by].min()
    return table.assign(best_for=_wins(pd.DataFrame({n: f.fits[by] for n, f in named.items()})))


def _by_loo(named: Mapping[str, Any]) -> pd.DataFrame:
    each = pd.DataFrame({name: f.loo.elpd_loo.to_numpy() for name, f in named.items()})
    behind = each.rsub(each[each.sum().idxmax()], axis=0)
    people = next(iter(named.values())).dataset.participant
    columns = {
        "elpd_loo": each.sum(),
        "p_loo": [f.loo.p_loo.sum() for f in named.values()],
        "difference": behind.sum(),
        "difference_error": behind.std() * len(each) ** 0.5,
        "best_for": _wins(behind.groupby(people).sum()),
        "unreliable": [int((f.loo.pareto_k > PARETO_K).sum()) for f in named.values()],
    }
    return pd.DataFrame(columns)


def compare_dimensions(
    data: Data, dims: Sequence[int] = (2, 4, 6), by: str | None = None, **keywords: Any
) -> tuple[pd.DataFrame, dict[int, Any]]:
    """Fit the GSR in each of `dims` dimensions, with the `keywords` of `fit`.

    Returns
    -------
    ranking, fits
        The table of `compare`, and each dimension's fit.
    """
    if "dim" in keywords or len(set(dims)) < 2:
        raise InputError("Give two or more different dimensions as dims, and no dim.")
    fits = {dim: fit(data, **({"model": "gsr"} | keywords), dim=dim) for dim in dims}
    return compare(list(fits.values()), by), fits
