"""Summaries of draws, and in plain words whether to trust them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from gsrjax.inference.bayes.nuts import MAX_DEPTH
from gsrjax.study.errors import listing

R_HAT, EFFECTIVE_DRAWS, PARETO_K = 1.01, 400, 0.7
_MODES = "There may be several optima: fix a weak parameter, or tighten its prior."


def described(draws: np.ndarray) -> dict[str, np.ndarray]:
    """The mean, standard deviation and central 95% interval over the first two axes."""
    lower, upper = np.quantile(draws, (0.025, 0.975), (0, 1))
    estimate, error = draws.mean((0, 1)), draws.std((0, 1), ddof=1)
    return {"estimate": estimate, "std_error": error, "lower": lower, "upper": upper}


def summarised(draws: xr.DataArray, chained: bool) -> pd.DataFrame:
    """One row for each entry, with R-hat and the bulk effective sample size of `chained` draws."""
    flat = draws.values.reshape(*draws.shape[:2], -1)
    columns = described(flat)
    if chained:
        # R-hat needs two chains; a lone chain is compared with itself, half against half.
        split = (
            flat if len(flat) > 1 else np.concatenate(np.split(flat[:, flat.shape[1] % 2 :], 2, 1))
        )
        with np.errstate(all="ignore"):
            columns["r_hat"] = array_stats.rhat(split, 0, 1)
            columns["ess_bulk"] = array_stats.ess(flat, 0, 1)
    labels = pd.MultiIndex.from_product(
        [draws[d].values for d in draws.dims[2:]], names=draws.dims[2:]
    )
    return pd.DataFrame(columns, labels).reset_index()


def chain_faults(statistics: dict[str, np.ndarray], table: pd.DataFrame) -> Iterator[str]:
    """What is wrong with NUTS's draws; `table` has a `parameter`, `r_hat` and `ess_bulk` a row."""
    if diverged := int(statistics["diverging"].sum()):
        yield (
            f"NOT RELIABLE: {diverged:,} of {statistics['diverging'].size:,} transitions diverged, "
            "so part of the posterior may be missed. Allow lapses, tighten the priors or fix a "
            "weak parameter; or raise --acceptance, if you gave it."
        )
    apart, few = table[~(table.r_hat < R_HAT)], table[~(table.ess_bulk > EFFECTIVE_DRAWS)]
    if len(apart):
        people = apart.participant.dropna().unique()
        whose = f" (participants {listing(people, 8)})" if 0 < len(people) <= 8 else ""
        remedy = "Raise --draws." if apart.r_hat.max() < 1.1 else _MODES
        yield (
            f"NOT CONVERGED: the chains disagree about {listing(apart.parameter.unique())}{whose}. "
            f"R-hat reaches {apart.r_hat.max():.3f}, and should be under {R_HAT}. {remedy}"
        )
    if len(few):
        yield (
            f"NOT PRECISE: the draws of {listing(few.parameter.unique())} are worth as few as "
            f"{few.ess_bulk.min():.0f} independent ones, and {EFFECTIVE_DRAWS} are wanted. "
            "Raise --draws."
        )


def on_sound_chains(statistics: dict[str, np.ndarray], table: pd.DataFrame) -> str:
    chains, draws = statistics["diverging"].shape
    cut = int((statistics["n_steps"] >= 2**MAX_DEPTH - 1).sum())
    return (
        f"Sampling went well: {chains} chains of {draws:,} draws, no divergences, R-hat at most "
        f"{table.r_hat.max():.3f}, effective sample size at least {table.ess_bulk.min():,.0f}."
    ) + (f" It was slow, since {cut:,} paths reached the longest allowed." if cut else "")


def approximation_faults(log_weights: np.ndarray) -> Iterator[str]:
    """Whether a variational guide's importance weights have too heavy a tail."""
    if not (k := float(array_stats.psislw(-log_weights.ravel())[1])) < PARETO_K:
        yield (
            f"NOT EXACT: the approximation differs from the posterior (Pareto k is {k:.2f}, and "
            f"should be under {PARETO_K}), so its intervals may be too narrow."
        )


def leave_one_out(log_likelihood: np.ndarray) -> np.ndarray:
    """For draws shaped ``(chains, draws, trials)``: each trial's elpd, Pareto k and p."""
    with np.errstate(all="ignore"):
        return np.stack(array_stats.loo(log_likelihood, 0, 1), -1)
