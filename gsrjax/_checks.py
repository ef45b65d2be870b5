"""Checks on parameter values, made before tracing so that errors can name the parameter."""

import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

_DOMAINS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "finite": np.isfinite,
    "positive and finite": lambda x: np.isfinite(x) & (x > 0),
    "zero or more, and finite": lambda x: np.isfinite(x) & (x >= 0),
    "between 0 and 1": lambda x: (x >= 0) & (x <= 1),
}


def is_traced(value: Any) -> bool:
    """Whether any part of `value` is being traced, and so has no number to check."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def floats(name: str, value: Any) -> Array:
    """Turn numbers, lists, arrays or table columns into a floating-point JAX array."""
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a number or an array of numbers: {error}") from None
    # Multiplying keeps the result weakly typed, so integers never raise the precision.
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array * 1.0


def host_view(value: Any) -> np.ndarray | None:
    """A concrete floating-point array as NumPy's, in the precision JAX gives it; else `None`."""
    if isinstance(value, jax.core.Tracer) or not isinstance(value, np.ndarray | jax.Array):
        return None
    if isinstance(value, np.ma.MaskedArray) or value.dtype not in (np.float32, np.float64):
        return None
    return np.asarray(value, jax.dtypes.canonicalize_dtype(value.dtype))


def require[T](name: str, value: T, domain: str, test: Callable[..., Any]) -> T:
    """Return `value`, or raise if it is concrete and fails `test` anywhere."""
    if not is_traced(value):
        concrete = np.asarray(value)
        bad = ~test(concrete)
        if bad.any():
            index = np.argwhere(bad)[0].tolist()
            where = f" at index {index}" if index else ""
            raise ValueError(f"{name} must be {domain}; got {concrete[tuple(index)]}{where}.")
    return value


def _within(domain: str) -> Callable[[str, Any], Array]:
    def check(name: str, value: Any) -> Array:
        if isinstance(value, numbers.Real):  # inside `jit` too, a plain number can be checked
            require(name, np.float64(value), domain, _DOMAINS[domain])
            return jnp.asarray(value if isinstance(value, np.floating) else float(value))
        return require(name, floats(name, value), domain, _DOMAINS[domain])

    return check


finite = _within("finite")
positive = _within("positive and finite")
non_negative = _within("zero or more, and finite")
probability = _within("between 0 and 1")


def times(rt: Any) -> Array:
    """Response times, which may be infinite but not NaN."""
    return require("rt", floats("rt", rt), "a number", lambda x: x == x)


def key(value: Any) -> None:
    if not isinstance(value, jax.Array):
        raise TypeError(f"key must be a JAX key, such as jax.random.key(0); got {value!r}.")


def optional(name: str, value: Any) -> Array | None:
    """A spread that is `None` when it is a plain 0, so that it costs nothing."""
    if value is None or (isinstance(value, numbers.Real) and value == 0):
        return None
    return non_negative(name, value)


def constant(name: str, value: Any, *, above: float = -np.inf) -> float:
    """One number that describes the task, such as a period, and is never fitted."""
    try:
        number = float(value)
    except TypeError, ValueError:
        raise TypeError(f"{name} must be one fixed number; got {value!r}.") from None
    if not above < number < np.inf:
        limit = f" and above {above:g}" if np.isfinite(above) else ""
        raise ValueError(f"{name} must be finite{limit}; got {number:g}.")
    return number


def count(name: str, value: Any, low: int, high: int) -> int:
    """A whole number from `low` to `high`."""
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}; got {value!r}.")
    return int(value)


def broadcast_shapes(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The common batch shape, with an error that lists each argument's own."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"These batch shapes do not broadcast over trials: {listed}.") from None


def in_one_precision(tree: Any) -> Any:
    """Cast every floating-point leaf to the precision that the leaves promote to."""

    def is_float(leaf: Any) -> bool:
        return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating)

    dtype = jnp.result_type(float, *filter(is_float, jax.tree.leaves(tree)))
    return jax.tree.map(lambda leaf: leaf.astype(dtype) if is_float(leaf) else leaf, tree)
