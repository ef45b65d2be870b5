"""Formulas such as ``threshold ~ isSpeed + (1 | id)``: from columns to design matrices.

`formulae` is slow to import, so it is loaded only where there is a formula.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy import formulae
lazy from formulae import expr
lazy from formulae.parser import Parser
lazy from formulae.scanner import Scanner

from gsrjax.study import columns
from gsrjax.study.errors import InputError

MAX_COEFFICIENTS = 200
MAX_LEVELS = 12  # a number column with more values than this is a covariate, not a condition
_FUNCTIONS = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
_CODINGS = ("C", "S", "T")
_GROUP_TERM = "add a group term in brackets of its own, as in 'x + (1 + x | id)', with one bar."
TRANSFORMS = (*_CODINGS, "I", "center", "scale", "poly", *_FUNCTIONS)


class Formula:
    """A parameter's name and its predictors. Nothing is evaluated until it has been checked.

    `formulae` would call any function that a formula names, so only columns and `TRANSFORMS`
    get past this class.
    """

    def __init__(self, text: str) -> None:
        self.text = str(text).strip()
        parameter, tilde, terms = self.text.partition("~")
        self.parameter = parameter.strip().strip("`")
        if not (tilde and self.parameter and terms.strip()) or len(self.text) > 2000:
            raise InputError(f"Write a formula as 'threshold ~ C(condition)'; got {text!r}.")
        self.columns: list[str] = []
        self.coded: set[str] = set()
        with self._explained():
            self._common, groups = _split(terms)
            self._groups = [own for own, _ in groups]
            for part in (self._common, *self._groups):
                self._check(Parser(Scanner(part).scan()).parse(), coded=False)
        self.grouped_by = [column for _, column in groups]
        """The column after the bar of each group term."""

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
                    raise ValueError(_GROUP_TERM)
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
            if not self.is_covariate(variables, name) or variables[name].nunique() <= MAX_LEVELS
        ]

    def is_covariate(self, variables: pd.DataFrame, name: str) -> bool:
        """Whether the column enters as a number, and not as a set of levels."""
        return name not in self.coded and pd.api.types.is_numeric_dtype(variables[name])

    def design(self, variables: pd.DataFrame) -> Design:
        """The design for the trials in `variables`, which has this formula's `columns`."""
        coded = [name for name in self.columns if not self.is_covariate(variables, name)]
        with self._explained():
            for name in coded:
                if not 1 < (levels := variables[name].nunique()) <= MAX_COEFFICIENTS:
                    raise ValueError(
                        f"{name} takes {levels:,} different values in the trials fitted, and a "
                        f"condition needs 2 to {MAX_COEFFICIENTS}."
                    )
            if coded and (cells := len(variables.drop_duplicates(coded))) > 10 * MAX_COEFFICIENTS:
                raise ValueError(f"its conditions form {cells:,} cells, which is too many.")
            common, *groups = (_evaluate(part, variables) for part in (self._common, *self._groups))
            if common is None:
                raise ValueError("it has no terms. To hold a parameter at a value, use --fix.")
        return Design(self, common, [terms for terms in groups if terms is not None])


def _split(terms: str) -> tuple[str, list[tuple[str, str]]]:
    """The common terms, and each group term's own terms and column."""
    pieces: list[list[str]] = [[]]
    depth = 0
    for token in Scanner(terms).scan(add_intercept=False)[:-1]:
        if depth == 0 and token.lexeme in "+-":
            pieces.append([])
        depth += (token.lexeme == "(") - (token.lexeme == ")")
        pieces[-1].append(token.lexeme)
    common, groups = [], []
    for piece in pieces:
        if "|" not in piece:
            common += piece
            continue
        match piece[1:] if piece[0] == "+" else piece:
            case ["(", first, *rest, "|", column, ")"] if "|" not in rest:
                groups.append((" ".join([first, *rest]), column.strip("`")))
            case _:
                raise ValueError(_GROUP_TERM)
    return " ".join(common).removeprefix("+") or "1", groups


def _evaluate(text: str, variables: pd.DataFrame) -> Terms | None:
    found = formulae.design_matrices(text, variables, "error", extra_namespace=_FUNCTIONS).common
    if found is None:
        return None
    matrix = np.asarray(found.design_matrix, float)
    if matrix.shape[1] > MAX_COEFFICIENTS:
        raise ValueError(f"it has more than {MAX_COEFFICIENTS} coefficients.")
    if not np.isfinite(matrix).all():
        raise ValueError("it is not finite on every trial, as with the log of 0.")
    return Terms(matrix, [str(name) for name in found.as_dataframe().columns], found)


def _require_small(node: Any) -> None:
    node = node.value if isinstance(node, expr.Assign) else node
    if (
        not isinstance(node, expr.Literal)
        or not isinstance(node.value, int | float)
        or node.value > 10
    ):
        raise ValueError("a power or a degree must be one number, up to 10.")


@dataclass(frozen=True, eq=False)
class Terms:
    """A matrix with a row for each trial and a named column for each coefficient."""

    matrix: np.ndarray
    names: list[str]
    _source: Any

    def at(self, rows: pd.DataFrame) -> np.ndarray:
        """The matrix's rows for other values of the table's columns."""
        return np.asarray(self._source.evaluate_new_data(rows).design_matrix, float)


def telling(matrix: np.ndarray, rows: Sequence[Any] = (slice(None),)) -> list[int]:
    """The columns that add something to the telling ones before them, within some of `rows`."""
    scaled = matrix / columns.sizes(matrix)
    roots = [np.asarray(np.linalg.qr(scaled[own], mode="r")) for own in rows]
    kept: list[int] = []
    ranks = [0] * len(roots)
    for column in range(matrix.shape[1]):
        wider = [np.linalg.matrix_rank(root[:, [*kept, column]], 1e-8) for root in roots]
        if wider != ranks:
            kept, ranks = [*kept, column], wider
    return kept


class Design:
    """A formula's terms for one table.

    A person fitted apart has every coefficient to themselves, so `matrix` is the common columns
    with whatever the group terms add.
    """

    def __init__(self, formula: Formula, common: Terms, groups: list[Terms]) -> None:
        self.formula, self.common, self.groups = formula, common, groups
        names = [name for terms in (common, *groups) for name in terms.names]
        whole = np.concatenate([terms.matrix for terms in (common, *groups)], 1)
        self._kept = sorted({*range(len(common.names)), *(telling(whole) if groups else ())})
        self.matrix, self.names = whole[:, self._kept], [names[index] for index in self._kept]

    def at(self, rows: pd.DataFrame) -> np.ndarray:
        """The rows of `matrix` for other values of the table's columns."""
        whole = np.concatenate([terms.at(rows) for terms in (self.common, *self.groups)], 1)
        return whole[:, self._kept]
