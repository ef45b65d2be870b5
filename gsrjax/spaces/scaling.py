"""Multidimensional scaling on the host: from similarities to unit vectors."""

import numpy as np
lazy from sklearn.manifold import smacof

METHODS = ("classical", "stress")


def checked(method: str) -> str:
    """Return `method`, or raise if it is not a way of scaling."""
    if method not in METHODS:
        raise ValueError(f"scaling must be 'classical' or 'stress'; got {method!r}.")
    return method


def classical(similarity: np.ndarray) -> np.ndarray:
    """Coordinates along every direction of positive variance, largest first."""
    centred = similarity - similarity.mean(0)
    variances, directions = np.linalg.eigh(centred - centred.mean(1, keepdims=True))
    kept = np.flatnonzero(variances > 1e-12 * max(variances[-1], 1))[::-1]
    coordinates = directions[:, kept] * np.sqrt(variances[kept])
    # An eigenvector's sign is arbitrary. Fix it by the first item that is clearly off zero.
    clear = np.argmax(np.abs(coordinates) > 0.3 * np.abs(coordinates).max(0, initial=0), 0)
    return coordinates * np.sign(coordinates[clear, np.arange(len(kept))])


def stress(similarity: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Coordinates that minimise Kruskal's non-metric stress against the chords, from `start`."""
    # Rounding makes equal distances tie exactly, which keeps a symmetric space symmetric.
    chords = np.sqrt(np.maximum(2 - 2 * similarity, 0)).round(12)
    coordinates, _ = smacof(
        (chords + chords.T) / 2, metric=False, n_components=start.shape[1], init=start, n_init=1
    )
    return coordinates - coordinates.mean(0)


def on_sphere(coordinates: np.ndarray) -> np.ndarray:
    """The coordinates scaled to unit length."""
    lengths = np.linalg.norm(coordinates, axis=-1, keepdims=True)
    if lengths.min() < 1e-6 * lengths.max():
        raise ValueError(
            f"In {coordinates.shape[-1]} dimensions, item {int(lengths.argmin())} lies at the "
            "centre and has no direction. Use more dimensions."
        )
    return coordinates / lengths


def kept(vectors: np.ndarray, similarity: np.ndarray) -> float:
    """The squared correlation, over pairs, between the vectors' cosines and `similarity`."""
    pairs = np.triu_indices(len(vectors), 1)
    cosines, targets = (vectors @ vectors.T)[pairs], similarity[pairs]
    if np.ptp(targets) < 1e-12 or np.ptp(cosines) < 1e-6:
        return float(np.ptp(targets) < 1e-12 and np.ptp(cosines) < 1e-6)
    return float(np.corrcoef(cosines, targets)[0, 1] ** 2)
