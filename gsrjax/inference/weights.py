"""The weights that carry simulated exits from the drifts that made them to any other."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gsrjax.inference.draws import LONGEST
from gsrjax.likelihoods import girsanov

FEW_LOST = 1e-3  # a share of unfinished draws below which all trials are taken to end


def log_factor(
    drift: Float[Array, " dim"],
    variance: Array | None,
    moved: Float[Array, "dim exits"],
    time: Float[Array, " #exits"],
    dims: Array,
    fused: bool = False,
) -> Float[Array, " exits"]:
    """The log of each exit's density at this drift, over that with none.

    Only the first `dims` dimensions were simulated. The others hold zeros. `fused` is the faster
    way, above all for a gradient, unless many drifts meet the same exits.
    """
    squared = 0.0 if variance is None else jnp.sum(moved**2, 0)
    _, scale = girsanov.tilt(drift, variance, time, squared)
    along = jnp.sum(drift[:, None] * moved, 0) if fused else drift @ moved
    if variance is None:
        return along + scale
    growth = 1 + time * variance
    return along / growth + scale + (len(drift) - dims) / 2 * jnp.log(growth)


class Mixture(eqx.Module):
    """The law of a bank: an even mixture of drifts."""

    drifts: Float[Array, "*banks drifts dim"]
    variance: Float[Array, "*banks"] | None
    dims: Float[Array, "*banks"]

    def log_density(self, moved: Float[Array, "dim exits"], time: Array) -> Float[Array, " exits"]:
        """`log_factor` for one bank's mixture."""
        each = jax.vmap(lambda own: log_factor(own, self.variance, moved, time, self.dims))
        return jax.nn.logsumexp(each(self.drifts), 0) - math.log(len(self.drifts))


def counts(time: Float[np.ndarray, "banks draws"], counted: np.ndarray) -> dict[str, Array]:
    """`Exits.count` and `Exits.lost` for the draws that are `counted`."""
    lost = np.count_nonzero(counted & (time >= LONGEST), -1).astype(time.dtype)
    return jax.device_put({"count": np.full_like(lost, np.count_nonzero(counted)), "lost": lost})


class Exits(eqx.Module):
    """Every draw of a bank, or of several that are stacked."""

    bins: Int[Array, "*banks draws"]
    time: Float[Array, "*banks draws"]
    moved: Float[Array, "*banks dim draws"]
    log_proposal: Float[Array, "*banks draws"]
    """Infinite for a draw that is left out, or is only padding."""
    dims: Float[Array, "*banks"]
    count: Float[Array, "*banks"]
    """Of the draws that are not left out. Counting them anew would take longer than weighing."""
    lost: Float[Array, "*banks"]
    """How many of those are unfinished."""

    @property
    def dim(self) -> int:
        return self.moved.shape[-2]

    def weights(
        self, drift: Array, variance: Array | None, fused: bool = True
    ) -> Float[Array, " draws"]:
        """One bank's weights at this drift, in a unit of their own.

        An unfinished draw has run so long that its weight is mostly 0, and rarely huge. So if
        those draws matter, they share what the finished ones leave of the whole.
        """
        logs = log_factor(drift, variance, self.moved, self.time, self.dims, fused)
        logs = logs - self.log_proposal
        counted, ended = self.log_proposal < jnp.inf, self.time < LONGEST
        logs = jnp.where(ended, logs, -jnp.inf)
        top = jax.lax.stop_gradient(logs.max())
        weights, whole = jnp.exp(logs - top), self.count * jnp.exp(jnp.minimum(-top, 30))
        left = (whole - weights.sum()) / jnp.maximum(self.lost, 1)
        return jnp.where(counted & ~ended & (self.lost > FEW_LOST * self.count), left, weights)
