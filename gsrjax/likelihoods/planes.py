"""Diffusion to flat faces that have closed forms: two opposite faces, or faces at right angles.

All is in units of the noise, so that each face has a gap at the start and a rate of approach.
"""

import abc
import math

import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Float

from gsrjax.boundaries import Planes
from gsrjax.dynamics import Diffusion
from gsrjax.likelihoods import girsanov
from gsrjax.likelihoods.base import AbstractLikelihood

_DEPTH = 36  # a window ends where the log density has fallen by this much


def scaled(dynamics: Diffusion, planes: Planes) -> tuple[Array, Array, Array | None]:
    """Each face's gap, its rate and that rate's variance across trials, in units of the noise."""

    def along(vector: Array) -> Array:
        return jnp.sum(planes.normals * vector[..., None, :], -1)

    sigma, spread = dynamics.sigma[..., None], dynamics.drift_sd
    gaps = planes.distances - (0 if dynamics.start is None else along(dynamics.start))
    rates = along(dynamics.drift) + (0 if planes.speeds is None else planes.speeds)
    gaps, rates = jnp.broadcast_arrays(gaps / sigma, rates / sigma)
    return gaps, rates, None if spread is None else (spread[..., None] / sigma) ** 2


class AbstractPlanesLikelihood(AbstractLikelihood):
    """The joint law of which face is met first, and when."""

    gaps: Float[Array, "*#batch faces"]
    rates: Float[Array, "*#batch faces"]
    variance: Float[Array, "*#batch 1"] | None
    """Of each rate across trials."""

    @abc.abstractmethod
    def _log_faces(self, time: Float[Array, "*batch 1"]) -> Float[Array, "*batch faces"]:
        """Log joint density of each face with the time."""

    @abc.abstractmethod
    def _confinement(self) -> Array | float:
        """With no drift, the density's tail falls as ``exp(-confinement * time / 2)``."""

    def _log_tilt(self, time: Array) -> Array:
        """What the drift does to each face's driftless density."""
        slope, scale = girsanov.tilt(self.rates[..., None], self.variance, time, self.gaps**2)
        return slope[..., 0] * self.gaps + scale

    def log_joint(self, response: Array, time: Array) -> Array:
        chosen = response[..., None] == jnp.arange(self.gaps.shape[-1])
        return jnp.sum(jnp.where(chosen, self._log_faces(time[..., None]), 0), -1)

    def log_time(self, time: Array) -> Array:
        return jax.nn.logsumexp(self._log_faces(time[..., None]), -1)

    def _spread(self) -> Array | float:
        return 0.0 if self.variance is None else jnp.sqrt(self.variance)

    def typical_time(self) -> Array:
        speed = jnp.maximum(self.rates, 0) + self._spread()
        return jnp.min(self.gaps**2 / (1 + speed * self.gaps), -1)

    def window(self, early: Array, late: Array) -> tuple[Array, Array]:
        def edge(gap: Array, squared: Array, side: int) -> Array:
            # Apart from a power of time, the density is exp(-gap**2 / (2 t) - squared * t / 2).
            # With no drift toward any face only that power is left, and the floor bounds it.
            rate = jnp.sqrt(jnp.maximum(squared + self._confinement(), 1e-10 / gap**2))
            peak = jnp.clip(gap / rate, early, late)
            level = (gap**2 / peak + rate**2 * peak) / 2 + _DEPTH
            far = level + jnp.sqrt(level - gap * rate) * jnp.sqrt(level + gap * rate)
            return far / rate**2 if side > 0 else gap**2 / far

        fastest = jnp.max(jnp.abs(self.rates) + 6 * self._spread(), -1)
        slowest = jnp.max(jnp.maximum(self.rates - 6 * self._spread(), 0), -1)
        return edge(self.gaps.min(-1), fastest**2, -1), edge(self.gaps.max(-1), slowest**2, 1)


