"""Pictures of a decision space with its boundary and paths, and of simulated choices."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from gsrjax import _checks
from gsrjax._parts import on_lanes
from gsrjax.model import Model
from gsrjax.report import canvas
from gsrjax.report.canvas import MARK, OBSERVED
from gsrjax.simulation.trials import Paths, Trials
from gsrjax.spaces import AbstractSpace, FiniteSet, Orders


def _alternatives(space: AbstractSpace) -> FiniteSet | None:
    inner = space.alternatives if isinstance(space, Orders) else space
    return inner if isinstance(inner, FiniteSet) else None


def _names(space: AbstractSpace) -> list[str]:
    alternatives = _alternatives(space)
    if alternatives is None:
        raise TypeError(f"This plot needs a finite set; got {type(space).__name__}.")
    return canvas.names(alternatives)


def _choices(space: AbstractSpace, trials: Trials) -> np.ndarray:
    """Each trial's choice, or its first-listed one; -1 if it is unfinished."""
    response = np.asarray(trials.response)
    return (response[..., 0] if isinstance(space, Orders) else response).ravel()


def _colour(index: int) -> str:
    return OBSERVED if index < 0 else f"C{index % 10}"


def _single(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"Give a Model, which has one boundary; got {type(model).__name__}.")
    canvas.refuse_batch(model)


@jax.jit
def _gaps(model: Model, states: Array) -> Array:
    model, states = _checks.in_one_precision((model, states))
    surface = on_lanes(model.boundary.surface(model.space), (), jnp.zeros(1, int))
    return surface.gaps(states, jnp.zeros(1, states.dtype))


