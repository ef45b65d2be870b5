"""Turning a file or a data frame into a pandas frame, as people and their programs really save it.

Cells are left as they were written. `gsrjax.study.cells` reads them as numbers or labels.
"""

import csv
import io
import itertools
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from bs4 import UnicodeDammit
from pyarrow import ArrowException
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum
lazy from pyarrow import parquet

from gsrjax.study.cells import TEXT, folded, written
from gsrjax.study.errors import InputError, listing, suggestion

MAX_ROWS = 20_000_000
MAX_BYTES = 4 * 10**9
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DELIMITERS = ",;\t| "
_HEADER_WITHIN = 50

type Data = pd.DataFrame | str | os.PathLike[str]
"""A path or a pandas frame. A Polars frame or an Arrow table will do as well."""


class Source(NamedTuple):
    """The cells under a table's header. A file's are indexed by their row, counted from 1."""

    frame: pd.DataFrame
    row_word: str = "row"
    sheet: str | None = None


def read(data: Data, wanted: Sequence[str] = ()) -> Source:
    """The table in `data`. The header is the first row that names the most `wanted` columns."""
    if isinstance(data, str | os.PathLike):
        source = _from_file(Path(data).expanduser(), {folded(name) for name in wanted})
    else:
        source = Source(_from_frame(data), "index")
    check_rows(len(source.frame))
    return source._replace(frame=source.frame.rename(columns=written))


def check_rows(count: int) -> None:
    """Refuse a table that is empty, or longer than `MAX_ROWS`."""
    if not 0 < count <= MAX_ROWS:
        raise InputError(f"The table has {count:,} rows; 1 to {MAX_ROWS:,} will do.")


def _from_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        named = [name for name in data.index.names if name is not None and name not in data]
        return data.assign(**{str(name): data.index.get_level_values(name) for name in named})
    if hasattr(type(data), "collect"):
        data = data.collect()
    if not hasattr(type(data), "__arrow_c_stream__") or len(getattr(data, "shape", ())) != 2:
        raise InputError(
            f"data must be a path, or a pandas or Polars data frame; got {type(data).__name__}."
        )
    check_rows(len(data))
    return data.to_pandas(integer_object_nulls=True)


