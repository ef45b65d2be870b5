"""Writing a fit's tables and report to a folder."""

import os
from pathlib import Path

import pandas as pd

from gsrjax.report import page
from gsrjax.study import saving
from gsrjax.study.base import AbstractTableFit
from gsrjax.study.writing import csv_text, replace_files

# Tables that only some reports have, under the header that marks the first of them as ours.
_OPTIONAL: dict[tuple[bytes, ...], tuple[str, ...]] = {
    (b"name,prior,default,",): ("priors.csv", "group.csv", "contrasts.csv"),
    (b"model,parameters,log_likelihood,", b"model,elpd_loo,p_loo,"): ("comparison.csv",),
}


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
    earlier = [
        name
        for first, names in _OPTIONAL.items()
        if all((folder / name).is_file() for name in (saving.FILE_NAME, *names))
        and (folder / names[0]).read_bytes().startswith(first)
        for name in names
    ]
    replace_files(folder, contents)
    for name in set(earlier) - set(contents):  # left behind, they would pass for this fit's
        (folder / name).unlink()
    return folder / "report.html"
