"""Spaces scaled from a matrix of measured similarities, dissimilarities or confusions."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gsrjax import _checks
from gsrjax.spaces import scaling as scalings
from gsrjax.spaces import tabulated
from gsrjax.spaces.axes import AbstractAxis, Loop, Segment
from gsrjax.spaces.finite import MAX_ALTERNATIVES, FiniteSet, from_vectors
from gsrjax.spaces.manifold import MAX_DIM

KINDS = ("similarity", "dissimilarity", "confusion")


def as_similarity(matrix: Any, kind: str) -> np.ndarray:
    """The symmetric similarities, with 1 on the diagonal, that `from_matrix` scales.

    A triangle that is all 0 or NaN is taken to mirror the other, except in confusions.

    - ``"similarity"``: each pair's two entries are averaged, then divided by the geometric
      mean of the two items' similarities to themselves.
    - ``"dissimilarity"``: each pair's two entries are averaged, less the mean of the two
      items' dissimilarities from themselves. The results are chords, the longest ``sqrt(2)``.
    - ``"confusion"``: rows are stimuli and columns answers, as counts or shares. Similarity is
      ``sqrt(c_ij c_ji / (c_ii c_jj))``, from which any bias toward an answer cancels.
    """
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}.")
    try:
        values = np.array(matrix, float)
    except TypeError, ValueError:
        raise ValueError("The matrix must hold numbers only; make any labels its index.") from None
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ValueError(f"The matrix must be square; got shape {values.shape}.")
    _checks.count("The number of items", len(values), 2, MAX_ALTERNATIVES)
    for half in (values, values.T):  # one triangle may be left blank
        upper = np.triu_indices(len(values), 1)
        if kind != "confusion" and not np.nan_to_num(half[upper]).any():
            half[upper] = half.T[upper]
    _require(np.isfinite(values), "is missing or infinite")
    own, mean = np.diag(values), (values + values.T) / 2
    between = mean[~np.eye(len(values), dtype=bool)].mean()
    if (own.mean() >= between) if kind == "dissimilarity" else (own.mean() <= between):
        raise ValueError(
            f"The diagonal averages {own.mean():g} and the other entries {between:g}, which "
            f"does not fit kind={kind!r}. The diagonal compares each item with itself."
        )
    if kind != "similarity":
        _require(values >= 0, f"is negative, which a {kind} cannot be")
    if kind == "dissimilarity":
        chords = np.maximum(mean - (own + own[:, None]) / 2, 0)
        return 1 - (chords / chords.max()) ** 2
    _require(np.diag(own <= 0) == 0, "must be above 0")
    paired = np.sqrt(values * values.T) if kind == "confusion" else mean
    return np.clip(paired / np.sqrt(own * own[:, None]), -1, 1)


def _require(valid: np.ndarray, fault: str) -> None:
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise ValueError(f"The matrix's entry [{row}, {column}] {fault}.")


def _labels(matrix: Any) -> list[Hashable] | None:
    """A data frame's row labels, once its columns are known to be in the same order."""
    if not hasattr(matrix, "columns") or not hasattr(matrix, "index"):
        return None
    rows, columns = ([str(label) for label in part] for part in (matrix.index, matrix.columns))
    if rows != columns and sorted(rows) == sorted(columns):
        raise ValueError("The matrix's rows and columns list the items in different orders.")
    return matrix.index.tolist() if rows == columns else matrix.columns.tolist()


def from_matrix(
    matrix: Any,
    kind: str,
    dim: int | None = None,
    *,
    positions: Any = None,
    period: float | None = None,
    resolution: float | None = None,
    scaling: str = "classical",
) -> FiniteSet | tabulated.Tabulated:
    """A space scaled from measurements on every pair of items.

    Parameters
    ----------
    matrix
        A square array or data frame. It may be asymmetric: see `as_similarity`.
    kind
        ``"similarity"``, ``"dissimilarity"`` or ``"confusion"``.
    dim
        Dimensions of evidence, up to 16. By default 4, or as many as the matrix has if fewer.
    positions
        Each item's place on a scale, or its ``(x, y)`` on a plane. With them the space is a
        smooth continuum through the items, over the range they span; without, a finite set.
    period
        If given, the positions are angles and the continuum is a ring.
    resolution
        As for `interval`.
    scaling
        ``"classical"`` or ``"stress"``.
    """
    similarity = as_similarity(matrix, kind)
    coordinates = scalings.classical(similarity)
    available = min(MAX_DIM, coordinates.shape[1])
    least = 1 if positions is None else 2 * np.ndim(positions)
    if available < least:
        raise ValueError(f"The matrix has {available} dimensions; this space needs {least}.")
    dim = _checks.count("dim", min(4, available) if dim is None else dim, least, available)
    coordinates = coordinates[:, :dim]
    if scalings.checked(scaling) == "stress":
        coordinates = scalings.stress(similarity, coordinates)
    vectors = scalings.on_sphere(coordinates)
    kept = scalings.kept(vectors, similarity)
    if positions is None:
        if period is not None or resolution is not None:
            raise ValueError("period and resolution describe a continuum, which needs positions.")
        return dataclasses.replace(from_vectors(vectors, _labels(matrix)), kept=kept)
    _labels(matrix)
    axes, places = _axes(np.asarray(positions, float), len(vectors), period, resolution)
    return tabulated.through(axes, places, vectors, kept)


def _axes(
    values: np.ndarray, items: int, period: float | None, resolution: float | None
) -> tuple[Sequence[AbstractAxis], np.ndarray]:
    """The axes that the items span, and their positions on them."""
    if values.shape not in ((items,), (items, 2)) or not np.isfinite(values).all():
        raise ValueError(f"positions must be {items} finite numbers, or as many (x, y) pairs.")
    values = values.reshape(items, -1)
    axes: Sequence[AbstractAxis]
    if period is None:
        axes = [Segment(line.min(), line.max(), resolution) for line in values.T]
        places = (values - values.min(0)) / np.ptp(values, axis=0)
    elif values.shape[1] == 1:
        axes = [Loop(period)]
        places = (values / period).round(12) % 1
    else:
        raise ValueError("A period needs one position for each item, not (x, y) pairs.")
    if len(np.unique(places, axis=0)) < items:
        raise ValueError("Two items have the same position.")
    return axes, places
