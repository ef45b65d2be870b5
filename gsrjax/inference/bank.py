"""A bank of simulated decisions, reweighted to other drifts and smoothed."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gsrjax.inference.draws import LONGEST, Draws
from gsrjax.inference.exits import TypicalExits, typical_exits
from gsrjax.likelihoods import girsanov, kernel
from gsrjax.likelihoods.cells import Cells


class _Exits(eqx.Module):
    """Every draw, for one drift that all trials share."""

    bins: Int[Array, " draws"]
    time: Float[Array, " draws"]
    moved: Float[Array, "dim draws"]
    log_proposal: Float[Array, " draws"]
    """Infinite where the arrays are only padded."""


class Bank(eqx.Module):
    """The density of responses and scaled times, for one shape of the problem."""

    smoother: kernel.Smoother
    own: kernel.Estimate
    """The density of the draws as they are."""
    projection: Float[Array, "size dim"] | None
    every: _Exits | None
    typical: TypicalExits | None

    def log_density(
        self, drift: Array | None, variance: Array | None, response: Array, time: Array
    ) -> tuple[Array, Array]:
        """The log density at this drift, and the effective share of the draws behind it."""
        if drift is None:
            return self.own.log_density(response, time), jnp.ones((), time.dtype)
        drift = drift if self.projection is None else drift @ self.projection
        if self.every is None or varies(drift, variance):
            if self.typical is None:
                raise ValueError(
                    "This model's drift, threshold or noise differs by trial, and the anchor's "
                    "did not. Anchor at such a model, or give per_trial=True."
                )
            ratio, share = self.typical.log_ratio(self.own.cells, drift, variance, response, time)
            return self.own.log_density(response, time) + ratio, share
        every = self.every
        squared = 0.0 if variance is None else jnp.sum(every.moved**2, 0)
        _, scale = girsanov.tilt(drift, variance, every.time, squared)
        growth = 1 if variance is None else 1 + every.time * variance
        logs = drift @ every.moved / growth + scale - every.log_proposal
        weights = jnp.exp(logs - jax.lax.stop_gradient(logs.max()))
        share = weights.sum() ** 2 / jnp.sum(weights**2) / jnp.sum(every.log_proposal < jnp.inf)
        estimate = self.smoother.estimate(every.bins, weights)
        return estimate.log_density(response, time), jax.lax.stop_gradient(share)


def varies(drift: Array | None, variance: Array | None) -> bool:
    """Whether the scaled drift, or its variance, differs by trial."""
    return drift is not None and (drift.ndim > 1 or (variance is not None and variance.ndim > 0))


_plan = eqx.filter_jit(kernel.plan)


@jax.jit
def _smoothed(
    smoother: kernel.Smoother, cell: Any, time: Any, weights: Any
) -> tuple[Array, kernel.Estimate]:
    bins = smoother.bins(cell, time)
    with jax.default_matmul_precision("highest"):
        return bins, smoother.estimate(bins, weights)


def bank(
    cells: Cells,
    draws: Draws,
    room: int,
    shared: bool,
    per_trial: bool,
    smoother: kernel.Smoother | None = None,
) -> Bank:
    """Prepare `draws` for a `shared` drift, for one `per_trial`, or for both.

    Arrays are padded to `room` draws, so that a smaller bank compiles nothing new.
    """
    spare = room - len(draws.time)
    cell, time = (np.pad(x, (0, spare), "edge") for x in (draws.cell, draws.time))
    weights = (np.arange(room) < len(draws.time)).astype(time.dtype)
    smoother = _plan(cells, cell, time, weights) if smoother is None else smoother  # type: ignore[arg-type]
    bins, own = _smoothed(smoother, cell, time, weights)
    every = typical = None
    if shared and draws.moved is not None:
        proposal = draws.log_proposal(draws.moved, np.minimum(draws.time, LONGEST))
        proposal = np.pad(proposal.astype(time.dtype), (0, spare), constant_values=np.inf)
        moved = np.pad(draws.moved.T, ((0, 0), (0, spare)))
        every = _Exits(bins, np.minimum(time, LONGEST), moved, proposal)  # type: ignore[arg-type]
    if per_trial and draws.moved is not None:
        typical = typical_exits(own, draws)
    return Bank(smoother, own, draws.projection, every, typical)
