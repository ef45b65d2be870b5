"""A table of trials: finding its columns, and keeping count of the rows left out."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gsrjax.study.cells import NO_NUMBER, Cells, folded, label, to_numbers, written
from gsrjax.study.errors import InputError, listing, suggestion
from gsrjax.study.reading import Data, Source, read

IF_A_GAP = "If it marks a gap, give --missing COLUMN=VALUE."
_SUMMARY = r"((grand|sub) ?)?(totals?|sum|means?|average|median|sd|std|stdev|min|max|count):?"
_FOOTER_ROWS = 10
_GROUPED = "may hold a thousands separator. Save the column without such separators."
_SHEET_ERROR = r"#[A-Z/0]+[!?]$"
_FAULTS = {
    _SHEET_ERROR: f"is a spreadsheet's error. Mend its formula. {IF_A_GAP}",
    r"\d{4}-\d\d-\d\d": "is a date. A spreadsheet may have made it from a number such as 1.5.",
    r"-?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?$": _GROUPED,
    "": f"is not a finite number. {IF_A_GAP} To leave rows out, give --where.",
}


def as_list(value: Any) -> list[Any]:
    """An option that may be given once, several times or not at all."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | np.ndarray) else [value]


def natural_order(text: str) -> list[tuple[float, str]]:
    """A sort key that puts ``stim2`` before ``stim10``, and -10 before -2."""
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return [(-np.inf, ""), (float(text), text)]
    return [
        (float(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", text)
    ]


def on_left_out(left_out: Mapping[str, int]) -> list[str]:
    """`Table.left_out` in words."""
    return [f"Left out {count:,} of the rows, where {why}." for why, count in left_out.items()]


class Table:
    """The rows still in use, with a count of those left out and why."""

    def __init__(
        self, data: Data | Source, wanted: Sequence[str] = (), missing: Any = None
    ) -> None:
        self._source = data if isinstance(data, Source) else read(data, wanted)
        self._rows = np.arange(len(self._source.frame))
        self._read: dict[str, Cells] = {}
        self._markers = self._by_column(missing)
        self.marked: dict[str, int] = {}
        """How many cells of each column in use held a marker for missing."""
        self.left_out: dict[str, int] = {}
        self.notes: list[str] = []
        """Choices made in reading the table that its owner should know of."""
        if self._source.sheet is not None:
            self.notes.append(f"Read the sheet {self._source.sheet!r}.")

    def _by_column(self, missing: Any) -> list[tuple[str | None, str]]:
        """Each marker of a missing value, after its column, or `None` if it holds for all."""
        if isinstance(missing, Mapping):
            missing = [
                f"{name}={label(v)}" for name, values in missing.items() for v in as_list(values)
            ]
        parts = [label(marker).rpartition("=") for marker in as_list(missing)]
        return [(self.column(name) if name else None, value) for name, _, value in parts]

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, name: str) -> bool:
        return folded(name) in map(folded, self._source.frame.columns)

    @property
    def index(self) -> pd.Index:
        """Each row's number in the file, or its index in the data frame."""
        return self._source.frame.index[self._rows]

    @property
    def source(self) -> Source:
        """The rows in use, as they were given."""
        return self._source._replace(frame=self._source.frame.iloc[self._rows])

    @property
    def columns_read(self) -> list[str]:
        """The columns whose cells have been asked for."""
        return list(self._read)

    def column(self, name: str) -> str:
        """The column's own spelling. Letter case matters only where two columns differ by it."""
        name, columns = label(name), list(self._source.frame.columns)
        matches = [c for c in columns if c == name] or [
            c for c in columns if folded(c) == folded(name)
        ]
        if not matches:
            raise InputError(f"The table has no column {name!r}. {suggestion(name, columns)}")
        if len(matches) > 1:
            raise InputError(f"The table has {len(matches)} columns named {name!r}. Rename one.")
        return matches[0]

    def _cells(self, name: str) -> tuple[Cells, np.ndarray]:
        """The column's different values, and which of them each row in use holds."""
        own = self.column(name)
        if own not in self._read:
            markers = [value for column, value in self._markers if column in (None, own)]
            self._read[own] = Cells(self._source.frame[own], markers)
            if self._source.sheet is not None and (self._read[own].text == "").all():
                raise InputError(
                    f"Column {name!r} is empty. If it holds formulas, their results were never "
                    "stored: open the file in a spreadsheet program, and save it."
                )
        cells = self._read[own]
        codes = cells.codes[self._rows]
        if count := int(cells.marked[codes].sum()):
            self.marked[own] = count
        return cells, codes

    def refuse(self, name: str, bad: np.ndarray, fault: str) -> None:
        """Raise if any row is `bad`, naming the first."""
        if bad.any():
            first, more = int(np.argmax(bad)), int(bad.sum()) - 1
            cell = label(self._source.frame[self.column(name)].iloc[self._rows[first]])
            cell = cell if len(cell) <= 60 else f"{cell[:57]}..."
            others = f" (as do {more:,} more)" if more else ""
            place = f"{self._source.row_word} {self.index[first]}"
            raise InputError(f"Column {name!r}, {place}, holds {cell!r}{others}, which {fault}")

    def absent(self, name: str, but: Sequence[str] = ()) -> np.ndarray:
        """Which rows are empty, or hold a marker or any word for nothing `but` those given."""
        cells, codes = self._cells(name)
        if not but:
            return cells.missing[codes]
        meant = cells.text.str.lower().isin([word.lower() for word in but]).to_numpy(bool)
        return (cells.marked | cells.missing & ~meant)[codes]

    def text(self, name: str) -> tuple[list[str], np.ndarray]:
        """The column's different cells, empty where marked missing, and each row's among them."""
        cells, codes = self._cells(name)
        used, codes = np.unique(codes, return_inverse=True)
        return cells.text.mask(cells.marked, "").iloc[used].tolist(), codes

    def labels(self, name: str) -> np.ndarray:
        """The column as text; empty where missing. A label such as ``none`` is kept."""
        cells, codes = self._cells(name)
        return cells.labels[codes]

    def numbers(self, name: str, truths: bool = False) -> np.ndarray:
        """The column as numbers; NaN where missing. With `truths`, ``TRUE`` is 1."""
        cells, codes = self._cells(name)
        values, unread = cells.numbers, cells.unread
        if truths and unread.any():
            values = np.where(unread, to_numbers(cells.text, truths), values)
            unread = unread & ~np.isfinite(values)
        if unread[codes].any():
            first = cells.text.iloc[codes[unread[codes].argmax()]]
            fault = next(text for form, text in _FAULTS.items() if re.match(form, first))
            self.refuse(name, unread[codes], fault)
        used = np.bincount(codes, minlength=len(values)) > 0
        self.refuse(name, cells.ambiguous(used)[codes], _GROUPED)
        return values[codes]

    def levels(self, name: str) -> list[str]:
        """The column's different labels, in natural order."""
        cells, codes = self._cells(name)
        return sorted(set(cells.labels[np.unique(codes)]) - {""}, key=natural_order)

    def variable(self, name: str, coded: bool) -> pd.Series:
        """The column as numbers if it holds them, else as categories in natural order.

        A `coded` column is text too if numbers would lose a level, as with ``1.1`` and ``1.10``.
        """
        cells, codes = self._cells(name)
        values, unread = cells.numbers[codes], cells.unread[codes]
        distinct = len(pd.unique(values[np.isfinite(values)]))
        if not unread.any() and not (coded and len(self.levels(name)) > distinct):
            values = self.numbers(name)
            whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
            return pd.Series(values.astype(int) if whole else values)
        if distinct > 12 and unread.mean() < 0.5:
            self.numbers(name)  # a number column with a stray word is not a list of conditions
        labels = pd.Series(self.labels(name))
        return pd.Series(pd.Categorical(labels.mask(labels == ""), self.levels(name), ordered=True))

    def note_doubtful_labels(self, name: str) -> None:
        """Say which labels are kept although they may be a gap, or another's misspelling."""
        levels = self.levels(name)
        alike: dict[str, list[str]] = {}
        for level, number in zip(levels, to_numbers(levels), strict=True):
            short = np.isfinite(number) and len(level) < 15
            word = folded(unicodedata.normalize("NFKC", level)).rstrip(".")
            alike.setdefault(repr(number) if short else word, []).append(level)
        if groups := [" and ".join(map(repr, same)) for same in alike.values() if len(same) > 1]:
            self.notes.append(f"In {name}, these count as different labels: {listing(groups, 5)}.")
        self.notes += [
            f"In {name}, {level!r} is a label. If it is a gap, give --missing {name}={level}."
            for level in levels
            if folded(level) in NO_NUMBER or re.match(_SHEET_ERROR, level)
        ]

    def drop(self, rows: np.ndarray, reason: str) -> None:
        """Leave `rows` out, and count them."""
        if rows.all():
            raise InputError(f"No trials are left: in all {len(self):,} remaining, {reason}.")
        if rows.any():
            self.left_out[reason] = self.left_out.get(reason, 0) + int(rows.sum())
            self._rows = self._rows[~rows]

    def drop_extra_rows(self) -> None:
        """Leave out a file's repeated headers, and totals or means at its foot."""
        frame = self._source.frame
        if self._source.row_word != "row":
            return
        same = self._rows
        for index in range(frame.shape[1] - 1, -1, -1):
            cells = frame.iloc[same, index]
            if pd.api.types.is_numeric_dtype(cells):
                return
            text = cells.astype("string").str.strip('\ufeff" ').fillna("")
            same = same[(text == frame.columns[index]).to_numpy(bool)]
        self.drop(np.isin(self._rows, same), "the header is repeated")
        summaries = []
        for row in self._rows[-_FOOTER_ROWS:]:
            filled = (pair for pair in enumerate(map(written, frame.iloc[row])) if pair[1])
            index, first = next(filled, (0, ""))
            if re.fullmatch(_SUMMARY, folded(first)):
                column = frame.iloc[:, index]  # a condition called "mean" comes more often
                summaries += [row] if (column == column.iloc[row]).sum() == 1 else []
        self.drop(np.isin(self._rows, summaries), "a total or a mean stands in place of a trial")

    def keep_where(self, conditions: Mapping[str, Any]) -> None:
        """Keep the rows in which each named column has its value, or one of its values."""
        for name, wanted in conditions.items():
            text, codes = self.text(name)
            options = [label(value) for value in as_list(wanted)]
            keep = np.zeros(len(text), bool)
            for option, number in zip(options, to_numbers(options, truths=True), strict=True):
                match = np.array([cell == option for cell in text])
                match = match if match.any() else to_numbers(text, truths=True) == number
                match = match if match.any() else np.equal([*map(folded, text)], folded(option))
                if not match.any():
                    values = sorted(set(text), key=natural_order)
                    found = listing(values, 12)
                    raise InputError(f"No trial has {name} = {option!r}. Its values are: {found}.")
                keep |= match
            self.drop(~keep[codes], f"{name} is not {' or '.join(options)}")
