"""Independent racers: one's density of finishing, times the others' chance not to have."""

import abc
import math
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax._batching import map_trials
from gsrjax.likelihoods import lookup
from gsrjax.likelihoods.base import AbstractLikelihood


class AbstractIndependent(AbstractLikelihood):
    """Every field ends in an axis over the racers, of length 1 if they share it."""

    @abc.abstractmethod
    def log_racer(self, time: Array, won: Array) -> Array:
        """Each racer's log density at `time` if it `won`, and else its log survival."""

    @abc.abstractmethod
    def log_never(self) -> Array:
        """Log probability that no racer ever finishes."""

    @property
    def _shape(self) -> tuple[int, ...]:
        return jnp.broadcast_shapes(*(leaf.shape for leaf in jax.tree.leaves(self)))

    def _racers_first(self, rank: int) -> Self:
        """With the racers before `rank` batch axes, since XLA is slow along a short last axis."""

        def moved(leaf: Array) -> Array:
            return jnp.moveaxis(leaf.reshape((1,) * (rank + 1 - leaf.ndim) + leaf.shape), -1, 0)

        return jax.tree.map(moved, self)

    def _log_faces(self, time: Array) -> Float[Array, "racers *batch"]:
        """Log joint density of each racer with the time."""
        rank = max(len(self._shape) - 1, time.ndim)
        won = jnp.array([True, False]).reshape(2, 1, *(1,) * rank)
        densities, survivals = self._racers_first(rank).log_racer(time, won)
        return densities + (survivals.sum(0) - survivals)

    def _log_chosen(self, response: Array, time: Array) -> Array:
        rank = max(len(self._shape) - 1, response.ndim, time.ndim)
        won = response == jnp.arange(self._shape[-1]).reshape(-1, *(1,) * rank)
        return self._racers_first(rank).log_racer(time, won).sum(0)

    def log_joint(self, response: Array, time: Array) -> Array:
        *batch, size = self._shape
        chunk = max(lookup.CHUNK // size, 1)

        def direct(response: Array, time: Array) -> Array:
            if math.prod(jnp.broadcast_shapes(batch, response.shape, time.shape)) <= chunk:
                return self._log_chosen(response, time)
            return map_trials(type(self)._log_chosen, (self, response, time), (1, 0, 0), chunk)

        if not batch and lookup.pays(size, response, time):
            return lookup.log_joint(self._log_faces, direct, response, time)
        return direct(response, time)

    def log_time(self, time: Array) -> Array:
        return jax.nn.logsumexp(self._log_faces(time), 0)
