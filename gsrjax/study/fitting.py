"""Fitting a table of trials."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from gsrjax import _checks
from gsrjax.inference.maximum_likelihood import maximize_likelihood
from gsrjax.study import dataset as datasets
from gsrjax.study.errors import InputError, suggestion
from gsrjax.study.formulas import Formula
from gsrjax.study.options import MODELS, Options
from gsrjax.study.results import TableFit
from gsrjax.study.specification import specify
from gsrjax.study.table import Data, as_list


def fit(data: Data, **keywords: Any) -> TableFit:
    """Fit a model to each participant in a table, by maximum likelihood.

    Parameters
    ----------
    data
        A pandas data frame, or the path of a CSV or TSV file, with one row a trial.
    **keywords
        `model`, `response` and `rt` are needed. All are listed below.

    Examples
    --------
    >>> result = gj.fit("trials.csv", model="gsr", response="answer", rt="rt", period=360,
    ...                 target="colour", sources=["distractor"], participant="id",
    ...                 formulas=["threshold ~ C(instruction)"])
    >>> result.estimates
    """
    known = [field.name for field in dataclasses.fields(Options)]
    for name in keywords:
        if name not in known:
            raise InputError(f"fit has no option {name!r}. {suggestion(name, known)}")
    options = Options(**keywords)
    if options.model not in MODELS:
        raise InputError(f"--model must be one of {', '.join(MODELS)}; got {options.model!r}.")
    for name in ("where", "fix"):
        if not isinstance(getattr(options, name) or {}, Mapping):
            raise InputError(
                f"{name} must be a dictionary, such as {{'lapse': 0}} or {{'block': 2}}."
            )
    _checks.count("seed", options.seed, 0, 2**32 - 1)
    formulas = [Formula(text) for text in as_list(options.formulas)]
    with jax.enable_x64(True):
        dataset = datasets.load(data, options, formulas)
        specification = specify(dataset, options, formulas)
        fits = maximize_likelihood(
            specification.build,
            specification.parameters | specification.constants,
            specification.response,
            dataset.rt,
            covariates=specification.covariates,
            participant=dataset.participant,
            starts=options.starts,
            seed=options.seed,
            progress=options.progress,
            bank_size=options.bank_size,
        )
    return TableFit(options, dataset, specification, fits)


fit.__doc__ = f"{fit.__doc__}\n    {Options.__doc__}"
