"""Accumulation with no noise within a trial."""

from typing import ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import replace
from gsrjax.dynamics.base import AbstractDynamics, State, checked_drift, checked_start
from gsrjax.special import noise


class Ballistic(AbstractDynamics):
    """A straight path with a random start and rate (the framework paper's Section 6.2.2).

    With `spaces.orthogonal` and the absolute rule, this is the linear ballistic accumulator, which
    has an exact likelihood.

    Parameters
    ----------
    drift
        The mean rate along each dimension, shaped ``(..., dim)``.
    drift_sd
        The rates' standard deviations across trials: one number, or shaped ``(..., dim)``.
    start, start_range
        Each coordinate starts uniformly between `start` (by default 0) and
        ``start + start_range``. The range is one number, or shaped ``(..., dim)``.
    """

    drift: Float[Array, "*#batch dim"]
    drift_sd: Float[Array, "*#batch #dim"]
    start: Float[Array, "*#batch dim"]
    start_range: Float[Array, "*#batch #dim"]
    dim: int = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"drift": 1, "drift_sd": 1, "start": 1, "start_range": 1}

    def __init__(
        self,
        drift: ArrayLike,
        drift_sd: ArrayLike = 1.0,
        start_range: ArrayLike = 0.0,
        start: ArrayLike | None = None,
    ) -> None:
        self.drift = checked_drift(drift)
        self.dim = self.drift.shape[-1]
        point = checked_start(start, self.dim)
        self.start = jnp.zeros(self.dim, self.drift.dtype) if point is None else point
        self.drift_sd = self._spread("drift_sd", drift_sd)
        self.start_range = self._spread("start_range", start_range)

    def _spread(self, name: str, value: ArrayLike) -> Array:
        array = jnp.atleast_1d(_checks.non_negative(name, value))
        if array.shape[-1] not in (1, self.dim):
            raise ValueError(
                f"{name} must be one number, or end in an axis of 1 or {self.dim}, which runs "
                f"over dimensions; got shape {array.shape}."
            )
        return array

    def drawn(self, key: PRNGKeyArray, lanes: int) -> Self:
        normal, uniform = noise.pairs(key, (self.dim, lanes))
        drift, start = self.drift + self.drift_sd * normal, self.start + self.start_range * uniform
        return replace(self, drift=drift, start=start)

    def start_box(self) -> tuple[State, State]:
        return self.start, self.start + self.start_range
