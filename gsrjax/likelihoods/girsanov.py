"""What drift does to any first-passage law: it multiplies the driftless density."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax.special import panels

_PANELS = 4
_LONGEST = 1e3  # by this scaled time, any density is under exp(-1000)


def tilt(
    kappa: Float[Array, "*#batch dim"], variance: Array | None, tau: Array, moved: Array | float
) -> tuple[Float[Array, "*#batch dim"], Array]:
    """The factor for an exit at time `tau`, as ``exp(slope . displacement + log_scale)``.

    All is in units of the threshold and the noise. The drift has mean `kappa` and, in each
    coordinate, `variance` across trials. `moved` is the squared length of the displacement.

    Returns
    -------
    slope, log_scale
    """
    squared = jnp.sum(kappa**2, -1)
    if variance is None:
        return kappa, -squared * tau / 2
    growth = 1 + tau * variance
    log_scale = (variance * moved - tau * squared) / (2 * growth)
    return kappa / growth[..., None], log_scale - kappa.shape[-1] / 2 * jnp.log(growth)


def factor(
    kappa: Float[Array, " dim"], variance: Array | None, root: Array | None, tau: Array
) -> tuple[Float[Array, " dim"], Array | None, Array]:
    """For one trial, the log factor as ``slope . x + x . bend . x / 2 + log_scale``.

    `x` is the displacement. Beyond `variance`, the drift has the covariance ``root @ root.T``.

    Returns
    -------
    slope, bend, log_scale
        Without a `root`, `bend` is one number, or `None` if the drift does not vary.
    """
    if root is None:
        slope, log_scale = tilt(kappa, variance, tau, 0.0)
        return slope, None if variance is None else variance / (1 + tau * variance), log_scale
    identity = jnp.eye(len(kappa), dtype=kappa.dtype)
    covariance = root @ root.T + (0 if variance is None else variance) * identity
    inverse, log_determinant = _invert(identity + tau * covariance)
    slope = inverse @ kappa
    return slope, covariance @ inverse, -(tau * kappa @ slope + log_determinant) / 2


def log_scales(
    kappa: Float[Array, " dim"], variance: Array | None, root: Array | None, tau: Array
) -> Array:
    """`factor`'s `log_scale` at many times, with no matrix to invert for each."""
    if root is None:
        return tilt(kappa, variance, tau, 0.0)[1]
    # Per unit of time it is smooth in log(tau), and level until some variance times tau nears 1.
    unit = jax.lax.stop_gradient(1 + jnp.sum(root**2) + (0 if variance is None else variance))
    span = jnp.log1p(_LONGEST * unit)
    nodes = jnp.expm1(span * panels.nodes(_PANELS, tau)) / unit
    rates = jnp.vectorize(lambda tau: factor(kappa, variance, root, tau)[2] / tau)(nodes)
    return tau * panels.through(rates, jnp.minimum(jnp.log1p(tau * unit) / span, 1))


def _invert(matrix: Array) -> tuple[Array, Array]:
    """A positive definite matrix's inverse and log determinant, by sweeping each pivot.

    Unlike a LAPACK call for each trial's small matrix, this vectorises over trials.
    """
    log_determinant = jnp.zeros((), matrix.dtype)
    for index in range(len(matrix)):
        own, pivot = jnp.arange(len(matrix)) == index, matrix[index, index]
        column = jnp.where(own, -1, matrix[index])
        matrix = jnp.where(own | own[:, None], 0, matrix) - jnp.outer(column, column) / pivot
        log_determinant = log_determinant + jnp.log(pivot)
    return -matrix, log_determinant
