"""Brownian motion with drift."""

import jax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax.dynamics.base import AbstractDynamics


class Diffusion(AbstractDynamics):
    """``d state = drift dt + sigma dW``, with independent noise in each dimension.

    Parameters
    ----------
    drift
        Evidence per second (the papers' ``mu``), shaped ``(..., dim)``.
    sigma
        Noise per root second (``sigma_s``).
    drift_sd
        Standard deviation of each coordinate of the drift across trials.
    """

    drift: Float[Array, "*#batch dim"]
    sigma: Float[Array, "*#batch"]
    drift_sd: Float[Array, "*#batch"] | None

    def __init__(self, drift: ArrayLike, sigma: ArrayLike = 1.0, drift_sd: ArrayLike = 0.0) -> None:
        self.drift = _checks.finite("drift", drift)
        if self.drift.ndim == 0:
            raise ValueError(
                "drift must be a vector, with one entry for each dimension; got one number. "
                "Multiply a strength by a direction, such as `2.0 * space.embed(target)`."
            )
        self.sigma = _checks.positive("sigma", sigma)
        self.drift_sd = _checks.optional("drift_sd", drift_sd)

    @property
    def dim(self) -> int:
        return self.drift.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        spread = () if self.drift_sd is None else self.drift_sd.shape
        return _checks.broadcast_shapes(
            drift=self.drift.shape[:-1], sigma=self.sigma.shape, drift_sd=spread
        )

    def draw_drift(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*#batch dim"]:
        """Each trial's own drift."""
        if self.drift_sd is None:
            return self.drift
        noise = jax.random.normal(key, (*shape, self.dim), self.drift.dtype)
        return self.drift + self.drift_sd[..., None] * noise
