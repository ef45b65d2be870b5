"""The model of a table-level fit: its parameters, their defaults, and how it is assembled."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gsrjax.boundaries import collapse
from gsrjax.inference import links, strata
from gsrjax.inference.maximum_likelihood import problems_of
from gsrjax.inference.parameters import Parameter
from gsrjax.inference.problem import Problem
from gsrjax.study import competition
from gsrjax.study import geometry as geometries
from gsrjax.study.builder import Builder
from gsrjax.study.dataset import Dataset
from gsrjax.study.errors import InputError, suggestion
from gsrjax.study.formulas import Design, Formula
from gsrjax.study.geometry import Family, Geometry, Row
from gsrjax.study.options import Options

_SPREADS = ("drift_sd", "radial_sd", "tangential_sd", "ndt_range", "threshold_range", "start_range")
_ADDED_BY = {
    "guess": "--guess",
    "swap": "--swap",
    "collapse_rate": "--collapse",
    "exponent": "--references",
}
_OFF_BY_DEFAULT = {"sigma": 1.0, "offset": 0.0, "start": 0.0} | dict.fromkeys(_SPREADS, 0.0)


@dataclass(frozen=True, eq=False)
class Specification:
    """The arguments of `maximize_likelihood` for one table."""

    build: Builder | competition.Builder
    parameters: dict[str, Any]
    constants: dict[str, Any]
    """Given to the model like fixed parameters, but not reported."""
    formulas: Sequence[Formula]
    designs: dict[str, Design]
    covariates: dict[str, np.ndarray]
    response: np.ndarray
    origin: np.ndarray | float
    """The model's `response` is the table's less this. On a ring it is the target, so that trials
    that differ in nothing else share one drift."""

    def problems(
        self, dataset: Dataset, changed: dict[str, Any] | None = None
    ) -> dict[str, Problem]:
        """Each participant's problem, with any parameters that are `changed`."""
        parameters = self.parameters | self.constants | (changed or {})
        problems = problems_of(
            self.build, parameters, self.response, dataset.rt, self.covariates, dataset.participant
        )
        # A curve's or a set's integrals are dear, and its tables small. Other tables pay later.
        soon = dataset.geometry.dim > 2 and len(dataset.axes) < 2
        return strata.stratified(problems, 128 if soon else 1024)


