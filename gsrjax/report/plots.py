"""Matplotlib functions for notebooks. Each takes an optional `ax` and returns the axes."""

from gsrjax.report.decision_space import (
    accumulation,
    choice_shares,
    choice_times,
    decision_space,
    race_summary,
)
from gsrjax.report.fit_plots import (
    choices_by_feature,
    errors,
    estimates,
    responses,
    time_quantiles,
    times,
)
from gsrjax.report.inference_plots import comparison, contrast, predictive_checks, recovery, traces
from gsrjax.report.space_plots import embedding, response_density, support

__all__ = [
    "accumulation",
    "choice_shares",
    "choice_times",
    "choices_by_feature",
    "comparison",
    "contrast",
    "decision_space",
    "embedding",
    "errors",
    "estimates",
    "predictive_checks",
    "race_summary",
    "recovery",
    "response_density",
    "responses",
    "support",
    "time_quantiles",
    "times",
    "traces",
]
