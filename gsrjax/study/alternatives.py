"""Reading a choice task: its alternatives, one-hot responses, and each alternative's features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gsrjax.study.cells import folded, label, to_numbers
from gsrjax.study.errors import InputError, listing
from gsrjax.study.options import Options
from gsrjax.study.table import Table, as_list

VALUE = "value"


def listed(names: Any) -> list[str]:
    """Names given as a sequence, or as one text with commas."""
    return [
        label(name) for name in (names.split(",") if isinstance(names, str) else as_list(names))
    ]


def named(table: Table, column: str, alternatives: list[str]) -> np.ndarray:
    """From a column of the alternatives' names, the index of each; NaN if there is none."""
    labels, codes = table.text(column)
    indices = np.full(len(labels), np.nan)
    for spelling in (list, to_numbers, lambda names: [folded(name) for name in names]):
        own = pd.Series(range(len(alternatives)), spelling(alternatives))  # 2.0 is 2, and Left left
        own = own[own.index.notna() & ~own.index.duplicated(keep=False)]
        indices = np.where(np.isnan(indices), own.reindex(spelling(labels)), indices)
    unknown = np.isnan(indices[codes]) & ~table.absent(column)
    table.refuse(column, unknown, f"is not one of the alternatives: {listing(alternatives)}.")
    return indices[codes]


def chosen(table: Table, columns: list[str]) -> np.ndarray:
    """From a 0-or-1 column for each alternative, the index of the one chosen; NaN if none is."""
    marks = np.stack([np.nan_to_num(table.numbers(name, truths=True)) for name in columns], 1)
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
