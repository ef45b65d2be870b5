"""The hierarchy of a table-level fit: what varies by participant, and every prior."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gsrjax.inference import links
from gsrjax.inference.bayes import priors
from gsrjax.inference.bayes.hierarchy import GroupTerm, Regression
from gsrjax.inference.bayes.priors import Prior
from gsrjax.inference.parameters import Parameter
from gsrjax.study.dataset import Dataset
from gsrjax.study.errors import InputError, suggestion
from gsrjax.study.formulas import Design, Formula, Terms, telling
from gsrjax.study.specification import Specification

MAX_EFFECTS = 100  # that vary by participant, over all parameters


class _Size(NamedTuple):
    """What is plausible on a link's scale."""

    centre: float
    level: float
    """The standard deviation of the parameter around `centre`."""
    effect: float
    """That of a difference between conditions, and the scale of differences between people."""


_LOGS = {
    "threshold": _Size(0.5, 1, 0.5),
    "guess_threshold": _Size(0.5, 1, 0.5),
    "ndt": _Size(-1.2, 0.75, 0.5),
    "ndt_range": _Size(-2, 1, 0.5),
    "sigma": _Size(0, 0.5, 0.5),
    "gain": _Size(0, 1, 0.5),
    **dict.fromkeys(("threshold_range", "start_range", "collapse_rate"), _Size(-1.5, 1, 0.5)),
}
_IN_SIGMAS = ("threshold", "_sd", "start_range")  # endings of names that scale with the noise


def _size(name: str, link: links.AbstractLink, dataset: Dataset, sigma: float) -> _Size:
    if link == links.log:
        size = _LOGS.get(name, _Size(-0.5, 1, 0.5))
        scales = name.endswith(_IN_SIGMAS) or name == "threshold_range"
        return size._replace(centre=size.centre + math.log(sigma) * scales)
    if name in ("lapse", "guess", "swap", "timeout"):
        return _Size(-4 if name == "lapse" else -1.5, 1.25, 1)
    if link.is_circular or link.saturation(np.array(10.0)):
        return _Size(0, 1.5, 0.75)
    if name == "swap_slope" and dataset.swap_covariates is not None:
        unit = 1 / (np.nanstd(dataset.swap_covariates) or 1)
        return _Size(0, 1.5 * unit, 0.75 * unit)
    return (
        _Size(0, 0.5 * sigma, 0.25 * sigma) if name == "start" else _Size(0, 5 * sigma, 2 * sigma)
    )


