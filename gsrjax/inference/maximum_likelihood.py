"""Maximum likelihood for any function from parameters to a model."""

import dataclasses
import os
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from gsrjax import _checks
from gsrjax.inference import anchoring, curvature, lbfgs
from gsrjax.inference.lbfgs import Point
from gsrjax.inference.parameters import Block, Parameter
from gsrjax.inference.problem import Builder, ImpossibleStart, Problem, padded_length, problem
from gsrjax.inference.results import MaximumLikelihoodFit


def maximize_likelihood(
    build: Builder,
    parameters: Mapping[str, Any],
    response: ArrayLike,
    rt: ArrayLike,
    *,
    covariates: Mapping[str, ArrayLike] | None = None,
    participant: ArrayLike | None = None,
    starts: int = 5,
    max_steps: int = 500,
    seed: int = 0,
    progress: bool = True,
    simulate: bool = False,
    bank_size: int | None = None,
) -> Any:
    """Fit a model by L-BFGS, in double precision whatever JAX's setting.

    A model with no exact likelihood is fitted through `gsrjax.SimulatedLikelihood`, anchored anew
    until the estimates settle. Its standard errors then include the simulation's.

    Parameters
    ----------
    build
        Takes every parameter and covariate as a keyword, and returns a model. A named model
        such as `gsrjax.cdm` will do.
    parameters
        A `Parameter` is estimated. Any other value is fixed, and passed on as it is.
    response, rt
        One entry a trial; times are in seconds.
    covariates
        Arrays with one entry a trial.
    participant
        A label for each trial. Each label's trials are fitted apart, with one compilation.
    starts
        How many starts to try: the given one, then random ones around it, drawn from `seed`.
        A fit by simulation climbs from the given one only, and `seed` draws its banks.
    max_steps
        The most L-BFGS steps from each start.
    progress
        Whether to show a progress bar once the work has taken a second.
    simulate
        Whether to simulate even a model that has an exact likelihood, as a check.
    bank_size
        Draws in each bank. By default 25 to 50 a trial, and more if the simulation's error
        proves to be over half the data's.

    Returns
    -------
    MaximumLikelihoodFit
        Or, with `participant`, a dictionary of them in order of first appearance.
    """
    labels = np.full(np.shape(rt), None) if participant is None else np.asarray(participant)
    problems = problems_of(build, parameters, response, rt, covariates or {}, labels)
    fits = optimise(problems, starts, seed, progress, bank_size, max_steps, simulate)
    return fits[None] if participant is None else fits


