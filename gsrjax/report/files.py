"""Writing a fit's tables and report to a folder."""

import os
from pathlib import Path

import pandas as pd

from gsrjax.report import page
from gsrjax.study import saving
from gsrjax.study.base import AbstractTableFit
from gsrjax.study.writing import csv_text, replace_files

_BAYESIAN = ("group.csv", "contrasts.csv", "priors.csv")


def write_report(
    fit: AbstractTableFit,
    out: str | os.PathLike[str],
    *,
    comparison: pd.DataFrame | None = None,
    title: str | None = None,
) -> Path:
    """Write the fit's tables as CSV, ``report.html`` and the saved ``fit.gsrjax`` to `out`.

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
    contents: dict[str, str | bytes] = {f"{n}.csv": csv_text(getattr(fit, n)) for n in fit.tables}
    if comparison is not None:
        contents["comparison.csv"] = csv_text(comparison)
    contents["report.html"] = page.render(fit, comparison, title)
    contents[saving.FILE_NAME] = saving.contents(fit)
    folder = Path(out).expanduser()
    was_bayesian = all((folder / name).exists() for name in (saving.FILE_NAME, *_BAYESIAN))
    replace_files(folder, contents)
    for name in _BAYESIAN:  # left behind, they would pass for this fit's
        if was_bayesian and name not in contents:
            (folder / name).unlink()
    return folder / "report.html"