def _outline(model: Model, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where rays from the origin meet the boundary at time 0 (or NaN), and whose face it is."""

    def gaps(radii: np.ndarray) -> np.ndarray:
        return np.asarray(_gaps(model, jnp.asarray(rays * radii)))

    inside = np.full(rays.shape[1], gaps(np.zeros(1)).min())
    low, high = inside / 100, inside * 6
    closed = gaps(high).min(0) < 0
    for _ in range(20):
        middle = (low + high) / 2
        beyond = gaps(middle).min(0) < 0
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    faces, alternatives = gaps(high), _alternatives(model.space)
    if alternatives is None:
        owner = np.full(len(high), -1)
    elif len(faces) == 1:
        owner = np.asarray(alternatives.decode(rays.T))
    else:
        owner = faces.argmin(0)
    return np.where(closed, rays * high, np.nan), owner


def decision_space(model: Model, paths: Paths | None = None, *, ax: Any = None) -> Axes:
    """The alternatives' vectors, the boundary at time 0 and any `paths`, coloured by choice.

    In one dimension, time runs to the right. In three there is no boundary, and for more, use
    `accumulation`. Rejecting faces are dashed.
    """
    _single(model)
    dim, alternatives = model.space.dim, _alternatives(model.space)
    if dim > 3:
        raise ValueError(f"A space of {dim} dimensions has no picture; use `accumulation`.")
    ax = canvas.axes(ax, **({"projection": "3d"} if dim == 3 else {}))
    if paths is not None:
        times = np.asarray(paths.times).reshape(-1, paths.times.shape[-1])
        states = np.asarray(paths.states).reshape(*times.shape, dim)
        chosen = _choices(model.space, paths.trials) if alternatives else np.full(len(times), -1)
        for time, path, choice in zip(times, states, chosen, strict=True):
            ax.plot(*([time] if dim == 1 else []), *path.T, c=_colour(choice), lw=0.6, alpha=0.5)
    if dim == 1:
        (levels,), owners = _outline(model, np.array([[1.0, -1.0]]))
        for level, owner in zip(levels, owners, strict=True):
            ax.axhline(level, color=_colour(owner), lw=2)
        ax.set(xlabel="time (s)", ylabel="evidence")
        return ax
    if dim == 2:
        _draw_boundary(model, ax)
    if alternatives is not None:
        pairs = zip(np.asarray(alternatives.vectors), _names(alternatives), strict=True)
        for index, (vector, name) in enumerate(pairs):
            ax.plot(*np.stack([0 * vector, vector], 1), "-o", c=_colour(index), markevery=[1], ms=4)
            ax.text(*(1.2 * vector), name, ha="center", va="center", color=MARK, weight="bold")
    ax.set(**{f"{name}label": f"dimension {index}" for index, name in enumerate("xyz"[:dim])})
    ax.set_aspect("equal")
    return ax


def _draw_boundary(model: Model, ax: Axes) -> None:
    angles = np.linspace(0, 2 * np.pi, 1441)
    rays = np.stack([np.cos(angles), np.sin(angles)])
    ax.plot(*rays, color=OBSERVED, lw=0.6)
    points, owners = _outline(model, rays)
    # An open boundary runs off without end; show the part near the origin.
    radii = np.hypot(*points)
    reach = 1.3 * max(
        np.nanmin(np.where(owners == o, radii, np.inf)) for o in set(owners[radii > 0])
    )
    near = radii <= (1.1 if np.isnan(radii).any() else 2.2) * reach
    size = getattr(model.space, "size", 1)
    for owner in np.unique(owners[near]):
        line = np.where(near & (owners == owner), points, np.nan)
        colour = MARK if owner < 0 else _colour(owner % size)
        ax.plot(*line, color=colour, lw=2, ls="--" if owner >= size else "-")


def accumulation(model: Model, paths: Paths, trial: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each alternative's support over time on one trial of `paths`, as separate accumulators."""
    _single(model)
    names = _names(model.space)
    times = np.asarray(paths.times).reshape(-1, paths.times.shape[-1])
    trial = _checks.count("trial", trial, 0, len(times) - 1)
    states = np.asarray(paths.states).reshape(*times.shape, -1)[trial]
    ax = canvas.axes(ax)
    supports = np.asarray(model.space.vectors) @ states.T  # type: ignore[attr-defined]
    for index, (name, support) in enumerate(zip(names, supports, strict=True)):
        ax.plot(times[trial], support, color=_colour(index), label=name)
    ax.set(xlabel="time (s)", ylabel="support")
    ax.legend(frameon=False, fontsize="small")
    return ax


def choice_shares(space: AbstractSpace, trials: Trials, *, ax: Axes | None = None) -> Axes:
    """The share of `trials` that chose each alternative, or ranked it best, or never finished."""
    names, chosen = _names(space), _choices(space, trials)
    options = [*range(len(names)), *([-1] if (chosen < 0).any() else [])]
    ax = canvas.axes(ax)
    shares = [np.mean(chosen == option) for option in options]
    bars = ax.bar(range(len(options)), shares, color=[_colour(option) for option in options])
    ax.bar_label(bars, fmt="%.2f", fontsize="small")
    ax.set_xticks(range(len(options)), [*names, "unfinished"][: len(options)])
    ax.set(xlabel="choice", ylabel="share of trials")
    return ax


def choice_times(space: AbstractSpace, trials: Trials, *, ax: Axes | None = None) -> Axes:
    """Each choice's response times, to their 99th percentile, with its share as their area."""
    names, chosen, rt = _names(space), _choices(space, trials), np.asarray(trials.rt).ravel()
    if not (chosen >= 0).any():
        raise ValueError("No trial finished, so there are no times to show.")
    edges = np.linspace(0, np.quantile(rt[chosen >= 0], 0.99), 41)
    ax = canvas.axes(ax)
    for index in np.unique(chosen[chosen >= 0]):
        own = rt[chosen == index]
        density = np.histogram(own, edges)[0] / (len(rt) * edges[1])
        label = f"{names[index]}: median {np.median(own):.2f} s"
        ax.stairs(density, edges, color=_colour(index), lw=1.5, label=label)
    ax.set(xlabel="response time (s)", ylabel="density (per s)")
    ax.legend(frameon=False, fontsize="small")
    return ax


def race_summary(model: Model, key: PRNGKeyArray, trials: int = 20_000, paths: int = 20) -> Figure:
    """The decision space with some `paths`, beside the shares and times of simulated `trials`."""
    _single(model)
    _names(model.space)
    trials_key, paths_key = jax.random.split(key)
    drawn, walked = model.sample(trials_key, trials), model.sample_paths(paths_key, paths)
    figure = pyplot.figure(figsize=(11, 3.4), layout="constrained")
    left = figure.add_subplot(131, projection="3d" if model.space.dim == 3 else None)
    if model.space.dim > 3:
        accumulation(model, walked, ax=left)
    else:
        decision_space(model, walked, ax=left)
    choice_shares(model.space, drawn, ax=figure.add_subplot(132))
    choice_times(model.space, drawn, ax=figure.add_subplot(133))
    return figure
