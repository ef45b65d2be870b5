"""Axes of continuous responses, each mapped to a position from 0 to 1."""

import abc
import math
from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gsrjax import _checks

Warp = Callable[[Array], Array]
_MAX_CELLS = 1000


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


class Segment(AbstractAxis):
    """A bounded scale that records responses to the nearest `resolution`.

    With a `warp`, positions are even in sensation, not in response units. The warp is taken
    as straight within each step of the scale, so its slope is finite and its inverse exact.
    """

    low: float = eqx.field(static=True)
    high: float = eqx.field(static=True)
    resolution: float = eqx.field(static=True)
    warp: Warp | None
    periodic: ClassVar[bool] = False

    def __init__(
        self, low: float, high: float, resolution: float | None = None, warp: Warp | None = None
    ) -> None:
        self.low = _checks.constant("low", low)
        self.high = _checks.constant("high", high, above=self.low)
        span = self.high - self.low
        step = span / 100 if resolution is None else resolution
        self.resolution = _checks.constant("resolution", step, above=0)
        if self.resolution > span / 2:
            raise ValueError(f"resolution must be at most half the range; got {step:g}.")
        if warp is not None and not callable(warp):
            raise TypeError(f"warp must be a function of the stimulus; got {warp!r}.")
        is_function = jax.tree_util.all_leaves([warp])
        self.warp = jax.tree_util.Partial(warp) if warp is not None and is_function else warp
        if self.warp is not None:
            self.warp = jax.tree.map(lambda x: _checks.floats("A warp's parameter", x), self.warp)

    def __check_init__(self) -> None:
        if self.warp is not None and not _checks.is_traced(self.warp):
            rank = max((leaf.ndim for leaf in jax.tree.leaves(self.warp)), default=0)
            steps = _rises(self, rank)
            if not _checks.is_traced(steps) and not np.all(np.asarray(steps) >= 0):
                raise ValueError(
                    f"warp must be finite and monotone from {self.low:g} to {self.high:g}."
                )

    @property
    def domain(self) -> str:
        return f"from {self.low:g} to {self.high:g}"

    def contains(self, value: Array) -> Array:
        rounding = 2e-7 * max(abs(self.low), abs(self.high))
        return (value >= self.low - rounding) & (value <= self.high + rounding)

    def log_end_density(self, value: Array) -> Array:
        """Log of the share of the nearer end's probability that falls per unit at `value`."""
        near = jnp.minimum(value - self.low, self.high - value) < self.resolution / 2
        return jnp.where(near, -math.log(self.resolution / 2), -jnp.inf).astype(value.dtype)

    @property
    def cells(self) -> int:
        return min(round(self.span / self.resolution), _MAX_CELLS)

    def edge(self, cell: Array) -> tuple[Array, Array]:
        """The value and the position at which the step centred on mark number `cell` begins."""
        assert self.warp is not None
        value = self.low + self.span * jnp.clip((cell - 0.5) / self.cells, 0, 1)
        first, last = (self.warp(jnp.asarray(end, cell.dtype)) for end in (self.low, self.high))
        return value, (self.warp(value) - first) / (last - first)

    def position(self, value: Array) -> tuple[Array, Array | float]:
        share = (value - self.low) / self.span
        share = jnp.where(share < 0, 0, jnp.where(share > 1, 1, share))
        if self.warp is None:
            return share, 1 / self.span
        cell = jnp.round(share * self.cells)
        (start, lower), (end, upper) = self.edge(cell), self.edge(cell + 1)
        slope = (upper - lower) / (end - start)
        return lower + slope * (self.low + share * self.span - start), slope

    def value(self, position: Array) -> Array:
        value = self.low + self.span * position
        if self.warp is not None:
            cell = jnp.zeros_like(position)
            for bit in reversed(range(self.cells.bit_length())):
                further = jnp.minimum(cell + 2**bit, self.cells)
                cell = jnp.where(self.edge(further)[1] <= position, further, cell)
            (start, lower), (end, upper) = self.edge(cell), self.edge(cell + 1)
            value = start + (end - start) * (position - lower) / (upper - lower)
        return jnp.where(position <= 0, self.low, jnp.where(position >= 1, self.high, value))


@eqx.filter_jit
def _rises(axis: Segment, rank: int) -> Array:
    """How much the position rises over each step of a warped scale."""
    cells = jnp.arange(axis.cells + 2.0).reshape(-1, *(1,) * rank)
    return jnp.diff(axis.edge(cells)[1], axis=0)
