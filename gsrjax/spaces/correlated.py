"""The SCDM's accumulators, as directions in a few dimensions of independent noise."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gsrjax import _checks
from gsrjax.spaces.finite import MAX_ALTERNATIVES, AbstractChoices

_MAX_ENTRIES = 2**26  # of all the covariance matrices together, when the width varies


class Accumulators(AbstractChoices):
    """Accumulators whose noise has covariance ``vectors @ vectors.T``. See `accumulators`.

    The vectors are not of length 1. A response is a location, and stands for the accumulator
    nearest to it.
    """

    vectors: Float[Array, "*#batch size dim"]
    lost: Float[Array, "*#batch 1 1"]
    width: Float[Array, "*#batch 1 1"]
    points: tuple[tuple[float, ...], ...] = eqx.field(static=True)
    period: float | None = eqx.field(static=True)
    centred: bool = eqx.field(static=True)

    @property
    def locations(self) -> np.ndarray:
        """Where the accumulators are; on a ring, within half a period of 0."""
        return np.array(self.points).reshape(self.size, *self.response_shape)

    @property
    def variance_lost(self) -> Float[Array, "*batch"]:
        """The share of the noise's variance that lies outside the dimensions kept."""
        return self.lost[..., 0, 0]

    @property
    def response_shape(self) -> tuple[int, ...]:
        return () if len(self.points[0]) == 1 else (2,)

    @property
    def some_response(self) -> np.ndarray:
        return self.locations[0]

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The range of responses on each axis: half a spacing beyond the outer accumulators."""
        if self.period is not None:
            return np.array([-self.period / 2]), np.array([self.period / 2])
        marks = [np.unique(axis) for axis in np.array(self.points).T]
        low, high = np.array([(1.5 * m[0] - m[1] / 2, 1.5 * m[-1] - m[-2] / 2) for m in marks]).T
        return low, high

    @property
    def domain(self) -> str:
        if self.period is not None:
            return "finite"
        return ", then ".join(f"from {a:g} to {b:g}" for a, b in zip(*self.bounds, strict=True))

    def _columns(self, response: Array) -> Array:
        return response if self.response_shape else response[..., None]

    def contains(self, response: Array) -> Bool[Array, "*batch"]:
        if self.period is not None:
            return abs(response) < math.inf
        (low, high), columns = self.bounds, self._columns(response)
        return ((columns >= low) & (columns <= high)).all(-1)

    def index(self, response: Array) -> Int[Array, "*batch"]:
        apart = self._columns(response)[..., None, :] - jnp.asarray(self.points, response.dtype)
        return jnp.argmin(jnp.sum(wrapped(apart, self.period) ** 2, -1), -1)

    def response(self, index: Int[Array, "*batch"]) -> Array:
        return jnp.asarray(self.locations, self.vectors.dtype)[index]

    @property
    def log_volume(self) -> float:
        low, high = self.bounds
        return float(np.log(high - low).sum())

    def uniform(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
        low, high = self.bounds
        draws = low + (high - low) * jax.random.uniform(key, (*shape, len(low)))
        return draws.reshape(shape + self.response_shape)

    def levels(self, name: str, values: ArrayLike) -> Float[Array, "*batch size"]:
        """One value an accumulator, less their mean if the accumulators are centred."""
        array = _checks.finite(name, values)
        if array.shape[-1:] != (self.size,):
            raise ValueError(
                f"{name} must have one entry for each of the {self.size} accumulators on its "
                f"last axis; got shape {array.shape}."
            )
        return array - array.mean(-1, keepdims=True) if self.centred else array

    def split(self, levels: Float[Array, "*batch size"]) -> tuple[Array, Array]:
        """The state whose support is nearest to `levels`, and what it leaves over."""
        # On the host, a new number of dimensions compiles nothing.
        xp: Any = jnp if _checks.is_traced((self, levels)) else np
        vectors, levels = xp.asarray(self.vectors), xp.asarray(levels)
        variances = xp.sum(vectors**2, -2)  # the columns are orthogonal
        # Through a direction with next to no noise, the state would have to be huge.
        used = variances > 1e-5 * variances[..., :1]
        with jax.default_matmul_precision("highest"):
            along = (levels[..., None, :] @ vectors)[..., 0, :]
            state = xp.where(used, along / xp.where(used, variances, 1), 0)
            left = levels - (state[..., None, :] @ xp.swapaxes(vectors, -1, -2))[..., 0, :]
        return jnp.asarray(state), jnp.asarray(left)


def wrapped(values: Any, period: float | None) -> Any:
    """`values` within half a period of 0, if there is a period."""
    return values if period is None else values - period * (values / period).round()


def similarity(apart: Any, width: Any, period: float | None) -> Any:
    """``exp(-apart**2 / width**2)``; on a ring, wrapped, and scaled to 1 at no distance."""
    xp: Any = np if isinstance(width, np.ndarray) and isinstance(apart, np.ndarray) else jnp
    if period is None:
        return xp.exp(-((apart / width) ** 2))

    def images(offset: Any) -> Any:
        scaled = offset / width
        turns = xp.arange(-6, 7, dtype=scaled.dtype).reshape(-1, *(1,) * scaled.ndim)
        return xp.exp(-((scaled + turns * (period / width)) ** 2)).sum(0)

    width = xp.asarray(width)
    return images(wrapped(apart, period)) / images(0.0)


def _covariance(points: np.ndarray, width: Any, period: float | None, centred: bool) -> Any:
    """The kernel, in NumPy or in JAX as `width` is, with the mean taken out if `centred`."""
    apart = np.linalg.norm(points[:, None] - points, axis=-1)
    kernel = similarity(apart, width[..., None, None], period)
    if centred:
        kernel = kernel - kernel.mean(-1, keepdims=True)
        kernel = kernel - kernel.mean(-2, keepdims=True)
    return kernel


def _checked_points(locations: ArrayLike, period: float | None) -> np.ndarray:
    if _checks.is_traced(locations):
        raise TypeError("locations describe the task and cannot be traced; pass a NumPy array.")
    points = np.asarray(locations, float)
    if points.ndim == 0 or points.shape[1:] not in ((), (2,)) or not np.isfinite(points).all():
        raise ValueError(
            f"locations must be finite numbers, or (x, y) pairs; got shape {points.shape}."
        )
    size = _checks.count("The number of accumulators", len(points), 2, MAX_ALTERNATIVES)
    if period is not None and points.ndim == 2:
        raise ValueError("A period needs one angle for each accumulator, not (x, y) pairs.")
    points = wrapped(points.reshape(size, -1), period)
    distance = np.linalg.norm(wrapped(points[:, None] - points, period), axis=-1)
    same = np.argwhere(np.triu(distance <= 1e-6 * (period or distance.max()), 1))
    if len(same):
        hint = "" if period is None else " On a ring, leave out the end that repeats the start."
        raise ValueError(f"Accumulators {same[0, 0]} and {same[0, 1]} have one location.{hint}")
    if np.ptp(points, axis=0).min() == 0:
        raise ValueError("The locations lie along one axis; give them as numbers, not as pairs.")
    return points


def accumulators(
    locations: ArrayLike,
    width: ArrayLike,
    period: float | None = None,
    *,
    centre: bool = True,
    rank: int | None = None,
    tolerance: float = 1e-4,
) -> Accumulators:
    """Accumulators on a line, ring or plane. The parameters are those of `gsrjax.scdm`."""
    period = None if period is None else _checks.constant("period", period, above=0)
    points, widths = _checked_points(locations, period), _checks.positive("width", width)
    most = len(points) - bool(centre)
    rank = None if rank is None else _checks.count("rank", rank, 1, most)
    if not 0 <= _checks.constant("tolerance", tolerance) < 1:
        raise ValueError(f"tolerance must be a share of the variance, below 1; got {tolerance:g}.")
    if widths.size * len(points) ** 2 > _MAX_ENTRIES:
        raise ValueError(
            f"{widths.size} widths for {len(points)} accumulators need too much memory. Give "
            "each distinct width once, and draw many trials for it."
        )
    traced = _checks.is_traced(width)
    xp: Any = jnp if traced else np  # on the host, double precision is always at hand
    exact: Any = widths if traced else np.asarray(width, float)
    span = period or float(np.linalg.norm(np.ptp(points, axis=0)))
    limit = span if period else 30 * span  # beyond this the accumulators all but move as one
    _checks.require(
        "width", exact, f"at most {limit:g}, in the locations' units", lambda w: w <= limit
    )
    covariance = _covariance(points, exact, period, bool(centre))
    still = jax.lax.stop_gradient(covariance) if traced else covariance
    variances, directions = xp.linalg.eigh(still)
    variances, directions = xp.maximum(variances[..., ::-1], 0), directions[..., ::-1]
    if rank is None:
        rank = most if traced else min(_rank(variances, tolerance), most)
    vectors = directions[..., :rank] * xp.sqrt(variances[..., None, :rank])
    if traced:
        vectors = vectors + _root_change(covariance - still, variances, directions)[..., :rank]
    listed = tuple(map(tuple, points.tolist()))
    lost = (variances[..., rank:].sum(-1) / variances.sum(-1))[..., None, None]
    vectors, lost = (jnp.asarray(x, widths.dtype) for x in (vectors, lost))
    return Accumulators(vectors, lost, widths[..., None, None], listed, period, bool(centre))


def _root_change(change: Array, variances: Array, directions: Array) -> Array:
    """How a square root follows a small `change` in its covariance.

    The eigenvectors have no derivative where variances repeat, but the symmetric root has.
    """
    roots = jnp.sqrt(variances + jnp.finfo(change.dtype).eps * variances[..., :1])
    turned = jnp.swapaxes(directions, -1, -2) @ change @ directions
    return directions @ (turned / (roots[..., None] + roots[..., None, :]))


def _rank(variances: np.ndarray, tolerance: float) -> int:
    """The fewest directions that lose at most `tolerance`, and part no two of equal variance."""
    lost = np.cumsum(variances[..., ::-1], -1)[..., ::-1] / variances.sum(-1, keepdims=True)
    needed = np.sum(lost > max(tolerance, 1e-12), -1, keepdims=True)
    least = np.take_along_axis(variances, needed - 1, -1)
    return int(np.sum(variances >= least * (1 - 1e-4), -1).max())
