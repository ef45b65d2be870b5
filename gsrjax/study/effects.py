"""The hierarchy of a table-level fit: each parameter's coefficients, and which of them vary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gsrjax import _checks
from gsrjax.inference import links
from gsrjax.inference.bayes.hierarchy import GroupTerm, Regression
from gsrjax.inference.parameters import Parameter
from gsrjax.study import columns
from gsrjax.study.dataset import Dataset
from gsrjax.study.errors import InputError
from gsrjax.study.formulas import Design, Formula, Terms, telling
from gsrjax.study.priors import Book, Size, size_of
from gsrjax.study.specification import Specification

MAX_EFFECTS = 100  # that vary by participant, over all parameters


class _Own(NamedTuple):
    """Some columns of `terms`, centred, whose effects vary by participant together."""

    terms: Terms
    kept: list[int]
    centring: np.ndarray

    @property
    def names(self) -> list[str]:
        return [self.terms.names[column] for column in self.kept]

    def of(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[:, self.kept] @ self.centring


@dataclass(frozen=True, eq=False)
class Effects:
    """One parameter's common coefficients, and its effects that vary by participant."""

    link: links.AbstractLink
    """Of the coefficients. Unlike the optimiser's, it has no unit of its own."""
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


def _varying(
    design: Design, written: bool, rows: list[np.ndarray], variables: pd.DataFrame
) -> list[_Own]:
    """The group terms as written. With none, all that a person's own trials can tell apart."""
    formula = design.formula
    chosen = [(terms, list(range(len(terms.names)))) for terms in design.groups]
    if not formula.grouped_by and len(rows) > 1 and (formula.columns or not written):
        chosen = [(design.common, telling(design.common.matrix, rows))]
    if chosen and len(rows) == 1:
        raise InputError(f"{formula.text!r} has a group term, but there is one participant.")
    own = [_Own(t, kept, columns.centring(t.matrix[:, kept], variables)) for t, kept in chosen]
    names = [term for each in own for term in each.names]
    if twice := [term for term in names if names.count(term) > 1]:
        raise InputError(
            f"{formula.text!r} lets {twice[0]} vary twice. Each group term has an intercept "
            "unless it starts with 0, as in (1 | id) + (0 + x | id)."
        )
    return own


def _effects(
    name: str,
    link: links.AbstractLink,
    size: Size,
    design: Design,
    own: list[_Own],
    variables: pd.DataFrame,
    book: Book,
) -> Effects:
    unit, link = link.unit, link if link.unit == 1 else links.identity
    inward = columns.centring(design.common.matrix, variables)
    centred = design.common.matrix @ inward
    levels = columns.levels(centred)
    scales = (size.effect if levels.any() else size.level) / columns.steps(centred)
    priors = [
        book.level(name, term, levels.sum() == 1, link, size)
        if level
        else book.effect(name, term, scale)
        for term, level, scale in zip(design.common.names, levels, scales, strict=True)
    ]
    to_the_mean = np.eye(len(levels)) + np.outer(levels, centred.mean(0) * ~levels)
    groups = []
    for each in own:
        matrix = each.of(each.terms.matrix)
        pairs = zip(each.names, size.effect / columns.steps(matrix), strict=True)
        spreads = [book.spread(name, term, scale) for term, scale in pairs]
        correlation = book.correlation(name) if len(spreads) > 1 else None
        groups.append(GroupTerm(matrix / unit, spreads, correlation))
    centring = to_the_mean @ np.linalg.inv(inward)
    return Effects(
        link, design, own, Regression(design.common.matrix / unit, priors, centring, groups)
    )


def effects_of(
    dataset: Dataset, specification: Specification, rows: list[np.ndarray], given: Mapping[str, Any]
) -> tuple[dict[str, Effects], pd.DataFrame]:
    """Each free parameter's effects, and the table of all priors."""
    written = {formula.parameter: formula for formula in specification.formulas}
    sigma = specification.parameters["sigma"]
    sigma = 1.0 if isinstance(sigma, Parameter) else _checks.constant("sigma", sigma, above=0)
    book = Book(given)
    found: dict[str, Effects] = {}
    for name, parameter in specification.parameters.items():
        if not isinstance(parameter, Parameter):
            continue
        formula = written.get(name) or Formula(f"{name.replace('~', '')} ~ 1")
        design = specification.designs.get(name) or formula.design(dataset.variables)
        variables = dataset.variables[formula.columns]
        own, link = _varying(design, name in written, rows, variables), parameter.resolved_link
        size = size_of(name, link, dataset, sigma)
        found[name] = _effects(name, link, size, design, own, variables, book)
        if sum(len(each.varying) for each in found.values()) > MAX_EFFECTS:
            raise InputError(
                f"Over {MAX_EFFECTS} coefficients would vary by participant. Name fewer in a group "
                f"term, such as '{name} ~ ... + (1 | participant)'."
            )
    return found, book.table()
