"""Mixtures of models, with lapses, guesses and swaps."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import replace
from gsrjax.boundaries import Absolute
from gsrjax.dynamics import Diffusion, VariableDiffusion
from gsrjax.dynamics.base import checked_shares
from gsrjax.interface import AbstractModel
from gsrjax.model import Model
from gsrjax.simulation.trials import Trials
from gsrjax.spaces import AbstractSpace, Accumulators
from gsrjax.special.logspace import log_weighted_sum, safe_log


class Lapse(AbstractModel):
    """A trial with no decision: uniform over `space`, and over times from 0 to `max_rt`."""

    space: AbstractSpace
    max_rt: Float[Array, "*#batch"]

    def __init__(self, space: AbstractSpace, max_rt: ArrayLike) -> None:
        self.space, self.max_rt = space, _checks.positive("max_rt", max_rt)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.max_rt.shape

    def _sample(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Trials:
        response_key, time_key = jax.random.split(key)
        rt = self.max_rt * (1 - jax.random.uniform(time_key, shape, self.max_rt.dtype))
        return Trials(self.space.uniform(response_key, shape), rt, jnp.ones(shape, bool))

    def _log_prob(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array:
        return self._response_log_prob(shape, response) + self._time_log_prob(shape, rt)

    def _response_log_prob(self, shape: tuple[int, ...], response: Array) -> Array:
        density = jnp.asarray(-self.space.log_volume, self.max_rt.dtype)
        return jnp.where(self.space.contains(response), density, -jnp.inf)

    def _time_log_prob(self, shape: tuple[int, ...], rt: Array) -> Array:
        return jnp.where((rt >= 0) & (rt <= self.max_rt), -jnp.log(self.max_rt), -jnp.inf)

    def _time_log_tails(self, shape: tuple[int, ...], rt: Array) -> tuple[Array, Array]:
        share = jnp.clip(rt, 0, self.max_rt) / self.max_rt
        return safe_log(share), safe_log(1 - share)

    def _mean_time(self, shape: tuple[int, ...]) -> Array:
        return self.max_rt / 2


class Mixture(AbstractModel):
    """Each trial comes from one of `components`, picked with the probabilities `weights`.

    Parameters
    ----------
    components
        Models whose responses are of one kind.
    weights
        Shaped ``(..., len(components))``, summing to 1 along the last axis.
    """

    components: tuple[AbstractModel, ...]
    weights: Float[Array, "*#batch components"]

    def __init__(self, components: Sequence[AbstractModel], weights: ArrayLike) -> None:
        self.components = tuple(components)
        if any(getattr(component, "censors", False) for component in self.components):
            raise TypeError("A censored model cannot be a component. Mix first, and censor last.")
        self.weights = checked_shares("weights", weights, len(self.components))
        kinds = [(c.space.response_shape, c.space.log_volume) for c in self.components]
        if any(shape != kinds[0][0] or not np.isclose(size, kinds[0][1]) for shape, size in kinds):
            raise ValueError("The components of a mixture must have the same set of responses.")

    def __check_init__(self) -> None:
        _ = self.batch_shape

    @property
    def space(self) -> AbstractSpace:
        return self.components[0].space

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shapes = {f"component {i}": c.batch_shape for i, c in enumerate(self.components)}
        return _checks.broadcast_shapes(weights=self.weights.shape[:-1], **shapes)

    def _check_density(self) -> None:
        for component in self.components:
            component._check_density()

    def _weights(self, shape: tuple[int, ...]) -> Float[Array, "components *#batch"]:
        rank = len(shape) + 1 - self.weights.ndim
        return jnp.moveaxis(self.weights.reshape((1,) * rank + self.weights.shape), -1, 0)

    def _each(self, method: Callable[[AbstractModel, Any], Any], keys: Any = None) -> list[Any]:
        """`method` on each component and its key. Like neighbours share one compilation."""

        def form(index: int) -> tuple[Any, ...]:
            leaves, structure = jax.tree.flatten(self.components[index])
            return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]

        results = []
        for _, run in itertools.groupby(range(len(self.components)), form):
            like = [(self.components[i], None if keys is None else keys[i]) for i in run]
            if len(like) == 1:
                results.append(method(*like[0]))
                continue
            stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *like)
            found = jax.lax.map(lambda pair: method(*pair), stacked)
            results += [jax.tree.map(operator.itemgetter(i), found) for i in range(len(like))]
        return results

    def _mixed(self, shape: tuple[int, ...], logs: Sequence[Array]) -> Array:
        stacked = jnp.stack([jnp.broadcast_to(log, shape) for log in logs])
        return log_weighted_sum(stacked, self._weights(shape))

    def _sample(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Trials:
        pick_key, *keys = jax.random.split(key, len(self.components) + 1)
        draw = jax.random.uniform(pick_key, shape, self.weights.dtype)
        pick = jnp.sum(draw >= jnp.cumsum(self._weights(shape), 0)[:-1], 0)

        def select(*options: Array) -> Array:
            index = pick.reshape(shape + (1,) * (options[0].ndim - len(shape)))
            cases = [option.astype(options[0].dtype) for option in options]
            return jax.lax.select_n(jnp.broadcast_to(index, cases[0].shape), *cases)

        draws = self._each(lambda c, key: c._sample(shape, key), keys)
        return jax.tree.map(select, *draws)

    def _log_prob(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array:
        return self._mixed(shape, self._each(lambda c, _: c._log_prob(shape, response, rt)))

    def _response_log_prob(self, shape: tuple[int, ...], response: Array) -> Array:
        return self._mixed(shape, self._each(lambda c, _: c._response_log_prob(shape, response)))

    def _time_log_prob(self, shape: tuple[int, ...], rt: Array) -> Array:
        return self._mixed(shape, self._each(lambda c, _: c._time_log_prob(shape, rt)))

    def _time_log_tails(self, shape: tuple[int, ...], rt: Array) -> tuple[Array, Array]:
        before, after = zip(*self._each(lambda c, _: c._time_log_tails(shape, rt)), strict=True)
        return self._mixed(shape, before), self._mixed(shape, after)

    def _mean_time(self, shape: tuple[int, ...]) -> Array:
        means = self._each(lambda c, _: jnp.broadcast_to(c._mean_time(shape), shape))
        weights = self._weights(shape)
        return jnp.sum(weights * jnp.where(weights > 0, jnp.stack(means), 0), 0)


def _or_else(model: AbstractModel, other: AbstractModel, name: str, share: ArrayLike) -> Mixture:
    rate = _checks.probability(name, share)
    return Mixture((model, other), jnp.stack([1 - rate, rate], -1))


def with_lapses(model: AbstractModel, lapse: ArrayLike, max_rt: ArrayLike) -> Mixture:
    """Let a share `lapse` of trials be uniform over responses and over times up to `max_rt`."""
    return _or_else(model, Lapse(model.space, max_rt), "lapse", lapse)


def with_guesses(model: AbstractModel, guess: ArrayLike, guesser: Model | None = None) -> Mixture:
    """Let a share `guess` of trials be decided by noise alone, with no drift.

    By default the guessing process is `model`'s own (its first component's, for a mixture),
    less its drift and the drift's variability. `guesser` lends its parts instead.
    """
    like: Any = model if guesser is None else guesser
    while isinstance(like, Mixture):
        like = like.components[0]
    if not isinstance(like, Model) or not isinstance(like.dynamics, Diffusion | VariableDiffusion):
        raise TypeError("Guessing needs a diffusion model to take the drift from; give a guesser.")
    dynamics = like.dynamics
    plain = dynamics.diffusion if isinstance(dynamics, VariableDiffusion) else dynamics
    still: Any = replace(plain, drift=jnp.zeros(plain.dim, plain.drift.dtype), drift_sd=None)
    if isinstance(dynamics, VariableDiffusion) and dynamics.start_range is not None:
        still = replace(dynamics, diffusion=still, drift_root=None)
    boundary = like.boundary
    if isinstance(like.space, Accumulators) and isinstance(boundary, Absolute):
        boundary = replace(boundary, slope=None)  # the drift outside the noise's dimensions
    return _or_else(model, replace(like, dynamics=still, boundary=boundary), "guess", guess)


def with_swaps(
    build: Callable[[Array], AbstractModel],
    target: ArrayLike,
    non_targets: ArrayLike,
    swap: ArrayLike,
    weights: ArrayLike = 1.0,
) -> Mixture:
    """Let a share `swap` of trials be driven by a non-target in the target's place.

    Parameters
    ----------
    build
        Gives the model whose drift points to a stimulus.
    target
        One response for each trial.
    non_targets
        With one more axis than `target`, after the trials. Pad short lists with NaN; a trial
        with no non-target never swaps.
    weights
        Each non-target's relative chance of being the one, such as a function of its lag.
    """
    aim, others = _checks.finite("target", target), _checks.floats("non_targets", non_targets)
    own = tuple(range(-len(build(aim).space.response_shape), 0))
    absent = jnp.isnan(others).any(own)
    if others.ndim <= aim.ndim:
        raise ValueError(
            "non_targets must be a list for each trial, with one more axis than target; got "
            f"shapes {others.shape} and {aim.shape}. For one a trial, give non_targets[:, None]."
        )
    chances = jnp.where(absent, 0, _checks.floats("weights", weights))
    total = _checks.non_negative("weights", chances).sum(-1, keepdims=True)
    rate = _checks.probability("swap", swap)[..., None] * (total > 0)
    swapped = rate * chances / jnp.where(total > 0, total, 1)
    places = [
        jnp.where(jnp.isnan(p).any(own, keepdims=True), aim, p)
        for p in jnp.moveaxis(others, absent.ndim - 1, 0)
    ]
    models = [build(place) for place in (jnp.broadcast_to(aim, places[0].shape), *places)]
    return Mixture(
        models, jnp.concatenate([jnp.broadcast_to(1 - rate, (*swapped.shape[:-1], 1)), swapped], -1)
    )
