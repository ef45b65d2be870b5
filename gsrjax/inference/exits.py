"""Typical exits for each response and time, through which each trial gets its own drift.

A trial's density is the bank's own, times the mean Girsanov weight of the exits that share its
response and time. A fixed number of exits at each node of a grid stand for those, so the cost of
a trial does not depend on the size of the bank.
"""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax._parts import replace
from gsrjax.inference.draws import Draws
from gsrjax.likelihoods import girsanov
from gsrjax.likelihoods.cells import Cells
from gsrjax.likelihoods.kernel import Estimate

_FEW_CELLS = 12
_REACH = 0.2  # the squared distance between drifts, times a typical time, over which totals blend


class Totals(eqx.Module):
    """The log of what the estimate integrates to, with its slopes, at each of the bank's drifts.

    It should be 0. Along a ridge of the likelihood, even a slight slope would move the estimates.
    """

    drifts: Float[Array, "drifts dim"]
    variance: Float[Array, ""]
    reach: Float[Array, ""]
    values: Float[Array, " drifts"]
    drift_slopes: Float[Array, "drifts dim"]
    variance_slopes: Float[Array, " drifts"]

    def __call__(self, drift: Array, variance: Array | None) -> Array:
        """A blend of the tangent planes at the nearest drifts."""
        closeness = 2 * drift @ self.drifts.T - jnp.sum(self.drifts**2, -1)
        planes = self.values + drift @ self.drift_slopes.T
        planes = planes - jnp.sum(self.drifts * self.drift_slopes, -1)
        change = -self.variance if variance is None else variance - self.variance
        planes = planes + change[..., None] * self.variance_slopes
        return jnp.sum(jax.nn.softmax(closeness / self.reach) * planes, -1)


class TypicalExits(eqx.Module):
    """Exits on a grid of cells and evenly spaced log times."""

    log_times: Float[Array, " times"]
    moved: Float[Array, "cells times dim exits"]
    log_proposal: Float[Array, "cells times exits"]
    totals: Totals | None = None

    def _blend(self, log_time: Array) -> tuple[Array, Array]:
        """Three nodes for each time, and their weights in a quadratic B-spline."""
        count, step = len(self.log_times), self.log_times[1] - self.log_times[0]
        place = jnp.clip((log_time - self.log_times[0]) / step, 0.5, count - 1.5)
        middle = jnp.clip(jnp.round(jax.lax.stop_gradient(place)), 1, count - 2)
        off = place - middle
        blend = jnp.stack([(0.5 - off) ** 2 / 2, 0.75 - off**2, (0.5 + off) ** 2 / 2], -1)
        return middle.astype(jnp.int32)[..., None] + jnp.arange(-1, 2, dtype=jnp.int32), blend

    def log_ratio(
        self, cells: Cells, drift: Array, variance: Array | None, response: Array, time: Array
    ) -> tuple[Array, Array]:
        """Each trial's log density less the bank's, and the effective share of its exits."""
        node, blend = self._blend(jnp.log(time))
        tau = jnp.exp(self.log_times)[node]
        spread = None if variance is None else variance[..., None]
        assert self.totals is not None
        ratio, share = -self.totals(drift, variance), jnp.zeros((), time.dtype)
        for cell, weight in cells.stencil(response):
            at = cell[..., None], node
            logs, even = _mean_weight(
                drift[..., None, :], spread, tau, self.moved[at], self.log_proposal[at]
            )
            ratio = ratio + weight * jnp.sum(blend * logs, -1)
            share = share + jnp.sum(blend * even, -1) * jnp.clip(weight, 0, 1)
        return ratio, jax.lax.stop_gradient(share)


def _mean_weight(
    drift: Array, variance: Array | None, tau: Array, moved: Array, log_proposal: Array
) -> tuple[Array, Array]:
    """The log of the mean weight of each node's exits, and the effective share of them."""
    squared = 0.0 if variance is None else jnp.sum(moved**2, -2)
    spread = None if variance is None else variance[..., None]
    _, scale = girsanov.tilt(drift[..., None, :], spread, tau[..., None], squared)
    growth = 1 if spread is None else 1 + spread * tau[..., None]
    logs = jnp.einsum("...d,...dk->...k", drift, moved) / growth + scale - log_proposal
    top = jax.lax.stop_gradient(logs.max(-1))
    weights = jnp.exp(logs - top[..., None])
    return top + jnp.log(weights.mean(-1)), weights.mean(-1) ** 2 / jnp.mean(weights**2, -1)


