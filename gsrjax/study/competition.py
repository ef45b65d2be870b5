"""The table-level models in which accumulators compete: races and the SCDM."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gsrjax.inference import links
from gsrjax.inference.parameters import Parameter
from gsrjax.interface import AbstractModel
from gsrjax.mixtures import with_lapses
from gsrjax.model import Model
from gsrjax.presets import race, scdm
from gsrjax.spaces import FiniteSet
from gsrjax.spaces.correlated import similarity
from gsrjax.study.alternatives import VALUE
from gsrjax.study.dataset import Dataset
from gsrjax.study.errors import InputError
from gsrjax.study.geometry import Row

RULES = ("absolute", "relative", "posterior")
NOT_OFFERED = ("radial_sd", "tangential_sd", "threshold_range", "start_range", "start", "offset")
_PASSED_ON = ("sigma", "ndt", "ndt_range", "drift_sd")


class Builder(eqx.Module):
    """Called with every parameter and covariate by name."""

    geometry: Row | FiniteSet
    aims: tuple[str, ...] = eqx.field(static=True)
    """The parameter or covariate that holds the target, if there is one."""
    strengths: tuple[str, ...] = eqx.field(static=True)
    weights: tuple[str, ...] = eqx.field(static=True)
    """The parameters that multiply the `features`, in their order."""
    rule: str = eqx.field(static=True)

    def __call__(self, **values: Any) -> AbstractModel:
        options = {name: values[name] for name in _PASSED_ON}
        if isinstance(self.geometry, Row):
            model = self._scdm(self.geometry, values, options)
        else:
            model = self._race(self.geometry, values, options)
        if "max_rt" not in values:
            return model
        return with_lapses(model, values["lapse"], values["max_rt"])

    def _stimuli(self, values: dict[str, Any], profile: Callable[[Array], Array]) -> Any:
        """Each accumulator's drift from the target and the sources; a missing one adds nothing."""
        pulls = [(values["drift"], jnp.asarray(values[aim])) for aim in self.aims]
        pulls += [
            (values[name], values["sources"][..., i]) for i, name in enumerate(self.strengths)
        ]
        return sum(
            jnp.where(jnp.isnan(place), 0, strength)[..., None] * profile(jnp.nan_to_num(place))
            for strength, place in pulls
        )

    def _scdm(self, row: Row, values: dict[str, Any], options: dict[str, Any]) -> Model:
        def profile(place: Array) -> Array:
            return similarity(row.locations - place[..., None], values["width"], row.period)

        drift = self._stimuli(values, profile)
        return scdm(
            row.locations, values["width"], drift, values["threshold"], row.period, **options
        )

    def _race(self, space: FiniteSet, values: dict[str, Any], options: dict[str, Any]) -> Model:
        rates = self._stimuli(values, lambda place: place[..., None] == jnp.arange(space.size))
        rates = rates + jnp.asarray(values.get("baseline", 0.0))[..., None] * jnp.ones(space.size)
        for index, name in enumerate(self.weights):
            rates = rates + jnp.asarray(values[name])[..., None] * values["features"][..., index, :]
        if self.rule != "absolute" and space.right_angled:  # only differences count
            rates = rates - rates.mean(-1, keepdims=True)
        drift = space.embed_profile(rates)
        return race(
            space, drift, values["threshold"], self.rule, gain=values.get("gain"), **options
        )


def checked_rule(rule: str | None) -> str:
    """The rule of a race; by default, absolute."""
    if rule not in (None, *RULES):
        raise InputError(f"--rule must be one of {', '.join(RULES)}; got {rule!r}.")
    return rule or "absolute"


def race_terms(
    dataset: Dataset, rule: str, drift: Parameter
) -> tuple[dict[str, Parameter], dict[str, Parameter], np.ndarray]:
    """A race's own parameters, the weights among them, and the features that those multiply.

    Features are centred on their mean over the table. With no target and no feature, each
    alternative is a feature of its own. `drift` has the start of a typical drift.
    """
    space, names = dataset.geometry, dataset.alternatives
    assert isinstance(space, FiniteSet)
    if dataset.target is not None and VALUE in dataset.features:
        raise InputError("Give --target or --values, not both. A --feature can go with either.")
    weights, columns = {}, []
    for name, values in dataset.features.items():
        if not np.ptp(values, axis=1).any() and (rule != "absolute" or not np.ptp(values)):
            raise InputError(f"The alternatives never differ in their {name}, so it has no effect.")
        link = links.in_units_of(1 / values.std())
        weights["drift" if name == VALUE else f"weight_{name}"] = Parameter(0.0, link)
        columns.append(values - values.mean())
    if dataset.target is None and not columns:
        for name, own in list(zip(names, np.eye(len(names)), strict=True))[1:]:
            weights[f"advantage_{name}"] = Parameter(0.0)
            columns.append(np.broadcast_to(own, (len(dataset.rt), len(names))))
    own_parameters: dict[str, Parameter] = {}
    if rule == "absolute" and np.abs(space.vectors.sum(0)).max() > 1e-6:
        own_parameters["baseline"] = drift
    if rule == "posterior":
        chance = 1 / space.size
        own_parameters["threshold"] = Parameter((chance + 1.5) / 2.5, links.bounded(chance, 1))
        own_parameters["gain"] = Parameter(lambda response, rt: math.sqrt(1 / rt.mean()), links.log)
    features = np.stack(columns, 1) if columns else np.zeros((len(dataset.rt), 0, len(names)))
    return own_parameters, weights, features
