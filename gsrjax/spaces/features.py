"""Alternatives built from their features (the framework paper's Sections 5.1 and 5.2)."""

import abc
import math
from collections.abc import Hashable, Sequence

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.spaces.axes import Segment
from gsrjax.spaces.finite import FiniteSet, from_vectors
from gsrjax.spaces.manifold import AbstractManifold, Position


class AbstractFeature(eqx.Module):
    """One attribute of the alternatives, which has dimensions of its own."""

    @abc.abstractmethod
    def shares(self, name: str, values: Float[Array, "*batch size"]) -> Array:
        """Each alternative's place in the feature's range, from 0 to 1."""

    @abc.abstractmethod
    def coordinates(self, share: Float[Array, "*batch"]) -> Float[Array, "*batch own"]:
        """The vector that stands for a place in the range."""


class Binary(AbstractFeature):
    """A feature that is present (1) or absent (0): one dimension, at +1 or -1."""

    def shares(self, name: str, values: Array) -> Array:
        return _checks.require(name, values, "0 or 1", lambda x: (x == 0) | (x == 1))

    def coordinates(self, share: Array) -> Array:
        return (2 * share - 1)[..., None]


def _checked_arc(arc: ArrayLike) -> Array:
    angle = _checks.positive("arc", arc)
    return _checks.require("arc", angle, "in radians, and below 2 pi", lambda x: x < 2 * math.pi)


def _on_arc(angle: Array) -> Array:
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1)


class Graded(AbstractFeature):
    """A feature with a range of values, laid along an arc in two dimensions (Eq. 14).

    Parameters
    ----------
    low, high
        The anchors at the arc's ends. If both are left out, they are the least and greatest
        value in each choice set, so that a new alternative can move the others.
    arc
        The angle between the anchors in radians: one number, which may be fitted.
    """

    arc: Float[Array, ""]
    anchors: tuple[float, float] | None = eqx.field(static=True)

    def __init__(
        self, low: float | None = None, high: float | None = None, arc: ArrayLike = math.pi / 2
    ) -> None:
        self.arc = _checked_arc(arc)
        if self.arc.ndim:
            raise ValueError(f"arc must be one number; got shape {self.arc.shape}.")
        if low is None and high is None:
            self.anchors = None
        else:
            least = _checks.constant("low", low)
            self.anchors = least, _checks.constant("high", high, above=least)

    def shares(self, name: str, values: Array) -> Array:
        if self.anchors is None:
            least, span = values.min(-1, keepdims=True), jnp.ptp(values, -1, keepdims=True)
            return jnp.where(span > 0, (values - least) / jnp.where(span > 0, span, 1), 0.5)
        scale = Segment(*self.anchors)
        return scale.position(_checks.require(name, values, scale.domain, scale.contains))[0]

    def coordinates(self, share: Array) -> Array:
        return _on_arc(self.arc * share)


def _checked_features(features: Sequence[AbstractFeature]) -> int:
    listed = isinstance(features, Sequence) and len(features) > 0
    if not listed or not all(isinstance(feature, AbstractFeature) for feature in features):
        raise TypeError("features must be a list of `Graded(...)` and `Binary()`.")
    return len(features)


def from_features(
    values: ArrayLike, features: Sequence[AbstractFeature], labels: Sequence[Hashable] | None = None
) -> FiniteSet:
    """Alternatives whose vectors join the coordinates of their features (Eq. 15).

    Parameters
    ----------
    values
        Shaped ``(..., alternatives, features)``. Leading axes run over trials.
    features
        A `Graded` or a `Binary` for each column of `values`.
    """
    count, table = _checked_features(features), _checks.finite("values", values)
    if table.ndim < 2 or table.shape[-1] != count:
        raise ValueError(
            f"values must have a row for each alternative and {count} columns, one for each "
            f"feature; got shape {table.shape}."
        )
    blocks = [
        feature.coordinates(feature.shares(f"Feature {column}", table[..., column]))
        for column, feature in enumerate(features)
    ]
    return from_vectors(jnp.concatenate(blocks, -1), labels)


def ideals(
    features: Sequence[AbstractFeature], preferred: ArrayLike = 1.0
) -> Float[Array, "features dim"]:
    """The direction in which attention to each feature moves the state (Section 5.2).

    `preferred` is each feature's most liked place in its range: 1 for the top, or presence,
    and 0 for the bottom, or absence.
    """
    count, places = _checked_features(features), _checks.probability("preferred", preferred)
    if places.shape not in ((), (count,)):
        raise ValueError(f"preferred must be one number, or {count}; got shape {places.shape}.")
    places = jnp.broadcast_to(places, (count,))
    return block_diag(*(feature.coordinates(places[i]) for i, feature in enumerate(features)))


class RatingArc(AbstractManifold):
    """A continuous scale laid along an arc of the unit circle. See `rating_arc`."""

    axes: tuple[Segment]
    arc: Float[Array, "*#batch"]
    dim: int = eqx.field(static=True, default=2)

    @property
    def cycles(self) -> tuple[float]:
        return (1.0,)

    def coordinates(self, position: Position) -> Float[Array, "*batch 2"]:
        return _on_arc(self.arc * position[..., 0])

    def similarity_kept(self) -> float:
        return 1.0


def rating_arc(
    low: float, high: float, arc: ArrayLike = math.pi / 2, resolution: float | None = None
) -> RatingArc:
    """Ratings from `low` to `high`, at angles from 0 to `arc` radians (Eq. 14).

    `resolution` is as for `interval`. For a scale with a few marks, use
    ``from_features(marks[:, None], [Graded(low, high, arc)])``.
    """
    return RatingArc((Segment(low, high, resolution),), _checked_arc(arc))
