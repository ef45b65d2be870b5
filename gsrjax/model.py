"""A decision model: a space, dynamics, a boundary and a non-decision time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks, likelihoods
from gsrjax.boundaries import AbstractBoundary
from gsrjax.dynamics import AbstractDynamics
from gsrjax.interface import AbstractModel
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.simulation import exact
from gsrjax.simulation.trials import Trials
from gsrjax.spaces import AbstractSpace
from gsrjax.special.logspace import log_complement, log_weighted_sum

_NARROW = 1e-4  # as a share of the decision time, a range of ndt this small acts as its midpoint


class Model(AbstractModel):
    """Evidence moves by `dynamics` until it meets `boundary`; `space` names the response.

    Parameters
    ----------
    ndt, ndt_range
        Non-decision time in seconds, uniform on ``[ndt, ndt + ndt_range]``.
    """

    space: AbstractSpace
    dynamics: AbstractDynamics
    boundary: AbstractBoundary
    ndt: Float[Array, "*#batch"]
    ndt_range: Float[Array, "*#batch"] | None

    def __init__(
        self,
        space: AbstractSpace,
        dynamics: AbstractDynamics,
        boundary: AbstractBoundary,
        ndt: ArrayLike = 0.0,
        ndt_range: ArrayLike = 0.0,
    ) -> None:
        for name, part, kind in (
            ("space", space, AbstractSpace),
            ("dynamics", dynamics, AbstractDynamics),
            ("boundary", boundary, AbstractBoundary),
        ):
            if not isinstance(part, kind):
                raise TypeError(f"{name} must be an {kind.__name__}; got {type(part).__name__}.")
        if dynamics.dim != space.dim:
            raise ValueError(
                f"The drift has {dynamics.dim} entries on its last axis, but the space has "
                f"{space.dim} dimensions. `space.embed(response)` gives vectors that fit."
            )
        self.space, self.dynamics, self.boundary = space, dynamics, boundary
        self.ndt = _checks.non_negative("ndt", ndt)
        self.ndt_range = _checks.optional("ndt_range", ndt_range)

    def __check_init__(self) -> None:
        _ = self.batch_shape

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return _checks.broadcast_shapes(
            space=self.space.batch_shape,
            drift=self.dynamics.batch_shape,
            threshold=self.boundary.batch_shape,
            ndt=self.ndt.shape,
            ndt_range=() if self.ndt_range is None else self.ndt_range.shape,
        )

    @property
    def likelihood_method(self) -> str | None:
        """The exact method behind `log_prob`, or `None` if the model has none."""
        likelihood = likelihoods.exact(self.space, self.dynamics, self.boundary)
        return None if likelihood is None else likelihood.name

    @property
    def sampling_method(self) -> str:
        """The method behind `sample`."""
        return "exact"

    def _likelihood(self) -> AbstractLikelihood:
        likelihood = likelihoods.exact(self.space, self.dynamics, self.boundary)
        if likelihood is None:
            raise NotImplementedError("This model has no exact likelihood.")
        return likelihood

    def _sample(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Trials:
        key, ndt_key = jax.random.split(key)
        trials = exact.sample(key, self.space, self.dynamics, self.boundary, shape)  # type: ignore[arg-type]
        ndt = self.ndt
        if self.ndt_range is not None:
            ndt = ndt + self.ndt_range * jax.random.uniform(ndt_key, shape, ndt.dtype)
        return trials._replace(rt=trials.rt + ndt)

    def _log_prob(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array:
        likelihood = self._likelihood()
        density = self._delayed(lambda time: likelihood.log_joint(response, time), shape, rt)
        return jnp.where(self.space.contains(response), density, -jnp.inf)

    def _time_log_prob(self, shape: tuple[int, ...], rt: Array) -> Array:
        return self._delayed(self._likelihood().log_time, shape, rt)

    def _response_log_prob(self, shape: tuple[int, ...], response: Array) -> Array:
        density = self._likelihood().log_response(response, len(shape))
        return jnp.where(self.space.contains(response), density, -jnp.inf)

    def _mean_time(self, shape: tuple[int, ...]) -> Array:
        delay = self.ndt if self.ndt_range is None else self.ndt + self.ndt_range / 2
        return self._likelihood().mean_time() + delay

    def _elapsed(self, rt: Array) -> tuple[Array, Array]:
        """The time since the least `ndt` where a response is possible (else 1), and where so."""
        possible = (rt > self.ndt) & (rt < jnp.inf)
        return jnp.where(possible, rt - self.ndt, 1), possible

    def _ndt_nodes(self, shape: tuple[int, ...], elapsed: Array) -> tuple[Array, Array]:
        """Decision times and weights that average over `ndt_range`."""
        assert self.ndt_range is not None
        late = jnp.broadcast_to(elapsed, shape)
        narrow = self.ndt_range < _NARROW * late
        spread = jnp.where(narrow, 1, self.ndt_range)
        early = jnp.maximum(late - spread, 0)
        times, weights = self._likelihood().time_nodes(early, late)
        times = jnp.where(narrow, late - self.ndt_range / 2, times)
        spread = jnp.where(early > 0, late - early, spread)  # as rounded, to match the weights
        return times, jnp.where(narrow, 1 / len(times), weights / spread)

    def _delayed(
        self, log_density: Callable[[Array], Array], shape: tuple[int, ...], rt: Array
    ) -> Array:
        """A log density of the decision time, turned into one of the response time."""
        elapsed, possible = self._elapsed(rt)
        if self.ndt_range is None:
            return jnp.where(possible, log_density(elapsed), -jnp.inf)
        times, weights = self._ndt_nodes(shape, elapsed)
        return jnp.where(possible, log_weighted_sum(log_density(times), weights), -jnp.inf)

    def _time_log_tails(self, shape: tuple[int, ...], rt: Array) -> tuple[Array, Array]:
        """Integrate the smaller tail, and take the other as its complement."""
        likelihood = self._likelihood()
        elapsed, possible = self._elapsed(rt)
        elapsed = jnp.broadcast_to(elapsed, shape)
        spread = 0 if self.ndt_range is None else self.ndt_range
        slow = elapsed - spread / 2 > likelihood.typical_time()
        times, weights = likelihood.time_nodes(
            jnp.where(slow, elapsed, 0), jnp.where(slow, jnp.inf, elapsed - spread)
        )
        if self.ndt_range is not None:  # decisions that fall in the tail for some ndt only
            inner, inner_weights = self._ndt_nodes(shape, elapsed)
            share = jnp.maximum(jnp.where(slow, spread - (elapsed - inner), elapsed - inner), 0)
            times = jnp.concatenate([times, inner])
            weights = jnp.concatenate([weights, inner_weights * share])
        tail = log_weighted_sum(likelihood.log_time(times), weights)
        tail, slow = jnp.where(possible, tail, -jnp.inf), jnp.where(possible, slow, rt > self.ndt)
        rest = log_complement(tail)
        return jnp.where(slow, rest, tail), jnp.where(slow, tail, rest)
