"""Values as JSON with numeric arrays beside it. Reading them back runs nothing that they name."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from gsrjax.spaces import axes, features, finite, intervals, products, rings, tabulated, warps

# The only classes that a file can ask for. Their fields are part of the format.
_PARTS = {
    part.__name__: part
    for part in (
        *(axes.Loop, axes.Segment, warps.CyclicalPower, finite.FiniteSet, features.RatingArc),
        *(rings.Ring, intervals.Interval, products.Product, tabulated.Tabulated),
    )
}


class NotPlain(TypeError):
    """The value holds code, such as a user's own kernel."""


def fields_of(value: Any) -> dict[str, Any]:
    """A dataclass's fields by name, uncopied."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` for `json.dumps`. Its numeric arrays are appended to `arrays`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays) for item in values]

    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | set):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, Mapping):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, jax.Array):
        return {"jax": encode(np.asarray(value), arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.ndarray):
        codes, labels = pd.factorize(value, use_na_sentinel=False)
        return {"labels": each([[str(label) for label in labels], codes])}
    if isinstance(value, pd.Categorical):
        return {"categories": each([value.codes, value.categories.tolist()])}
    if isinstance(value, pd.DataFrame):
        columns = {n: c.array if c.dtype == "category" else c.to_numpy() for n, c in value.items()}
        return {"frame": each([columns, len(value)])}
    if isinstance(value, tabulated.Constant):
        return {"constant": encode(value.values, arrays)}
    if type(value) in _PARTS.values():
        return {"part": each([type(value).__name__, fields_of(value)])}
    raise NotPlain(type(value).__name__)


def decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `encode`, with the arrays under their places as text."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    content = decode(content, arrays)
    readers: dict[str, Any] = {
        "float": float,
        "tuple": tuple,
        "dict": dict,
        "jax": jnp.asarray,
        "array": lambda place: arrays[str(place)],
        "labels": lambda pair: np.array(pair[0], object)[pair[1]],
        "categories": lambda pair: pd.Categorical.from_codes(*pair, ordered=True),
        "frame": lambda pair: pd.DataFrame(pair[0], pd.RangeIndex(pair[1])),
        "constant": tabulated.Constant,
        "part": lambda pair: _part(*pair),
    }
    return readers[kind](content)


def _part(name: str, fields: dict[str, Any]) -> eqx.Module:
    part = object.__new__(_PARTS[name])
    for field in dataclasses.fields(part):
        object.__setattr__(part, field.name, fields[field.name])
    return part
