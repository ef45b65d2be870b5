"""Answers that are recorded to the marks of a coarse scale."""

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gsrjax.interface import AbstractModel
from gsrjax.simulation.trials import Trials
from gsrjax.spaces.axes import Segment
from gsrjax.special import quadrature
from gsrjax.special.logspace import log_weighted_sum
from gsrjax.wrapping import AbstractWrapper


class Rounded(AbstractWrapper):
    """`model`, with each response moved to the nearest mark. See `rounded`."""

    @property
    def _scale(self) -> Segment:
        return self.space.axes[0]  # type: ignore[attr-defined]

    def _mark(self, response: Array) -> Array:
        scale = self._scale
        steps = jnp.round((response - scale.low) / scale.resolution)
        return jnp.minimum(scale.low + scale.resolution * steps, scale.high)

    def _across(self, shape: tuple[int, ...], response: Array) -> tuple[Array, Array]:
        """Responses across each one's step, along a new first axis, and their weights."""
        scale, mark = self._scale, self._mark(response)
        count = 8 if scale.span < 12 * scale.resolution else 4
        nodes, weights = quadrature.along_first_axis(count, response.dtype, len(shape))
        low = jnp.maximum(mark - scale.resolution / 2, scale.low)
        return low + nodes * (jnp.minimum(mark + scale.resolution / 2, scale.high) - low), weights

    def _sample(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Trials:
        trials = self.model._sample(shape, key)
        return trials._replace(response=self._mark(trials.response))

    def _log_prob(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array:
        places, weights = self._across(shape, response)
        return log_weighted_sum(self.model._log_prob((len(places), *shape), places, rt), weights)

    def _response_log_prob(self, shape: tuple[int, ...], response: Array) -> Array:
        places, weights = self._across(shape, response)
        return log_weighted_sum(
            self.model._response_log_prob((len(places), *shape), places), weights
        )

    def _time_log_prob(self, shape: tuple[int, ...], rt: Array) -> Array:
        return self.model._time_log_prob(shape, rt)

    def _time_log_tails(self, shape: tuple[int, ...], rt: Array) -> tuple[Array, Array]:
        return self.model._time_log_tails(shape, rt)

    def _mean_time(self, shape: tuple[int, ...]) -> Array:
        return self.model._mean_time(shape)


def rounded(model: AbstractModel) -> Rounded:
    """Round a model's responses to the `resolution` of its scale.

    A response's density is then the mean over its step. On a coarse scale, such as 1 to 7, the
    density at the mark itself would reward a narrow kernel that puts its peaks on the marks.
    """
    if [type(axis) for axis in getattr(model.space, "axes", ())] != [Segment]:
        raise TypeError("Only responses on one bounded scale can be rounded.")
    return Rounded(model)