@jax.jit
@jax.default_matmul_precision("highest")
def _totals(exits: TypicalExits, own: Estimate, drifts: Array, variance: Array) -> Any:
    log_times, shares = own.log_shares()
    node, blend = exits._blend(log_times)
    matrix = jnp.sum(jax.nn.one_hot(node, len(exits.log_times)) * blend[..., None], -2)

    def log_total(drift: Array, variance: Array) -> Array:
        tau = jnp.exp(exits.log_times)
        logs, _ = _mean_weight(drift, variance, tau, exits.moved, exits.log_proposal)
        return jax.nn.logsumexp(shares + logs @ matrix.T)

    with_slopes = jax.value_and_grad(log_total, (0, 1))
    return jax.lax.map(lambda drift: with_slopes(drift, variance), drifts, batch_size=16)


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
        enough = min(int(np.searchsorted(np.cumsum(counts[order]), least)), len(order) - 1)
        near = distance <= distance[order[enough]] * (1 + 1e-6)
        # A response that hardly ever came borrows from all the others.
        yield near | (counts[near].sum() < 4), np.where(np.isfinite(offsets), offsets, 0)


def typical_exits(own: Estimate, draws: Draws) -> TypicalExits:
    """Pick the exits, on the host."""
    cells, ends = own.cells, np.isfinite(draws.time).mean() > 0.999
    few = len(cells.sizes) <= _FEW_CELLS
    times, exits = (32, 128) if few else (20, 64)
    draws = draws.subset(np.argsort(draws.time)[: np.isfinite(draws.time).sum()])
    log_time = np.log(draws.time)
    first, last = np.quantile(log_time, (1e-4, 1 - 2e-4))
    nodes = np.linspace(first, last, times, dtype=log_time.dtype)
    tau, step = np.exp(nodes), nodes[1] - nodes[0]
    counts, found = np.bincount(draws.cell, minlength=len(cells.sizes)), []
    for near, offsets in _pools(cells, counts, 12 * exits):
        pool = np.flatnonzero(near[draws.cell])
        # Each node looks at the draws within a step, and at enough of them.
        at, low, high = (np.searchsorted(log_time[pool], nodes + k * step) for k in (0, -1, 1))
        length = np.clip(high - low, min(exits, len(pool)), None)
        low = np.clip(np.where(length > high - low, at - length // 2, low), 0, len(pool) - length)
        many = int(np.clip(length.max() // exits, 1, 32 if few else 4))
        evenly = (np.arange(many * exits) + 0.5) / (many * exits)
        seen = pool[low[:, None] + (length[:, None] * evenly).astype(int)]
        away = np.dstack([draws.time[seen] / tau[:, None] - 1, offsets[draws.cell[seen]]])
        found.append(_thinned(_carried(draws.moved[seen], away), many))
    moved = np.stack(found).astype(draws.moved.dtype)
    proposal = draws.log_proposal(moved, np.broadcast_to(tau[:, None], moved.shape[:-1]))
    arrays: Any = nodes, np.swapaxes(moved, -1, -2), proposal.astype(moved.dtype)
    table = TypicalExits(*arrays)
    variance = np.asarray(draws.variance or 0, moved.dtype)
    values, slopes = _totals(table, own, draws.drifts, variance)
    # If some trials never end, the total should be below 1 by an amount that is not known.
    corrections = [np.asarray(part) * ends for part in (values, *slopes)]
    reach = np.asarray(_REACH / np.median(draws.time), moved.dtype)
    return replace(table, totals=Totals(draws.drifts, variance, reach, *corrections))  # type: ignore[arg-type]


def _carried(moved: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Exits carried to their node along their linear trend in `away`, their offsets from it."""
    centred = np.swapaxes(away - away.mean(1, keepdims=True), 1, 2)
    ridge = 1e-2 * np.eye(away.shape[-1])
    return moved - away @ np.linalg.solve(centred @ away + ridge, centred @ moved)


def _thinned(moved: np.ndarray, many: int) -> np.ndarray:
    """One in `many` of each node's exits, evenly along their main axis, with their moments."""
    if many == 1:
        return moved
    mean = moved.mean(1, keepdims=True)
    flat = (moved - mean).reshape(-1, moved.shape[-1])
    order = np.argsort(moved @ np.linalg.eigh(flat.T @ flat)[1][:, -1], 1)[:, many // 2 :: many]
    kept = np.take_along_axis(moved, order[..., None], 1)
    kept = kept - kept.mean(1, keepdims=True)
    # Few exits have no full covariance of their own to correct.
    if 8 * kept.shape[-1] <= kept.shape[1]:
        kept = kept @ np.linalg.solve(_root(kept), _root(moved - mean))
    return kept + mean


def _root(centred: np.ndarray) -> np.ndarray:
    """The symmetric root of each node's covariance, with no direction quite flat."""
    values, axes = np.linalg.eigh(np.swapaxes(centred, 1, 2) @ centred / centred.shape[1])
    sizes = np.sqrt(np.abs(values) + 1e-3 * values[:, -1:] + 1e-9)
    return axes * sizes[:, None] @ np.swapaxes(axes, 1, 2)
