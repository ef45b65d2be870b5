"""Formulas such as ``threshold ~ C(isSpeed)``: from a table's columns to a design matrix."""

import contextlib
from collections.abc import Iterator
from typing import Any

import formulae
import numpy as np
import pandas as pd
from formulae import expr
from formulae.parser import Parser
from formulae.scanner import Scanner

from gsrjax.study.errors import InputError

MAX_COEFFICIENTS = 200
MAX_LEVELS = 12  # a number column with more values than this is a covariate, not a condition
_FUNCTIONS = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
_CODINGS = ("C", "S", "T")
TRANSFORMS = (*_CODINGS, "I", "center", "scale", "poly", *_FUNCTIONS)


class Formula:
    """A parameter's name and its predictors. Nothing is evaluated until it has been checked.

    `formulae` would call any function that a formula names, so only columns and `TRANSFORMS`
    get past this class.
    """

    def __init__(self, text: str) -> None:
        self.text = str(text).strip()
        parameter, tilde, self._terms = self.text.partition("~")
        self.parameter = parameter.strip().strip("`")
        if not (tilde and self.parameter and self._terms.strip()) or len(self.text) > 2000:
            raise InputError(f"Write a formula as 'threshold ~ C(condition)'; got {text!r}.")
        self.columns: list[str] = []
        self.coded: set[str] = set()
        with self._explained():
            self._check(Parser(Scanner(self._terms).scan()).parse(), coded=False)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:  # formulae raises every kind
            raise InputError(f"Cannot use the formula {self.text!r}: {error}") from None

    def _check(self, node: Any, coded: bool, powers: int = 0) -> None:
        children: list[Any] = []
        match node:
            case expr.Variable() | expr.QuotedName():
                is_plain = isinstance(node, expr.Variable)
                name = node.name.lexeme if is_plain else node.expression.lexeme[1:-1]
                self.columns += [] if name in self.columns else [name]
                self.coded |= {name} if coded else set()
            case expr.Call():
                name = node.callee.name.lexeme if isinstance(node.callee, expr.Variable) else "that"
                if name not in TRANSFORMS:
                    raise ValueError(f"it may call {', '.join(TRANSFORMS)}, but not {name}.")
                coded, children = coded or name in _CODINGS, node.args
                if name == "poly" and len(children) > 1:
                    _require_small(children[1])
            case expr.Binary():
                if node.operator.lexeme == "|":
                    raise ValueError(
                        "group terms are not fitted. Each participant has a fit of their own."
                    )
                if node.operator.lexeme == "**":
                    _require_small(node.right if not powers else None)
                    powers += 1
                children = [node.left, node.right]
            case expr.Unary():
                children = [node.right]
            case expr.Grouping():
                children = [node.expression]
            case expr.Assign():
                children = [node.value]
            case expr.Literal():
                pass
            case _:
                raise ValueError("it may hold only columns, numbers and transforms.")
        for child in children:
            self._check(child, coded, powers)

    def factors(self, variables: pd.DataFrame) -> list[str]:
        """The columns that mark conditions: text, coded, or with few different numbers."""
        return [
            name
            for name in self.columns
            if self._is_coded(variables, name) or variables[name].nunique() <= MAX_LEVELS
        ]

    def _is_coded(self, variables: pd.DataFrame, name: str) -> bool:
        return name in self.coded or not pd.api.types.is_numeric_dtype(variables[name])

    def design(self, variables: pd.DataFrame) -> "Design":
        """The design for the trials in `variables`, which has this formula's `columns`."""
        coded = [name for name in self.columns if self._is_coded(variables, name)]
        with self._explained():
            for name in coded:
                if not 1 < (levels := variables[name].nunique()) <= MAX_COEFFICIENTS:
                    raise ValueError(
                        f"{name} takes {levels:,} different values in the trials fitted, and a "
                        f"condition needs 2 to {MAX_COEFFICIENTS}."
                    )
            if coded and (cells := len(variables.drop_duplicates(coded))) > 10 * MAX_COEFFICIENTS:
                raise ValueError(f"its conditions form {cells:,} cells, which is too many.")
            terms = formulae.design_matrices(
                self._terms, variables, "error", extra_namespace=_FUNCTIONS
            ).common
            if terms is None:
                raise ValueError("it has no terms. To hold a parameter at a value, use --fix.")
            design = Design(self, terms)
            if design.matrix.shape[1] > MAX_COEFFICIENTS:
                raise ValueError(f"it has more than {MAX_COEFFICIENTS} coefficients.")
            if not np.isfinite(design.matrix).all():
                raise ValueError("it is not finite on every trial, as with the log of 0.")
        return design


def _require_small(node: Any) -> None:
    node = node.value if isinstance(node, expr.Assign) else node
    if (
        not isinstance(node, expr.Literal)
        or not isinstance(node.value, int | float)
        or node.value > 10
    ):
        raise ValueError("a power or a degree must be one number, up to 10.")


class Design:
    """A formula's matrix, with a row for each trial and a named column for each coefficient."""

    def __init__(self, formula: Formula, terms: Any) -> None:
        self.formula, self._terms = formula, terms
        self.matrix = np.asarray(terms.design_matrix, float)
        self.names = [str(name) for name in terms.as_dataframe().columns]

    def conditions(self, variables: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
        """One row for each condition among `variables`, with any covariate at its mean."""
        rows = variables.drop_duplicates(factors).sort_values(factors) if factors else variables[:1]
        means = {c: variables[c].mean() for c in self.formula.columns if c not in factors}
        return rows.assign(**means)

    def at(self, rows: pd.DataFrame) -> np.ndarray:
        """The matrix's rows for other values of the columns."""
        return np.asarray(self._terms.evaluate_new_data(rows).design_matrix, float)
