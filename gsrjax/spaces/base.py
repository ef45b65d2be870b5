"""What every response space provides."""

import abc
from typing import TYPE_CHECKING, Any, ClassVar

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

    if TYPE_CHECKING:  # a field or a property will do, which type checkers read only in this form

        @property
        def dim(self) -> int: ...
    else:
        dim: eqx.AbstractVar[int]
    parameter_rank: ClassVar[int] = 0

    @property
    def response_shape(self) -> tuple[int, ...]:
        """The shape of one response."""
        return ()

    @property
    def some_response(self) -> Any:
        """Any valid response, to stand in where there is none."""
        return 0.0

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape over which the space's own parameters vary."""
        shapes = (x.shape[: x.ndim - self.parameter_rank] for x in jax.tree.leaves(self))
        return jnp.broadcast_shapes(*shapes)

    def embed(self, response: Any) -> Float[Array, "*batch dim"]:
        """The unit vector that stands for each response."""
        return _embed(self, self.checked(response))

    def embed_sources(self, sources: Any, strengths: Any = 1.0) -> Float[Array, "*batch dim"]:
        """The drift from a set of sources: the sum of each strength times its source's vector.

        Sources run along the last axis before a response's own. A source that is NaN adds
        nothing, so lists of unequal length can be padded.
        """
        array, own = _checks.floats("sources", sources), range(-len(self.response_shape), 0)
        absent = jnp.isnan(array).any(tuple(own))
        if absent.ndim == 0:
            raise ValueError("sources must be a list; use `embed` for a single one.")
        filled = self.where(absent, self.some_response, array)
        # With sources first, parameters that differ by trial broadcast against the trials.
        first = jnp.moveaxis(filled, absent.ndim - 1, 0)
        missing = (1,) * (len(self.batch_shape) + 1 - absent.ndim)
        vectors = self.embed(first.reshape(len(first), *missing, *first.shape[1:]))
        weights = jnp.where(absent, 0, _checks.floats("strengths", strengths))
        return jnp.sum(weights[..., None] * jnp.moveaxis(vectors, 0, -2), -2)

    def decode(self, state: ArrayLike) -> Array:
        """The response that each state of evidence supports most."""
        state = _checks.floats("state", state)
        if state.shape[-1:] != (self.dim,):
            raise ValueError(f"state must end in an axis of {self.dim}; got {state.shape}.")
        return _decode(self, state)

    def where(self, condition: Any, first: Any, second: Any) -> Array:
        """`jax.numpy.where` for responses, with one `condition` a trial."""
        return jnp.where(
            condition.reshape(condition.shape + (1,) * len(self.response_shape)), first, second
        )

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
@jax.default_matmul_precision("highest")
def _embed(space: AbstractSpace, response: Array) -> Array:
    space, response = _checks.in_one_precision((space, response))
    return space.vector(response)


@jax.jit
@jax.default_matmul_precision("highest")
def _decode(space: AbstractSpace, state: Array) -> Array:
    space, state = _checks.in_one_precision((space, state))
    return space.nearest(state)
