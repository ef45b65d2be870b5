"""Brownian motion with drift, in continuous time and in the papers' discrete time."""

from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import replace
from gsrjax.dynamics.base import (
    AbstractDiffusion,
    AbstractVariant,
    AbstractWalk,
    PerLane,
    State,
    checked_drift,
    checked_shares,
    checked_start,
)
from gsrjax.special import noise


class Diffusion(AbstractDiffusion):
    """``d state = drift dt + sigma dW``, with independent noise in each dimension.

    Parameters
    ----------
    drift
        Evidence per second (the papers' ``mu``), shaped ``(..., dim)``.
    sigma
        Noise per root second (``sigma_s``).
    drift_sd
        Standard deviation of each coordinate of the drift across trials.
    start
        The state at time 0, shaped ``(..., dim)``. By default, the origin.
    """

    drift: Float[Array, "*#batch dim"]
    sigma: Float[Array, "*#batch"]
    drift_sd: Float[Array, "*#batch"] | None
    start: Float[Array, "*#batch dim"] | None
    dim: int = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"drift": 1, "start": 1}
    steady: ClassVar[bool] = True

    def __init__(
        self,
        drift: ArrayLike,
        sigma: ArrayLike = 1.0,
        drift_sd: ArrayLike = 0.0,
        start: ArrayLike | None = None,
    ) -> None:
        self.drift = checked_drift(drift)
        self.sigma = _checks.positive("sigma", sigma)
        self.drift_sd = _checks.optional("drift_sd", drift_sd)
        self.start = checked_start(start, self.drift.shape[-1])
        self.dim = self.drift.shape[-1]

    def draw_drift(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*#batch dim"]:
        """Each trial's own drift."""
        if self.drift_sd is None:
            return self.drift
        spread = jax.random.normal(key, (*shape, self.dim), self.drift.dtype)
        return self.drift + self.drift_sd[..., None] * spread

    def drawn(self, key: PRNGKeyArray, lanes: int) -> Self:
        if self.drift_sd is None:
            return self
        spread = noise.normal(key, (self.dim, lanes))
        return replace(self, drift=self.drift + self.drift_sd * spread)

    def velocity(self, state: State, time: PerLane) -> State:
        return self.drift


class DiscreteTime(AbstractVariant, AbstractWalk):
    """A diffusion as the papers simulate it: in normal steps, and checked only after each.

    Paths that cross and come back within a step go unseen, so trials are slower than those of
    the diffusion itself.

    Parameters
    ----------
    step_time
        Seconds a step. The step's mean is ``drift * step_time``, and its standard deviation
        ``sigma * sqrt(step_time)``.
    timing
        ``"fixed"``, or ``"exponential"``: the same steps, each after an exponential wait.
    """

    diffusion: AbstractDiffusion
    step_time: Float[Array, "*#batch"]
    timing: str = eqx.field(static=True)

    def __init__(
        self, diffusion: AbstractDiffusion, step_time: ArrayLike, timing: str = "fixed"
    ) -> None:
        if not isinstance(diffusion, AbstractDiffusion):
            raise TypeError(f"DiscreteTime needs a diffusion; got {type(diffusion).__name__}.")
        self.diffusion, self.timing = diffusion, timing
        self.step_time = _checks.positive("step_time", step_time)

    def drawn(self, key: PRNGKeyArray, lanes: int) -> Self:
        return replace(self, diffusion=self.diffusion.drawn(key, lanes))

    def shocks(self, key: PRNGKeyArray, steps: int, lanes: int) -> Array:
        return self.diffusion.shocks(key, steps, lanes)

    def advance(self, state: State, shock: Array, time: PerLane, dt: PerLane) -> State:
        return self.diffusion.advance(state, shock, time, dt)


def attention(
    weights: ArrayLike,
    directions: ArrayLike,
    rate: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    drift_sd: ArrayLike = 0.0,
    start: ArrayLike | None = None,
) -> Diffusion:
    """Diffusion driven by attention to features (the framework paper's Eqs. 16 and 17).

    The drift is ``rate * weights @ directions``, and the noise ``rate * sigma``. For a walk
    that attends to one feature a step, use ``RandomWalk(Categorical(directions, weights))``.

    Parameters
    ----------
    weights
        The share of attention on each feature, shaped ``(..., features)`` and summing to 1.
    directions
        Where each feature pulls, shaped ``(..., features, dim)``: see `gsrjax.spaces.ideals`.
    rate
        The sampling rate (``lambda``).
    """
    pulls = _checks.finite("directions", directions)
    if pulls.ndim < 2:
        raise ValueError(f"directions must have one row for each feature; got shape {pulls.shape}.")
    shares = checked_shares("weights", weights, pulls.shape[-2])
    speed = _checks.positive("rate", rate)
    drift = speed[..., None] * jnp.sum(shares[..., None] * pulls, -2)
    return Diffusion(drift, speed * _checks.positive("sigma", sigma), drift_sd, start)
