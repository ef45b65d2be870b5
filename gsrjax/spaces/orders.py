"""Responses that put alternatives in order: best-worst choices and rankings."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gsrjax import _checks
from gsrjax.spaces.finite import AbstractAlternatives, FiniteSet

MAX_RANKED = 100


class Orders(AbstractAlternatives):
    """A response lists the alternatives that take certain `places`, where place 0 is the best."""

    alternatives: FiniteSet
    places: tuple[int, ...] = eqx.field(static=True)

    @property
    def vectors(self) -> Float[Array, "*#batch size dim"]:  # type: ignore[override]
        return self.alternatives.vectors

    @property
    def response_shape(self) -> tuple[int, ...]:
        return (len(self.places),)

    @property
    def some_response(self) -> Array:
        return jnp.arange(len(self.places))

    @property
    def domain(self) -> str:
        return f"{len(self.places)} different indices of alternatives, from 0 to {self.size - 1}"

    def contains(self, response: Array) -> Bool[Array, "*batch"]:
        matches = (response[..., None] == response[..., None, :]).sum((-1, -2))
        return self.alternatives.contains(response).all(-1) & (matches == len(self.places))

    def index(self, response: Array) -> Int[Array, "*batch"]:
        return self.alternatives.index(response[..., 0])

    def nearest(self, state: Float[Array, "*batch dim"]) -> Int[Array, "*batch places"]:
        return jnp.argsort(-self.support(state), -1)[..., np.array(self.places)]

    @property
    def log_volume(self) -> float:
        return math.log(math.perm(self.size, len(self.places)))

    def uniform(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Int[Array, "*batch places"]:
        order = jnp.argsort(jax.random.uniform(key, (*shape, self.size)), -1)
        return order[..., : len(self.places)]


def _size(alternatives: FiniteSet) -> int:
    if not isinstance(alternatives, FiniteSet):
        raise TypeError(f"Only a finite set can be ordered; got {type(alternatives).__name__}.")
    return _checks.count("The number of alternatives", alternatives.size, 2, MAX_RANKED)


def best_worst(alternatives: FiniteSet) -> Orders:
    """Responses ``[best, worst]``, as indices of `alternatives`."""
    return Orders(alternatives, (0, _size(alternatives) - 1))


def rankings(alternatives: FiniteSet, top: int | None = None) -> Orders:
    """Responses that list all the indices of `alternatives`, or the `top` few, best first."""
    size = _size(alternatives)
    return Orders(
        alternatives, tuple(range(size if top is None else _checks.count("top", top, 1, size)))
    )
