"""Typical exits for each response and time, through which each trial gets its own drift.

A trial's density is the bank's own, times the mean Girsanov weight of the exits that share its
response and time. A fixed number of exits at each node of a grid stand for those, so the cost of
a trial does not depend on the size of the bank.
"""

import functools
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gsrjax._batching import map_trials
from gsrjax._parts import replace
from gsrjax.inference.draws import Draws
from gsrjax.inference.weights import FEW_LOST, log_factor
from gsrjax.likelihoods.cells import Cells
from gsrjax.likelihoods.kernel import Estimate

_FEW_CELLS = 12
_REACH = 0.2  # the squared distance between drifts, times a typical time, over which totals blend
_EXITS = 64
_CACHED = 2**17  # numbers that a chunk of trials may look up


class Picked(eqx.Module):
    """Exits on a grid of cells and evenly spaced log times."""

    log_times: Float[Array, " times"]
    codes: Int[Array, "cells times dim exits"]
    """Displacements in 16 bits, since looking them up is most of the work."""
    unit: Float[Array, ""]


class Totals(eqx.Module):
    """The log of what the estimate integrates to, with its slopes, at each reference drift.

    It should be 0. Along a ridge of the likelihood, even a slight slope would move the estimates.
    """

    drifts: Float[Array, "drifts dim"]
    variance: Float[Array, ""]
    reach: Float[Array, ""]
    values: Float[Array, " drifts"]
    drift_slopes: Float[Array, "drifts dim"]
    variance_slopes: Float[Array, " drifts"]

    def __call__(self, drift: Array, variance: Array | None) -> Array:
        """A blend of the nearest references, exact for a quadratic wherever they surround it.

        Each one is carried to `drift` by the mean of the slopes at both ends of the way.
        """
        closeness = 2 * drift @ self.drifts.T - jnp.sum(self.drifts**2, -1)
        blend = jax.nn.softmax(closeness / self.reach)
        centre, slope = blend @ self.drifts, blend @ self.drift_slopes
        value = blend @ (self.values - jnp.sum(self.drifts * self.drift_slopes, -1) / 2)
        change = -self.variance if variance is None else variance - self.variance
        return (
            value
            + jnp.sum(slope * (drift - centre / 2), -1)
            + change * (blend @ self.variance_slopes)
        )


class TypicalExits(eqx.Module):
    """One bank's exits, with their weights. See `gsrjax.inference.calibration`."""

    own: Estimate
    """The density of the bank's draws as they are."""
    picked: Picked
    log_proposal: Float[Array, "cells times exits"]
    corrections: Float[Array, "cells times exits"]
    dims: Float[Array, ""]
    totals: Totals | None = None

    def _blend(self, log_time: Array) -> tuple[Array, Array]:
        """Three nodes for each time, and their weights in a quadratic B-spline."""
        log_times = self.picked.log_times
        count, step = len(log_times), log_times[1] - log_times[0]
        place = jnp.clip((log_time - log_times[0]) / step, 0.5, count - 1.5)
        middle = jnp.clip(jnp.round(jax.lax.stop_gradient(place)), 1, count - 2)
        off = place - middle
        blend = jnp.stack([(0.5 - off) ** 2 / 2, 0.75 - off**2, (0.5 + off) ** 2 / 2], -1)
        return middle.astype(jnp.int32)[..., None] + jnp.arange(-1, 2, dtype=jnp.int32), blend

    def _node(
        self, drift: Array, variance: Array | None, fused: bool, log_time: Array, tables: Any
    ) -> tuple[Array, Array]:
        """The log density at a node less that of `own`, and the effective share of its exits."""
        codes, log_proposal, corrections = tables
        moved = codes.astype(log_time.dtype) * self.picked.unit
        time = jnp.exp(log_time)
        logs = log_factor(drift, variance, moved, time, self.dims, fused) - log_proposal
        top = jax.lax.stop_gradient(logs.max())
        weights = jnp.exp(logs - top)
        total = weights.sum()
        share = jax.lax.stop_gradient(total**2 / jnp.sum(weights**2) / len(weights))
        return top + jnp.log(total) + jnp.sum(corrections * weights) / total, share

    @property
    def _tables(self) -> tuple[Array, Array, Array]:
        return self.picked.codes, self.log_proposal, self.corrections

    def log_density(
        self, drift: Array, variance: Array | None, response: Array, time: Array
    ) -> tuple[Float[Array, "*batch"], Float[Array, ""]]:
        """Each trial's log density, and the harmonic mean of the exits' effective shares."""
        (nodes, blend), stencil = self._blend(jnp.log(time)), self.own.cells.stencil(response)
        cells, mix = (jnp.stack(jnp.broadcast_arrays(*x), -1) for x in zip(*stencil, strict=True))

        weights = mix[..., None] * blend[..., None, :]
        ratio, shares = _blended(self, cells, nodes, (drift, variance, weights))
        assert self.totals is not None
        ratio, share = ratio - self.totals(drift, variance), 1 / jnp.mean(1 / shares)
        return self.own.log_density(response, time) + ratio, share

    def normalised(self, log_times: Array, drifts: Array, variance: Array) -> TypicalExits:
        """With `totals` at these drifts, summed over the kernel estimate's grid of `log_times`."""
        shares, (nodes, blend) = self.own.log_shares(log_times), self._blend(log_times)
        count, dtype = len(self.picked.log_times), blend.dtype
        matrix = jnp.sum(jax.nn.one_hot(nodes, count, dtype=dtype) * blend[..., None], -2)

        def log_total(drift: Array, variance: Array) -> Array:
            at_cell = jax.vmap(functools.partial(self._node, drift, variance, False))
            ratios, _ = jax.vmap(at_cell, (None, 0))(self.picked.log_times, self._tables)
            return jnp.log(jnp.exp(shares + ratios @ matrix.T).sum())

        with_slopes = jax.value_and_grad(log_total, (0, 1))
        values, slopes = jax.lax.map(lambda own: with_slopes(own, variance), drifts, batch_size=16)
        # If some trials never end, the total should be below 1 by an amount that is not known.
        ends = jnp.exp(shares).sum() > 1 - FEW_LOST
        parts = (jnp.where(ends, part, 0) for part in (values, *slopes))
        return replace(self, totals=Totals(drifts, variance, _REACH / self.own.mean, *parts))


