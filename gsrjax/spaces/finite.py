"""A finite set of alternatives, each a direction."""

import abc
import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gsrjax import _checks
from gsrjax.spaces.base import AbstractSpace
from gsrjax.special.reductions import first_greatest

MAX_ALTERNATIVES = 2000


class AbstractAlternatives(AbstractSpace):
    """A space with finitely many alternatives. The support for each is ``vectors @ state``."""

    parameter_rank: ClassVar[int] = 2

    if TYPE_CHECKING:  # mypy would take an `AbstractVar` for an argument of the constructor

        @property
        def vectors(self) -> Float[Array, "*#batch size dim"]: ...
    else:
        vectors: eqx.AbstractVar[Float[Array, "*#batch size dim"]]

    @property
    def dim(self) -> int:  # type: ignore[override]
        return self.vectors.shape[-1]

    @property
    def size(self) -> int:
        """The number of alternatives."""
        return self.vectors.shape[-2]

    def support(self, state: ArrayLike) -> Float[Array, "*batch size"]:
        """The support that each state gives each alternative (the framework paper's Eq. 8)."""
        array = _checks.floats("state", state)
        if array.shape[-1:] != (self.dim,):
            raise ValueError(f"state must end in an axis of {self.dim}; got {array.shape}.")
        return jnp.einsum("...d,...nd->...n", array, self.vectors, precision="highest")

    @abc.abstractmethod
    def index(self, response: Array) -> Int[Array, "*batch"]:
        """The number of the alternative that each response favours, safe to index with."""

    def vector(self, response: Array) -> Float[Array, "*batch dim"]:
        rows = jnp.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        return self.vectors.reshape(-1, self.size, self.dim)[rows, self.index(response)]


class AbstractChoices(AbstractAlternatives):
    """Alternatives of which a response names exactly one."""

    @abc.abstractmethod
    def response(self, index: Int[Array, "*batch"]) -> Array:
        """The inverse of `index`."""

    def nearest(self, state: Float[Array, "*batch dim"]) -> Array:
        return self.response(first_greatest(self.support(state)))


class FiniteSet(AbstractChoices):
    """Alternatives numbered from 0, with one row of `vectors` each. See `from_vectors`."""

    vectors: Float[Array, "*#batch size dim"]
    labels: tuple[Hashable, ...] | None = eqx.field(static=True, default=None)
    kept: float = eqx.field(static=True, default=1.0)
    layout: str | None = eqx.field(static=True, default=None)
    """``"simplex"``, ``"orthogonal"`` (an axis each) or ``"turned"`` (at right angles, but off
    the axes), if the vectors are known to be so; some exact likelihoods rely on it."""

    @property
    def right_angled(self) -> bool:
        """Whether the vectors are known to be at right angles to one another."""
        return self.layout in ("orthogonal", "turned")

    def similarity_kept(self) -> float:
        """As for a continuous space; 1 if the vectors were given, not scaled."""
        return self.kept

    @property
    def domain(self) -> str:
        return f"the index of an alternative, from 0 to {self.size - 1}"

    def contains(self, response: Array) -> Bool[Array, "*batch"]:
        return (response >= 0) & (response < self.size) & (response == response.round())

    def index(self, response: Array) -> Int[Array, "*batch"]:
        return jnp.clip(response.astype(jnp.int32), 0, self.size - 1)

    def response(self, index: Int[Array, "*batch"]) -> Int[Array, "*batch"]:
        return index

    def embed_profile(self, profile: ArrayLike) -> Float[Array, "*batch dim"]:
        """The drift from one strength for each alternative, along the last axis."""
        strengths = _checks.finite("profile", profile)
        if strengths.shape[-1:] != (self.size,):
            raise ValueError(f"profile must end in an axis of {self.size}; got {strengths.shape}.")
        return jnp.einsum("...n,...nd->...d", strengths, self.vectors, precision="highest")

    @property
    def log_volume(self) -> float:
        return math.log(self.size)

    def uniform(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Int[Array, "*batch"]:
        return jax.random.randint(key, shape, 0, self.size)


def unit_vectors(name: str, vectors: ArrayLike) -> Float[Array, "*batch size dim"]:
    """The rows of `vectors`, scaled to length 1."""
    rows = _checks.finite(name, vectors)
    if rows.ndim < 2:
        raise ValueError(f"{name} must have one row for each alternative; got shape {rows.shape}.")
    lengths = jnp.linalg.norm(rows, axis=-1)
    _checks.require("The length of each vector", lengths, "above 0", lambda length: length > 0)
    return rows / lengths[..., None]


def _checked_labels(labels: Sequence[Hashable] | None, size: int) -> tuple[Hashable, ...] | None:
    _checks.count("The number of alternatives", size, 2, MAX_ALTERNATIVES)
    if labels is not None and (len(labels) != size or len(set(labels)) != size):
        raise ValueError(f"labels must be {size} different names, one for each alternative.")
    return None if labels is None else tuple(labels)


def from_vectors(vectors: ArrayLike, labels: Sequence[Hashable] | None = None) -> FiniteSet:
    """Alternatives given by their directions, shaped ``(..., alternatives, dim)``.

    Each row is scaled to length 1. Leading axes run over trials. `labels` name the rows in
    tables and plots.
    """
    unit = unit_vectors("vectors", vectors)
    size = unit.shape[-2]
    names = _checked_labels(labels, size)
    if _checks.is_traced(vectors):
        return FiniteSet(unit, names)
    host = np.asarray(vectors, float)
    host = host / np.linalg.norm(host, axis=-1, keepdims=True)
    cosines = host @ np.swapaxes(host, -1, -2)
    same = np.argwhere(np.triu(cosines > 1 - 1e-10, 1))
    if len(same):
        first, second = (i if labels is None else labels[i] for i in same[0, -2:].tolist())
        raise ValueError(f"Alternatives {first!r} and {second!r} have the same direction.")
    between = cosines[..., ~np.eye(size, dtype=bool)]
    on_axes = np.all(abs(host - np.eye(*host.shape[-2:])) < 1e-6)
    known = {"orthogonal" if on_axes else "turned": 0, "simplex": -1 / (size - 1)}
    layout = next((name for name in known if np.all(abs(between - known[name]) < 1e-6)), None)
    return FiniteSet(unit, names, layout=layout)


def orthogonal(n: int, labels: Sequence[Hashable] | None = None) -> FiniteSet:
    """`n` alternatives at right angles, one a dimension: independent accumulators."""
    names = _checked_labels(labels, n)
    return FiniteSet(jnp.eye(n), names, layout="orthogonal")


def simplex(n: int, labels: Sequence[Hashable] | None = None) -> FiniteSet:
    """`n` alternatives in ``n - 1`` dimensions, as unlike as can be (the framework's Eq. 3).

    Evidence for one counts equally against all others. The first lies along the first axis,
    so two alternatives are ``[1]`` and ``[-1]``, and three lie at 0, 120 and 240 degrees.
    """
    names = _checked_labels(labels, n)
    left = np.arange(n - 1, 0, -1)  # each axis sets one alternative against those after it
    contrasts = np.eye(n, n - 1) * left - np.tri(n, n - 1, -1)
    vectors = contrasts * np.sqrt(n / ((n - 1) * left * (left + 1)))
    return FiniteSet(jnp.asarray(vectors), names, layout="simplex")