def _from_file(path: Path, wanted: set[str]) -> Source:
    name, mark, sheet = path.name.partition("#")
    if mark and not path.exists() and name.lower().endswith(WORKBOOKS):
        path = path.with_name(name)
    else:
        sheet = ""
    if not path.is_file():
        hint = " It is a folder: join its tables into one." if path.is_dir() else ""
        raise InputError(f"There is no file {str(path)!r}.{hint}")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path.name} has {size:,} bytes; up to {MAX_BYTES:,} will do.")
    suffix = path.suffix.lower()
    try:
        if suffix in WORKBOOKS:
            return _from_workbook(path, sheet, wanted)
        if suffix in (".parquet", ".pq"):
            return _numbered(_from_parquet(path))
        if suffix == ".json":
            return _numbered(_from_json(path))
    except (CalamineError, ArrowException, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(f"{path.name} cannot be read as a {suffix} file: {error}") from None
    return Source(_from_text(path, wanted))


def _numbered(frame: pd.DataFrame) -> Source:
    return Source(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _from_parquet(path: Path) -> pd.DataFrame:
    with parquet.ParquetFile(path) as file:
        check_rows(file.metadata.num_rows)
        return file.read().to_pandas(integer_object_nulls=True, ignore_metadata=True)


def _from_json(path: Path) -> pd.DataFrame:
    records = json.loads(path.read_bytes())
    if not isinstance(records, list) or not all(isinstance(row, dict) for row in records):
        raise InputError(f"{path.name} must be a list with one object a trial, as jsPsych saves.")
    return pd.DataFrame(records, dtype=object)


def _named(cells: Iterable[Any], wanted: set[str]) -> int:
    return len(wanted & {folded(written(cell)) for cell in cells})


def _under_header(cells: pd.DataFrame, header_row: int) -> pd.DataFrame:
    """`cells`, whose first row is the header, less the empty rows and columns."""
    filled = cells != ""
    cells = cells.set_axis(pd.RangeIndex(header_row, header_row + len(cells)))
    cells = cells.loc[filled.any(axis=1).to_numpy(bool), filled.any(axis=0).to_numpy(bool)]
    return cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)


def _from_workbook(path: Path, asked: str, wanted: set[str]) -> Source:
    with CalamineWorkbook.from_path(path) as book:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if asked and not (names := [n for n in book.sheet_names if folded(n) == folded(asked)]):
            raise InputError(
                f"{path.name} has no sheet {asked!r}. {suggestion(asked, book.sheet_names)}"
            )
        merges = path.suffix.lower() != ".ods"  # the reader cannot see those
        sheets = {name: _sheet_rows(book, name, merges) for name in names}
    headers = {
        name: max(_merit(row, wanted) + (-i,) for i, row in enumerate(rows[:_HEADER_WITHIN]))
        for name, rows in sheets.items()
        if any(cell != "" for row in rows[:_HEADER_WITHIN] for cell in row)
    }
    if not headers:
        raise InputError(f"{path.name} has no sheet with a header in {_HEADER_WITHIN} rows.")
    most = max(found for found, *_ in headers.values())
    name, *others = [name for name, (found, *_) in headers.items() if found == most]
    if others:
        raise InputError(
            f"The table could be on any of these sheets: {listing([name, *others])}. "
            f"Name one after the file, as in '{path.name}#{name}'."
        )
    skipped = -headers[name][-1]
    cells = pd.DataFrame(sheets[name][skipped:], dtype=object)
    return Source(_under_header(cells, skipped + 1), sheet=name)


def _merit(row: list[Any], wanted: set[str]) -> tuple[int, ...]:
    """How like a header a sheet's row is. A matrix's has an empty corner, and no wanted names."""
    filled, found = [index for index, cell in enumerate(row) if cell != ""], _named(row, wanted)
    return found, max(filled, default=-1), len(filled) if found else 0


def _sheet_rows(book: CalamineWorkbook, name: str, merges: bool) -> list[list[Any]]:
    """A sheet's values, with errors as their text. A cell merged over rows holds for each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    for (top, left), (bottom, _) in (merges and sheet.merged_cell_ranges) or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _from_text(path: Path, wanted: set[str]) -> pd.DataFrame:
    content = path.read_bytes()
    if (lines := content.count(b"\n")) > MAX_ROWS + _HEADER_WITHIN:
        check_rows(lines)
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"{path.name} is not a text table. Save it as CSV, Excel or Parquet, under a name that "
            "ends accordingly, or pass a data frame."
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    top = [line + "\n" for line in text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]]
    if not "".join(top).strip():
        raise InputError(f"{path.name} is empty.")

    def header(line: int, delimiter: str) -> list[str]:
        try:
            return next(csv.reader(top[line:], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:  # a cell too long to be a column's name
            return []

    def merit(candidate: tuple[int, str]) -> tuple[int, ...]:
        cells, (line, delimiter) = header(*candidate), candidate
        return _named(cells, wanted), len(cells) > 1, delimiter != " ", len(cells), -line

    line, delimiter = max(itertools.product(range(len(top)), _DELIMITERS), key=merit)
    width = len(header(line, delimiter))
    try:
        cells = pd.read_csv(
            io.BytesIO(("\n" * line + text[sum(map(len, top[:line])) :]).encode()),
            sep=delimiter,
            skiprows=line,
            names=range(width + 1),  # room for a delimiter at the end of each row
            dtype=TEXT,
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
    if '"' in text:
        _refuse_swallowed_rows(path, cells, delimiter)
    return _under_header(cells, line + 1)


def _refuse_swallowed_rows(path: Path, cells: pd.DataFrame, delimiter: str) -> None:
    """Two stray quotes in one column would turn all the rows between them into one cell."""
    for column in cells:
        for row, cell in cells[column][cells[column].str.contains("\n", regex=False)].items():
            if cell.count(delimiter) >= cell.count("\n") * (cells.shape[1] - 1):
                raise InputError(
                    f'Row {row} of {path.name} opens a quote (") that runs on over whole rows. '
                    "Remove it, or double it within quotes."
                )
