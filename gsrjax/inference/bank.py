"""Banks of simulated decisions, reweighted to other drifts and smoothed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax._parts import replace
from gsrjax.inference.calibration import References, calibrated
from gsrjax.inference.draws import CHUNK, LONGEST, Draws
from gsrjax.inference.exits import TypicalExits, typical_exits
from gsrjax.inference.weights import Exits, Mixture, counts
from gsrjax.likelihoods import kernel
from gsrjax.likelihoods.cells import Cells


class Banks(eqx.Module):
    """The density of responses and scaled times, for the anchor's shape and each neighbour's.

    They come in that order, the lower of each pair first.
    """

    smoother: kernel.Smoother
    paces: Float[Array, " banks"]
    """The log of each bank's unit of time. In these units their times are alike."""
    projection: Float[Array, "banks size dim"] | None
    plain: kernel.Estimate | None
    """The densities of the draws as they are, if they cannot be reweighted."""
    every: Exits | None
    typical: TypicalExits | None

    def log_densities(
        self, drift: Array | None, variance: Array | None, response: Array, time: Array
    ) -> tuple[Float[Array, "banks *batch"], Float[Array, " banks"]]:
        """Each bank's log density at this drift, and the effective share of its draws."""
        if drift is None:
            return _read(self.plain, response, time), jnp.ones(len(self.paces), time.dtype)

        def shared(bank: tuple[Exits, Array | None]) -> tuple[kernel.Estimate, Array]:
            exits, projection = bank
            weights = exits.weights(_within(drift, projection), variance)
            share = weights.sum() ** 2 / jnp.sum(weights**2) / exits.count
            return self.smoother.estimate(exits.bins, weights), share

        def by_trial(exits: TypicalExits, pace: Array, projection: Array | None) -> Any:
            own = _within(drift, projection)
            logs, share = exits.log_density(own, variance, response, time * jnp.exp(pace))
            return logs + pace, share

        if self.every is None or varies(drift, variance):
            if self.typical is None:
                raise ValueError(
                    "This model's drift, threshold or noise differs by trial, and the anchor's "
                    "did not. Anchor at such a model, or give per_trial=True."
                )
            logs, shares = jax.vmap(by_trial)(self.typical, self.paces, self.projection)
        else:
            estimates, shares = jax.lax.map(shared, (self.every, self.projection))
            logs = _read(estimates, response, time)
        return logs, jax.lax.stop_gradient(shares)


def _read(estimates: kernel.Estimate | None, response: Array, time: Array) -> Array:
    """Bank by bank, since XLA is slow to gather, scatter and sum across a short axis."""
    return jax.lax.map(lambda own: own.log_density(response, time), estimates)


def _within(drift: Array, projection: Array | None) -> Array:
    return drift if projection is None else drift @ projection


def varies(drift: Array | None, variance: Array | None) -> bool:
    """Whether the scaled drift, or its variance, differs by trial."""
    return drift is not None and (drift.ndim > 1 or (variance is not None and variance.ndim > 0))


class Stock(NamedTuple):
    """Every bank's draws on the device, from which `banks` takes all or some. See `stock`."""

    draws: Sequence[Draws]
    whole: Banks
    """With `every` draw, and no densities yet."""
    bins: Array
    mixture: Mixture | None
    references: np.ndarray | None

    @property
    def anchor(self) -> Draws:
        return self.draws[0]

    def banks(self, shared: bool, per_trial: bool, kept: np.ndarray | None = None) -> Banks:
        """For a `shared` drift, one `per_trial`, or both, from the draws that are `kept`."""
        whole, count = self.whole, len(self.anchor.time)
        kept = np.ones(count, bool) if kept is None else kept
        counted = np.pad(kept, (0, self.bins.shape[1] - count))
        if whole.every is None:
            return replace(whole, plain=_plain(whole.smoother, self.bins, counted))
        proposal = np.where(counted, np.asarray(whole.every.log_proposal), np.inf)
        numbers = counts(np.asarray(whole.every.time), counted)
        every, typical = (
            replace(whole.every, log_proposal=jax.device_put(proposal), **numbers),
            None,
        )
        if per_trial:
            assert self.mixture is not None
            cells = whole.smoother.cells
            each = [typical_exits(cells, own.subset(kept), every.dim) for own in self.draws]
            picked = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
            parts = whole.smoother, whole.paces, every, whole.projection, self.mixture
            typical = calibrated(picked, *parts, self.references)
        return replace(whole, every=every if shared else None, typical=typical)


