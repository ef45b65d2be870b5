"""Reading a file of trials as text, as people and their programs really save it."""

import csv
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from gsrjax.study.errors import InputError

_DELIMITERS = ",;\t| "
_HEADER_WITHIN = 50


def read_cells(path: Path, wanted: Sequence[str] = ()) -> pd.DataFrame:
    """The cells under the header as text, indexed by their row in the file, counted from 1.

    The header is the first row that names the most of the `wanted` columns, under any usual
    delimiter. With no such row, it is the first of the widest.
    """
    path = path.expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"{path.name} is not a text table. Save it as CSV in UTF-8, or pass a data frame."
        )
    content = io.StringIO(text, newline=None)
    top = list(itertools.islice(content, _HEADER_WITHIN))
    names = {name.strip().casefold() for name in wanted}

    def merit(candidate: tuple[int, str]) -> tuple[int, ...]:
        line, delimiter = candidate
        cells = next(csv.reader([top[line][:100_000]], delimiter=delimiter, skipinitialspace=True))
        found = len(names & {cell.strip().casefold() for cell in cells})
        return found, delimiter != " ", len(cells), -line

    if not "".join(top).strip():
        raise InputError(f"{path.name} is empty.")
    line, delimiter = max(itertools.product(range(len(top)), _DELIMITERS), key=merit)
    width = merit((line, delimiter))[2]
    content.seek(0)
    try:
        cells = pd.read_csv(
            content,
            sep=delimiter,
            skiprows=line,
            names=range(width + 1),  # room for a delimiter at the end of each row
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        raise InputError(f"{path.name} is not a regular table: {cause}.") from None
    cells.index = cells.index + line + 1
    if (extra := cells.pop(width) != "").any():
        raise InputError(
            f"Row {extra.idxmax()} of {path.name} has more cells than the header. Quote cells that "
            "hold the delimiter; from R, write with row.names = FALSE."
        )
    if '"' in content.getvalue():
        _refuse_swallowed_rows(path, cells, delimiter)
    header, body = cells.iloc[0].str.strip(), cells.iloc[1:]
    return body[(body != "").any(axis=1)].set_axis(header.tolist(), axis=1)


def _refuse_swallowed_rows(path: Path, cells: pd.DataFrame, delimiter: str) -> None:
    """Two stray quotes in one column would turn all the rows between them into one cell."""
    for column in cells:
        for row, cell in cells[column][cells[column].str.contains("\n", regex=False)].items():
            if cell.count(delimiter) >= cell.count("\n") * (cells.shape[1] - 1):
                raise InputError(
                    f'Row {row} of {path.name} opens a quote (") that runs on over whole rows. '
                    "Remove it, or double it within quotes."
                )