def _trial(exits: TypicalExits, cells: Array, nodes: Array, *smooth: Any) -> tuple[Array, Array]:
    """One trial's blend of `TypicalExits._node` over these cells and nodes."""
    drift, variance, weights = smooth

    def one(cell: Array, node: Array) -> tuple[Array, Array]:
        tables = [table[cell, node] for table in exits._tables]
        return exits._node(drift, variance, True, exits.picked.log_times[node], tables)

    ratios, shares = jax.vmap(jax.vmap(one, (None, 0)), (0, None))(cells, nodes)
    return jnp.sum(weights * ratios), jnp.sum(jnp.clip(weights, 0, 1) * shares)


def _each(function: Any, exits: TypicalExits, cells: Array, nodes: Array, smooth: Any) -> Any:
    """`function` of each trial, with few enough at a time to stay in the cache."""
    chunk = max(_CACHED // (3 * cells.shape[-1] * exits.picked.codes[0, 0].size), 1)
    own = functools.partial(function, exits)
    return map_trials(own, (cells, nodes, *smooth), (1, 1, 1, 0, 2), chunk)


@jax.custom_jvp
def _blended(exits: TypicalExits, cells: Array, nodes: Array, smooth: Any) -> tuple[Array, Array]:
    return _each(_trial, exits, cells, nodes, smooth)


@_blended.defjvp
def _blended_slope(values: Any, changes: Any) -> Any:
    """Each trial's gradient is taken while its exits are at hand, so they are looked up once."""
    (ratio, share), slopes = _each(jax.value_and_grad(_trial, (3, 4, 5), has_aux=True), *values)
    (drift, variance, weights), own = slopes, changes[3]
    change = jnp.sum(drift * own[0], -1) + jnp.sum(weights * own[2], (-2, -1))
    change = change if variance is None else change + variance * own[1]
    return (ratio, share), (change, jnp.zeros_like(share))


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


def typical_exits(cells: Cells, draws: Draws, dim: int) -> Picked:
    """Pick the exits, on the host, and pad them to `dim` dimensions."""
    few = len(cells.sizes) <= _FEW_CELLS
    times, exits = (32 if few else 20), _EXITS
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
    moved = np.swapaxes(np.stack(found), -1, -2)
    unit = np.asarray(np.abs(moved).max() / np.iinfo(np.int16).max, nodes.dtype)
    codes = np.zeros((*moved.shape[:2], dim, exits), np.int16)
    codes[:, :, : moved.shape[2]] = np.rint(moved / unit)
    return Picked(nodes, codes, unit)  # type: ignore[arg-type]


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
