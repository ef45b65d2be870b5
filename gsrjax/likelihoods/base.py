"""What every exact likelihood provides."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax.special import quadrature
from gsrjax.special.logspace import log_weighted_sum


class AbstractLikelihood(eqx.Module):
    """The joint law of the response and the decision time, which excludes non-decision time.

    Times passed in are positive and finite, and responses are valid.
    """

    node_count: ClassVar[int] = 48
    """Of `time_nodes`."""

    @property
    def at_once(self) -> int:
        """Trials to score together. With many more, every call faults in fresh memory."""
        return 2**15

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """The method's name, as `Model.likelihood_method` gives it."""

    @abc.abstractmethod
    def log_joint(self, response: Array, time: Array) -> Array:
        """Log density of the response together with the time."""

    @abc.abstractmethod
    def log_time(self, time: Array) -> Array:
        """Log density of the time, whatever the response."""

    @abc.abstractmethod
    def window(self, early: Array, late: Array) -> tuple[Array, Array]:
        """Positive, finite times outside which the span `early` to `late` has no mass to count."""

    @abc.abstractmethod
    def typical_time(self) -> Array:
        """A time with a fair share of the probability on either side."""

    def time_nodes(
        self, early: Array, late: Array, count: int | None = None
    ) -> tuple[Float[Array, "nodes *batch"], Float[Array, "nodes *batch"]]:
        """Nodes and weights for integrals from `early` (0 or more) to `late` (up to infinity).

        Both have the whole batch shape. Weights are zero where the span is empty.
        """
        empty = (late <= early) | (late <= 0)
        early, late = jnp.where(empty, 0.5, early), jnp.where(empty, 1, late)
        first, last = jax.lax.stop_gradient(self.window(early, late))
        first = jnp.where(early >= first, early, first)
        last = jnp.where(late <= last, late, last)
        length = jnp.log1p((last - first) / first)
        nodes, weights = quadrature.along_first_axis(
            count or self.node_count, length.dtype, length.ndim
        )
        times = first * jnp.exp(nodes * length)
        return times, jnp.where(empty, 0, weights * length * times)

    def all_time_nodes(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """`time_nodes` for integrals over all times, in two spans for a long tail's sake."""
        middle = jax.lax.stop_gradient(jnp.broadcast_to(self.typical_time(), shape))
        before, after = (
            self.time_nodes(0 * middle, middle),
            self.time_nodes(middle, middle + jnp.inf),
        )
        return jnp.concatenate([before[0], after[0]]), jnp.concatenate([before[1], after[1]])

    def log_response(self, response: Array, rank: int) -> Array:
        """Log density of the response, whenever it comes; `rank` is that of the whole batch."""
        shape = self.typical_time().shape
        times, weights = self.all_time_nodes((1,) * (rank - len(shape)) + shape)
        return log_weighted_sum(self.log_joint(response, times), weights)

    def mean_time(self) -> Array:
        """The mean decision time."""
        times, weights = self.all_time_nodes(self.typical_time().shape)
        return jnp.sum(weights * times * jnp.exp(self.log_time(times)), 0)
