"""Diffusion from the centre of a sphere: the CDM, the hyperspherical model and the GSR."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax.boundaries import Sphere
from gsrjax.dynamics import Diffusion
from gsrjax.likelihoods import exits, girsanov, timetables
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.spaces import AbstractSpace
from gsrjax.special import exit_time, von_mises_fisher


class SphereLikelihood(AbstractLikelihood):
    """The driftless exit time's density, tilted by the drift and summed over the fibre."""

    space: AbstractSpace
    kappa: Float[Array, "*#batch dim"]
    variance: Array | None
    clock: Array
    """Scaled time per second, ``(sigma / threshold)**2``."""

    def __init__(self, space: AbstractSpace, dynamics: Diffusion, boundary: Sphere) -> None:
        gain = boundary.threshold / dynamics.sigma**2
        self.space = space
        self.kappa = gain[..., None] * dynamics.drift
        self.variance = None if dynamics.drift_sd is None else (gain * dynamics.drift_sd) ** 2
        self.clock = 1 / (gain * boundary.threshold)

    @property
    def name(self) -> str:
        return "sphere" if exits.is_whole(self.space) else "fibre"

    def _log_total(self, slope: Array) -> Array:
        """`exits.log_mass` summed over all responses."""
        return von_mises_fisher.log_normaliser(self.space.dim, jnp.sum(slope**2, -1))

    def _tilted(self, time: Array) -> tuple[Array, Array]:
        tau = self.clock * time
        slope, log_scale = girsanov.tilt(self.kappa, self.variance, tau, 1.0)
        driftless = exit_time.log_exit_density(self.space.dim, tau) + jnp.log(self.clock)
        return slope, driftless + log_scale

    def log_joint(self, response: Array, time: Array) -> Array:
        slope, log_scale = self._tilted(time)
        if self.variance is None:
            return log_scale + exits.log_mass(self.space, slope, response)
        share = 1 / (1 + self.clock * time * self.variance)
        return log_scale + timetables.log_mass(self.space, self.kappa, share, response)

    def log_time(self, time: Array) -> Array:
        slope, log_scale = self._tilted(time)
        return log_scale + self._log_total(slope)

    def log_response(self, response: Array, rank: int) -> Array:
        if self.variance is not None:
            return super().log_response(response, rank)
        return exits.log_mass(self.space, self.kappa, response) - self._log_total(self.kappa)

    def mean_time(self) -> Array:
        return super().mean_time() if self.variance is not None else self.typical_time()

    def typical_time(self) -> Array:
        # The mean at a fixed drift, which is twice the normaliser's slope in |kappa|**2.
        dim = self.space.dim
        squared = jnp.sum(self.kappa**2, -1) + (0 if self.variance is None else dim * self.variance)
        slope = jax.grad(lambda s: von_mises_fisher.log_normaliser(dim, s).sum())(squared)
        return 2 * slope / self.clock

    def window(self, early: Array, late: Array) -> tuple[Array, Array]:
        dim = self.space.dim
        size = jnp.linalg.norm(self.kappa, axis=-1)
        spread = 0 if self.variance is None else jnp.sqrt(self.variance)

        def edge(size: Array, side: int) -> Array:
            # Apart from a power of tau, the density is exp(-rate cosh(log(rate tau))).
            rate = jnp.sqrt(size**2 + exit_time.slowest_rate(dim))
            peak = jnp.clip(1.0, rate * self.clock * early, rate * self.clock * late)
            level = (peak + 1 / peak) / 2 + (30 + dim / 2) / rate
            return (level + jnp.sqrt(level - 1) * jnp.sqrt(level + 1)) ** side / (rate * self.clock)

        fastest, slowest = size + (5 + dim**0.5) * spread, jnp.maximum(size - 6 * spread, 0)
        return edge(fastest, -1), edge(slowest, 1)