class _Own(NamedTuple):
    """Some columns of `terms`, less `shift`, whose effects vary by participant together."""

    terms: Terms
    columns: list[int]
    shift: np.ndarray

    @property
    def names(self) -> list[str]:
        return [self.terms.names[column] for column in self.columns]

    def of(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[:, self.columns] - self.shift


def _is_indicator(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.isin(matrix, (-1, 0, 1)).all(0))


def _own(terms: Terms, columns: list[int]) -> _Own:
    """Covariates are centred, so that the intercept's spread is that of a typical trial."""
    matrix = terms.matrix[:, columns]
    has_intercept = (matrix == 1).all(0).any()
    return _Own(terms, columns, matrix.mean(0) * (has_intercept & ~_is_indicator(matrix)))


def _steps(matrix: np.ndarray) -> np.ndarray:
    """A large step in each column: 1 in an indicator, two standard deviations in a covariate."""
    spread = matrix.std(0)
    return np.where(_is_indicator(matrix) | (spread == 0), 1, 2 * spread)


def _levels(matrix: np.ndarray) -> np.ndarray:
    """Which columns hold the parameter itself: the intercept, or indicators that add up to one."""
    taken, total = np.zeros(matrix.shape[1], bool), np.zeros(len(matrix))
    for index, column in enumerate(matrix.T):
        if np.isin(column, (0, 1)).all() and (total + column).max() == 1 > total.min():
            taken[index], total = True, total + column
    return taken & (total.min() == 1)


@dataclass(frozen=True, eq=False)
class Effects:
    """One parameter's common coefficients, and its effects that vary by participant."""

    link: links.AbstractLink
    design: Design
    own: list[_Own]
    regression: Regression

    @property
    def varying(self) -> list[str]:
        return [name for each in self.own for name in each.names]

    def own_at(self, rows: pd.DataFrame) -> np.ndarray:
        """The columns of the effects that vary, for other values of the table's columns."""
        parts = [each.of(each.terms.at(rows)) for each in self.own]
        return np.concatenate([np.zeros((len(rows), 0)), *parts], 1)


class _Priors:
    """Hands out each prior, the user's or the default, and keeps the list."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given, self.names = (
            {str(name).strip(): text for name, text in given.items()},
            set[str](),
        )
        self.rows: list[tuple[Any, ...]] = []

    def pick(
        self, names: list[str], default: Prior, families: tuple[str, ...], link: Any = None
    ) -> Prior:
        """The prior under the first of `names` that was given; they run from narrow to wide."""
        self.names |= set(names)
        name = next((name for name in names if name in self.given), None)
        prior = Prior(default.family, tuple(float(f"{x:.3g}") for x in default.arguments))
        try:
            prior = prior if name is None else priors.parse(self.given[name], families)
        except ValueError as error:
            raise InputError(f"Cannot use the prior of {name}: {error}") from None
        ends = [np.nan] * 2
        if link is not None:
            with np.errstate(over="ignore"):
                ends = link.natural(prior.quantile([0.025, 0.975]))
        self.rows.append((names[0], str(prior), name is None, *ends))
        return prior


def _regression(
    name: str, link: links.AbstractLink, size: _Size, common: Terms, own: list[_Own], book: _Priors
) -> Regression:
    levels, chosen = _levels(common.matrix), []
    for term, level, step in zip(common.names, levels, _steps(common.matrix), strict=True):
        if not level:
            default = Prior("Normal", (0, (size.effect if levels.any() else size.level) / step))
            chosen.append(book.pick([f"{name}.{term}", f"{name}.effects"], default, priors.REAL))
            continue
        names = [name, f"{name}.{term}"] if levels.sum() == 1 else [f"{name}.{term}", name]
        if link.is_circular:
            chosen.append(book.pick(names, Prior("VonMises", (0, 0.01)), priors.CIRCULAR, link))
        else:
            chosen.append(book.pick(names, Prior("Normal", size[:2]), priors.REAL, link))
    centring = np.eye(len(levels)) + np.outer(levels, common.matrix.mean(0) * ~levels)
    groups = []
    for each in own:
        matrix = each.of(each.terms.matrix)
        spreads = [
            book.pick(
                [f"{name}.sd.{term}", f"{name}.sd"],
                Prior("HalfNormal", (size.effect / step,)),
                priors.POSITIVE,
            )
            for term, step in zip(each.names, _steps(matrix), strict=True)
        ]
        correlation = Prior("LKJ", (2.0,))
        if len(spreads) > 1:
            correlation = book.pick([f"{name}.correlation"], correlation, priors.CORRELATION)
        groups.append(GroupTerm(matrix, spreads, correlation))
    return Regression(common.matrix, chosen, centring, groups)


def _varying(design: Design, written: bool, rows: list[np.ndarray]) -> list[_Own]:
    """The group terms as written. With none, all that a person's own trials can tell apart."""
    if design.formula.grouped_by:
        return [_own(terms, list(range(len(terms.names)))) for terms in design.groups]
    if len(rows) == 1 or (written and not design.formula.columns):
        return []
    return [_own(design.common, telling(design.common.matrix, rows))]


def effects_of(
    dataset: Dataset, specification: Specification, rows: list[np.ndarray], given: Mapping[str, Any]
) -> tuple[dict[str, Effects], pd.DataFrame]:
    """Each free parameter's effects, and the table of all priors."""
    written = {formula.parameter: formula for formula in specification.formulas}
    sigma = specification.parameters["sigma"]
    book = _Priors(given)
    found: dict[str, Effects] = {}
    for name, parameter in specification.parameters.items():
        if not isinstance(parameter, Parameter):
            continue
        formula = written.get(name) or Formula(f"{name.replace('~', '')} ~ 1")
        design = specification.designs.get(name) or formula.design(dataset.variables)
        own = _varying(design, name in written, rows)
        if own and len(rows) == 1:
            raise InputError(f"{formula.text!r} has a group term, but there is one participant.")
        names = [term for each in own for term in each.names]
        if twice := [term for term in names if names.count(term) > 1]:
            raise InputError(
                f"{formula.text!r} lets {twice[0]} vary twice. Each group term has an intercept "
                "unless it starts with 0, as in (1 | id) + (0 + x | id)."
            )
        if sum(len(each.varying) for each in found.values()) + len(names) > MAX_EFFECTS:
            raise InputError(
                f"Over {MAX_EFFECTS} coefficients would vary by participant. Name fewer in a group "
                f"term, such as '{name} ~ ... + (1 | participant)'."
            )
        link = parameter.resolved_link
        size = _size(name, link, dataset, 1.0 if isinstance(sigma, Parameter) else sigma)
        found[name] = Effects(
            link, design, own, _regression(name, link, size, design.common, own, book)
        )
    for name in book.given.keys() - book.names:
        raise InputError(
            f"This model has no prior {name!r}. {suggestion(name, sorted(book.names))}"
        )
    return found, pd.DataFrame(book.rows, columns=["name", "prior", "default", "lower", "upper"])
