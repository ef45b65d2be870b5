"""Experiments that see only some response times: censoring and truncation."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax.interface import AbstractModel
from gsrjax.simulation.trials import Trials
from gsrjax.special import quadrature
from gsrjax.special.logspace import log_difference, log_weighted_sum
from gsrjax.wrapping import AbstractWrapper

_ROUNDS = 2000


class Windowed(AbstractWrapper):
    """`model`, seen only between the times `low` and `high`. See `censored` and `truncated`."""

    low: Float[Array, "*#batch"]
    high: Float[Array, "*#batch"]
    censors: bool = eqx.field(static=True)

    def __check_init__(self) -> None:
        _ = self.batch_shape

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return _checks.broadcast_shapes(
            model=self.model.batch_shape, low=self.low.shape, deadline=self.high.shape
        )

    def _unanswered(self, rt: Any) -> Any:
        return rt >= self.high if self.censors else super()._unanswered(rt)

    def _tails(self, rt: Array) -> tuple[Array, Array]:
        """The inner model's two tails, worked out once for all trials that share them."""
        return self.model._time_log_tails(
            jnp.broadcast_shapes(self.model.batch_shape, rt.shape), rt
        )

    def _log_between(self, early: Array, late: Array) -> Array:
        """The inner model's probability of a time between these, from the smaller tails."""
        (before, after), (until, beyond) = self._tails(early), self._tails(late)
        slow = before > math.log(0.5)
        return log_difference(jnp.where(slow, after, until), jnp.where(slow, beyond, before))

    def _seen(self, log_density: Array, rt: Array) -> Array:
        if self.censors:
            return jnp.where(rt < self.high, log_density, -jnp.inf)
        whole = self._log_between(self.low, self.high)
        inside = (rt >= self.low) & (rt <= self.high) & (whole != -jnp.inf)
        return jnp.where(inside, log_density - whole, -jnp.inf)

    def _log_prob(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array:
        seen = self._seen(self.model._log_prob(shape, response, rt), rt)
        return jnp.where(rt < self.high, seen, self._tails(self.high)[1]) if self.censors else seen

    def _time_log_prob(self, shape: tuple[int, ...], rt: Array) -> Array:
        return self._seen(self.model._time_log_prob(shape, rt), rt)

    def _time_log_tails(self, shape: tuple[int, ...], rt: Array) -> tuple[Array, Array]:
        rt = jnp.clip(rt, self.low, self.high)
        if self.censors:
            return self._tails(rt)
        whole = self._log_between(self.low, self.high)
        return self._log_between(self.low, rt) - whole, self._log_between(rt, self.high) - whole

    def _nodes(self, rank: int) -> tuple[Array, Array]:
        """Times in the window, and weights that average over the responses seen in it."""
        nodes, weights = quadrature.along_first_axis(256, self.high.dtype, rank)
        length = self.high - self.low
        times = self.low + length * nodes**2
        return times, 2 * nodes * weights * length / jnp.exp(self._log_between(self.low, self.high))

    def _response_log_prob(self, shape: tuple[int, ...], response: Array) -> Array:
        times, weights = self._nodes(len(shape))
        return log_weighted_sum(
            self.model._log_prob((len(times), *shape), response, times), weights
        )

    def _mean_time(self, shape: tuple[int, ...]) -> Array:
        times, weights = self._nodes(len(shape))
        return jnp.sum(
            weights * times * jnp.exp(self.model._time_log_prob((len(times), *shape), times)), 0
        )

    def _sample(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Trials:
        def unseen(trials: Trials) -> Array:
            return (trials.rt < self.low) | (trials.rt >= self.high)

        def again(state: tuple[Array, Trials]) -> tuple[Array, Trials]:
            turn, kept = state
            fresh = self.model._sample(shape, jax.random.fold_in(key, turn))
            response = self.space.where(unseen(kept), fresh.response, kept.response)
            return turn + 1, kept._replace(
                response=response, rt=jnp.where(unseen(kept), fresh.rt, kept.rt)
            )

        like = jax.eval_shape(lambda: self.model._sample(shape, key))
        blank = jax.tree.map(jnp.zeros_like, like)._replace(rt=jnp.full_like(like.rt, jnp.inf))
        rounds = 1 if self.censors else _ROUNDS
        _, trials = jax.lax.while_loop(
            lambda state: (state[0] < rounds) & unseen(state[1]).any(),
            again,
            (jnp.zeros((), int), blank),
        )
        lost = unseen(trials)
        nothing = jnp.nan if jnp.issubdtype(trials.response.dtype, jnp.floating) else -1
        response = self.space.where(lost, nothing, trials.response)
        return Trials(response, jnp.where(lost, jnp.inf, trials.rt), ~lost)


def censored(model: AbstractModel, deadline: ArrayLike) -> Windowed:
    """Trials with no response by `deadline` are kept, and score their survival probability.

    Such a trial is one whose `rt` is the deadline or more; drawn ones are unfinished. The
    response density and the mean time are those of the trials that finish.
    """
    high = _checks.positive("deadline", deadline)
    return Windowed(model, jnp.zeros((), high.dtype), high, censors=True)


def truncated(model: AbstractModel, low: ArrayLike, high: ArrayLike) -> Windowed:
    """Trials outside the times `low` to `high` were thrown away, so the rest is renormalised.

    Draws are repeated until they fall inside. After 2,000 rounds, any left are unfinished.
    """
    low, high = _checks.non_negative("low", low), _checks.positive("high", high)
    _checks.require("high - low", high - low, "positive", lambda length: length > 0)
    return Windowed(model, low, high, censors=False)
