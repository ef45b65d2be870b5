"""The responses of a space, sorted into cells that a kernel can smooth."""

import abc
import functools
import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gsrjax.spaces import AbstractSpace, Accumulators, Circle, FiniteSet, Orders
from gsrjax.spaces.axes import Segment
from gsrjax.spaces.continuum import AbstractContinuum
from gsrjax.spaces.correlated import wrapped

MAX_CELLS = 5040


class AbstractRow(abc.ABC):
    """The cells along one coordinate of the response."""

    @property
    @abc.abstractmethod
    def sizes(self) -> np.ndarray:
        """Each cell's length; 1 for a category."""

    @property
    def offsets(self) -> np.ndarray | None:
        """The signed distance from each cell to each other; infinite if they never mix."""
        return None

    @abc.abstractmethod
    def nearest(self, value: Array) -> Int[Array, "*batch"]:
        """The cell that holds each value."""

    def stencil(self, value: Array) -> list[tuple[Array, Array | float]]:
        """The cells, with their weights, between which each value is interpolated."""
        return [(self.nearest(value), 1.0)]


@dataclass(frozen=True)
class _Orders(AbstractRow):
    """One cell for each list of `places` different alternatives. A choice has one place."""

    alternatives: int
    places: int

    @property
    def sizes(self) -> np.ndarray:
        return np.ones(math.perm(self.alternatives, self.places))

    def nearest(self, value: Array) -> Array:
        listed = value.astype(jnp.int32)[..., None] if self.places == 1 else value.astype(jnp.int32)
        code = jnp.zeros_like(listed[..., 0])
        for place in range(self.places):  # each entry is counted among those not yet listed
            earlier = jnp.sum(listed[..., :place] < listed[..., place, None], -1, jnp.int32)
            code = code * (self.alternatives - place) + listed[..., place] - earlier
        return jnp.clip(code, 0, len(self.sizes) - 1)


@dataclass(frozen=True)
class _Marks(AbstractRow):
    """Accumulators in order. Each stands for the responses that are nearest to it."""

    marks: tuple[float, ...]
    period: float | None

    @property
    def sizes(self) -> np.ndarray:
        marks = np.array(self.marks)
        if self.period is None:
            return np.gradient(marks)
        return np.gradient(np.r_[marks[-1] - self.period, marks, marks[0] + self.period])[1:-1]

    @property
    def offsets(self) -> np.ndarray:
        apart = wrapped(np.array(self.marks) - np.array(self.marks)[:, None], self.period)
        if self.period is None:  # an outer accumulator has fewer rivals, and wins far more often
            apart[[0, -1]] = apart[:, [0, -1]] = np.inf
            np.fill_diagonal(apart, 0)
        return apart

    def nearest(self, value: Array) -> Array:
        marks = np.array(self.marks)
        if self.period is not None:
            marks = np.r_[marks[-1] - self.period, marks, marks[0] + self.period]
        edges, value = (marks[1:] + marks[:-1]) / 2, wrapped(value, self.period)
        step = (marks[-1] - marks[0]) / max(len(edges), 1)
        if len(edges) and np.allclose(np.diff(marks), step, rtol=1e-5, atol=0):
            under = 1 - 4 * jnp.finfo(value.dtype).eps  # so that midway goes to the lower mark
            passed = jnp.ceil((value - edges[0].item()) * float(under / step))
            passed = jnp.clip(passed, 0, len(edges)).astype(jnp.int32)
        else:
            passed = jnp.searchsorted(jnp.asarray(edges, value.dtype), value).astype(jnp.int32)
        return passed if self.period is None else (passed - 1) % len(self.marks)


@dataclass(frozen=True)
class _Ring(AbstractRow):
    period: float
    count: int

    @property
    def sizes(self) -> np.ndarray:
        return np.full(self.count, self.period / self.count)

    @property
    def offsets(self) -> np.ndarray:
        centres = np.cumsum(self.sizes)
        return wrapped(centres - centres[:, None], self.period)

    def nearest(self, value: Array) -> Array:
        return jnp.round(value / self.sizes[0].item()).astype(jnp.int32) % self.count

    def stencil(self, value: Array) -> list[tuple[Array, Array | float]]:
        below, share = jnp.divmod(value / self.sizes[0].item(), 1)
        cell = below.astype(jnp.int32)
        return [(cell % self.count, 1 - share), ((cell + 1) % self.count, share)]