def specify(dataset: Dataset, options: Options, formulas: Sequence[Formula]) -> Specification:
    """Combine the defaults with the user's formulas and fixed values."""
    geometry = dataset.geometry
    fixed = {name: _number(name, value) for name, value in (options.fix or {}).items()}
    turned = dataset.target is not None and geometries.turns_freely(geometry)
    origin = dataset.target if turned and dataset.target is not None else 0.0
    races, rule = options.model == "race", competition.checked_rule(options.rule)
    aimless = races and dataset.target is None
    aims, aim_parameters, constants = ((), {}, {}) if aimless else _aims(dataset, turned)
    strengths = [f"strength_{name}" for name in dataset.sources]
    freed = {formula.parameter for formula in formulas} | ({"start"} if options.start else set())
    parameters = _defaults(dataset, options, fixed.get("lapse") != 0, strengths) | aim_parameters
    if isinstance(geometry, Family | Row):
        parameters |= geometry.parameters()
    weights: dict[str, Parameter] = {}
    features = None
    if races:
        own, weights, features = competition.race_terms(dataset, rule, parameters["drift"])
        if aimless:
            del parameters["drift"]
        parameters = weights | parameters | own
    if competes := races or isinstance(geometry, Row):
        parameters = {n: v for n, v in parameters.items() if n not in competition.NOT_OFFERED}
    if references := geometries.references_of(options, dataset.axes, "stimulus"):
        parameters["exponent"] = geometries.EXPONENT
    for name in [*fixed, *freed]:
        if name not in parameters:
            hint = f"Give {_ADDED_BY[name]}." if name in _ADDED_BY else suggestion(name, parameters)
            raise InputError(f"This model has no parameter {name!r}. {hint}")
    parameters |= {n: v for n, v in _OFF_BY_DEFAULT.items() if n in parameters and n not in freed}
    for name, axis in zip(
        aim_parameters, [a for a in dataset.axes if not a.periodic], strict=False
    ):
        if axis.low < 0 < axis.high and name not in freed:  # responses may be errors from it
            parameters[name] = 0.0
    if fixed.get("ndt", 0) >= np.median(dataset.rt):
        raise InputError(
            f"ndt is fixed at {fixed['ndt']:g}, past most responses. Parameters are in seconds."
        )
    if "guess_threshold" not in [*freed, *fixed]:
        parameters.pop("guess_threshold", None)
    parameters |= fixed
    if not any(isinstance(value, Parameter) for value in parameters.values()):
        raise InputError("Every parameter is fixed, so there is nothing to fit.")
    designs = _designs(dataset, formulas, parameters, fixed)
    for name, design in designs.items():
        if (name, competes) == ("width", True) or (name, rule) == ("threshold", "posterior"):
            raise InputError(
                f"Here {name} reshapes the simulation, so it cannot differ by trial. Fit each "
                "condition apart, with --where."
            )
        parameters[name] = dataclasses.replace(parameters[name], design=design.matrix)

    if isinstance(geometry, Family):
        geometry = _settled(geometry, parameters, options.scaling or "classical")
    covariates = _covariates(dataset, origin, turned, parameters["lapse"] != 0)
    build: Builder | competition.Builder
    if competes:
        build = competition.Builder(geometry, aims, tuple(strengths), tuple(weights), rule)  # type: ignore[arg-type]
    else:
        build = Builder(
            geometry,  # type: ignore[arg-type]
            aims,
            tuple(strengths),
            references,
            options.collapse,
            dataset.window,
            censors=options.deadline is not None,
            rounds=dataset.step is not None,
        )
    if features is not None:
        covariates["features"] = features
    response = dataset.response - origin
    if isinstance(geometry, Row) and not geometry.period:  # an end may round to just outside
        axis = geometry.axes[0]
        response = np.clip(response, axis.low + 1e-9 * axis.span, axis.high - 1e-9 * axis.span)
    response[~dataset.answered] = np.squeeze([axis.low for axis in dataset.axes] or 0)  # ignored
    return Specification(
        build, parameters, constants, formulas, designs, covariates, response, origin
    )


def _covariates(dataset: Dataset, origin: Any, turned: bool, lapses: bool) -> dict[str, np.ndarray]:
    """What the builder needs to know about each trial."""
    sources = [values - origin for values in dataset.sources.values()]
    slowest = pd.Series(dataset.rt).groupby(dataset.participant).transform("max").to_numpy()
    covariates = {
        "target": None if turned else dataset.target,
        "sources": np.stack(sources, 1) if sources else None,
        "swaps": None if dataset.swaps is None else (dataset.swaps.T - origin).T,
        "swap_covariates": dataset.swap_covariates,
        "start_place": None if dataset.start is None else dataset.start - origin,
        "max_rt": slowest if lapses else None,
    }
    return {name: values for name, values in covariates.items() if values is not None}


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        raise InputError(f"--fix {name} takes one number; got {value!r}.") from None


