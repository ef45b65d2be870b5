"""A table's hierarchical model, laid out for sampling, and the sampling of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gsrjax import _checks
from gsrjax.inference.bayes import sampling
from gsrjax.inference.bayes.approach import Approach
from gsrjax.inference.bayes.hierarchy import Hierarchy, for_one_person
from gsrjax.inference.bayes.sampling import Sample
from gsrjax.inference.maximum_likelihood import rows_of
from gsrjax.inference.problem import Problem
from gsrjax.study.dataset import Dataset
from gsrjax.study.effects import Effects, effects_of
from gsrjax.study.errors import InputError
from gsrjax.study.options import Options
from gsrjax.study.specification import Specification

MAX_NUMBERS = 500_000_000  # over all draws


@dataclass(frozen=True, eq=False)
class Layout:
    effects: dict[str, Effects]
    priors: pd.DataFrame
    problems: dict[str, Problem]
    hierarchy: Hierarchy


def lay_out(dataset: Dataset, specification: Specification, options: Options) -> Layout:
    rows = list(rows_of(dataset.participant).values())
    effects, priors = effects_of(dataset, specification, rows, options.priors or {})
    regressions = {name: each.regression for name, each in effects.items()}
    personal = {
        name: for_one_person(specification.parameters[name], regression, rows)
        for name, regression in regressions.items()
    }
    problems = specification.problems(dataset, personal)
    return Layout(effects, priors, problems, Hierarchy(regressions, list(problems.values()), rows))


def sample(layout: Layout, options: Options) -> Sample:
    """Draws by the method and with the settings that `options` give."""

    def setting(name: str, default: Any) -> Any:
        return default if getattr(options, name) is None else getattr(options, name)

    by_nuts = options.method == "nuts"
    chains = _checks.count("chains", setting("chains", 4 if by_nuts else 1), 1, 1024)
    draws = _checks.count("draws", setting("draws", 1000 if by_nuts else 2000), 50, 10**6)
    warmup = _checks.count("warmup", setting("warmup", 300), 100, 10**6)
    rates = [0.85, 0.95, 0.99]
    if options.acceptance is not None:
        rates = [_checks.constant("acceptance", options.acceptance, above=0)]
    if rates[0] >= 1:
        raise InputError(f"acceptance must be under 1; got {rates[0]:g}.")
    if chains * draws * np.prod(layout.hierarchy.own.shape[:2]) > MAX_NUMBERS:
        raise InputError(f"The draws would hold over {MAX_NUMBERS:,} numbers. Ask for fewer.")
    if options.method == "prior":
        return sampling.from_prior(layout.hierarchy, draws, options.seed)
    approach = Approach(
        layout.problems,
        layout.hierarchy,
        options.starts,
        options.seed,
        options.progress,
        options.bank_size,
    )
    if by_nuts:
        return sampling.by_nuts(approach, chains, warmup, draws, rates, options.progress)
    return sampling.by_variational_inference(approach, draws, options.progress)
