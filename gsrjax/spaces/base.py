"""What every response space provides."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from gsrjax import _checks


class AbstractSpace(eqx.Module):
    """The alternatives, each a direction in a space of evidence with `dim` dimensions.

    The array leaves of a space are its parameters, such as a kernel width. Each has
    `parameter_rank` trailing axes of its own; axes before those run over trials.
    """

    dim: eqx.AbstractVar[int]
    parameter_rank: ClassVar[int] = 0

    @property
    def response_shape(self) -> tuple[int, ...]:
        """The shape of one response."""
        return ()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape over which the space's own parameters vary."""
        shapes = (x.shape[: x.ndim - self.parameter_rank] for x in jax.tree.leaves(self))
        return jnp.broadcast_shapes(*shapes)

    def embed(self, response: ArrayLike) -> Float[Array, "*batch dim"]:
        """The unit vector that stands for each response."""
        return _embed(self, self.checked(response))

    def decode(self, state: ArrayLike) -> Array:
        """The response that each state of evidence supports most."""
        state = _checks.floats("state", state)
        if state.shape[-1:] != (self.dim,):
            raise ValueError(f"state must end in an axis of {self.dim}; got {state.shape}.")
        return _decode(self, state)

    def checked(self, response: ArrayLike) -> Array:
        """`response` as an array, refused if it is concrete and not in the space."""
        array = _checks.floats("response", response)
        rank = len(self.response_shape)
        if array.shape[max(array.ndim - rank, 0) :] != self.response_shape:
            raise ValueError(f"Each response has shape {self.response_shape}; got {array.shape}.")
        return _checks.require("response", array, self.domain, self.contains)

    @property
    @abc.abstractmethod
    def domain(self) -> str:
        """The valid responses in words, to follow "must be"."""

    @abc.abstractmethod
    def contains(self, response: Array) -> Bool[Array, "*batch"]:
        """Whether each response is valid. Uses operators only, so NumPy arrays work too."""

    @abc.abstractmethod
    def vector(self, response: Array) -> Float[Array, "*batch dim"]:
        """`embed`, without checks."""

    @abc.abstractmethod
    def nearest(self, state: Float[Array, "*batch dim"]) -> Array:
        """`decode`, without checks."""

    @property
    @abc.abstractmethod
    def log_volume(self) -> float:
        """Log of the size of the set of responses: a length, an area or a count."""

    @abc.abstractmethod
    def uniform(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
        """Draw responses with density ``exp(-log_volume)``."""


@jax.jit
def _embed(space: AbstractSpace, response: Array) -> Array:
    space, response = _checks.in_one_precision((space, response))
    return space.vector(response)


@jax.jit
def _decode(space: AbstractSpace, state: Array) -> Array:
    space, state = _checks.in_one_precision((space, state))
    return space.nearest(state)