def _defaults(
    dataset: Dataset, options: Options, lapses: bool, strengths: list[str]
) -> dict[str, Any]:
    """Starts assume a moderate drift, and match each participant's mean time."""
    kappa, dim = 3.0, dataset.geometry.dim
    if options.model in ("race", "scdm"):  # noise finds a few planes as it does a small sphere
        kappa, dim = 2.0, 1 if options.model == "race" else 3

    def fastest(rt: np.ndarray) -> float:
        return float(np.quantile(rt, 0.05) if lapses else rt.min())

    def threshold(response: np.ndarray, rt: np.ndarray) -> float:
        return math.sqrt((np.median(rt) - 0.6 * fastest(rt)) * (dim + kappa / 2))

    def rate(share: float) -> Any:
        return lambda response, rt: share * kappa / threshold(response, rt)

    def length(share: float) -> Any:
        return lambda response, rt: share * threshold(response, rt)

    parameters = {
        "drift": Parameter(rate(1.0)),
        **{name: Parameter(rate(0.2)) for name in strengths},
        "threshold": Parameter(threshold, links.log),
        "ndt": Parameter(lambda response, rt: 0.6 * fastest(rt), links.log),
        "lapse": Parameter(0.03, links.logit),
        "sigma": Parameter(1.0, links.log),
        **dict.fromkeys(
            ("drift_sd", "radial_sd", "tangential_sd"), Parameter(rate(0.2), links.log)
        ),
        **dict.fromkeys(("threshold_range", "start_range"), Parameter(length(0.15), links.log)),
        "start": Parameter(length(0.05)),
        "ndt_range": Parameter(lambda response, rt: 0.3 * fastest(rt), links.log),
    }
    if len(dataset.axes) == 1 and dataset.axes[0].periodic:
        link = links.circular(dataset.axes[0].span)
        are_errors = geometries.turns_freely(dataset.geometry)

        def mean_error(response: np.ndarray, rt: np.ndarray) -> float:
            """Half a turn from it, a negative drift may fit just as well."""
            return link.natural(np.angle(np.exp(1j * link.linear(response)).sum())) * are_errors

        parameters["offset"] = Parameter(mean_error, link)
    if options.deadline is not None and lapses:
        parameters["timeout"] = Parameter(0.2, links.logit)
    if options.collapse is not None:
        if options.collapse not in list(collapse.NAMED):
            raise InputError(f"--collapse must be one of {', '.join(collapse.NAMED)}.")
        parameters["collapse_rate"] = Parameter(lambda response, rt: 0.3 / rt.max(), links.log)
    if dataset.swaps is not None:
        parameters["swap"] = Parameter(0.1, links.logit)
    if dataset.swap_covariates is not None:
        parameters["swap_slope"] = Parameter(0.0)
    if options.guess:
        parameters["guess"] = Parameter(0.15, links.logit)
        parameters["guess_threshold"] = parameters["threshold"]
    return parameters


def _aims(dataset: Dataset, turned: bool) -> tuple[tuple[str, ...], dict[str, Any], dict[str, Any]]:
    """Where the drift points: the names that say so, and those that are parameters or constants."""
    if dataset.target is not None:
        return ("target",), {}, {"target": 0.0} if turned else {}
    axes = dataset.axes
    if not axes:
        raise InputError(
            "A choice among alternatives needs --target, the one that the drift favours."
        )
    if len(axes) == 1 and axes[0].periodic and not geometries.turns_freely(dataset.geometry):
        raise InputError(
            "This ring favours some angles over others (as any with an odd --dim does), so errors "
            "from the target are not enough. Give the response itself with its --target."
        )
    names = ("target",) if len(axes) == 1 else tuple(f"target_{name}" for name in dataset.columns)
    parameters, constants = {}, {}
    for index, (name, axis) in enumerate(zip(names, axes, strict=True)):
        if axis.periodic:
            constants[name] = 0.0
            continue

        def start(response: np.ndarray, rt: np.ndarray, index: int = index) -> float:
            middle = (axes[index].low + axes[index].high) / 2
            return 0.9 * np.median(response.reshape(len(rt), -1)[:, index]) + 0.1 * middle

        parameters[name] = Parameter(start, links.bounded(axis.low, axis.high))
    return names, parameters, constants


def _designs(
    dataset: Dataset, formulas: Sequence[Formula], parameters: dict[str, Any], fixed: dict[str, Any]
) -> dict[str, Design]:
    names = [formula.parameter for formula in formulas]
    for name in names:
        if names.count(name) > 1 or name in fixed:
            raise InputError(f"{name} may have one formula or one fixed value, not more.")
        if not isinstance(parameters[name], Parameter):
            raise InputError(f"{name} has no effect in 2 dimensions, so it takes no formula.")
    designs = {formula.parameter: formula.design(dataset.variables) for formula in formulas}
    return {name: design for name, design in designs.items() if design.formula.columns}


def _settled(family: Family, parameters: dict[str, Any], scaling: str) -> Geometry:
    """The one space, built once, if none of the family's parameters is free."""
    free = [name for name in family.parameters() if isinstance(parameters[name], Parameter)]
    if not free:
        return family(parameters, scaling)
    if scaling != "classical":
        raise InputError(
            f"With --scaling {scaling}, {free[0]} cannot be fitted. Give --fix {free[0]}=VALUE."
        )
    return family
