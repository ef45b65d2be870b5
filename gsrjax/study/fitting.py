"""Fitting a table of trials."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from gsrjax import _checks
from gsrjax.inference.maximum_likelihood import optimise
from gsrjax.study import dataset as datasets
from gsrjax.study.errors import InputError, suggestion
from gsrjax.study.formulas import Formula
from gsrjax.study.options import METHODS, MODELS, Options
from gsrjax.study.reading import Data
from gsrjax.study.results import TableFit
from gsrjax.study.specification import specify
from gsrjax.study.table import as_list
lazy from gsrjax.study import bayesian, layout

_ONLY_FOR = {
    **dict.fromkeys(("priors", "draws"), METHODS[1:]),
    **dict.fromkeys(("chains", "warmup", "acceptance"), ("nuts",)),
}


def fit(data: Data, **keywords: Any) -> Any:
    """Fit a model to a table: each participant by maximum likelihood, or all in a hierarchy.

    Parameters
    ----------
    data
        A pandas or Polars frame, or a CSV, TSV, Excel or Parquet file, with one row a trial.
    **keywords
        `model`, `response` and `rt` are needed. All are listed below.

    Returns
    -------
    TableFit or BayesianFit
        The first by default, and the second with any other `method`.

    Examples
    --------
    >>> result = gj.fit(
    ...     "trials.csv",
    ...     model="gsr",
    ...     response="answer",
    ...     rt="rt",
    ...     period=360,
    ...     target="colour",
    ...     sources=["distractor"],
    ...     participant="id",
    ...     formulas=["threshold ~ C(instruction)"],
    ... )
    >>> result.estimates
    """
    options = options_of(keywords)
    formulas = formulas_of(options)
    with jax.enable_x64(True):
        dataset = datasets.load(data, options, formulas)
        specification = specify(dataset, options, formulas)
        if options.method != "mle":
            laid = layout.lay_out(dataset, specification, options)
            drawn = layout.sample(laid, options)
            return bayesian.BayesianFit(options, dataset, specification, laid, drawn)
        fits = optimise(
            specification.problems(dataset),
            starts=options.starts,
            seed=options.seed,
            progress=options.progress,
            bank_size=options.bank_size,
        )
    return TableFit(options, dataset, specification, fits)


def formulas_of(options: Options) -> list[Formula]:
    return [Formula(text) for text in as_list(options.formulas)]


def options_of(keywords: Mapping[str, Any]) -> Options:
    """The keywords, checked as far as they can be without the table."""
    known = [field.name for field in dataclasses.fields(Options)]
    for name in keywords:
        if name not in known:
            raise InputError(f"There is no option {name!r}. {suggestion(name, known)}")
    options = Options(**keywords)
    if options.model not in MODELS:
        raise InputError(f"--model must be one of {', '.join(MODELS)}; got {options.model!r}.")
    for name in ("where", "fix", "priors"):
        if not isinstance(getattr(options, name) or {}, Mapping):
            raise InputError(
                f"{name} must be a dictionary, such as {{'lapse': 0}} or {{'block': 2}}."
            )
    _checks.count("seed", options.seed, 0, 2**32 - 1)
    if options.method not in METHODS:
        raise InputError(f"--method must be one of {', '.join(METHODS)}; got {options.method!r}.")
    for name, methods in _ONLY_FOR.items():
        if getattr(options, name) is not None and options.method not in methods:
            raise InputError(f"{name} applies only with --method {' or '.join(methods)}.")
    for formula in formulas_of(options):
        for column in formula.grouped_by:
            if options.participant is None:
                options = dataclasses.replace(options, participant=column)
            if column.casefold() != str(options.participant).strip().casefold():
                raise InputError(
                    f"{formula.text!r} groups by {column!r}, but only the participants, "
                    f"{options.participant!r}, can be grouped by. Write C({column}) instead."
                )
    return options


fit.__doc__ = f"{fit.__doc__}\n    {Options.__doc__}"
