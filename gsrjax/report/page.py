"""The report: one HTML page that needs no other file."""

import base64
import dataclasses
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gsrjax._version import version
from gsrjax.report import checks, fit_plots, inference_plots, sample
from gsrjax.study.base import FIXED, MAX_CONDITIONS, AbstractTableFit

MAX_TABLE_ROWS = 3000
_STYLE: Any = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "", "text.usetex": False}


class Panel(NamedTuple):
    title: str
    image: str


def _images(
    rows: Sequence[Sequence[Callable[..., Any]]], legend: bool = True, slanted: bool = False
) -> Iterator[str]:
    """Each row of plots, as an SVG in a data address. Rows must differ only in their trials.

    They share one figure, since axes are slow to make. Fixed margins are far quicker than a layout.
    """
    columns = max(len(rows[0]), 3)
    figure = Figure(figsize=(3.5 * columns, 3.2 if slanted else 2.5))
    margins = {
        "left": 0.2 / columns,
        "right": 0.99,
        "top": 0.95,
        "bottom": 0.36 if slanted else 0.19,
    }
    grid = figure.add_gridspec(1, columns, wspace=0.27, **margins)  # type: ignore[arg-type]
    axes = [figure.add_subplot(grid[index]) for index in range(len(rows[0]))]
    for drawings in rows:
        for ax, draw in zip(axes, drawings, strict=True):
            _empty(ax)
            draw(ax=ax).locator_params(axis="y", nbins=4)
        if legend and axes[0].get_legend() is None:
            axes[0].legend(frameon=False, fontsize="small", loc="upper left", handlelength=1.2)
        yield _encoded(figure)


def _image(
    drawings: Sequence[Callable[..., Any]], legend: bool = True, slanted: bool = False
) -> str:
    return next(_images([drawings], legend, slanted))


def _empty(ax: Axes) -> None:
    """Remove the data and its limits. `Axes.clear` would make every tick anew."""
    for artist in (*ax.lines, *ax.patches, *ax.collections):
        artist.remove()
    ax.containers.clear()
    ax.relim()
    ax.set_autoscale_on(True)


def _wide(draw: Callable[..., Any], rows: int) -> str:
    """One plot with a long label for each of its `rows`."""
    height = 0.75 + 0.25 * rows
    figure = Figure(figsize=(10.5, height))
    draw(ax=figure.add_axes((0.35, 0.5 / height, 0.6, 1 - 0.55 / height)))
    return _encoded(figure)


def _encoded(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph|Matplotlib currently"
        )  # the browser's fonts draw text
        figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _condition_panels(
    fit: AbstractTableFit, conditions: list[tuple[str, np.ndarray]]
) -> Iterator[Panel]:
    plots: list[Any] = [fit_plots.responses, fit_plots.times, fit_plots.time_quantiles]
    axes = fit.dataset.axes
    if axes and fit.dataset.target is not None and not (len(axes) == 1 and axes[0].periodic):
        plots.insert(1, fit_plots.errors)
    for feature in reversed(list(fit.dataset.features)[:3]):
        plots.insert(1, partial(fit_plots.choices_by_feature, feature=feature))
    images = _images([[partial(plot, fit, where=rows) for plot in plots] for _, rows in conditions])
    for (name, rows), image in zip(conditions, images, strict=True):
        yield Panel(f"{name} ({rows.sum():,} trials)", image)


