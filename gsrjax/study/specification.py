"""The model of a table-level fit: its parameters, their defaults, and how it is assembled."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd

from gsrjax.inference import links
from gsrjax.inference.parameters import Parameter
from gsrjax.interface import AbstractModel
from gsrjax.mixtures import with_lapses
from gsrjax.presets import gsr
from gsrjax.spaces import cyclical_power
from gsrjax.study import geometry as geometries
from gsrjax.study.dataset import Dataset
from gsrjax.study.errors import InputError, suggestion
from gsrjax.study.formulas import Design, Formula
from gsrjax.study.geometry import Family, Geometry
from gsrjax.study.options import Options

_OFF_BY_DEFAULT = {"sigma": 1.0, "drift_sd": 0.0, "ndt_range": 0.0}
_PASSED_ON = ("sigma", "ndt", "ndt_range", "drift_sd")


class Builder(eqx.Module):
    """Assembles the model from its parameters and each trial's target, sources and `max_rt`."""

    geometry: Geometry
    aims: tuple[str, ...] = eqx.field(static=True)
    """The parameters or covariates that hold the target: one, or one for each axis."""
    strengths: tuple[str, ...] = eqx.field(static=True)
    references: tuple[float, ...] | None = eqx.field(static=True)
    """Of the warp, if it is the stimuli that are warped."""

    def __call__(self, **values: Any) -> AbstractModel:
        space = self.geometry(values) if isinstance(self.geometry, Family) else self.geometry
        if self.references:
            warp = cyclical_power(values["exponent"], self.references)
            values["target"] = warp(values["target"])
            if self.strengths:
                values["sources"] = warp(values["sources"].T).T
        aim = values[self.aims[0]] if len(self.aims) == 1 else _stacked(values, self.aims)
        drift = jnp.asarray(values["drift"])[..., None] * space.embed(aim)
        if self.strengths:
            drift = drift + space.embed_sources(values["sources"], _stacked(values, self.strengths))
        model = gsr(
            space, drift, values["threshold"], **{name: values[name] for name in _PASSED_ON}
        )
        return (
            with_lapses(model, values["lapse"], values["max_rt"]) if "max_rt" in values else model
        )


def _stacked(values: dict[str, Any], names: Sequence[str]) -> Any:
    return jnp.stack(jnp.broadcast_arrays(*(jnp.asarray(values[name]) for name in names)), -1)


@dataclass(frozen=True, eq=False)
class Specification:
    """The arguments of `maximize_likelihood` for one table."""

    build: Builder
    parameters: dict[str, Any]
    constants: dict[str, Any]
    """Given to the model like fixed parameters, but not reported."""
    designs: dict[str, Design]
    covariates: dict[str, np.ndarray]
    origin: np.ndarray | float
    """The model sees each response less this. On a ring it is the target, so that trials that
    differ in nothing else share one drift."""


def specify(dataset: Dataset, options: Options, formulas: Sequence[Formula]) -> Specification:
    """Combine the defaults with the user's formulas and fixed values."""
    geometry = dataset.geometry
    fixed = {name: _number(name, value) for name, value in (options.fix or {}).items()}
    turned = dataset.target is not None and geometries.turns_freely(geometry)
    origin = dataset.target if turned and dataset.target is not None else 0.0
    aims, aim_parameters, constants = _aims(dataset, turned)
    strengths = {f"strength_{name}": values - origin for name, values in dataset.sources.items()}
    freed = {formula.parameter for formula in formulas}
    lapses = fixed.get("lapse") != 0
    parameters = _defaults(geometry.dim, lapses, list(strengths)) | aim_parameters
    if isinstance(geometry, Family):
        parameters |= geometry.parameters()
    if references := geometries.references_of(options, dataset.axes, "stimulus"):
        parameters["exponent"] = geometries.EXPONENT
    for name in [*fixed, *freed]:
        if name not in parameters:
            raise InputError(
                f"This model has no parameter {name!r}. {suggestion(name, parameters)}"
            )
    parameters |= {name: value for name, value in _OFF_BY_DEFAULT.items() if name not in freed}
    parameters |= fixed
    designs = _designs(dataset, formulas, parameters, fixed)
    for name, design in designs.items():
        parameters[name] = dataclasses.replace(parameters[name], design=design.matrix)

    if isinstance(geometry, Family):
        geometry = _settled(geometry, parameters, options.scaling or "classical")
    covariates = {}
    if dataset.target is not None and not turned:
        covariates["target"] = dataset.target
    if strengths:
        covariates["sources"] = np.stack(list(strengths.values()), 1)
    if parameters["lapse"] != 0:
        slowest = pd.Series(dataset.rt).groupby(dataset.participant).transform("max")
        covariates["max_rt"] = slowest.to_numpy()
    build = Builder(geometry, aims, tuple(strengths), references)
    return Specification(build, parameters, constants, designs, covariates, origin)


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"--fix {name} takes one number; got {value!r}.") from None


def _defaults(dim: int, lapses: bool, strengths: list[str]) -> dict[str, Any]:
    """Starts assume a moderate drift, and match each participant's mean time."""
    kappa = 3.0

    def fastest(rt: np.ndarray) -> float:
        return float(np.quantile(rt, 0.05) if lapses else rt.min())

    def threshold(response: np.ndarray, rt: np.ndarray) -> float:
        return math.sqrt((np.median(rt) - 0.6 * fastest(rt)) * (dim + kappa / 2))

    def rate(share: float) -> Any:
        return lambda response, rt: share * kappa / threshold(response, rt)

    return {
        "drift": Parameter(rate(1.0)),
        **{name: Parameter(rate(0.2)) for name in strengths},
        "threshold": Parameter(threshold, links.log),
        "ndt": Parameter(lambda response, rt: 0.6 * fastest(rt), links.log),
        "lapse": Parameter(0.03, links.logit),
        "sigma": Parameter(1.0, links.log),
        "drift_sd": Parameter(rate(0.2), links.log),
        "ndt_range": Parameter(lambda response, rt: 0.3 * fastest(rt), links.log),
    }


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
        if axis.low < 0 < axis.high:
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
