"""Exact draws for diffusion from the centre of a sphere, with no time steps.

The time and the direction of exit are independent, and each has a law of one parameter.
"""

import math
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from gsrjax.boundaries import AbstractBoundary, ChangingSphere, Sphere
from gsrjax.dynamics import AbstractDynamics, Diffusion, VariableDiffusion
from gsrjax.simulation.trials import Exits
from gsrjax.spaces import AbstractSpace
from gsrjax.special import exit_time, noise, quantiles, von_mises_fisher


def applies(dynamics: AbstractDynamics, boundary: AbstractBoundary) -> bool:
    """Whether these parts are a diffusion from the centre of a sphere that the tables cover."""
    centred = isinstance(dynamics, Diffusion) and dynamics.start is None
    return centred and isinstance(boundary, Sphere) and dynamics.dim <= exit_time.MAX_DIM


def draws(dynamics: AbstractDynamics, boundary: AbstractBoundary) -> bool:
    """Whether each trial, given its own drift and threshold, is one to which `applies` does."""
    if isinstance(boundary, ChangingSphere) and boundary.collapse is None:
        boundary = Sphere(1.0)
    return applies(
        dynamics.diffusion if isinstance(dynamics, VariableDiffusion) else dynamics, boundary
    )


@cache
def _time_table(dim: int) -> np.ndarray:
    """Quantiles of ``sqrt(a) log(a tau)``, with ``a**2 = j**2 + |kappa|**2``.

    A member is ``sqrt(j / a)``. As the drift grows it falls to 0, and the law becomes normal.
    """
    slowest = exit_time.slowest_rate(dim)

    def log_density(member: float, x: np.ndarray) -> np.ndarray:
        if member == 0:
            return -(x**2) / 2
        rate = math.sqrt(slowest) / member**2
        tau = np.exp(x / math.sqrt(rate)) / rate
        tilt = (rate**2 - slowest) * tau / 2
        return exit_time.log_exit_density_on_host(dim, tau) - tilt + np.log(tau)

    return quantiles.tabulate(log_density, 33)


def _draw_tau(
    key: PRNGKeyArray, kappa: Float[Array, "*#batch dim"], shape: tuple[int, ...]
) -> Array:
    dim = kappa.shape[-1]
    rate = jnp.sqrt(jnp.sum(kappa**2, -1) + exit_time.slowest_rate(dim))
    width = jax.lax.rsqrt(rate)
    member = exit_time.slowest_rate(dim) ** 0.25 * width
    return jnp.exp(width * quantiles.draw(key, _time_table(dim), member, shape)) / rate


def sample(
    key: PRNGKeyArray,
    space: AbstractSpace,
    dynamics: Diffusion | VariableDiffusion,
    boundary: Sphere | ChangingSphere,
    shape: tuple[int, ...],
) -> Exits:
    """Draw responses and decision times; `shape` includes the parameters' batch shape."""
    drift_key, time_key, direction_key = jax.random.split(key, 3)
    threshold, spread = boundary.threshold, getattr(boundary, "threshold_range", None)
    if spread is not None:
        threshold = threshold + spread * noise.uniform(
            jax.random.fold_in(key, 3), shape, spread.dtype
        )
    if isinstance(dynamics, Diffusion):
        drift = dynamics.draw_drift(drift_key, shape)
    else:
        drift = dynamics.diffusion.draw_drift(drift_key, shape)
        if dynamics.drift_root is not None:
            scores = noise.normal(jax.random.fold_in(key, 4), (*shape, 1, dynamics.dim))
            drift = drift + jnp.sum(dynamics.drift_root * scores, -1)
    gain = threshold / dynamics.sigma**2
    kappa = gain[..., None] * drift
    time = _draw_tau(time_key, kappa, shape) * gain * threshold
    direction = von_mises_fisher.sample(direction_key, kappa, shape)
    state = threshold[..., None] * direction
    return Exits(space.nearest(direction), time, jnp.ones(shape, bool), state)
