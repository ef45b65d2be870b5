"""What a reader should know about how the table was understood."""

from collections.abc import Iterator

import numpy as np

from gsrjax.inference.parameters import Parameter
from gsrjax.study.dataset import Dataset
from gsrjax.study.geometry import Family
from gsrjax.study.specification import Specification
from gsrjax.study.table import on_left_out


def on_the_data(dataset: Dataset, specification: Specification) -> Iterator[str]:
    """Rows left out, cells read as missing, and signs that the options do not suit the table."""
    yield from dataset.notes
    yield from on_left_out(dataset.left_out)
    for column, count in dataset.marked.items():
        yield f"Read {count:,} of the cells in {column} as missing."
    if censored := int((~dataset.answered).sum()):
        yield f"Censored at the deadline: {censored:,} of the trials."
    if dataset.step:
        yield f"Responses are taken as rounded to steps of {dataset.step:g}."
    for name in specification.build.aims:
        if specification.parameters.get(name) == 0:
            yield f"The target is taken to be 0. To fit it, give the formula '{name} ~ 1'."
    if isinstance(dataset.geometry, Family):
        for name, free in dataset.geometry.parameters().items():
            value = specification.parameters[name]
            if isinstance(value, float) and isinstance(free, Parameter) and _outside(value, free):
                yield f"{name} is fixed at {value:g}, outside its usual range. Check its unit."
    if len(dataset.axes) == 1 and dataset.axes[0].periodic:
        yield from _on_angles(dataset, dataset.axes[0].span)


def _on_angles(dataset: Dataset, period: float) -> Iterator[str]:
    responses = dataset.response[dataset.answered]
    errors = responses - (0 if dataset.target is None else dataset.target[dataset.answered])
    if (
        len(errors) >= 100
        and abs(np.exp(2j * np.pi * errors / period).mean()) < 2 / len(errors) ** 0.5
    ):
        yield "Responses seem unrelated to the target. Check --target and --period."
    if dataset.target is not None and np.ptp(responses) > 1.9 * period:
        yield f"Responses span about twice the period of {period:.4g}. Check --period."


def _outside(value: float, free: Parameter) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isnan(free.resolved_link.linear(np.asarray(value))))
