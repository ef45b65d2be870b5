"""Writing a fit's tables and report to a folder."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from gsrjax.report import page
from gsrjax.study.base import AbstractTableFit


def _as_text(value: Any) -> Any:
    """A label that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and re.match(r"[=+\-@\t\r]", value):
        return value if re.fullmatch(r"-\d+(\.\d+)?", value) else f"'{value}"
    return value


def csv_text(table: pd.DataFrame) -> str:
    """`table` as CSV that is safe to open in a spreadsheet."""
    return table.map(_as_text).to_csv(index=False, lineterminator="\n")


def write_report(
    fit: AbstractTableFit,
    out: str | os.PathLike[str],
    *,
    comparison: pd.DataFrame | None = None,
    title: str | None = None,
) -> Path:
    """Write ``estimates.csv``, ``coefficients.csv``, ``fits.csv`` and ``report.html`` to `out`.

    Earlier files there are replaced only once all the new ones are complete.

    Parameters
    ----------
    comparison
        A table from `gsrjax.compare`, to show on the page.

    Returns
    -------
    Path
        The report.
    """
    contents = {f"{name}.csv": csv_text(getattr(fit, name)) for name in fit.tables}
    contents["report.html"] = page.render(fit, comparison, title)
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
        for name, text in contents.items():
            Path(scratch, name).write_text(text, "utf-8")
        for name in contents:
            Path(scratch, name).replace(folder / name)
    return folder / "report.html"
