"""Simulating a bank of decisions, with drifts spread around an anchor's."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import replace
from gsrjax.dynamics import Diffusion
from gsrjax.inference.scaled import Scaled
from gsrjax.likelihoods.cells import Cells, cells_of
from gsrjax.model import Model
from gsrjax.spaces import Accumulators

DRIFTS = 64
CHUNK = 64 * DRIFTS  # banks of every size are drawn in these, so that one compilation serves
LONGEST = 1000.0  # in the scaled unit of time; slower decisions count as unfinished
# Weaker drifts fill the rare responses and the slow tail, and stronger ones the fast edge.
_STRENGTHS = np.resize([1.0, 0.9, 1.1, 1.0, 0.75, 1.25, 0.55, 0.25], DRIFTS)


class Draws(NamedTuple):
    """Decisions on the host, in scaled units. All but two fields are `None` with no reweighting."""

    cell: np.ndarray
    time: np.ndarray
    moved: Any = None
    """The displacement from the start, shaped ``(draws, dim)``."""
    drifts: Any = None
    """Those that the bank is an even mixture of."""
    variance: Any = None
    projection: Any = None
    """For the SCDM, the map from its accumulators' drifts to the bank's own basis."""

    def subset(self, kept: np.ndarray) -> Draws:
        moved = None if self.moved is None else self.moved[kept]
        return self._replace(cell=self.cell[kept], time=self.time[kept], moved=moved)


def inverse(space: Accumulators) -> np.ndarray:
    """The map from one level an accumulator to the state whose support is nearest to them."""
    return np.linalg.pinv(np.asarray(space.vectors, float), rcond=3e-3).T


def spread_drifts(drift: np.ndarray) -> np.ndarray:
    """The drifts of a bank that serves these trials: a sample of them, made weaker and stronger."""
    rows = drift.reshape(-1, drift.shape[-1])
    picked = np.resize(np.random.default_rng(0).permutation(len(rows)), DRIFTS)
    return rows[picked] * _STRENGTHS[:, None]


def draw(key: PRNGKeyArray, model: Model, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At least `size` decisions: their cells, times and last states."""
    shape = CHUNK // DRIFTS if model.batch_shape else CHUNK
    dtype = jax.eval_shape(_checks.in_one_precision, model).ndt.dtype
    cells, chunks = cells_of(model.space), -(-size // CHUNK)
    with jax.enable_x64(False):  # the noise of a bank dwarfs that of single precision
        single = jax.tree.map(_single, model)

    def chunk(index: int) -> Any:
        with jax.enable_x64(False):  # the setting belongs to each thread
            return jax.device_get(_chunk(single, key, np.uint32(index), cells, shape))

    # One loop cannot keep several cores busy, so chunks share them once the first has compiled.
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 16)) as pool:
        parts = [chunk(0), *pool.map(chunk, range(1, chunks))]
    cell, time, state = map(np.concatenate, zip(*parts, strict=True))
    if np.isfinite(time).mean() < 0.01:
        raise ValueError("Under 1 in 100 of this model's simulated trials end; check its drift.")
    return cell, time.astype(dtype), state


@functools.partial(jax.jit, static_argnums=(3, 4))
def _chunk(model: Model, key: PRNGKeyArray, index: Any, cells: Cells, shape: int) -> Any:
    exits = model.sample_exits(jax.random.fold_in(key, index), shape)
    return cells.nearest(exits.response).ravel(), exits.time.ravel(), exits.state.reshape(CHUNK, -1)


def _single(leaf: Any) -> Any:
    array = np.asarray(leaf)
    return jax.device_put(array.astype(np.float32) if array.dtype.kind == "f" else array)


def draw_scaled(
    key: PRNGKeyArray, model: Model, split: Scaled, drifts: np.ndarray, variance: Any, size: int
) -> Draws:
    """Decisions of `model`, which `split` describes, with these `drifts` in place of its own."""
    dtype = split.seconds.dtype
    spread = 0.0 if variance is None else np.asarray(np.sqrt(variance), dtype)
    dynamics = Diffusion(drifts.astype(dtype), 1.0, spread, split.start)
    unit = Model(model.space, dynamics, split.boundary)
    if unit.sampling_method != "exact":
        unit = unit.with_stepping(max_time=LONGEST)
    cell, time, state = draw(key, unit, size)
    moved = state if split.start is None else state - np.asarray(split.start)
    return Draws(cell, time, moved, drifts.astype(dtype), variance)


def draw_accumulators(
    key: PRNGKeyArray,
    model: Model,
    split: Scaled,
    drifts: np.ndarray,
    variance: Any,
    size: int,
    kept: np.ndarray,
    dim: int,
) -> Draws:
    """`draw_scaled` for the SCDM, in `dim` dimensions.

    `kept` projects onto the drifts that reweighting is to reach. What it leaves of the model's
    own drift moves the boundary.
    """
    assert isinstance(model.space, Accumulators)
    dtype, room = split.seconds.dtype, ((0, 0), (0, dim - model.space.dim))
    vectors = np.pad(np.asarray(model.space.vectors), room)
    projection = kept @ np.pad(inverse(model.space), room)
    own = np.asarray(split.drift).reshape(-1, len(kept)).mean(0)
    slope = own - own @ kept + np.mean(drifts @ (kept - projection @ vectors.T), 0)
    padded = replace(model, space=replace(model.space, vectors=jax.device_put(vectors)))
    boundary = replace(split.boundary, slope=jax.device_put(slope.astype(dtype)))
    found = draw_scaled(
        key, padded, split._replace(boundary=boundary), drifts @ projection, variance, size
    )
    return found._replace(projection=projection.astype(dtype))
