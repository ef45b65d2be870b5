"""The conditions that a formula tells apart, and their names."""

from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gsrjax.study.cells import label
from gsrjax.study.formulas import Formula


class Conditions(NamedTuple):
    """One entry a condition, in the order of the factors' sorted levels."""

    factors: list[str]
    rows: pd.DataFrame
    """The formula's columns, with any covariate at its mean."""
    names: np.ndarray
    met: dict[str, np.ndarray]
    """The conditions in which each participant has trials."""
    personal_rows: pd.DataFrame
    """The `rows` for each person in turn. A covariate such as age takes their own value."""
    personal_names: np.ndarray


def conditions_of(
    formula: Formula, variables: pd.DataFrame, people: Mapping[str, np.ndarray]
) -> Conditions:
    """The conditions among `variables`, whose rows belong to `people`."""
    factors = formula.factors(variables)
    cell = cell_numbers(variables, factors)
    means = {c: variables[c].mean() for c in formula.columns if c not in factors}
    rows = variables.iloc[np.unique(cell, return_index=True)[1]][formula.columns].assign(**means)
    met = {who: np.unique(cell[own]) for who, own in people.items()}
    values = {name: variables[name].to_numpy() for name in means if len(people) > 1}
    traits = {
        name: np.repeat([column[own[0]] for own in people.values()], len(rows))
        for name, column in values.items()
        if not any(np.ptp(column[own]) for own in people.values())
    }
    names, personal = (np.array(condition_names(rows, factors, own)) for own in ((), traits))
    everybody = rows.iloc[np.tile(np.arange(len(rows)), len(people))].assign(**traits)
    return Conditions(factors, rows, names, met, everybody, personal)


def cell_numbers(variables: pd.DataFrame, factors: list[str]) -> np.ndarray:
    """Each trial's condition, numbered in the order of the factors' sorted levels."""
    if not factors:
        return np.zeros(len(variables), int)
    return variables.groupby(factors, observed=True).ngroup().to_numpy()


def condition_names(rows: pd.DataFrame, factors: list[str], own: Container[str] = ()) -> list[str]:
    """Such as ``"isSpeed=0, load=3.2 (mean)"``, for each of `rows`."""

    def part(name: str, value: float) -> str:
        if name in factors:
            return f"{name}={label(value)}"
        return f"own {name}" if name in own else f"{name}={value:.4g} (mean)"

    return [", ".join(part(str(n), v) for n, v in row.items()) for row in rows.to_dict("records")]


def groups_of_trials(
    variables: pd.DataFrame, factors: list[str], most: int
) -> list[tuple[str, np.ndarray]]:
    """The trials of each crossing of `factors` or, if there are over `most`, of each level."""
    crossed = cell_numbers(variables, factors).max() < most
    found = []
    for group in [factors] if crossed else [[factor] for factor in factors]:
        cell = cell_numbers(variables, group)
        first = np.unique(cell, return_index=True)[1]
        names = condition_names(variables.iloc[first][group], group) if group else ["All trials"]
        found += [(name, cell == index) for index, name in enumerate(names)]
    return found