def _log_levy(gap: Array, time: Array) -> Array:
    """Log density of the time that noise alone takes to cross `gap`."""
    return jnp.log(gap) - 1.5 * jnp.log(time) - gap**2 / (2 * time) - math.log(2 * math.pi) / 2


class TwoChoiceLikelihood(AbstractPlanesLikelihood):
    """Two opposite faces: images at short times, and sines at long ones."""

    @property
    def name(self) -> str:
        return "two-choice"

    def _confinement(self) -> Array:
        return (math.pi / self.gaps.sum(-1)) ** 2

    def _log_faces(self, time: Array) -> Array:
        width = self.gaps.sum(-1, keepdims=True)
        share, tau = self.gaps / width, time / width**2
        switch = 0.25  # on its own side, each series is right to double precision
        short, long = jnp.minimum(tau, switch), jnp.maximum(tau, switch)
        images = sum(
            (1 + 2 * k / share) * jnp.exp(-2 * k * (k + share) / short) for k in range(-3, 3)
        )
        sines = sum(
            k * jnp.sin(k * math.pi * share) * jnp.exp((1 - k**2) * math.pi**2 * long / 2)
            for k in range(1, 6)
        )
        driftless = jnp.where(
            tau < switch,
            _log_levy(share, tau) + jnp.log(images),
            jnp.log(math.pi * sines) - math.pi**2 * tau / 2,
        )
        return driftless - 2 * jnp.log(width) + self._log_tilt(time)


class RacersLikelihood(AbstractPlanesLikelihood):
    """Independent racers: one's density of finishing, times the others' chance not to have."""

    @property
    def name(self) -> str:
        return "racers"

    def _confinement(self) -> float:
        return 0.0

    def _log_survivals(self, gaps: Array, mean: Array, sd: Array, mirrored: Array) -> Array:
        """The paths that end short of the face, less those among them that have touched it."""
        variance = 0 if self.variance is None else self.variance
        short = log_ndtr((gaps - mean) / sd)
        touched = 2 * self.gaps * (self.rates + self.gaps * variance) + log_ndtr(-mirrored / sd)
        # Far in the tail the two agree to rounding, and their ratio has this limit.
        limit = -jnp.log1p((mirrored + gaps - mean) / jnp.maximum(mean - gaps, sd))
        ratio = jnp.where(mean - gaps > 30 * sd, limit, touched - short)
        return short + jnp.log(-jnp.expm1(jnp.minimum(ratio, -jnp.finfo(ratio.dtype).eps)))

    def _log_faces(self, time: Array) -> Array:
        variance = 0 if self.variance is None else self.variance
        mean, sd = self.rates * time, jnp.sqrt(time * (1 + variance * time))
        mirrored = self.gaps * (1 + 2 * variance * time) + mean
        survivals = self._log_survivals(self.gaps, mean, sd, mirrored)
        others = survivals.sum(-1, keepdims=True) - survivals
        return _log_levy(self.gaps, time) + self._log_tilt(time) + others

    def log_never(self) -> Array:
        """Log probability that every racer drifts away for good."""
        away = self.rates < 0
        fixed = jnp.log(-jnp.expm1(2 * self.gaps * jnp.where(away, self.rates, -1)))
        each = jnp.where(away, fixed, -jnp.inf)
        if self.variance is not None:  # as time grows without end, in units of it
            varies = self.variance > 0
            sd = jnp.sqrt(jnp.where(varies, self.variance, 1))
            mirrored = 2 * self.gaps * self.variance + self.rates
            each = jnp.where(varies, self._log_survivals(0 * sd, self.rates, sd, mirrored), each)
        return each.sum(-1)

    def mean_time(self) -> Array:
        # With no drift a racer's survival falls as 1 / sqrt(time), so it takes three for a mean.
        bounded = (self.rates > 0).any(-1) | ((self.rates == 0).sum(-1) > 2)
        return jnp.where(bounded & (self.log_never() == -jnp.inf), super().mean_time(), jnp.inf)