@dataclass(frozen=True)
class _Scale(AbstractRow):
    """Even cells, and one for the last half step at each end, where probability piles up."""

    low: float
    high: float
    end: float
    count: int

    @property
    def step(self) -> float:
        return (self.high - self.low - 2 * self.end) / self.count

    @property
    def sizes(self) -> np.ndarray:
        return np.r_[self.end, np.full(self.count, self.step), self.end]

    @property
    def offsets(self) -> np.ndarray:
        return _Marks(tuple(self.step * np.arange(self.count + 2)), None).offsets

    def _place(self, value: Array) -> Array:
        return (value - self.low - self.end) / self.step + 1

    def _or_end(self, value: Array, cell: Array) -> Array:
        inner = jnp.where(self.high - value < self.end, self.count + 1, cell.astype(jnp.int32))
        return jnp.where(value - self.low < self.end, 0, inner)

    def nearest(self, value: Array) -> Array:
        return self._or_end(value, jnp.clip(jnp.floor(self._place(value)), 1, self.count))

    def stencil(self, value: Array) -> list[tuple[Array, Array | float]]:
        place = self._place(value) - 0.5
        below = jnp.clip(jnp.floor(place), 1, self.count - 1)
        share = place - below
        return [(self._or_end(value, below), 1 - share), (self._or_end(value, below + 1), share)]


@dataclass(frozen=True)
class Cells:
    """A grid with one or two `rows`, whose cells are numbered in C order."""

    rows: tuple[AbstractRow, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(row.sizes) for row in self.rows)

    @property
    def sizes(self) -> np.ndarray:
        """Each cell's length or area; 1 for a category."""
        return functools.reduce(np.multiply.outer, [row.sizes for row in self.rows]).ravel()

    def _values(self, response: Array) -> list[Array]:
        return [response] if len(self.rows) == 1 else [response[..., 0], response[..., 1]]

    def nearest(self, response: Array) -> Int[Array, "*batch"]:
        """The cell that holds each response."""
        found = [r.nearest(v) for r, v in zip(self.rows, self._values(response), strict=True)]
        return found[0] if len(found) == 1 else found[0] * self.shape[1] + found[1]

    def stencil(self, response: Array) -> list[tuple[Int[Array, "*batch"], Float[Array, "*batch"]]]:
        """The cells, with their weights, between which each response is interpolated."""
        first, *rest = (
            r.stencil(v) for r, v in zip(self.rows, self._values(response), strict=True)
        )
        if rest:
            first = [(i * self.shape[1] + j, a * b) for i, a in first for j, b in rest[0]]
        return [(cell, jnp.asarray(weight)) for cell, weight in first]


def cells_of(space: AbstractSpace) -> Cells:
    """The cells for the responses of `space`."""
    if isinstance(space, FiniteSet | Orders):
        places = len(space.places) if isinstance(space, Orders) else 1
        if math.perm(space.size, places) > MAX_CELLS:
            raise ValueError(
                f"{places} places among {space.size} alternatives can be filled in more than "
                f"{MAX_CELLS} ways, too many to estimate by simulation. Rank only the top few."
            )
        if isinstance(space, Orders) and places == 1:
            raise ValueError("A ranking of one place is a choice: use the alternatives themselves.")
        return Cells((_Orders(space.size, places),))
    if isinstance(space, Accumulators):
        marks = [tuple(np.unique(axis).tolist()) for axis in np.array(space.points).T]
        if math.prod(map(len, marks)) != space.size:
            raise ValueError("For a kernel estimate, locations on a plane must fill a grid.")
        return Cells(tuple(_Marks(own, space.period) for own in marks))
    if isinstance(space, Circle):
        return Cells((_Ring(space.period, 96),))
    if isinstance(space, AbstractContinuum):
        count = 96 if len(space.axes) == 1 else 48
        return Cells(
            tuple(
                _Scale(axis.low, axis.high, axis.resolution / 2, count)
                if isinstance(axis, Segment)
                else _Ring(axis.span, count)
                for axis in space.axes
            )
        )
    raise TypeError(f"There is no kernel estimate for responses in a {type(space).__name__}.")
