"""Comparing fits of different models to the same trials."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gsrjax.study.errors import InputError
from gsrjax.study.fitting import fit
from gsrjax.study.results import TableFit
from gsrjax.study.table import Data


def _same_trials(first: TableFit, second: TableFit) -> bool:
    def measure(result: TableFit) -> tuple[Any, ...]:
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


def compare(fits: Mapping[str, TableFit] | Sequence[TableFit], by: str = "aic") -> pd.DataFrame:
    """Rank fits by `by`, ``"aic"`` or ``"bic"``, summed over participants; the best comes first.

    `difference` is each fit's distance from the best, and `best_for` the number of participants
    for whom it wins. Fits that saw different trials are refused.
    """
    if by not in ("aic", "bic"):
        raise InputError(f"by must be 'aic' or 'bic'; got {by!r}.")
    named = dict(fits) if isinstance(fits, Mapping) else {result.name: result for result in fits}
    if len(named) < max(len(fits), 2):
        raise InputError("Give two or more fits, in a dictionary if any have the same name.")
    first = next(iter(named))
    for name, result in named.items():
        if not _same_trials(named[first], result):
            raise InputError(
                f"{first!r} and {name!r} saw different trials, or the same ones on different "
                "response scales, so their likelihoods do not compare."
            )
    winners = pd.DataFrame({name: result.fits[by] for name, result in named.items()}).idxmin(axis=1)
    table = pd.DataFrame(
        {
            "model": name,
            "parameters": sum(each.free_parameters for each in result.participants.values()),
            **result.fits[["log_likelihood", "aic", "bic"]].sum(),
            "best_for": int((winners == name).sum()),
            "converged": bool(result.fits.converged.all()),
        }
        for name, result in named.items()
    )
    table.insert(5, "difference", table[by] - table[by].min())
    return table.sort_values(by, ignore_index=True)


def compare_dimensions(
    data: Data, dims: Sequence[int] = (2, 4, 6), by: str = "aic", **keywords: Any
) -> tuple[pd.DataFrame, dict[int, TableFit]]:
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
