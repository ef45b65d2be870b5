"""What the cells of one column mean, as numbers and as labels."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

TEXT = "string[pyarrow]"
NO_LABEL = ("", "NA", "NaN", "nan", "#N/A")
"""Any other word for nothing, such as ``none``, may be the name of a condition."""
NO_NUMBER = ("", ".", "na", "n/a", "#n/a", "nan", "<na>", "none", "null", "undefined", "[]")
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_THOUSANDS = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
# PsychoPy's list of one, and the two ways of making a spreadsheet keep text as text.
_WRAPPED = re.compile(r"""\['([^']*)'\]|\[([-+.\deE]+)\]|="([^"]*)"|'([=+\-@].*)""", re.DOTALL)


def label(value: Any) -> str:
    """A value as text, with 3.0 as 3."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.12g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE).strip()


def folded(name: Any) -> str:
    """A name, less what people do not see as a difference: letter case and the kind of spaces."""
    return " ".join(label(name).casefold().split())


def to_numbers(text: Sequence[str] | pd.Series, truths: bool = False) -> np.ndarray:
    """Text as numbers, with a decimal point or comma; NaN where it is neither."""
    plain = pd.Series(text, dtype=TEXT).str.replace(",", ".").str.replace("\u2212", "-")
    if truths:
        plain = plain.str.lower().replace({"true": "1", "false": "0"})
    numbers = plain.where(plain.str.fullmatch(_NUMBER)).astype("float64[pyarrow]")
    return numbers.to_numpy(float, na_value=np.nan)


def written(value: Any) -> str:
    """What a cell says, as text that keeps a number's precision."""
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.15g}"
    text = label(value)
    wrapped = _WRAPPED.fullmatch(text)
    return wrapped[wrapped.lastindex or 0] if wrapped else text


class Cells:
    """A column's different values, each read once. Row ``i`` holds the value ``codes[i]``.

    Parameters
    ----------
    markers
        Further values that mean a missing one, such as ``"-999"``.
    """

    def __init__(self, column: pd.Series, markers: Sequence[str]) -> None:
        self._numeric = pd.api.types.is_numeric_dtype(column)
        if column.dtype == object:
            column = column.map(written).astype(TEXT)
        self.codes, self._values = pd.factorize(column, use_na_sentinel=False)
        if self._numeric:
            numbers = self._values.to_numpy(float, na_value=np.nan)
            blank = np.isnan(numbers)
            self.marked = np.isin(numbers, to_numbers(markers))
        else:
            numbers = to_numbers(self.text)
            blank = self.text.str.lower().isin(NO_NUMBER).to_numpy(bool)
            named = self.text.isin(markers).to_numpy(bool)
            self.marked = np.isin(numbers, to_numbers(markers)) | named
        self.numbers = np.where(self.marked, np.nan, numbers)
        self.missing = blank | self.marked
        """Which values stand for no number."""
        self.unread = ~np.isfinite(numbers) & ~self.missing

    @cached_property
    def text(self) -> pd.Series:
        """Each value as it was written, less stray spaces."""
        values = self._values
        if not isinstance(values.dtype, pd.StringDtype):
            if values.dtype == np.float32:  # so that 0.1 is not 0.10000000149
                values = pd.Index(values.to_numpy().astype(str).astype(float))
            write = label if self._numeric else written
            return pd.Series(["" if pd.isna(v) else write(v) for v in values.tolist()], dtype=TEXT)
        text = pd.Series(values, dtype=TEXT).fillna("").str.strip()
        words = ~text.str.fullmatch(r"[-+.,0-9eE]*")  # numbers, the bulk, need no more care
        return text.mask(words, text[words].map(written).astype(TEXT))

    @cached_property
    def labels(self) -> np.ndarray:
        """Each value as a label; empty if it is missing."""
        return np.where(self.marked | self.text.isin(NO_LABEL), "", self.text.to_numpy(object))

    @cached_property
    def _marks(self) -> list[np.ndarray]:
        """Which values hold a comma, which a point, and which could be grouped thousands."""
        found = [self.text.str.contains(mark, regex=False) for mark in ",."]
        return [each.to_numpy(bool) for each in (*found, self.text.str.fullmatch(_THOUSANDS))]

    def ambiguous(self, used: np.ndarray) -> np.ndarray:
        """Values such as ``1,234`` or ``1.234``, if the others in use suggest that it is 1234."""
        used = used & ~self.missing
        if not self._numeric:
            commas, points, grouped = self._marks
            whole = np.abs(self.numbers[used & ~commas & ~points])
            hundreds = len(whole) and np.median(whole) >= 100 and whole.max() < 1000
            for own, other in ((commas & used, points & used), (points & used, commas & used)):
                if own.any() and grouped[own].all() and (hundreds or other.any()):
                    return own
        return np.zeros_like(used)
