"""Axes, colours and text for all plots."""

from typing import Any

from matplotlib.axes import Axes
lazy from matplotlib import pyplot

from gsrjax.interface import AbstractModel
from gsrjax.spaces import FiniteSet

OBSERVED, PREDICTED, MARK = "#9db4c8", "#c2410c", "#374151"


def axes(ax: Axes | None, **options: Any) -> Axes:
    """`ax`, or the axes of a new figure that a notebook shows."""
    if ax is None:
        ax = pyplot.figure(figsize=(4.8, 3.2), layout="constrained").add_subplot(**options)
    if not options:
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: str) -> str:
    """Users' text, with nothing that Matplotlib would read as mathematics."""
    return text.replace("$", r"\$")


def names(space: FiniteSet) -> list[str]:
    """Each alternative's label, or else its index, as `plain` text."""
    return [plain(str(name)) for name in space.labels or range(space.size)]


def refuse_batch(model: AbstractModel) -> None:
    if model.batch_shape:
        raise ValueError(f"Give one model, not a batch of shape {model.batch_shape}.")
