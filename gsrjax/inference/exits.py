"""Typical exits for each response and time, through which each trial gets its own drift.

A trial's density is the bank's own, times the mean Girsanov weight of the exits that share its
response and time. A fixed number of exits at each node of a grid stand for those, so the cost of
a trial does not depend on the size of the bank.
"""

from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax.inference.draws import Draws
from gsrjax.likelihoods import girsanov
from gsrjax.likelihoods.cells import Cells

_FEW_CELLS = 12


class TypicalExits(eqx.Module):
    """Exits on a grid of cells and evenly spaced log times."""

    log_times: Float[Array, " times"]
    moved: Float[Array, "cells times dim exits"]
    log_proposal: Float[Array, "cells times exits"]

    def log_ratio(
        self, cells: Cells, drift: Array, variance: Array | None, response: Array, time: Array
    ) -> tuple[Array, Array]:
        """Each trial's log density less the bank's, and the effective share of its exits."""
        count, step = len(self.log_times), self.log_times[1] - self.log_times[0]
        place = jnp.clip((jnp.log(time) - self.log_times[0]) / step, 0.5, count - 1.5)
        middle = jnp.clip(jnp.round(jax.lax.stop_gradient(place)), 1, count - 2)
        off = place - middle  # a quadratic B-spline, whose slope is continuous
        blend = jnp.stack([(0.5 - off) ** 2 / 2, 0.75 - off**2, (0.5 + off) ** 2 / 2], -1)
        node = middle.astype(jnp.int32)[..., None] + jnp.arange(-1, 2, dtype=jnp.int32)
        tau = jnp.exp(self.log_times)[node][..., None]
        spread = None if variance is None else variance[..., None, None]
        ratio, share = jnp.zeros((), time.dtype), jnp.zeros((), time.dtype)
        for cell, weight in cells.stencil(response):
            moved = self.moved[cell[..., None], node]
            squared = 0.0 if variance is None else jnp.sum(moved**2, -2)
            slope, scale = girsanov.tilt(drift[..., None, None, :], spread, tau, squared)
            logs = jnp.einsum("...d,...dk->...k", slope[..., 0, :], moved) + scale
            logs = logs - self.log_proposal[cell[..., None], node]
            top = jax.lax.stop_gradient(logs.max(-1))
            weights = jnp.exp(logs - top[..., None])
            ratio = ratio + weight * jnp.sum(blend * (top + jnp.log(weights.mean(-1))), -1)
            even = weights.mean(-1) ** 2 / jnp.mean(weights**2, -1)
            share = share + weight * jnp.sum(blend * even, -1)
        return ratio, jax.lax.stop_gradient(share)


def _pools(cells: Cells, counts: np.ndarray, least: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each cell, the nearest cells that hold `least` draws, and every cell's offset from it."""
    grid = np.indices(cells.shape).reshape(len(cells.rows), -1)
    tables = [(row.offsets, row.sizes.mean()) for row in cells.rows]
    for own in grid.T:
        columns = [
            np.where(places == at, 0, np.inf) if table is None else table[at, places] / size
            for (table, size), at, places in zip(tables, own, grid, strict=True)
        ]
        offsets = np.stack(columns, -1)
        distance = np.linalg.norm(offsets, axis=-1)
        order = np.argsort(distance)[: np.isfinite(distance).sum()]
        enough = min(np.searchsorted(np.cumsum(counts[order]), least), len(order) - 1)
        near = distance <= distance[order[enough]] * (1 + 1e-6)
        # A response that hardly ever came borrows from all the others.
        yield near | (counts[near].sum() < 4), np.where(np.isfinite(offsets), offsets, 0)


def typical_exits(cells: Cells, draws: Draws) -> TypicalExits:
    """Pick the exits, on the host."""
    few = len(cells.sizes) <= _FEW_CELLS
    times, exits = (40, 128) if few else (20, 64)
    draws = draws.subset(np.argsort(draws.time)[: np.isfinite(draws.time).sum()])
    log_time = np.log(draws.time)
    nodes = np.linspace(*np.quantile(log_time, (1e-4, 1 - 2e-4)), times, dtype=log_time.dtype)
    tau, step = np.exp(nodes), nodes[1] - nodes[0]
    counts, found = np.bincount(draws.cell, minlength=len(cells.sizes)), []
    for near, offsets in _pools(cells, counts, 12 * exits):
        pool = np.flatnonzero(near[draws.cell])
        # Each node looks at the draws within half a step or so, and at enough of them.
        at, low, high = (np.searchsorted(log_time[pool], nodes + k * step) for k in (0, -0.6, 0.6))
        length = np.clip(high - low, min(exits, len(pool)), None)
        low = np.clip(np.where(length > high - low, at - length // 2, low), 0, len(pool) - length)
        many = int(np.clip(length.max() // exits, 1, 32 if few else 4))
        evenly = (np.arange(many * exits) + 0.5) / (many * exits)
        seen = pool[low[:, None] + (length[:, None] * evenly).astype(int)]
        away = np.dstack([draws.time[seen] / tau[:, None] - 1, offsets[draws.cell[seen]]])
        found.append(_thinned(_carried(draws.moved[seen], away), many))
    moved = np.stack(found).astype(draws.moved.dtype)
    proposal = draws.log_proposal(moved, np.broadcast_to(tau[:, None], moved.shape[:-1]))
    return TypicalExits(nodes, np.swapaxes(moved, -1, -2), proposal.astype(moved.dtype))  # type: ignore[arg-type]


def _carried(moved: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Exits carried to their node along their linear trend in `away`, their offsets from it."""
    centred = np.swapaxes(away - away.mean(1, keepdims=True), 1, 2)
    ridge = 1e-2 * np.eye(away.shape[-1])
    return moved - away @ np.linalg.solve(centred @ away + ridge, centred @ moved)


def _thinned(moved: np.ndarray, many: int) -> np.ndarray:
    """One in `many` of each node's exits, evenly along their main axis, and with their mean."""
    if many == 1:
        return moved
    mean = moved.mean(1, keepdims=True)
    flat = (moved - mean).reshape(-1, moved.shape[-1])
    order = np.argsort(moved @ np.linalg.eigh(flat.T @ flat)[1][:, -1], 1)[:, many // 2 :: many]
    kept = np.take_along_axis(moved, order[..., None], 1)
    return kept + mean - kept.mean(1, keepdims=True)