@jax.jit
@jax.default_matmul_precision("highest")
def _plain(smoother: kernel.Smoother, bins: Array, counted: Array) -> kernel.Estimate:
    return jax.vmap(smoother.estimate, (0, None))(bins, counted.astype(smoother.step.dtype))


def stock(
    cells: Cells, draws: Sequence[Draws], room: int, dim: int, references: References | None
) -> Stock:
    """Put `draws` on the device, padded to at least `room` draws and `dim` dimensions.

    A smaller bank then compiles nothing new. Draws that can be reweighted need `references`.
    """
    count, dtype = len(draws[0].time), draws[0].time.dtype
    room = max(room, count)
    paces = np.array([np.log(each.time[np.isfinite(each.time)]).mean() for each in draws], dtype)
    cell, time = (
        np.stack([np.pad(getattr(each, name), (0, room - count), "edge") for each in draws])
        for name in ("cell", "time")
    )
    paces, counted = jax.device_put((paces - paces[0], (np.arange(room) < count).astype(dtype)))
    if references is None:
        smoother, bins = _binned(cells, cell, time, counted, paces)
        return Stock(draws, Banks(smoother, paces, None, None, None, None), bins, None, None)

    moved, mixture, projection = jax.device_put(_stacked(draws, room, dim))
    lengths = jax.device_put(np.minimum(time, LONGEST))
    proposal = _proposal(mixture, moved, lengths, count)
    numbers = counts(time, np.arange(room) < count)
    every = Exits(cell, lengths, moved, proposal, mixture.dims, **numbers)  # type: ignore[arg-type]
    if references.focus is not None:  # all trials together would look smoother than any one is
        counted = _focused(every, mixture, projection, references.focus, counted)
    smoother, bins = _binned(cells, cell, time, counted, paces)
    whole = Banks(smoother, paces, projection, None, replace(every, bins=bins), None)
    return Stock(draws, whole, bins, mixture, references.drifts)


def _stacked(draws: Sequence[Draws], room: int, dim: int) -> tuple[Any, Mixture, Any]:
    """Each bank's displacements, law and projection, padded with zeros."""
    first, ones = draws[0], np.ones(len(draws), draws[0].time.dtype)
    count, dims = first.moved.shape
    moved = np.zeros((len(draws), max(dim, dims), room), ones.dtype)
    for own, each in zip(moved, draws, strict=True):
        own[:dims, :count] = each.moved.T

    def widened(name: str) -> Any:
        stacked = np.stack([getattr(each, name) for each in draws])
        return np.pad(stacked, ((0, 0), (0, 0), (0, moved.shape[1] - dims)))

    variance = None if first.variance is None else first.variance * ones
    projection = None if first.projection is None else widened("projection")
    return moved, Mixture(widened("drifts"), variance, dims * ones), projection


@jax.jit
@jax.default_matmul_precision("highest")
def _proposal(mixture: Mixture, moved: Array, time: Array, count: int) -> Array:
    """For the first `count` draws, a chunk at a time, since each meets every drift."""

    def fill(index: Array, logs: Array) -> Array:
        own = (jax.lax.dynamic_slice_in_dim(x, index * CHUNK, CHUNK, -1) for x in (moved, time))
        found = jax.lax.map(lambda bank: Mixture.log_density(*bank), (mixture, *own))
        return jax.lax.dynamic_update_slice_in_dim(logs, found, index * CHUNK, -1)

    return jax.lax.fori_loop(0, -(-count // CHUNK), fill, jnp.full_like(time, jnp.inf))


@jax.jit
def _focused(every: Exits, mixture: Mixture, projection: Any, drift: Any, counted: Array) -> Array:
    """The anchor's weights at one drift."""
    exits, mixture, projection = jax.tree.map(lambda x: x[0], (every, mixture, projection))
    return counted * exits.weights(_within(drift, projection), mixture.variance)


@eqx.filter_jit
def _binned(
    cells: Cells, cell: Any, time: Any, weights: Array, paces: Array
) -> tuple[kernel.Smoother, Array]:
    """One smoother for all banks, so that its bias cancels between them, and each draw's place."""
    smoother = kernel.plan(cells, cell[0], time[0], weights)
    return smoother, smoother.bins(cell, time / jnp.exp(paces)[:, None])
