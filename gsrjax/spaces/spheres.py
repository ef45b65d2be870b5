"""Spaces in which every direction is a response of its own."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax.spaces.base import AbstractSpace
from gsrjax.special import exit_time, trigonometry, von_mises_fisher


class Circle(AbstractSpace):
    """Angles that repeat after `period`, laid once around the unit circle."""

    period: float = eqx.field(static=True)
    dim: int = eqx.field(static=True)

    def __init__(self, period: float = 2 * math.pi) -> None:
        self.period = _checks.constant("period", period, above=0)
        self.dim = 2

    @property
    def domain(self) -> str:
        return "finite"

    def contains(self, response: Array) -> Bool[Array, "*batch"]:
        return abs(response) < math.inf

    def vector(self, response: Array) -> Float[Array, "*batch 2"]:
        return jnp.stack(trigonometry.cos_sin(response / self.period), -1)

    def nearest(self, state: Float[Array, "*batch 2"]) -> Array:
        return jnp.arctan2(state[..., 1], state[..., 0]) * (self.period / (2 * math.pi))

    @property
    def log_volume(self) -> float:
        return math.log(self.period)

    def uniform(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
        return (jax.random.uniform(key, shape) - 0.5) * self.period


class Hypersphere(AbstractSpace):
    """Unit vectors in `dim` dimensions. In one dimension they are ``[1]`` and ``[-1]``."""

    dim: int = eqx.field(static=True)

    def __init__(self, dim: int) -> None:
        self.dim = _checks.count("The number of dimensions", dim, 1, exit_time.MAX_DIM)

    @property
    def response_shape(self) -> tuple[int, ...]:
        return (self.dim,)

    @property
    def some_response(self) -> Array:
        return jnp.arange(self.dim) == 0

    @property
    def domain(self) -> str:
        return "a vector of length 1"

    def contains(self, response: Array) -> Bool[Array, "*batch"]:
        return abs((response**2).sum(-1) - 1) < 0.02  # vectors saved with few decimals pass

    def vector(self, response: Array) -> Float[Array, "*batch dim"]:
        return response / jnp.linalg.norm(response, axis=-1, keepdims=True)

    def nearest(self, state: Float[Array, "*batch dim"]) -> Array:
        return self.vector(state)

    @property
    def log_volume(self) -> float:
        return von_mises_fisher.log_area(self.dim)

    def uniform(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
        return self.vector(jax.random.normal(key, (*shape, self.dim)))
