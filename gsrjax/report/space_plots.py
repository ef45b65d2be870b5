"""Pictures of a space, and of a model's exact response density."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gsrjax.interface import AbstractModel
from gsrjax.report import canvas
from gsrjax.report.canvas import MARK, PREDICTED
from gsrjax.spaces import AbstractSpace, FiniteSet
from gsrjax.spaces.axes import AbstractAxis
from gsrjax.study.geometry import axes_of


def _line(axis: AbstractAxis, count: int) -> np.ndarray:
    return np.linspace(axis.low, axis.high, count)


def _grid(space: AbstractSpace, count: int) -> np.ndarray:
    """Responses that cover the space; on a surface, shaped ``(x, y, 2)``."""
    if isinstance(space, FiniteSet):
        return np.arange(space.size)
    axes = axes_of(space)
    if not axes:
        raise TypeError(f"A {type(space).__name__} has no picture.")
    if len(axes) == 1:
        return _line(axes[0], 8 * count + 1)
    return np.stack(np.meshgrid(*(_line(axis, count) for axis in axes), indexing="ij"), -1)


def embedding(space: AbstractSpace, dims: tuple[int, ...] = (0, 1), *, ax: Any = None) -> Axes:
    """The responses' unit vectors, seen along two or three of the space's `dims`."""
    if space.batch_shape or len(dims) not in (2, 3) or max(dims) >= space.dim:
        raise ValueError(
            f"Give one space, and two or three of its dimensions 0 to {space.dim - 1}."
        )
    ax = canvas.axes(ax, **({"projection": "3d"} if len(dims) == 3 else {}))
    grid = _grid(space, 41)
    points = np.moveaxis(np.asarray(space.embed(grid))[..., dims], -1, 0)
    if isinstance(space, FiniteSet):
        ax.plot(*points, "o", color=PREDICTED, ms=4)
        for place, name in zip(points.T, canvas.names(space), strict=True):
            ax.text(*place, f" {name}", fontsize="small")
    elif grid.ndim == 1:
        colours = "hsv" if axes_of(space)[0].periodic else "viridis"
        ax.scatter(*points, c=grid, cmap=colours, s=8)
    else:
        for index in range(0, len(grid), 5):
            ax.plot(*points[:, index], color=PREDICTED, lw=0.8)
            ax.plot(*points[:, :, index], color=MARK, lw=0.8)
    ax.set(**{f"{name}label": f"dimension {dim}" for name, dim in zip("xyz", dims, strict=False)})
    ax.set_aspect("equal")
    return ax


def _over_space(
    space: AbstractSpace,
    grid: np.ndarray,
    values: np.ndarray,
    label: str,
    ax: Axes,
    /,
    **style: Any,
) -> Axes:
    if isinstance(space, FiniteSet):
        ax.bar(grid, values, **style)
        ax.set_xticks(grid, canvas.names(space), rotation=90 * (space.size > 6))
    elif grid.ndim == 1:
        ax.plot(grid, values, **style)
    else:
        # An edge's own mass would otherwise take the whole colour scale.
        top = values[1:-1, 1:-1].max()
        mesh = ax.pcolormesh(*np.moveaxis(grid, -1, 0), values, vmax=top, rasterized=True, **style)
        ax.figure.colorbar(mesh, ax=ax, label=label)
        ax.set(xlabel="first coordinate", ylabel="second coordinate")
        return ax
    ax.set(xlabel="response", ylabel=label)
    return ax


def support(space: AbstractSpace, state: Any, *, ax: Axes | None = None, **style: Any) -> Axes:
    """How much one `state` or drift supports each response. `style` goes to Matplotlib."""
    grid = _grid(space, 101)
    values = np.asarray(space.embed(grid)) @ np.asarray(state)
    return _over_space(space, grid, values, "support", canvas.axes(ax), **style)


def response_density(model: AbstractModel, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The exact density of the response. `style` goes to Matplotlib."""
    canvas.refuse_batch(model)
    grid = _grid(model.space, 101)
    values = np.exp(np.asarray(model.response_log_prob(grid)))
    label = "probability" if isinstance(model.space, FiniteSet) else "density"
    return _over_space(model.space, grid, values, label, canvas.axes(ax), **style)
