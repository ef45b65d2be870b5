"""Diffusion to flat faces that have closed forms: two opposite faces, or faces at right angles.

All is in units of the noise, so that each face has a gap at the start and a rate of approach.
"""

import abc
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax._batching import map_trials
from gsrjax.boundaries import Planes
from gsrjax.dynamics import Diffusion
from gsrjax.likelihoods import girsanov, lookup
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.likelihoods.independent import AbstractIndependent
from gsrjax.special import normal_tail
from gsrjax.special.logspace import log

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
    def _confinement(self) -> Array | float:
        """With no drift, the density's tail falls as ``exp(-confinement * time / 2)``."""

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


class TwoChoiceLikelihood(AbstractPlanesLikelihood):
    """Two opposite faces: images at short times, and sines at long ones."""

    @property
    def name(self) -> str:
        return "two-choice"

    def _confinement(self) -> Array:
        return (math.pi / self.gaps.sum(-1)) ** 2

    def log_joint(self, response: Array, time: Array) -> Array:
        if self.typical_time().ndim == 0 and lookup.pays(2, response, time):
            return lookup.log_joint(self._log_faces, self._direct, response, time)
        return self._direct(response, time)

    def log_time(self, time: Array) -> Array:
        return jnp.logaddexp(*self._log_faces(time))

    def _log_faces(self, time: Array) -> Float[Array, "2 *batch"]:
        rank = max(time.ndim, self.typical_time().ndim)
        return self._direct(jnp.arange(2).reshape(2, *(1,) * rank), time)

    def _direct(self, response: Array, time: Array) -> Array:
        return map_trials(TwoChoiceLikelihood._one, (self, response, time), (1, 0, 0), lookup.CHUNK)

    def _one(self, response: Array, time: Array) -> Array:
        def own(pair: Array) -> Array:
            return jnp.where(response == 0, pair[0], pair[1])

        width = self.gaps.sum()
        share, tau = own(self.gaps / width), time / width**2
        short = tau < 0.25  # on its own side, each series is right to double precision
        # Every term of either series is a product of powers of these two. The selections keep
        # XLA from turning each power into an exponential of its own.
        near = jnp.exp(jnp.where(short, -2 * share / tau, -(math.pi**2) / 2 * tau))
        far = jnp.where(short, jnp.exp(-2 * (1 - share) / tau), 0)
        near, decay = jnp.where(short, near, 0), jnp.where(short, 0, near)
        images = sum((share + 2 * k) * near ** (k * (k + 1)) * far ** (k * k) for k in range(-3, 3))
        sines = sum(
            own(k * math.pi * jnp.sin(k * math.pi * self.gaps / width)) * decay ** (k * k - 1)
            for k in range(1, 6)
        )
        series = jnp.where(short, images * jax.lax.rsqrt(2 * math.pi * tau) / tau, sines)
        first = jnp.where(short, share**2 / tau, math.pi**2 * tau) / 2
        gap, variance = own(self.gaps), None if self.variance is None else self.variance[0]
        slope, scale = girsanov.tilt(own(self.rates)[None], variance, time, gap**2)
        return log(series / width**2) - first + slope[0] * gap + scale


def _survival(score: Array, apart: Array) -> tuple[Array, Array]:
    """The paths that end short of a face, less those among them that have touched it.

    The face's normal `score` and that of its mirror image sum to `apart`. Also returns where the
    score is negative, and the probability is given as a multiple of ``exp(-score**2 / 2)``.
    """
    late, away = score < 0, apart < score
    x, y = jnp.where(late, -score, score), jnp.where(away, score - apart, apart - score)
    excess_x, excess_y = normal_tail.excess(x), normal_tail.excess(y)
    hazard_x, hazard_y = x + excess_x, y + excess_y
    # The two tails' difference or sum. The hazards' difference is taken with no cancellation.
    difference = jnp.where(late, apart, -apart) + excess_y - excess_x
    tails = jnp.where(late | away, difference, hazard_x + hazard_y)
    tails = normal_tail.PEAK * tails / (hazard_x * hazard_y)
    whole = jnp.where(away, -jnp.expm1(-apart * (x + y) / 2), 1)
    survival = jnp.where(late, tails, whole - jnp.exp(-(x**2) / 2) * tails)
    return jnp.maximum(survival, jnp.finfo(x.dtype).eps * apart / (1 + x**2)), late


class RacersLikelihood(AbstractPlanesLikelihood, AbstractIndependent):
    """Independent diffusions."""

    @property
    def name(self) -> str:
        return "racers"

    def _confinement(self) -> float:
        return 0.0

    def log_racer(self, time: Array, won: Array) -> Array:
        growth = 1 if self.variance is None else 1 + self.variance * time
        precision = jax.lax.rsqrt(time * growth)
        score = (self.gaps - self.rates * time) * precision
        survival, scaled = _survival(score, 2 * self.gaps * growth * precision)
        factor = jnp.where(won, normal_tail.PEAK * self.gaps * precision / time, survival)
        return log(factor) - jnp.where(won | scaled, score**2 / 2, 0)

    def log_never(self) -> Array:
        away = self.rates < 0
        fixed = jnp.log(-jnp.expm1(2 * self.gaps * jnp.where(away, self.rates, -1)))
        each = jnp.where(away, fixed, -jnp.inf)
        if self.variance is not None:  # as time grows without end, in units of it
            varies = self.variance > 0
            sd = jnp.sqrt(jnp.where(varies, self.variance, 1))
            survival, scaled = _survival(-self.rates / sd, 2 * self.gaps * sd)
            varied = jnp.log(survival) - jnp.where(scaled, (self.rates / sd) ** 2 / 2, 0)
            each = jnp.where(varies, varied, each)
        return each.sum(-1)

    def mean_time(self) -> Array:
        # With no drift a racer's survival falls as 1 / sqrt(time), so it takes three for a mean.
        bounded = (self.rates > 0).any(-1) | ((self.rates == 0).sum(-1) > 2)
        return jnp.where(bounded & (self.log_never() == -jnp.inf), super().mean_time(), jnp.inf)
