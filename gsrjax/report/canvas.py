"""Axes, colours and text for all plots."""

from typing import Any

from matplotlib.axes import Axes

OBSERVED, PREDICTED, MARK = "#9db4c8", "#c2410c", "#374151"


def axes(ax: Axes | None, **options: Any) -> Axes:
    """`ax`, or the axes of a new figure that a notebook shows."""
    if ax is None:
        from matplotlib import pyplot  # reports make their own figures, and need no backend

        ax = pyplot.figure(figsize=(4.8, 3.2), layout="constrained").add_subplot(**options)
    if not options:
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: str) -> str:
    """Users' text, with nothing that Matplotlib would read as mathematics."""
    return text.replace("$", r"\$")
