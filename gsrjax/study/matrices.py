"""A response space from a file of measured similarities."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from gsrjax.spaces import AbstractSpace, from_matrix
from gsrjax.study import units
from gsrjax.study.cells import written
from gsrjax.study.errors import InputError
from gsrjax.study.reading import Source, read
from gsrjax.study.table import Table, as_list


def space_from_file(
    path: Path | None, kind: str | None, continuum: bool | None, **options: Any
) -> AbstractSpace:
    """`from_matrix` for a file whose first row and first column hold the items' labels."""
    if path is None or kind is None:
        raise InputError("A measured space needs both --matrix and --matrix-kind.")
    cells = read(path).frame
    labels = list(cells.columns[1:])
    if len(labels) != len(cells):
        raise InputError(
            f"{path.name} must be square, with labels in its first row and column; it has "
            f"{len(cells)} rows and {len(labels)} columns of values."
        )
    table = Table(Source(cells.iloc[:, 1:]))
    values = np.stack([table.numbers(name) for name in labels], 1)
    matrix = pd.DataFrame(values, [written(name) for name in cells.iloc[:, 0]], labels)
    if continuum:
        options["positions"] = Table(pd.DataFrame({"labels": labels})).numbers("labels")
    if "period" in options:
        options["period"] = units.period(as_list(options["period"])[-1])
    with jax.enable_x64(True):
        return from_matrix(matrix, kind, **options)
