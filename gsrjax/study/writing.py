"""Writing results so that users' text stays text, and earlier results survive a failure."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import pandas as pd
import pyarrow


def _as_text(value: Any) -> Any:
    """A label that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and re.match(r"[=+\-@\t\r]", value):
        return value if re.fullmatch(r"-\d+(\.\d+)?([eE][-+]?\d+)?", value) else f"'{value}"
    return value


def csv_text(table: pd.DataFrame) -> str:
    """`table` as CSV that is safe to open in a spreadsheet."""
    safe = table.rename(columns=_as_text)
    for index, dtype in enumerate(table.dtypes):
        if dtype == "float64":  # Arrow writes the shortest exact digits far sooner than pandas
            digits = pyarrow.array(table.iloc[:, index], from_pandas=True).cast("string")
            safe.isetitem(index, digits.to_numpy(zero_copy_only=False))
        elif not pd.api.types.is_numeric_dtype(dtype):
            cells = [_as_text(cell) for cell in table.iloc[:, index].tolist()]
            safe.isetitem(index, pd.array(cells, dtype=object))
    return safe.to_csv(index=False, lineterminator="\n")


def replace_files(folder: Path, contents: Mapping[str, str | bytes]) -> None:
    """Write each named file to `folder`. None is replaced until all are complete.

    Of several JAX processes, which all have the same results, only the first writes.
    """
    if jax.process_index():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
        for name, content in contents.items():
            Path(scratch, name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        for name in contents:
            Path(scratch, name).replace(folder / name)
