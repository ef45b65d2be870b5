"""The priors of a table-level fit: the defaults, and the names under which users replace them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gsrjax.inference import links
from gsrjax.inference.bayes import priors
from gsrjax.inference.bayes.priors import Prior
from gsrjax.study.dataset import Dataset
from gsrjax.study.errors import InputError, suggestion

_RESERVED = ("effects", "sd", "correlation")


class Size(NamedTuple):
    """What is plausible on a link's scale."""

    centre: float
    level: float
    """The standard deviation of the parameter around `centre`."""
    effect: float
    """That of a difference between conditions, and the scale of differences between people."""


_LOGS = {
    "threshold": Size(0.5, 1, 0.5),
    "guess_threshold": Size(0.5, 1, 0.5),
    "ndt": Size(-1.2, 0.75, 0.5),
    "ndt_range": Size(-2, 1, 0.5),
    "sigma": Size(0, 0.5, 0.5),
    "gain": Size(0, 1, 0.5),
    **dict.fromkeys(("threshold_range", "start_range", "collapse_rate"), Size(-1.5, 1, 0.5)),
}
# The endings of the names that scale with the noise.
_IN_SIGMAS = ("threshold", "threshold_range", "_sd", "start_range")


def size_of(name: str, link: links.AbstractLink, dataset: Dataset, sigma: float) -> Size:
    if link == links.log:
        size = _LOGS.get(name, Size(-0.5, 1, 0.5))
        return size._replace(centre=size.centre + math.log(sigma) * name.endswith(_IN_SIGMAS))
    if name in ("lapse", "guess", "swap", "timeout"):
        return Size(-4 if name == "lapse" else -1.5, 1.25, 1)
    if link.is_circular or link.saturation(np.array(10.0)):
        return Size(0, 1.5, 0.75)
    if name == "swap_slope" and dataset.swap_covariates is not None:
        unit = 1 / (np.nanstd(dataset.swap_covariates) or 1)
        return Size(0, 1.5 * unit, 0.75 * unit)
    unit = sigma * link.unit
    return Size(0, 0.5 * unit, 0.25 * unit) if name == "start" else Size(0, 5 * unit, 2 * unit)


class Book:
    """Hands out each prior, the user's or the default, and keeps the list."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = {str(name).strip(): text for name, text in given.items()}
        self._names: set[str] = set()
        self._rows: list[tuple[Any, ...]] = []

    def level(
        self, name: str, term: str, alone: bool, link: links.AbstractLink, size: Size
    ) -> Prior:
        names = [name, _of(name, term)][:: 1 if alone else -1]
        if link.is_circular:
            return self._pick(names, Prior("VonMises", (0, 0.01)), priors.CIRCULAR, link)
        return self._pick(names, Prior("Normal", size[:2]), priors.REAL, link)

    def effect(self, name: str, term: str, scale: float) -> Prior:
        names = [_of(name, term), f"{name}.effects"]
        return self._pick(names, Prior("Normal", (0, scale)), priors.REAL)

    def spread(self, name: str, term: str, scale: float) -> Prior:
        names = [f"{name}.sd.{term}", f"{name}.sd"]
        return self._pick(names, Prior("HalfNormal", (scale,)), priors.POSITIVE)

    def correlation(self, name: str) -> Prior:
        return self._pick([f"{name}.correlation"], Prior("LKJ", (2,)), priors.CORRELATION)

    def _pick(
        self, names: list[str], default: Prior, families: tuple[str, ...], link: Any = None
    ) -> Prior:
        """The prior under the first of `names` that was given; they run from narrow to wide."""
        self._names |= set(names)
        name = next((name for name in names if name in self._given), None)
        prior = Prior(default.family, tuple(float(f"{x:.3g}") for x in default.arguments))
        try:
            prior = prior if name is None else priors.parse(self._given[name], families)
        except ValueError as error:
            raise InputError(f"Cannot use the prior of {name}: {error}") from None
        ends = [np.nan] * 2
        if link is not None:
            with np.errstate(over="ignore"):
                ends = link.natural(prior.quantile([0.025, 0.975]))
        self._rows.append((names[0], str(prior), name is None, *ends))
        return prior

    def table(self) -> pd.DataFrame:
        """Every prior handed out. One that was given but never asked for is refused."""
        for name in self._given.keys() - self._names:
            hint = suggestion(name, sorted(self._names))
            raise InputError(f"This model has no prior {name!r}. {hint}")
        return pd.DataFrame(self._rows, columns=["name", "prior", "default", "lower", "upper"])


def _of(name: str, term: str) -> str:
    return f"{name}.`{term}`" if term.partition(".")[0] in _RESERVED else f"{name}.{term}"
