"""A diffusion whose drift and start vary from trial to trial."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import replace
from gsrjax.dynamics.base import AbstractDiffusion, AbstractVariant, PerLane, State
from gsrjax.dynamics.diffusion import Diffusion
from gsrjax.special import noise

_SLACK = (
    1e-6  # as a share of its largest entry, how far rounding may take a matrix from a covariance
)


class VariableDiffusion(AbstractVariant, AbstractDiffusion):
    """`diffusion`, with more kinds of variability than its own `drift_sd`. Variances add.

    Parameters
    ----------
    radial_sd, tangential_sd
        Standard deviations of the drift along its mean, and in each direction across it.
    drift_cov
        Any covariance of the drift, shaped ``(..., dim, dim)``.
    start_range
        The start is uniform in a ball of this radius around the diffusion's own start.
    """

    diffusion: Diffusion
    drift_root: Float[Array, "*#batch dim dim"] | None
    """A square root of the drift's further covariance."""
    start_range: Float[Array, "*#batch"] | None
    ranks: ClassVar[dict[str, int]] = {"drift_root": 2}
    steady: ClassVar[bool] = True

    def __init__(
        self,
        diffusion: Diffusion,
        *,
        radial_sd: ArrayLike = 0.0,
        tangential_sd: ArrayLike = 0.0,
        drift_cov: ArrayLike | None = None,
        start_range: ArrayLike = 0.0,
    ) -> None:
        self.start_range = _checks.optional("start_range", start_range)
        if self.start_range is not None and diffusion.start is None:
            diffusion = replace(diffusion, start=jnp.zeros(diffusion.dim, self.start_range.dtype))
        self.diffusion = diffusion
        spreads = (
            _checks.optional("radial_sd", radial_sd),
            _checks.optional("tangential_sd", tangential_sd),
        )
        given = None if drift_cov is None else _checked_covariance(drift_cov, self.dim)
        asked = any(part is not None for part in (*spreads, given))
        self.drift_root = _root(diffusion.drift, *spreads, given) if asked else None

    def drawn(self, key: PRNGKeyArray, lanes: int) -> Self:
        own_key, drift_key, start_key = jax.random.split(key, 3)
        diffusion = self.diffusion.drawn(own_key, lanes)
        if self.drift_root is not None:
            change = jnp.sum(self.drift_root * noise.normal(drift_key, (self.dim, lanes)), 1)
            diffusion = replace(diffusion, drift=diffusion.drift + change)
        if self.start_range is not None:
            # A sphere's uniform point, less two of its coordinates, is uniform in the ball.
            point = noise.normal(start_key, (self.dim + 2, lanes))
            offset = self.start_range * point[2:] / jnp.linalg.norm(point, axis=0)
            diffusion = replace(diffusion, start=diffusion.start + offset)
        return replace(self, diffusion=diffusion)

    def start_radius(self) -> PerLane | float:
        return 0.0 if self.start_range is None else self.start_range

    def velocity(self, state: State, time: PerLane) -> State:
        return self.diffusion.drift


def _checked_covariance(covariance: ArrayLike, dim: int) -> Array:
    matrix = _checks.finite("drift_cov", covariance)
    if matrix.shape[-2:] != (dim, dim):
        raise ValueError(f"drift_cov must end in two axes of {dim}; got shape {matrix.shape}.")

    def is_covariance(values: np.ndarray) -> np.ndarray:
        slack = _SLACK * np.abs(values).max((-1, -2))
        symmetric = np.abs(values - np.swapaxes(values, -1, -2)).max((-1, -2)) <= slack
        return symmetric & (np.linalg.eigvalsh(values)[..., 0] >= -slack)

    return _checks.require(
        "drift_cov", matrix, "symmetric and positive semi-definite", is_covariance
    )


@jax.jit
def _root(
    drift: Array, radial: Array | None, tangential: Array | None, given: Array | None
) -> Array:
    identity = jnp.eye(drift.shape[-1], dtype=drift.dtype)
    along = (
        drift[..., None] * drift[..., None, :] / (jnp.sum(drift**2, -1)[..., None, None] + 1e-12)
    )
    root = 0 * identity
    for spread, directions in ((radial, along), (tangential, identity - along)):
        if spread is not None:  # each projection is its own root
            root = root + spread[..., None, None] * directions
    if given is None:
        return root
    covariance = (given + given.mT) / 2 + jnp.sum(root[..., None, :] * root[..., None, :, :], -1)
    size = jnp.trace(covariance, axis1=-1, axis2=-2)[..., None, None]
    jitter = 8 * jnp.finfo(covariance.dtype).eps * size + 1e-16  # a covariance may be singular
    trial = _cholesky(jax.lax.stop_gradient(covariance + jitter / 2 * identity))
    sound = jnp.isfinite(trial).all((-1, -2), keepdims=True)  # or, by rounding, a little less
    return _cholesky(covariance + (jitter + jnp.where(sound, 0, 2 * _SLACK * size)) * identity)


def _cholesky(matrix: Array) -> Array:
    """The lower factor. LAPACK's, over a batch, can deadlock when several threads run XLA."""
    places = jnp.arange(matrix.shape[-1])

    def peel(rest: Array, index: Array) -> tuple[Array, Array]:
        column = jnp.where(places < index, 0, rest[..., index, :])
        column = column * jax.lax.rsqrt(column[..., index, None])
        return rest - column[..., None] * column[..., None, :], column

    return jnp.moveaxis(jax.lax.scan(peel, matrix, places)[1], 0, -1)
