"""A finite set of alternatives, each a direction."""

import math
from collections.abc import Hashable, Sequence
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gsrjax import _checks
from gsrjax.spaces.base import AbstractSpace

MAX_ALTERNATIVES = 2000


class FiniteSet(AbstractSpace):
    """Alternatives numbered from 0, with one row of `vectors` each. See `from_vectors`."""

    vectors: Float[Array, "*#batch size dim"]
    labels: tuple[Hashable, ...] | None = eqx.field(static=True, default=None)
    kept: float = eqx.field(static=True, default=1.0)
    parameter_rank: ClassVar[int] = 2

    @property
    def dim(self) -> int:  # type: ignore[override]
        return self.vectors.shape[-1]

    @property
    def size(self) -> int:
        """The number of alternatives."""
        return self.vectors.shape[-2]

    def similarity_kept(self) -> float:
        """As for a continuous space; 1 if the vectors were given, not scaled."""
        return self.kept

    @property
    def domain(self) -> str:
        return f"the index of an alternative, from 0 to {self.size - 1}"

    def contains(self, response: Array) -> Bool[Array, "*batch"]:
        return (response >= 0) & (response < self.size) & (response == response.round())

    def index(self, response: Array) -> Int[Array, "*batch"]:
        """Responses as integers that are safe to index with."""
        return jnp.clip(response.astype(jnp.int32), 0, self.size - 1)

    def vector(self, response: Array) -> Float[Array, "*batch dim"]:
        rows = jnp.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        return self.vectors.reshape(-1, self.size, self.dim)[rows, self.index(response)]

    def embed_profile(self, profile: ArrayLike) -> Float[Array, "*batch dim"]:
        """The drift from one strength for each alternative, along the last axis."""
        strengths = _checks.finite("profile", profile)
        if strengths.shape[-1:] != (self.size,):
            raise ValueError(f"profile must end in an axis of {self.size}; got {strengths.shape}.")
        return jnp.einsum("...n,...nd->...d", strengths, self.vectors, precision="highest")

    def nearest(self, state: Float[Array, "*batch dim"]) -> Int[Array, "*batch"]:
        return jnp.argmax(jnp.einsum("...d,...nd->...n", state, self.vectors), -1)

    @property
    def log_volume(self) -> float:
        return math.log(self.size)

    def uniform(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Int[Array, "*batch"]:
        return jax.random.randint(key, shape, 0, self.size)


def from_vectors(vectors: ArrayLike, labels: Sequence[Hashable] | None = None) -> FiniteSet:
    """Alternatives given by their directions, shaped ``(..., alternatives, dim)``.

    Each row is scaled to length 1. Leading axes run over trials. `labels` name the rows in
    tables and plots.
    """
    rows = _checks.finite("vectors", vectors)
    if rows.ndim < 2:
        raise ValueError(f"vectors must have one row for each alternative; got shape {rows.shape}.")
    size = _checks.count("The number of alternatives", rows.shape[-2], 2, MAX_ALTERNATIVES)
    if labels is not None and (len(labels) != size or len(set(labels)) != size):
        raise ValueError(f"labels must be {size} different names, one for each alternative.")
    lengths = jnp.linalg.norm(rows, axis=-1)
    _checks.require("The length of each vector", lengths, "above 0", lambda length: length > 0)
    unit = rows / lengths[..., None]
    if not _checks.is_traced(unit):
        host = np.asarray(unit, float)
        host = host / np.linalg.norm(host, axis=-1, keepdims=True)
        same = np.argwhere(np.triu(host @ np.swapaxes(host, -1, -2) > 1 - 1e-10, 1))
        if len(same):
            first, second = (i if labels is None else labels[i] for i in same[0, -2:].tolist())
            raise ValueError(f"Alternatives {first!r} and {second!r} have the same direction.")
    return FiniteSet(unit, None if labels is None else tuple(labels))
