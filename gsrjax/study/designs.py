"""The rows of a planned experiment: a user's own, repeated, with stimuli drawn at random."""

from typing import Any

import numpy as np
import pandas as pd

from gsrjax import _checks
from gsrjax.study import geometry as geometries
from gsrjax.study.alternatives import listed
from gsrjax.study.dataset import alternatives_of
from gsrjax.study.errors import InputError, listing, suggestion
from gsrjax.study.options import Options
from gsrjax.study.reading import MAX_ROWS, Data, Source, check_rows
from gsrjax.study.table import Table, as_list, on_left_out


def lay_out(
    design: Data | int, options: Options, geometry: geometries.Geometry, repeats: int, draw: Any
) -> tuple[Table, list[str]]:
    """A table with a row for each trial to simulate, and notes on how `design` was read."""
    given = (options.target, options.start, *as_list(options.sources), *as_list(options.swaps))
    stimuli = [listed(columns) for columns in given if columns is not None]
    known, notes = [name for names in stimuli for name in names], []
    if isinstance(design, int | np.integer):
        if options.where:
            raise InputError("--where picks rows of a design, and there is none.")
        rows = pd.RangeIndex(_checks.count("The number of trials", design, 1, MAX_ROWS))
        source, drawn = Source(pd.DataFrame(index=rows)), known
    else:
        table = Table(design, [*known, *as_list(options.participant)], options.missing)
        table.keep_where(options.where or {})
        source, drawn = table.source, [name for names in as_list(draw) for name in listed(names)]
        notes = on_left_out(table.left_out) + table.notes
    for name in drawn:
        if name not in known:
            hint = suggestion(name, known) if known else "Give it as a --target or a --source too."
            raise InputError(f"--draw takes the column of a stimulus; got {name!r}. {hint}")
    check_rows(len(source.frame) * _checks.count("repeats", repeats, 1, MAX_ROWS))
    frame = source.frame.iloc[np.repeat(np.arange(len(source.frame)), repeats)]
    random = np.random.default_rng(options.seed)
    for names in stimuli:
        if set(names) & set(drawn):
            frame = frame.assign(**_uniform(names, geometry, len(frame), random))
    return Table(source._replace(frame=frame), missing=options.missing), notes


def _uniform(
    names: list[str], geometry: geometries.Geometry, count: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """A stimulus for each trial, anywhere among the responses. Angles run from 0."""
    axes = geometries.axes_of(geometry)
    if len(names) != max(len(axes), 1):
        raise InputError(f"To be drawn, {listing(names)} must be {max(len(axes), 1)} column(s).")
    if not axes:
        return {names[0]: random.choice(alternatives_of(geometry), count)}
    return {
        name: (0 if axis.periodic else axis.low) + axis.span * random.random(count)
        for name, axis in zip(names, axes, strict=True)
    }
