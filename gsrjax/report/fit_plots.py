"""Observed against predicted, for a table-level fit.

Each function draws on `ax`, or on a new figure, and returns the axes. `participant` and
`where` pick trials: ``where={"isSpeed": 1}`` names columns that a formula uses, and a Boolean
array has one entry for each fitted trial. Predictions are simulated for those very trials.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
lazy from scipy import ndimage

from gsrjax.report import canvas, sample
from gsrjax.report.canvas import MARK, OBSERVED, PREDICTED, plain
from gsrjax.report.sample import Pair, Where
from gsrjax.study.base import AbstractTableFit
from gsrjax.study.errors import InputError, suggestion

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def _histograms(ax: Axes, values: Pair, edges: np.ndarray, label: str) -> None:
    """Both are densities of all their trials, including any beyond `edges`."""
    observed, predicted = (np.histogram(v, edges)[0] / (v.size * np.diff(edges)) for v in values)
    ax.stairs(observed, edges, fill=True, color=OBSERVED, label="observed")
    ax.plot((edges[1:] + edges[:-1]) / 2, predicted, color=PREDICTED, lw=1.8, label="predicted")
    ax.set(xlabel=plain(label), ylabel="density", xlim=edges[[0, -1]])


def _bin_count(values: Pair) -> int:
    return int(np.clip(1.6 * np.sqrt(len(values.observed)), 12, 60)) | 1


def _edges(values: Pair, low: float, high: float, step: float = 0) -> np.ndarray:
    """Even bins; each holds a whole number of the `step` that responses are recorded to."""
    count = _bin_count(values)
    if not step:
        return np.linspace(low, high, count + 1)
    width = step * max(round((high - low) / count / step), 1)
    return np.arange(low - step / 2, high + width, width)


def responses(
    fit: AbstractTableFit, *, where: Where = None, participant: Any = None, ax: Axes | None = None
) -> Axes:
    """The distribution of responses: as errors on a ring, and as they are elsewhere."""
    ax, dataset, rows = canvas.axes(ax), fit.dataset, sample.select(fit, where, participant)
    axes, names = dataset.axes, dataset.columns
    if len(axes) == 1 and axes[0].periodic:
        return errors(fit, where=rows, ax=ax)
    values = sample.responses(fit).of(rows)
    if len(axes) == 1:
        edges = _edges(values, axes[0].low, axes[0].high, getattr(axes[0], "resolution", 0))
        _histograms(ax, values, edges, names[0])
    elif axes:
        _cloud(ax, values, names)
    else:
        count = len(dataset.alternatives)
        observed, predicted = (
            np.bincount(v[~np.isnan(v)].astype(int), minlength=count) / v.size for v in values
        )
        ax.bar(range(count), observed, color=OBSERVED, label="observed")
        ax.plot(predicted, "o", color=PREDICTED, ms=4, label="predicted")
        ax.set_xticks(range(count), map(plain, dataset.alternatives), rotation=90 * (count > 6))
        ax.set(xlabel=plain(names[0]), ylabel="share")
    return ax


def _cloud(ax: Axes, values: Pair, names: list[str]) -> None:
    """Observed points, under contours that hold half and nine tenths of the predictions."""
    counts, edges = np.histogramdd(values.predicted[~np.isnan(values.predicted[..., 0])], bins=40)
    smooth = ndimage.gaussian_filter(counts, 1.0)
    heights = np.sort(smooth.ravel())
    levels = np.unique(heights[np.searchsorted(np.cumsum(heights) / heights.sum(), (0.1, 0.5))])
    shown = values.observed[:: -(-len(values.observed) // 3000)]
    ax.plot(*shown.T, ".", color=OBSERVED, ms=3, label="observed", zorder=0, rasterized=True)
    ax.contour(*((e[1:] + e[:-1]) / 2 for e in edges), smooth.T, levels, colors=PREDICTED)
    ax.plot([], [], color=PREDICTED, label="predicted 50%, 90%")
    ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))


def errors(
    fit: AbstractTableFit,
    *,
    toward: str | None = None,
    where: Where = None,
    participant: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The distribution of responses less their targets.

    With `toward`, a source's column, errors in that source's direction count as positive, and
    a line marks its mean distance. A second mode there is a response to the source.
    """
    ax, dataset, rows = canvas.axes(ax), fit.dataset, sample.select(fit, where, participant)
    if not dataset.axes or not sample.has_target(fit):
        raise InputError("Errors need a continuous response with a target.")
    values, label = sample.errors(fit), "error"
    if len(dataset.axes) == 2:
        _cloud(ax, values.of(rows), [f"error in {name}" for name in dataset.columns])
        return ax
    axis, middle = dataset.axes[0], 0.0
    if toward is not None:
        if toward not in dataset.sources:
            raise InputError(f"{toward!r} is not a source. {suggestion(toward, dataset.sources)}")
        offset = sample.from_target(fit, dataset.sources[toward])
        rows, side = rows & ~np.isnan(offset), np.where(offset < 0, -1, 1)
        values = Pair(values.observed * side, values.predicted * side[:, None])
        label, middle = f"error toward {toward}", np.abs(offset[rows]).mean() / 2
        ax.axvline(2 * middle, color=MARK, lw=1, ls="--", label="source")
    values = values.of(rows)
    if axis.periodic:  # cut the circle opposite the midpoint of target and source
        low, high = middle + axis.low, middle + axis.high
        values = Pair(*((v - low) % axis.span + low for v in values))
    else:
        high = max(np.nanmax(np.abs(values.observed)), axis.span / 20)
        low = -high
    _histograms(ax, values, _edges(values, low, high), label)
    return ax