def optimise(
    problems: Mapping[Any, Problem],
    starts: int,
    seed: int,
    progress: bool,
    bank_size: int | None,
    max_steps: int = 500,
    simulate: bool = False,
) -> dict[Any, MaximumLikelihoodFit]:
    """The optimum of each participant's problem; the arguments are `maximize_likelihood`'s."""
    _checks.count("starts", starts, 1, 1000)
    _checks.count("max_steps", max_steps, 1, 10**6)
    if bank_size is not None:
        _checks.count("bank_size", bank_size, 1, 10**8)
    first = next(iter(problems.values()))
    with jax.enable_x64(True):
        simulates = first.inexact(always=True) if simulate else _compile_exact(first)
    problems = {label: dataclasses.replace(p, simulated=simulates) for label, p in problems.items()}
    bar = tqdm(
        total=len(problems) * (1 if simulates else starts),
        desc="Fitting",
        unit="fit" if simulates else "start",
        delay=1,
        mininterval=0.5,
        leave=False,
        disable=not progress,
    )

    def run(label: Hashable) -> MaximumLikelihoodFit:
        with jax.enable_x64(True):  # the setting belongs to each thread
            try:
                if not simulates:
                    return _fit(problems[label], starts, max_steps, seed, bar)
                found = anchoring.fit(problems[label], max_steps, seed, bank_size)
            except ImpossibleStart as error:
                whose = "" if label is None else f" for participant {label}"
                raise ValueError(str(error).format(whose=whose)) from None
            bar.update()
            return found

    # One small likelihood cannot keep several cores busy, so participants share them.
    pool = ThreadPoolExecutor(min(len(problems), os.cpu_count() or 1, 16))
    try:
        return dict(zip(problems, pool.map(run, problems), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
        bar.close()


def _compile_exact(problem: Problem) -> tuple[int, ...]:
    """Compile the exact fit for everybody; or else give the places of the parts to simulate."""
    try:
        lbfgs.descent(problem)(problem.vector(lambda block: block.start), 0)
    except NotImplementedError:
        if places := problem.inexact(always=False):
            return places
        raise
    return ()


def problems_of(
    build: Builder,
    parameters: Mapping[str, Any],
    response: ArrayLike,
    rt: ArrayLike,
    covariates: Mapping[str, ArrayLike],
    labels: np.ndarray,
) -> dict[Any, Problem]:
    """Check the arguments of `maximize_likelihood`, and lay out a problem for each label."""
    response, rt = np.asarray(response, float), np.asarray(rt, float)
    columns = {name: np.asarray(values) for name, values in covariates.items()}
    free = {name: p for name, p in parameters.items() if isinstance(p, Parameter)}
    designs = {
        f"{n}'s design": np.asarray(p.design) for n, p in free.items() if p.design is not None
    }
    if not free:
        raise ValueError("Nothing to fit: wrap each free parameter's start in gsrjax.Parameter.")
    if rt.ndim != 1 or not rt.size:
        raise ValueError(f"rt must have one entry for each trial; got shape {rt.shape}.")
    if both := set(parameters) & set(columns):
        raise ValueError(f"{sorted(both)} cannot be both a parameter and a covariate.")
    for name, value in parameters.items():
        if name not in free and len(rt) > 32 and getattr(value, "shape", ())[:1] == rt.shape:
            raise ValueError(f"{name} has an entry for each trial, so pass it in `covariates`.")
    for name, values in {"response": response, "participant": labels, **columns, **designs}.items():
        if values.shape[:1] != rt.shape or (name in designs and values.ndim != 2):
            raise ValueError(f"{name} must have {len(rt)} rows, as rt has; got {values.shape}.")
    for name, values in {"response": response, **designs}.items():
        _checks.require(name, values, "finite", np.isfinite)
    _checks.require("rt", rt, "positive", lambda times: times > 0)
    groups = rows_of(labels)
    length = padded_length(max(map(len, groups.values())))
    return {
        label: problem(build, parameters, response, rt, columns, rows, length)
        for label, rows in groups.items()
    }


def rows_of(labels: np.ndarray) -> dict[Any, np.ndarray]:
    """The rows that have each label, in order of first appearance."""
    groups: dict[Hashable, list[int]] = {}
    for row, label in enumerate(labels.tolist()):
        if label != label:
            raise ValueError(f"participant is missing at index {row}.")
        groups.setdefault(label, []).append(row)
    return {label: np.array(rows) for label, rows in groups.items()}


def _fit(
    problem: Problem, starts: int, max_steps: int, seed: int, bar: tqdm
) -> MaximumLikelihoodFit:
    descend, random = lbfgs.descent(problem), np.random.default_rng(seed)
    first = problem.vector(lambda block: block.start)
    best = descend(first, max_steps)
    if not np.isfinite(best.loss):
        problem.explain(first)
    bar.update()

    def scattered(block: Block) -> np.ndarray:
        return block.start + block.link.spread * random.normal(size=block.start.shape)

    def better(start: np.ndarray) -> Point:
        for _ in range(8):  # an impossible start moves toward the first, which was possible
            found = descend(start, max_steps)
            if np.isfinite(found.loss):
                break
            start = (start + first) / 2
        return found if found.loss < best.loss - 1e-5 else best  # a tie goes to the earlier

    for _ in range(starts - 1):
        best = better(problem.vector(scattered))
        bar.update()

    def eased(block: Block) -> np.ndarray:
        linear = np.asarray(block.linear(best.vector))
        return linear - block.link.saturation(linear)

    # A parameter where its link is flat feels no gradient. Bring it in, and see if it returns.
    if np.abs(problem.vector(eased) - best.vector).max() > 3:
        best = better(problem.vector(eased))
    shape = curvature.measure(lambda vector: descend(vector, 0), best)
    for _ in range(2):  # L-BFGS can stall at a kink or a saddle
        if shape.improvement is None:
            break
        best = better(shape.improvement)
        shape = curvature.measure(lambda vector: descend(vector, 0), best)
    return MaximumLikelihoodFit(problem, best.vector, shape, -float(best.loss))
