"""Reading a file of trials as text, as people and their programs really save it."""

import csv
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer
import pandas as pd

from gsrjax.study.errors import InputError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50


def read_cells(path: Path, wanted: Sequence[str] = ()) -> pd.DataFrame:
    """The cells under the header as text, indexed by their row in the file, counted from 1.

    The header is the first row that names the most of the `wanted` columns, under any usual
    delimiter. With no such row, it is the first of the widest.
    """
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    text = charset_normalizer.from_path(path).best()
    if text is None:
        raise InputError(f"{path.name} is not a text table. Save it as CSV, or pass a data frame.")
    content = io.StringIO(str(text).lstrip("\ufeff"), newline=None)
    top = list(itertools.islice(content, _HEADER_WITHIN))
    names = {name.strip().casefold() for name in wanted}

    def merit(candidate: tuple[int, str]) -> tuple[int, int, int]:
        line, delimiter = candidate
        cells = next(csv.reader([top[line]], delimiter=delimiter, skipinitialspace=True))
        found = len(names & {cell.strip().casefold() for cell in cells})
        return found, len(cells), -line

    if not "".join(top).strip():
        raise InputError(f"{path.name} is empty.")
    line, delimiter = max(itertools.product(range(len(top)), _DELIMITERS), key=merit)
    content.seek(0)
    try:
        cells = pd.read_csv(
            content,
            sep=delimiter,
            skiprows=line,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        raise InputError(f"{path.name} is not a regular table: {cause}.") from None
    cells.index = cells.index + line + 1
    header, body = cells.iloc[0].str.strip(), cells.iloc[1:]
    return body[(body != "").any(axis=1)].set_axis(header.tolist(), axis=1)