def choices_by_feature(
    fit: AbstractTableFit,
    feature: str = "value",
    *,
    where: Where = None,
    participant: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """How often an alternative of a race is chosen, against its lead over its rivals' mean."""
    ax, rows, known = canvas.axes(ax), sample.select(fit, where, participant), fit.dataset.features
    if feature not in known:
        raise InputError(f"{feature!r} is not a feature. {suggestion(feature, known)}")
    values, chosen = known[feature][rows], sample.responses(fit).of(rows)
    count = values.shape[1]
    lead = (values - values.mean(1, keepdims=True)) * count / (count - 1)
    group = np.searchsorted(np.quantile(lead, np.arange(1, 7) / 7), lead)
    observed = chosen.observed[:, None] == np.arange(count)
    predicted = np.stack([(chosen.predicted == index).mean(1) for index in range(count)], 1)
    x, seen, expected = (
        [v[group == g].mean() for g in np.unique(group)] for v in (lead, observed, predicted)
    )
    ax.plot(x, seen, "o", color=OBSERVED, mec=MARK, mew=0.5, label="observed", zorder=3)
    ax.plot(x, expected, color=PREDICTED, lw=1.8, label="predicted")
    ax.set(xlabel=plain(f"lead in {feature}"), ylabel="share chosen", ylim=(0, 1))
    return ax


def times(
    fit: AbstractTableFit, *, where: Where = None, participant: Any = None, ax: Axes | None = None
) -> Axes:
    """The distribution of response times, up to a little past the table's 99th percentile."""
    ax, values = canvas.axes(ax), sample.times(fit).of(sample.select(fit, where, participant))
    edges = _edges(values, 0, 1.1 * float(np.quantile(fit.dataset.rt, 0.99)))
    _histograms(ax, values, edges, "response time (s)")
    return ax


def time_quantiles(
    fit: AbstractTableFit, *, where: Where = None, participant: Any = None, ax: Axes | None = None
) -> Axes:
    """The 10, 30, 50, 70 and 90% quantiles of time, in bins of error size with equal counts.

    Rising dots are slow errors. Without a target, the bins are of the response itself.
    """
    ax, rows = canvas.axes(ax), sample.select(fit, where, participant)
    known = sample.has_target(fit)
    sizes, rts = (
        (sample.error_sizes if known else sample.responses)(fit).of(rows),
        sample.times(fit).of(rows),
    )
    if sizes.observed.ndim > 1:
        sizes = Pair(sizes.observed[..., 0], sizes.predicted[..., 0])
    sizes, rts = (
        Pair(*(v[np.isfinite(t)] for v, t in zip(p, rts, strict=True))) for p in (sizes, rts)
    )
    if not len(rts.observed):  # all censored
        return ax
    bins = int(np.clip(len(rts.observed) // 40, 1, 5))
    cuts = np.unique(np.quantile(sizes.observed, np.arange(1, bins) / bins))
    if not fit.dataset.axes:
        names = ["correct", "error"] if known else fit.dataset.alternatives
        cuts = np.arange(len(names) - 1) + 0.5
        ax.set_xticks(range(len(names)), map(plain, names))
    observed_bin, predicted_bin = (np.searchsorted(cuts, size) for size in sizes)
    filled = np.intersect1d(observed_bin, predicted_bin)
    middles = [np.median(sizes.observed[observed_bin == index]) for index in filled]
    styles: list[dict[str, Any]] = [
        {
            "ls": "",
            "marker": "o",
            "ms": 4.5,
            "color": OBSERVED,
            "mec": MARK,
            "mew": 0.5,
            "zorder": 3,
        },
        {"marker": "_", "lw": 1.4, "color": PREDICTED},
    ]
    for rt, bin_of, style in zip(rts, (observed_bin, predicted_bin), styles, strict=True):
        ax.plot(middles, [np.quantile(rt[bin_of == index], QUANTILES) for index in filled], **style)
    ax.set(
        xlabel="size of error" if known else plain(fit.dataset.columns[0]),
        ylabel="time quantiles (s)",
    )
    return ax


def needs_slant(names: list[str]) -> bool:
    """Whether these names would collide if written level under one plot."""
    return max(map(len, names)) * len(names) > 36


def name_conditions(ax: Axes, names: list[str]) -> None:
    """Write `names` under the places 0, 1 and so on."""
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if needs_slant(names) else {}
    ax.set_xticks(range(len(names)), map(plain, names), **slant)
    ax.set(xlim=(-0.5, len(names) - 0.5))


def estimates(fit: AbstractTableFit, parameter: str, *, ax: Axes | None = None) -> Axes:
    """Each participant's estimate of `parameter` in each condition, with its 95% interval.

    Flagged estimates are hollow, and have no interval. In a hierarchical fit, a band behind them
    is the typical participant's interval.
    """
    ax, table = canvas.axes(ax), fit.estimates
    if parameter not in set(table.parameter):
        raise InputError(f"No estimate of {parameter!r}. {suggestion(parameter, table.parameter)}")
    table = table[table.parameter == parameter]
    conditions = fit.conditions(parameter)
    people = {who: index for index, who in enumerate(fit.rows)}
    spread = 0.6 * ((table.participant.map(people) + 0.5) / len(people) - 0.5)
    x = table.condition.map(conditions.index).to_numpy(float) + spread.to_numpy(float)
    sound = (table.flag == "").to_numpy()
    if (group := getattr(fit, "group", None)) is not None:
        own = group[group.parameter == parameter]
        places = np.arange(len(own))
        ax.bar(places, own.upper - own.lower, 0.8, own.lower, color=PREDICTED, alpha=0.13)
        ax.hlines(own.estimate, places - 0.4, places + 0.4, MARK, lw=1)
        ax.use_sticky_edges = False
    ax.vlines(x[sound], table.lower[sound], table.upper[sound], color=OBSERVED, lw=1.2)
    ax.plot(x[sound], table.estimate[sound], "o", color=PREDICTED, ms=3.5)
    ax.plot(x[~sound], table.estimate[~sound], "o", color=MARK, mfc="none", ms=3.5)
    name_conditions(ax, conditions)
    ax.set(ylabel=plain(parameter))
    return ax
