"""Maximum likelihood for any function from parameters to a model."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from gsrjax import _checks, _devices, _progress, _startup, _traces, compilation
from gsrjax.inference import anchoring, batches, lbfgs, search, strata
from gsrjax.inference.curvature import Curvature
from gsrjax.inference.lbfgs import Point, Search
from gsrjax.inference.parameters import Parameter
from gsrjax.inference.problem import Builder, ImpossibleStart, Problem, padded_lengths, problem
from gsrjax.inference.results import MaximumLikelihoodFit

SCOUTED_TRIALS = 8192  # the subsample that tries the starts, for one with over four times as many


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
        One entry a trial; times are in seconds. Where `rt` is infinite, `response` is ignored.
    covariates
        Arrays with one entry a trial.
    participant
        A label for each trial. Each label's trials are fitted apart, over all the devices.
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
        Draws in each bank. By default 25 to 100 a trial, and more if the simulation's error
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
    bar = _progress.bar("Fitting", "fit", progress, total=len(problems))
    with jax.enable_x64(True), compilation.announced(progress), bar:
        first = next(iter(problems.values()))
        if places := first.inexact(always=True) if simulate else _inexact(first):
            marked = {who: dataclasses.replace(p, simulated=places) for who, p in problems.items()}
            return _by_simulation(marked, max_steps, seed, bank_size, bar)

        def share(labels: Sequence[Hashable]) -> list[list[np.ndarray]]:
            bar.total, bar.unit = len(labels) * (starts + 1), "step"
            found = _exactly({who: problems[who] for who in labels}, starts, max_steps, seed, bar)
            return [_packed(*found[who]) for who in labels]

        trials = (part for p in problems.values() for part in (p.response, p.rt, p.start))
        inputs = itertools.chain((starts, seed, max_steps), trials)
        results = _devices.divided(share, list(problems), inputs)
    return {
        who: _unpacked(own, *arrays)
        for (who, own), arrays in zip(problems.items(), results, strict=True)
    }


def _packed(best: Point, shape: Curvature) -> list[np.ndarray]:
    return [part for part in (best.vector, best.loss, *shape) if part is not None]


def _unpacked(own: Problem, vector: np.ndarray, loss: Any, *shape: Any) -> MaximumLikelihoodFit:
    covariance, scale, flat, *improvement = shape
    curvature = Curvature(covariance, scale, flat, improvement[0] if improvement else None)
    return MaximumLikelihoodFit(own, vector, curvature, -float(loss))


@_startup.uncollected()
def _inexact(problem: Problem) -> tuple[int, ...]:
    """The places of the parts to simulate. If there are none, the exact fit is now traced."""
    try:
        _traces.trace(lbfgs.compiled, *_traces.split(problem), problem.start, 0)
    except NotImplementedError:
        if places := problem.inexact(always=False):
            return places
        raise
    return ()


@contextlib.contextmanager
def _naming(label: Hashable) -> Iterator[None]:
    try:
        yield
    except ImpossibleStart as error:
        whose = "" if label is None else f" for participant {label}"
        raise ValueError(str(error).format(whose=whose)) from None


def _in_threads(work: Callable[[int], Any], count: int) -> list[Any]:
    """One small likelihood cannot keep several cores busy, so participants share them."""

    def run(index: int) -> Any:
        with jax.enable_x64(True):  # the setting belongs to each thread
            return work(index)

    workers = max(min(os.process_cpu_count() or 1, 16), jax.local_device_count())
    pool = ThreadPoolExecutor(min(count, workers))
    try:
        return list(pool.map(run, range(count)))
    finally:
        pool.shutdown(cancel_futures=True)


def _by_simulation(
    problems: Mapping[Any, Problem], max_steps: int, seed: int, bank_size: int | None, bar: tqdm
) -> dict[Any, MaximumLikelihoodFit]:
    """Banks are large, and stay with their fits, so no other process takes a share of these."""
    labels, devices = list(problems), jax.local_devices()

    def fit(index: int) -> MaximumLikelihoodFit:
        device = devices[index % len(devices)]
        placed = jax.default_device(device) if device != devices[0] else contextlib.nullcontext()
        with _naming(labels[index]), placed:
            found = anchoring.fit(problems[labels[index]], max_steps, seed, bank_size)
        bar.update()
        return found

    return dict(zip(labels, _in_threads(fit, len(labels)), strict=True))


def _exactly(
    problems: Mapping[Any, Problem], starts: int, max_steps: int, seed: int, bar: tqdm
) -> dict[Any, tuple[Point, Curvature]]:
    def searched(kind: Callable[..., Search[Any]], who: Hashable, own: Problem) -> Search[Any]:
        with _naming(who):
            first = scouted.get(who) or search.scattered(own, starts, seed)
            return (yield from kind(own, first, max_steps))

    def run(kind: Callable[..., Search[Any]], own: Mapping[Any, Problem], units: int) -> Any:
        searches = [searched(kind, *pair) for pair in own.items()]
        return dict(zip(own, _answered(list(own.values()), searches, units, bar), strict=True))

    scouted: dict[Any, list[np.ndarray]] = {}
    long = [who for who, own in problems.items() if own.trials > 4 * SCOUTED_TRIALS]
    if long and starts > 1:
        samples = {who: problems[who].sample(SCOUTED_TRIALS, seed) for who in long}
        grouped = {who: samples[who] for who in long if problems[who].strata is not None}
        scouted = run(search.scouted, samples | strata.stratified(grouped, 1), 0)
    return run(search.optimum, problems, starts + 1)


def _answered(
    problems: Sequence[Problem], searches: Sequence[Search[Any]], units: int, bar: tqdm
) -> list[Any]:
    """The result of each search, which moves the bar by `units`."""
    if len(problems) > 1 and _devices.stacks():
        results = {}
        for index, result in batches.run(problems, searches):
            results[index] = result
            bar.update(units)
        return [results[index] for index in range(len(problems))]
    with _startup.uncollected():
        for own in {len(own.rt): own for own in problems}.values():
            lbfgs.descent(own)(own.start, 0)  # compile once, and not in each thread

    def one(index: int) -> Any:
        descend, left = lbfgs.descent(problems[index]), units

        def counted(start: np.ndarray, max_steps: int) -> Point:
            nonlocal left
            found, move = descend(start, max_steps), max_steps > 0 and left > 1
            left -= move
            bar.update(move)
            return found

        result = lbfgs.answered(searches[index], counted)
        bar.update(left)
        return result

    return _in_threads(one, len(problems))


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
    matrices = {n: np.asarray(p.design, float) for n, p in free.items() if p.design is not None}
    designs = {f"{name}'s design": matrix for name, matrix in matrices.items()}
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
    if 0 < (unanswered := rt == np.inf).sum() < len(rt):  # as a deadline's draws have them
        response = np.where(unanswered, response[unanswered.argmin()][..., None], response.T).T
    for name, values in {"response": response, **designs}.items():
        _checks.require(name, values, "finite", np.isfinite)
    _checks.require("rt", rt, "positive", lambda times: times > 0)
    groups = rows_of(labels)
    lengths = padded_lengths([len(rows) for rows in groups.values()])
    converted = {n: dataclasses.replace(free[n], design=matrix) for n, matrix in matrices.items()}
    return {
        label: problem(build, {**parameters, **converted}, response, rt, columns, rows, length)
        for (label, rows), length in zip(groups.items(), lengths, strict=True)
    }


def rows_of(labels: np.ndarray) -> dict[Any, np.ndarray]:
    """The rows that have each label, in order of first appearance."""
    groups: dict[Hashable, list[int]] = {}
    for row, label in enumerate(labels.tolist()):
        if label != label:
            raise ValueError(f"participant is missing at index {row}.")
        groups.setdefault(label, []).append(row)
    return {label: np.array(rows) for label, rows in groups.items()}
