"""Responses on one or two continuous axes."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray

from gsrjax import _checks
from gsrjax.spaces.axes import AbstractAxis
from gsrjax.spaces.base import AbstractSpace


class AbstractContinuum(AbstractSpace):
    """A response is a number on one axis, or a pair on two."""

    if TYPE_CHECKING:

        @property
        def axes(self) -> tuple[AbstractAxis, ...]: ...
    else:
        axes: eqx.AbstractVar[tuple[AbstractAxis, ...]]

    def grid(self, counts: tuple[int, ...]) -> np.ndarray:
        """Evenly spaced positions, shaped ``(*counts, axes)``."""
        lines = [
            np.linspace(0, 1, count, endpoint=not axis.periodic)
            for axis, count in zip(self.axes, counts, strict=True)
        ]
        return np.stack(np.meshgrid(*lines, indexing="ij"), -1)

    def embed_profile(self, profile: Callable[[Array], Array] | ArrayLike) -> Array:
        """The drift from a stimulus spread over the space: ``profile(r) * embed(r)``, integrated.

        `profile` is a function of the response, or its values on an even grid along the last
        axis (the last two on a surface). The grid runs from `low` to `high` on a scale, and
        from 0 to just short of the period on a ring.
        """
        rank = len(self.axes)
        if callable(profile):
            counts: tuple[int, ...] = (1024,) if rank == 1 else (128, 128)
        else:
            profile = _checks.finite("profile", profile)
            counts = profile.shape[-rank:]
            if len(counts) < rank or min(counts) < 2:
                raise ValueError(f"profile needs {rank} axes of 2 or more values; got {counts}.")
        shares, weights, values = self.grid(counts), np.ones(counts), []
        for index, axis in enumerate(self.axes):
            share = shares[..., index]
            values.append(jnp.asarray(share * axis.span + (0 if axis.periodic else axis.low)))
            trapezoid = np.where(axis.periodic | ((share > 0) & (share < 1)), 1, 0.5)
            weights = weights * trapezoid * axis.span / (counts[index] - (not axis.periodic))
        responses = self.join(values)
        heights = (profile(responses) if callable(profile) else profile) * weights
        flat = heights.reshape(*heights.shape[:-rank], -1)
        return self.embed_sources(responses.reshape(-1, *self.response_shape), flat)

    def split(self, response: Array) -> list[Array]:
        """Each axis's part of the responses."""
        return [response] if len(self.axes) == 1 else [response[..., 0], response[..., 1]]

    def join(self, values: list[Array]) -> Array:
        """The inverse of `split`."""
        return values[0] if len(self.axes) == 1 else jnp.stack(jnp.broadcast_arrays(*values), -1)

    @property
    def response_shape(self) -> tuple[int, ...]:
        return () if len(self.axes) == 1 else (2,)

    @property
    def some_response(self) -> Array:
        return self.join([jnp.asarray(axis.low) for axis in self.axes])

    @property
    def domain(self) -> str:
        return ", then ".join(axis.domain for axis in self.axes)

    def contains(self, response: Array) -> Bool[Array, "*batch"]:
        inside = [a.contains(v) for a, v in zip(self.axes, self.split(response), strict=True)]
        return inside[0] & inside[-1]

    @property
    def log_volume(self) -> float:
        return sum(math.log(axis.span) for axis in self.axes)

    def uniform(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
        draws = jax.random.uniform(key, (len(self.axes), *shape))
        return self.join([a.low + a.span * u for a, u in zip(self.axes, draws, strict=True)])
