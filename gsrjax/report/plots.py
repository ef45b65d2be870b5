"""Matplotlib functions for notebooks. Each takes an optional `ax` and returns the axes."""

from gsrjax.report.fit_plots import errors, estimates, responses, time_quantiles, times
from gsrjax.report.space_plots import embedding, response_density, support

__all__ = [
    "embedding",
    "errors",
    "estimates",
    "response_density",
    "responses",
    "support",
    "time_quantiles",
    "times",
]
