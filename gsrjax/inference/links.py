"""Links: maps from the whole real line, where the optimiser works, to a parameter's range."""

import abc
import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import special

from gsrjax import _checks


def _numerics(x: Any) -> Any:
    return jax.numpy if isinstance(x, jax.Array) else np


class AbstractLink(abc.ABC):
    """A monotone map onto a parameter's range. Methods take NumPy or JAX arrays."""

    spread: float = 0.5
    """How far apart several starts lie, on the link's scale."""
    unit: float = 1.0
    """What a step of 1 stands for, if the link only rescales."""
    is_circular: bool = False
    """Whether points 2π apart on the link's scale are one value."""

    @abc.abstractmethod
    def natural(self, linear: Any) -> Any:
        """The parameter's value."""

    @abc.abstractmethod
    def linear(self, value: np.ndarray) -> np.ndarray:
        """The inverse of `natural`; not finite for a value outside the range."""

    def reported(self, linear: np.ndarray) -> np.ndarray:
        """The point on the link's scale that stands for `linear` in results."""
        return linear

    def saturation(self, linear: np.ndarray) -> np.ndarray:
        """How far `linear` lies beyond the point where the link starts to flatten at a bound."""
        return np.zeros_like(linear)

    def is_vague(self, value: np.ndarray, error: np.ndarray) -> np.ndarray:
        """Whether a standard error of `error` leaves most of the range open."""
        return np.zeros(np.shape(value), bool)


@dataclass(frozen=True)
class _Identity(AbstractLink):
    unit: float = 1.0

    def natural(self, linear: Any) -> Any:
        return linear * self.unit

    def linear(self, value: np.ndarray) -> np.ndarray:
        return value / self.unit


@dataclass(frozen=True)
class _Log(AbstractLink):
    def natural(self, linear: Any) -> Any:
        return _numerics(linear).exp(linear)

    def linear(self, value: np.ndarray) -> np.ndarray:
        return np.log(value)

    def saturation(self, linear: np.ndarray) -> np.ndarray:
        return np.minimum(linear + 3, 0)

    def is_vague(self, value: np.ndarray, error: np.ndarray) -> np.ndarray:
        return error > 2 * value


@dataclass(frozen=True)
class _Bounded(AbstractLink):
    low: float
    high: float
    geometric: bool
    spread: float = 1.0

    def natural(self, linear: Any) -> Any:
        share = jax.nn.sigmoid(linear) if isinstance(linear, jax.Array) else special.expit(linear)
        if self.geometric:
            return self.low * _numerics(linear).exp(math.log(self.high / self.low) * share)
        return self.low + (self.high - self.low) * share

    def linear(self, value: np.ndarray) -> np.ndarray:
        if self.geometric:
            return special.logit(np.log(value / self.low) / math.log(self.high / self.low))
        return special.logit((value - self.low) / (self.high - self.low))

    def saturation(self, linear: np.ndarray) -> np.ndarray:
        return linear - np.clip(linear, -3, 3)

    def is_vague(self, value: np.ndarray, error: np.ndarray) -> np.ndarray:
        if self.geometric:
            return 4 * error > value * math.log(self.high / self.low)
        return 4 * error > self.high - self.low


@dataclass(frozen=True)
class _Circular(AbstractLink):
    period: float
    spread: float = 1.5
    is_circular: bool = True

    def natural(self, linear: Any) -> Any:
        return linear * (self.period / (2 * math.pi))

    def linear(self, value: np.ndarray) -> np.ndarray:
        return value * (2 * math.pi / self.period)

    def reported(self, linear: np.ndarray) -> np.ndarray:
        return (linear + math.pi) % (2 * math.pi) - math.pi

    def is_vague(self, value: np.ndarray, error: np.ndarray) -> np.ndarray:
        return 4 * error > self.period


def bounded(low: float, high: float, *, geometric: bool = False) -> AbstractLink:
    """A logit between `low` and `high`; if `geometric`, between their logarithms."""
    low = _checks.constant("low", low, above=0 if geometric else -math.inf)
    return _Bounded(low, _checks.constant("high", high, above=low), geometric)


def in_units_of(unit: float) -> AbstractLink:
    """The identity, but for its scale: for a parameter whose typical size is `unit`, not 1."""
    return _Identity(_checks.constant("unit", unit, above=0))


def circular(period: float = 2 * math.pi) -> AbstractLink:
    """For an angle. Estimates are reported within half a period of 0."""
    return _Circular(_checks.constant("period", period, above=0))


identity, log, logit = _Identity(), _Log(), bounded(0, 1)
NAMED = {"identity": identity, "log": log, "logit": logit}
