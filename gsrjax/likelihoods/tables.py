"""Interpolating a log density from its values on a grid over one face of a space."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy from scipy.interpolate import make_interp_spline

from gsrjax.special import splines
from gsrjax.special.exponential import exp


class Line(NamedTuple):
    """The grid along one axis."""

    nodes: np.ndarray
    """Positions, from 0 to 1."""
    spline: np.ndarray
    """The map from values at the nodes to a fine cubic spline through their interpolant."""
    samples: np.ndarray
    """The map to the interpolant's values at the nodes of a quadrature."""
    weights: np.ndarray
    periodic: bool = False


ENDS = Line(np.arange(2.0), np.eye(2), np.eye(2), np.ones(2))
"""For an axis on which responses are held at one end or the other."""


@cache
def line(periodic: bool, count: int, cells: int = 6) -> Line:
    """A Fourier series through even nodes, or a quintic spline through nodes that are nearly so.

    A polynomial would spread the quadrature's error at unlikely responses over all the others.
    The fine spline has an even number of `cells` for each node.
    """
    fine, index = np.linspace(0, 1, cells * count + 1), np.arange(count)
    if periodic:
        nodes = index / count
        harmonics = np.arange(count // 2 + 1)
        weights = np.where((harmonics == 0) | (2 * harmonics == count), 1, 2) / count
        waves = np.exp(2j * np.pi * fine[:, None] * harmonics) * weights
        values = (waves @ np.exp(-2j * np.pi * harmonics[:, None] * nodes)).real
    else:
        nodes = (1 - np.arcsin(0.9 * np.cos(np.pi * (index + 0.5) / count)) / np.arcsin(0.9)) / 2
        values = make_interp_spline(nodes, np.eye(count), k=5)(fine)
    midpoints = values[1::2]
    weights = np.full(len(midpoints), 1 / len(midpoints))
    return Line(nodes, splines.fit(values), midpoints, weights, periodic)


def points(lines: list[Line]) -> Float[np.ndarray, "points axes"]:
    """The positions of a grid, in the order of its table."""
    grid = np.meshgrid(*(each.nodes for each in lines), indexing="ij")
    return np.stack(grid, -1).reshape(-1, len(lines))


def interpolate(lines: list[Line], table: Array, positions: Sequence[Array]) -> Array:
    """Values at `positions`, from a `table` that has a batch shape behind an axis for each line."""
    positions = [
        p - jnp.floor(p) if each.periodic else p for p, each in zip(positions, lines, strict=True)
    ]
    free = [index for index, each in enumerate(lines) if each is not ENDS]
    if len(free) == 2:
        if table.ndim > 2:
            return _on_surfaces(lines, table, *positions)
        down, across = (jnp.asarray(each.spline, table.dtype) for each in lines)
        return splines.on_surface(down @ table @ across.T, *positions)
    batch = table.shape[len(lines) :]
    rows = [p.astype(int) for index, p in enumerate(positions) if index not in free]
    rows.append(jnp.arange(math.prod(batch)).reshape(batch))
    table = table.reshape(*table.shape[: len(lines)], -1)
    if not free:
        return table[tuple(rows)]
    spline = jnp.tensordot(table, jnp.asarray(lines[free[0]].spline, table.dtype), (free[0], 1))
    return splines.evaluate(spline, [positions[free[0]]], rows)


def _on_surfaces(lines: list[Line], table: Array, *positions: Array) -> Array:
    """For a batch of tables, weighting all their few nodes spares a fine spline for each."""
    pairs = zip(lines, positions, strict=True)
    first, second = (splines.evaluate(each.spline, [position]) for each, position in pairs)
    terms = jnp.einsum("...i,ij...->...j", first, table) * second
    return jnp.asarray(sum(jnp.unstack(terms, axis=-1)))  # XLA is slow to sum a short last axis


def mass(lines: list[Line], table: Array) -> Array:
    """The integral of the interpolant's exponential over a surface's face."""
    (first, across), (second, down) = (
        (jnp.asarray(x, table.dtype) for x in (each.samples, each.weights)) for each in lines
    )
    logs = jnp.einsum("ai,ij...,bj->...ab", first, table, second)
    return exp(jnp.minimum(logs, 40)) @ down @ across
