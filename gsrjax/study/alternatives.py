"""Reading a choice task: its alternatives, one-hot responses, and each alternative's features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gsrjax.study.errors import InputError, listing
from gsrjax.study.options import Options
from gsrjax.study.table import Table, as_list, label

VALUE = "value"


def listed(names: Any) -> list[str]:
    """Names given as a sequence, or as one text with commas."""
    return [
        label(name) for name in (names.split(",") if isinstance(names, str) else as_list(names))
    ]


def chosen(table: Table, columns: list[str]) -> np.ndarray:
    """From a 0-or-1 column for each alternative, the index of the one chosen; NaN if none is."""
    marks = np.stack([np.nan_to_num(table.numbers(name)) for name in columns], 1)
    for name, own in zip(columns, marks.T, strict=True):
        table.refuse(name, (own != 0) & (own != 1), "is not 0 or 1, as a mark of a choice must be.")
    for name, own in zip(columns, marks.T, strict=True):
        table.refuse(
            name, (own == 1) & (marks.sum(1) > 1), "marks one of several choices in a row."
        )
    return np.where(marks.any(1), marks.argmax(1), np.nan)


def feature_columns(table: Table, options: Options, count: int) -> dict[str, list[str]]:
    """Each feature's columns, one an alternative. The item values are the feature `VALUE`."""
    if not isinstance(options.features or {}, Mapping):
        raise InputError("features must be a dictionary, such as {'price': ['pA', 'pB', 'pC']}.")
    given = dict(options.features or {})
    if VALUE in given:
        raise InputError(f"Give the feature {VALUE!r} as --values, or by another name.")
    if options.values is not None:
        given = {VALUE: options.values} | given
    found = {str(n): [table.column(c) for c in listed(columns)] for n, columns in given.items()}
    for name, columns in found.items():
        if len(columns) != count:
            raise InputError(
                f"The {name} needs a column for each of the {count} alternatives, in their "
                f"order; got {listing(columns)}."
            )
    return found
