"""Grouping trials that have one design and the same covariates, and so one model.

A likelihood shares its tables among the trials of one model. That is many times quicker than an
integral for each trial, but needs the model to have no batch shape.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gsrjax.inference.problem import Problem, Strata, padded_length

_MOST_PADDING = 1.5


def stratified(problems: Mapping[Any, Problem], least: int) -> dict[Any, Problem]:
    """The same problems, scored by stratum if the strata hold `least` trials on average.

    Their `build` must treat each trial on its own, and take one trial's covariates as well as
    many. Problems that had one shape keep one, so that they still compile once.
    """
    alike: dict[int, list[Any]] = {}
    for who, own in problems.items():
        alike.setdefault(len(own.rt), []).append(who)
    changed: dict[Any, Problem] = {}
    for labels in alike.values():
        changed |= zip(labels, _together([problems[who] for who in labels], least), strict=True)
    return {who: changed[who] for who in problems}


def _together(problems: Sequence[Problem], least: int) -> Sequence[Problem]:
    length, codes = len(problems[0].rt), []
    for own in problems:
        if (found := _codes(own, max(length // least, 1))) is None:
            return problems
        codes.append(found)
    count = max(own.max() for own in codes) + 1
    if count == 1 and all(block.design is None for block in problems[0].blocks.values()):
        return [own.of_trial(0) for own in problems]
    depth = padded_length(max(int(np.bincount(own).max()) for own in codes))
    if depth < least or count * depth > _MOST_PADDING * length:
        return problems
    return [
        dataclasses.replace(own, strata=_laid_out(own, code, count, depth))
        for own, code in zip(problems, codes, strict=True)
    ]


def _codes(problem: Problem, most: int) -> np.ndarray | None:
    """The stratum of each real trial, counted from 0; `None` if there are over `most`."""
    # Rounding joins the equal rows of a design that its change of basis has left a bit apart.
    parts = [b.design.round(10) for b in problem.blocks.values() if b.design is not None]
    parts += [problem.given[name] for name in problem.covariates]
    codes = np.zeros(problem.trials, int)
    for part in parts:
        for column in part[problem.real].reshape(problem.trials, -1).T:
            if (column == column[0]).all():
                continue
            levels, level = np.unique(column, return_inverse=True)
            seen, codes = np.unique(codes * len(levels) + level, return_inverse=True)
            if len(seen) > most:
                return None
    return codes


def _laid_out(problem: Problem, codes: np.ndarray, count: int, depth: int) -> Strata:
    """Each stratum is padded with its own trials, and a missing one with the first's."""
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    sizes = np.bincount(codes, minlength=count)
    members += members[:1] * (count - len(members))
    rows = np.array([np.resize(own, depth) for own in members])
    real = np.arange(depth) < sizes[:, None]
    places = np.empty(problem.trials, int)
    places[rows[real]] = np.flatnonzero(real)
    groups = rows[:, 0], problem.response[rows], problem.rt[rows], real
    return Strata(groups, np.resize(places, len(problem.rt)))
