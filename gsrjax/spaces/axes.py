"""Axes of continuous responses, each mapped to a position from 0 to 1."""

import abc
import math
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from gsrjax import _checks


class AbstractAxis(eqx.Module):
    """One coordinate of a response, which spans `low` to `high` in the user's units."""

    low: eqx.AbstractVar[float]
    high: eqx.AbstractVar[float]
    periodic: eqx.AbstractClassVar[bool]

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    @abc.abstractmethod
    def domain(self) -> str:
        """The valid values in words."""

    @abc.abstractmethod
    def contains(self, value: Array) -> Array:
        """Whether each value is valid."""

    @abc.abstractmethod
    def position(self, value: Array) -> tuple[Array, Array | float]:
        """The position of each value, and the slope of position against value."""

    @abc.abstractmethod
    def value(self, position: Array) -> Array:
        """The inverse of `position`."""


class Loop(AbstractAxis):
    """An angle. Its position counts turns, and may lie outside 0 to 1."""

    low: float = eqx.field(static=True)
    high: float = eqx.field(static=True)
    periodic: ClassVar[bool] = True

    def __init__(self, period: float) -> None:
        self.high = _checks.constant("period", period, above=0) / 2
        self.low = -self.high

    @property
    def domain(self) -> str:
        return "finite"

    def contains(self, value: Array) -> Array:
        return abs(value) < math.inf

    def position(self, value: Array) -> tuple[Array, float]:
        return value / self.span, 1 / self.span

    def value(self, position: Array) -> Array:
        return (position - jnp.round(position)) * self.span
