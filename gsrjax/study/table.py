"""A table of trials: finding its columns, and reading them as numbers or labels."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gsrjax.study.errors import InputError, listing, suggestion
from gsrjax.study.reading import read_cells

IF_A_GAP = "If it marks a gap, give --missing COLUMN=VALUE."
MAX_ROWS = 20_000_000
_EMPTY = ["", "na", "n/a", "#n/a", "nan", "<na>", "none", "null", "undefined", "[]"]
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"

Data: TypeAlias = pd.DataFrame | str | os.PathLike[str]


def as_list(value: Any) -> list[Any]:
    """An option that may be given once, several times or not at all."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | np.ndarray) else [value]


def label(value: Any) -> str:
    """A value as text, with 3.0 as 3."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.12g}"
    return str(value).strip()


def natural_order(text: str) -> list[tuple[float, str]]:
    """A sort key that puts ``stim2`` before ``stim10``, and -10 before -2."""
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return [(-np.inf, ""), (float(text), text)]
    return [
        (float(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", text)
    ]


class Table:
    """The rows still in use, with a count of those left out and why."""

    def __init__(self, data: Data, wanted: Sequence[str], missing: Any = None) -> None:
        if isinstance(data, str | os.PathLike):
            self.frame, self.row_word = read_cells(Path(data), wanted), "row"
        elif isinstance(data, pd.DataFrame):
            self.frame, self.row_word = data.rename(columns=lambda c: str(c).strip()), "index"
        else:
            raise InputError(
                f"data must be a pandas DataFrame or a path; got {type(data).__name__}."
            )
        if not 0 < len(self.frame) <= MAX_ROWS:
            raise InputError(f"The table has {len(self.frame):,} rows; 1 to {MAX_ROWS:,} will do.")
        self._markers = self._by_column(missing)
        self.marked: dict[str, int] = {}
        """How many cells of each column in use held a marker for missing."""
        self.left_out: dict[str, int] = {}

    def _by_column(self, missing: Any) -> list[tuple[str | None, str]]:
        """Each marker of a missing value, after its column, or `None` if it holds for all."""
        if isinstance(missing, Mapping):
            missing = [
                f"{name}={label(v)}" for name, values in missing.items() for v in as_list(values)
            ]
        parts = [label(marker).rpartition("=") for marker in as_list(missing)]
        return [(self.column(name) if name else None, value) for name, _, value in parts]

    def _missing(self, name: str) -> pd.Series:
        own = self.column(name)
        return pd.Series(
            [value for column, value in self._markers if column in (None, own)], dtype=object
        )

    def _count_marked(self, name: str, marked: np.ndarray) -> None:
        if marked.any():
            self.marked[self.column(name)] = int(marked.sum())

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, name: str) -> str:
        """The column's own spelling. Letter case matters only where two columns differ by it."""
        name, columns = str(name).strip(), list(self.frame.columns)
        matches = [c for c in columns if c == name] or [
            c for c in columns if c.casefold() == name.casefold()
        ]
        if not matches:
            raise InputError(f"The table has no column {name!r}. {suggestion(name, columns)}")
        if len(matches) > 1:
            raise InputError(f"The table has {len(matches)} columns named {name!r}. Rename one.")
        return matches[0]

    def refuse(self, name: str, bad: np.ndarray, fault: str) -> None:
        """Raise if any row is `bad`, naming the first."""
        if bad.any():
            first, more = int(np.argmax(bad)), int(bad.sum()) - 1
            cell = label(self.frame[self.column(name)].iloc[first])
            others = f" (as do {more:,} more)" if more else ""
            place = f"{self.row_word} {self.frame.index[first]}"
            raise InputError(f"Column {name!r}, {place}, holds {cell!r}{others}, which {fault}")

    def _cells(self, name: str) -> tuple[pd.Series, np.ndarray]:
        """The column's different cells as text, empty where missing, and each row's among them."""
        codes, values = pd.factorize(self.frame[self.column(name)], use_na_sentinel=False)
        text = pd.Series(["" if pd.isna(v) else label(v) for v in values.tolist()], dtype=object)
        markers = self._missing(name)
        absent = text.isin(markers) | _to_numbers(text).isin(_to_numbers(markers).dropna())
        self._count_marked(name, absent.to_numpy()[codes])
        return text.mask(absent, ""), codes

    def labels(self, name: str) -> np.ndarray:
        """The column as text; empty where missing. A label such as ``none`` is kept."""
        text, codes = self._cells(name)
        return text.mask(text.isin(["NA", "NaN", "nan", "#N/A"]), "").to_numpy()[codes]

    def _parsed(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The column as numbers, NaN where missing, and which cells are not numbers."""
        column = self.frame[self.column(name)]
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(float, na_value=np.nan)
            marked = np.isin(numbers, _to_numbers(self._missing(name)))
            self._count_marked(name, marked)
            return np.where(marked, np.nan, numbers), np.isinf(numbers)
        text, codes = self._cells(name)
        values = _to_numbers(text)
        unread = ~np.isfinite(values) & ~text.str.casefold().isin(_EMPTY)
        if not unread.any():
            self._refuse_ambiguous(name, text[values.notna()], codes)
        return values.to_numpy(float)[codes], unread.to_numpy(bool)[codes]

    def _refuse_ambiguous(self, name: str, text: pd.Series, codes: np.ndarray) -> None:
        """Refuse ``1,234`` or ``1.234`` where the other cells suggest that it means 1234."""
        commas, points = (text[text.str.contains(mark, regex=False)] for mark in ",.")
        fault = "may hold a thousands separator. Save the column without such separators."
        if len(commas) and len(points):
            self.refuse(name, np.isin(codes, commas.index), fault)
        marked = commas if len(commas) else points
        if len(marked) and marked.str.fullmatch(_THOUSANDS).all():
            plain = _to_numbers(text.drop(marked.index)).abs()
            if len(plain) and plain.median() >= 100 and plain.max() < 1000:
                self.refuse(name, np.isin(codes, marked.index), fault)

    def numbers(self, name: str) -> np.ndarray:
        """The column as numbers; NaN where missing."""
        values, unread = self._parsed(name)
        self.refuse(name, unread, f"is not a finite number. {IF_A_GAP}")
        return values

    def variable(self, name: str, coded: bool) -> pd.Series:
        """The column as numbers if it holds them, else as categories in natural order.

        A `coded` column is text too if numbers would lose a level, as with ``1.1`` and ``1.10``.
        """
        values, unread = self._parsed(name)
        levels = sorted(set(self.labels(name)) - {""}, key=natural_order) if coded else []
        if not unread.any() and len(levels) <= len(np.unique(values[~np.isnan(values)])):
            whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
            return pd.Series(values.astype(int) if whole else values)
        if len(np.unique(values[np.isfinite(values)])) > 12 and unread.mean() < 0.5:
            self.numbers(name)  # a number column with a stray word is not a list of conditions
        labels = self.labels(name)
        levels = sorted(set(labels) - {""}, key=natural_order)
        return pd.Series(pd.Categorical(pd.Series(labels).mask(labels == ""), levels, ordered=True))

    def drop(self, rows: np.ndarray, reason: str) -> None:
        """Leave `rows` out, and count them."""
        if rows.all():
            raise InputError(f"No trials are left: in all {len(self):,} remaining, {reason}.")
        if rows.any():
            self.left_out[reason] = self.left_out.get(reason, 0) + int(rows.sum())
            self.frame = self.frame[~rows]

    def keep_where(self, conditions: Mapping[str, Any]) -> None:
        """Keep the rows in which each named column has its value, or one of its values."""
        for name, wanted in conditions.items():
            text, codes = self._cells(name)
            options = pd.Series([label(value) for value in as_list(wanted)], dtype=object)
            keep = np.zeros(len(text), bool)
            for option, number in zip(options, _to_numbers(options, truths=True), strict=True):
                match = text == option
                match = match if match.any() else _to_numbers(text, truths=True) == number
                match = match if match.any() else text.str.casefold() == option.casefold()
                if not match.any():
                    found = listing(sorted(text.unique().tolist(), key=natural_order), 12)
                    raise InputError(f"No trial has {name} = {option!r}. Its values are: {found}.")
                keep |= match.to_numpy(bool)
            self.drop(~keep[codes], f"{name} is not {' or '.join(options)}")


def _to_numbers(text: pd.Series, truths: bool = False) -> pd.Series:
    """Text as numbers, with a decimal point or comma; NaN where it is neither."""
    plain = text.astype(str).str.replace(",", ".").str.replace("\u2212", "-")
    if truths:
        plain = plain.str.casefold().replace({"true": "1", "false": "0"})
    return pd.to_numeric(plain, errors="coerce").astype(float)
