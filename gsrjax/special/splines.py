"""Cubic B-splines on even grids: coefficients found on the host, values in JAX."""

import math
from collections.abc import Sequence
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gsrjax.special.chebyshev import horner

_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


@cache
def coefficient_matrix(points: int) -> np.ndarray:
    """The map from values on an even grid to the ``points + 2`` not-a-knot coefficients."""
    size = points + 2
    system = (np.eye(size, k=-1) + 4 * np.eye(size) + np.eye(size, k=1)) / 6
    system[[0, -1]] = 0
    system[0, :5] = system[-1, -5:] = (1, -4, 6, -4, 1)
    return np.linalg.inv(system)[:, 1:-1]


def fit(values: np.ndarray, axes: int = 1) -> np.ndarray:
    """Coefficients of the spline through `values`, gridded along its first `axes` axes."""
    for axis in range(axes):
        matrix = coefficient_matrix(values.shape[axis])
        values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
    return values


def evaluate(
    coefficients: Float[ArrayLike, "..."],
    positions: Sequence[Array],
    rows: Sequence[Array] = (),
    share: bool = True,
) -> Array:
    """Evaluate a spline at `positions`, one for each gridded axis, each from 0 to 1.

    `rows` index axes of `coefficients` that come before the gridded ones. Axes that come
    after them are kept, behind the broadcast shape of the positions. With `share`, a single
    first position blends its whole row once, which pays when the others are many.
    """
    table = jnp.asarray(coefficients, jnp.result_type(*positions))
    if share and len(positions) > 1 and positions[0].ndim == 0 and not rows:
        return evaluate(evaluate(table, positions[:1]), positions[1:])
    rank = len(rows) + len(positions)
    flat, kept = jax.lax.collapse(table, 0, rank), (1,) * (table.ndim - rank)

    def blend(axis: int, index: Array | int) -> Array:
        if axis == rank:  # XLA gathers by one index much sooner than by several
            return flat.at[index].get(mode="clip", wrap_negative_indices=False)
        index = index * table.shape[axis]
        if axis < len(rows):
            return blend(axis + 1, index + rows[axis].astype(jnp.int32))
        cell, t = locate(positions[axis - len(rows)], table.shape[axis] - 3)
        window = [blend(axis + 1, index + cell + k) for k in range(4)]
        return _cubic(window, t.reshape(t.shape + kept))

    return blend(0, 0)


def blended(coefficients: Float[ArrayLike, "size ..."], position: Float[Array, ""]) -> Array:
    """`evaluate` at one position, as a matrix product, whose gradient compiles to little."""
    table = jnp.asarray(coefficients, position.dtype)
    away = position * (len(table) - 3) + 1 - jnp.arange(len(table), dtype=position.dtype)
    return jnp.tensordot(_bell(away), table, 1, precision="highest")


def curve(coefficients: Float[Array, "size dim"], position: Array) -> Float[Array, "*batch dim"]:
    """`evaluate` with one gather in place of four, and so one scatter in its gradient."""
    cell, t = locate(position[..., None], len(coefficients) - 3)
    rows = cell + jnp.arange(4, dtype=jnp.int32)
    window = coefficients.at[rows].get(mode="clip", wrap_negative_indices=False)
    weights = horner(list(_PIECES.astype(t.dtype)), t)
    return jnp.asarray(sum(jnp.unstack(weights[..., None] * window, axis=-2)))


def _bell(away: Array) -> Array:
    outer, inner = (jnp.maximum(width - jnp.abs(away), 0) for width in (2, 1))
    return (outer**3 - 4 * inner**3) / 6


@jax.custom_jvp
def on_surface(coefficients: Float[Array, "rows columns"], first: Array, second: Array) -> Array:
    """`evaluate` for two gridded axes, with a quicker gradient in the coefficients."""
    rows, width = coefficients.shape
    (row, s), (column, t) = locate(first, rows - 3), locate(second, width - 3)
    flat, corner = coefficients.ravel(), row * width + column

    def entry(offset: int) -> Array:
        return flat.at[corner + offset].get(mode="clip", wrap_negative_indices=False)

    return _cubic([_cubic([entry(i * width + j) for i in range(4)], s) for j in range(4)], t)


@on_surface.defjvp
def _on_surface_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # Transposed, a window of 4 x 4 scatters faster than 16 single numbers.
    (table, *positions), (change, *moves) = primals, tangents
    value, moved = jax.jvp(partial(on_surface.fun, table), positions, moves)
    cells = [size - 3 for size in table.shape]
    (row, s), (column, t) = map(locate, jnp.broadcast_arrays(*positions), cells, strict=True)
    axes = jax.lax.GatherDimensionNumbers((s.ndim, s.ndim + 1), (), (0, 1))
    windows = jax.lax.gather(change, jnp.stack([row, column], -1), axes, (4, 4), mode="clip")
    basis = _PIECES.astype(s.dtype)
    down, across = list(np.repeat(basis, 4, 1)), list(np.tile(basis, 4))
    weights = horner(down, s[..., None]) * horner(across, t[..., None])
    return value, moved + jnp.sum(windows.reshape(weights.shape) * weights, -1)


def _cubic(coefficients: Sequence[Array], t: Array) -> Array:
    a, b, c, d = coefficients
    cubic = (d - a) / 6 + (b - c) / 2
    return (a + 4 * b + c) / 6 + t * ((c - a) / 2 + t * ((a + c) / 2 - b + t * cubic))


def locate(position: Array, cells: int) -> tuple[Array, Array]:
    """Which of the even `cells` from 0 to 1 holds each position, and how far along it."""
    position = position * cells
    cell = jnp.clip(jnp.floor(jax.lax.stop_gradient(position)), 0, cells - 1)
    return cell.astype(jnp.int32), position - cell


def evaluate_each(coefficients: Array, position: Array, rank: int) -> Array:
    """`evaluate` for a batch of splines, each with `rank` axes of which the first is gridded."""
    batch = coefficients.shape[:-rank]
    rows = jnp.arange(math.prod(batch)).reshape(batch)
    return evaluate(coefficients.reshape(-1, *coefficients.shape[-rank:]), [position], [rows])
