"""Similarity kernels, and the GSR paper's conversions between similarity, angle and chord.

A kernel is ``"gaussian"``, ``"exponential"``, or any function that turns an array of
``distance / width`` into similarities and gives 1 at 0.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from gsrjax import _checks

Kernel = str | Callable[[Any], Any]

_NAMED_POWERS = {"gaussian": 2, "exponential": 1}


def on_host(kernel: Kernel, scaled: np.ndarray) -> np.ndarray:
    """The kernel at ``distance / width``, as NumPy values even while JAX is tracing."""
    if isinstance(kernel, str):
        return np.exp(-(np.abs(scaled) ** _NAMED_POWERS[kernel]))
    with jax.ensure_compile_time_eval():
        return np.asarray(kernel(np.abs(scaled)), float)


def checked(kernel: Kernel) -> Kernel:
    """Return `kernel`, or raise if it cannot be one."""
    if not callable(kernel):
        if kernel not in _NAMED_POWERS:
            raise ValueError(f"kernel must be 'gaussian', 'exponential' or a function: {kernel!r}.")
        return kernel
    values = on_host(kernel, np.linspace(0, 10, 101))
    if values.shape != (101,) or not np.isclose(values[0], 1) or not np.all(abs(values) <= 1.0001):
        raise ValueError(
            "A kernel must turn an array of distance / width into similarities of the same "
            "shape: 1 at distance 0, and between -1 and 1 elsewhere."
        )
    if values.min() > 0.99:
        raise ValueError("A kernel must fall with distance, or no response differs from another.")
    return kernel


def similarity(distance: ArrayLike, width: ArrayLike, kernel: Kernel = "gaussian") -> Array:
    """The similarity of two responses `distance` apart (Eq. 5)."""
    scaled = jnp.abs(_checks.floats("distance", distance)) / _checks.positive("width", width)
    kernel = checked(kernel)
    if isinstance(kernel, str):
        return jnp.exp(-(scaled ** _NAMED_POWERS[kernel]))
    return jnp.asarray(kernel(scaled))


def _cosine(similarity: ArrayLike) -> Array:
    values = _checks.floats("similarity", similarity)
    _checks.require("similarity", values, "between -1 and 1", lambda s: abs(s) <= 1 + 1e-6)
    return jnp.clip(values, -1, 1)


def to_angle(similarity: ArrayLike) -> Array:
    """The angle in radians between two unit vectors whose cosine is `similarity` (Eq. 8)."""
    return jnp.arccos(_cosine(similarity))


def to_chord(similarity: ArrayLike) -> Array:
    """The distance between two unit vectors whose cosine is `similarity` (Eq. 9)."""
    return jnp.sqrt(2 - 2 * _cosine(similarity))


def from_angle(angle: ArrayLike) -> Array:
    """The inverse of `to_angle` (Eq. 7)."""
    return jnp.cos(_checks.floats("angle", angle))


def from_chord(chord: ArrayLike) -> Array:
    """The inverse of `to_chord`."""
    return 1 - _checks.floats("chord", chord) ** 2 / 2