def _source_panels(fit: AbstractTableFit) -> Iterator[Panel]:
    """Errors toward each source, split by how far it lies from the target."""
    if len(fit.dataset.axes) != 1 or not sample.has_target(fit):
        return
    for name, places in fit.dataset.sources.items():
        distance = np.abs(sample.from_target(fit, places))
        present = ~np.isnan(distance)
        if not present.any():
            continue
        # A few set distances are split at the gaps between them; any others into quarters.
        ordered, span = np.sort(distance[present]), fit.dataset.axes[0].span
        gaps = np.diff(ordered) > span / 50
        few = gaps.sum() < 5 and np.diff(ordered)[~gaps].sum() < span / 10
        cuts = ordered[:-1][gaps] if few else np.quantile(ordered, (0.25, 0.5, 0.75))
        group = np.searchsorted(cuts, distance)
        groups = [present & (group == value) for value in np.unique(group[present])]
        means = ", ".join(f"{distance[rows].mean():.3g}" for rows in groups)
        image = _image([partial(fit_plots.errors, fit, toward=name, where=rows) for rows in groups])
        yield Panel(f"{name}, at a mean distance from the target of {means}", image)


def _estimate_images(fit: AbstractTableFit) -> Iterator[str]:
    names = fit.estimates.parameter[fit.estimates.flag != FIXED].unique().tolist()
    names = [name for name in names if len(fit.conditions(name)) <= MAX_CONDITIONS]
    columns = 3 if len(names) in (3, 5, 6) else 4
    for start in range(0, len(names) if len(fit.rows) > 1 else 0, columns):
        row = names[start : start + columns]
        slanted = any(fit_plots.needs_slant(fit.conditions(name)) for name in row)
        yield _image([partial(fit_plots.estimates, fit, name) for name in row], False, slanted)


def _in_rows(drawings: list[Callable[..., Any]], slanted: bool = False) -> list[str]:
    return [_image(drawings[i : i + 3], False, slanted) for i in range(0, len(drawings), 3)]


def _bayesian_sections(fit: Any) -> dict[str, Any]:
    table = checks.predictive_checks(fit)
    table = table[table.condition.isin(table.condition.unique()[:MAX_CONDITIONS])]
    statistics = table.statistic.unique()[:9]
    compared = fit.contrasts.parameter.unique()
    traced = list(fit.layout.effects)[:12] if fit.options.method == "nuts" else []
    return {
        "checks": table,
        "check_images": _in_rows(
            [partial(inference_plots.predictive_checks, table, name) for name in statistics],
            fit_plots.needs_slant(table.condition.unique().tolist()),
        ),
        "contrast_images": [
            _wide(partial(inference_plots.contrast, fit, n), (fit.contrasts.parameter == n).sum())
            for n in compared
        ],
        "trace_images": _in_rows([partial(inference_plots.traces, fit, name) for name in traced]),
    }


def _settings(fit: AbstractTableFit) -> Iterator[tuple[str, str]]:
    for field in dataclasses.fields(fit.options):
        value = getattr(fit.options, field.name)
        if field.name == "space" and value is not None:
            yield (
                "space",
                f"{type(value).__name__}, keeping {value.similarity_kept():.0%} of its similarity",
            )
        elif field.name != "progress" and str(value) not in ("None", "()", "[]", "{}", "False"):
            yield field.name, getattr(value, "__name__", None) or str(value)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.3f}" if abs(value) < 100 else f"{value:.1f}"
    return {True: "yes", False: "NO"}[value] if isinstance(value, bool) else str(value)


def render(
    fit: AbstractTableFit, comparison: pd.DataFrame | None = None, title: str | None = None
) -> str:
    """The page for `fit`, with the table of `gsrjax.compare` if one is given."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["cell"] = _cell
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    conditions = fit.cells
    with matplotlib.rc_context(_STYLE):
        return environment.from_string(template).render(
            fit=fit,
            title=title or fit.name,
            comparison=comparison,
            comparison_image=comparison is not None
            and _wide(partial(inference_plots.comparison, comparison), len(comparison)),
            bayesian=fit.options.method != "mle" and _bayesian_sections(fit),
            settings=list(_settings(fit)),
            estimate_images=list(_estimate_images(fit)),
            conditions=list(_condition_panels(fit, conditions[:MAX_CONDITIONS])),
            hidden=max(len(conditions) - MAX_CONDITIONS, 0),
            sources=list(_source_panels(fit)),
            most=MAX_TABLE_ROWS,
            version=version(),
        )
