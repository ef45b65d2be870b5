"""Priors as short text, such as ``Normal(0, 1)``, and as densities."""

import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Float
from scipy import stats

REAL = ("Normal", "StudentT", "Cauchy")
POSITIVE = ("HalfNormal", "HalfCauchy", "Exponential", "LogNormal", "Gamma")
CIRCULAR = ("VonMises",)
CORRELATION = ("LKJ",)
_MAY_BE_NEGATIVE = ("loc",)
_ON_THE_HOST = {
    "Normal": stats.norm,
    "StudentT": stats.t,
    "Cauchy": stats.cauchy,
    "HalfNormal": lambda scale: stats.halfnorm(0, scale),
    "HalfCauchy": lambda scale: stats.halfcauchy(0, scale),
    "Exponential": lambda rate: stats.expon(0, 1 / rate),
    "LogNormal": lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc)),
    "Gamma": lambda concentration, rate: stats.gamma(concentration, 0, 1 / rate),
    "VonMises": lambda loc, concentration: stats.vonmises(concentration, loc),
    "Beta": stats.beta,
}


def _argument_names(family: str) -> list[str]:
    if family == "LKJ":
        return ["concentration"]
    names = inspect.signature(getattr(dist, family).__init__).parameters
    return [name for name in names if name not in ("self", "validate_args")]


class Prior(NamedTuple):
    """A NumPyro family by name, with its arguments in NumPyro's order."""

    family: str
    arguments: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{value:.12g}' for value in self.arguments)})"

    def quantile(self, share: Any) -> Any:
        return _ON_THE_HOST[self.family](*self.arguments).ppf(share)


def parse(given: Any, families: Sequence[str] = (*REAL, *POSITIVE, *CIRCULAR, "LKJ")) -> Prior:
    """A prior from its text, or from a NumPyro distribution of one number."""
    if isinstance(given, dist.Distribution):
        family = type(given).__name__
        own = [getattr(given, n) for n in _argument_names(family)] if family in families else []
        given = f"{family}({', '.join(str(np.asarray(value)) for value in own)})"
    found = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", str(given))
    known = {family.casefold(): family for family in families}
    if not found or found[1].casefold() not in known:
        choices = ", ".join(f"{f}({', '.join(_argument_names(f))})" for f in families)
        raise ValueError(f"it must be one of {choices}; got {given!r}.")
    family = known[found[1].casefold()]
    names = _argument_names(family)
    try:
        values = dict(zip(names, map(float, found[2].split(",")), strict=True))
    except ValueError:
        raise ValueError(f"write {family}({', '.join(names)}) in numbers; got {given!r}.") from None
    for name, value in values.items():
        if not np.isfinite(value) or (value <= 0 and name not in _MAY_BE_NEGATIVE):
            limit = "" if name in _MAY_BE_NEGATIVE else " and above 0"
            raise ValueError(f"its {name} must be finite{limit}; got {given!r}.")
    return Prior(family, tuple(values.values()))


class Independent(eqx.Module):
    """One prior for each entry of a vector. Other arguments compile nothing new."""

    families: tuple[str, ...] = eqx.field(static=True)
    arguments: Float[np.ndarray, "entries 3"]

    def __init__(self, priors: Sequence[Prior]) -> None:
        self.families = tuple(prior.family for prior in priors)
        padded = [(*prior.arguments, 0.0, 0.0)[:3] for prior in priors]
        self.arguments = np.array(padded, float).reshape(-1, 3)

    def __len__(self) -> int:
        return len(self.families)

    def _by_family(self) -> Iterator[tuple[np.ndarray, str, Any]]:
        for family in dict.fromkeys(self.families):
            entries = np.flatnonzero(np.array(self.families) == family)
            yield entries, family, self.arguments[entries].T[: len(_argument_names(family))]

    def log_prob(self, values: Float[Array, " entries"]) -> Array | float:
        return sum(
            getattr(dist, family)(*own, validate_args=False).log_prob(values[entries]).sum()
            for entries, family, own in self._by_family()
        )

    def quantiles(self, shares: Any) -> Float[np.ndarray, "*batch entries"]:
        """Each entry's quantile. At uniform `shares`, these are draws."""
        values = np.zeros(np.broadcast_shapes(np.shape(shares), (len(self),)))
        shares = np.broadcast_to(shares, values.shape)
        for entries, family, own in self._by_family():
            values[..., entries] = _ON_THE_HOST[family](*np.asarray(own)).ppf(shares[..., entries])
        return values
