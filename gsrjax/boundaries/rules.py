"""The framework paper's absolute and relative stopping rules, whose boundaries are flat."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.boundaries.base import AbstractBoundary
from gsrjax.boundaries.planes import Planes
from gsrjax.dynamics import AbstractDynamics, Categorical, RandomWalk
from gsrjax.spaces import AbstractSpace, FiniteSet, Orders
from gsrjax.spaces.finite import AbstractAlternatives, AbstractChoices

MAX_LATTICE_THRESHOLD = 12


class AbstractRule(AbstractBoundary):
    """A rule with a threshold for each of finitely many alternatives: ``threshold * scale``."""

    threshold: eqx.AbstractVar[Float[Array, "*#batch"]]
    scale: eqx.AbstractVar[Float[Array, "*#batch size"] | None]
    spaces: ClassVar[tuple[type[AbstractAlternatives], ...]] = (AbstractChoices,)  # type: ignore[type-abstract]

    @property
    def thresholds(self) -> Float[Array, "*#batch #size"]:
        """Each alternative's own threshold."""
        shared = self.threshold[..., None]
        return shared if self.scale is None else shared * self.scale

    def check(self, space: AbstractSpace, dynamics: AbstractDynamics) -> None:
        if not isinstance(space, self.spaces):
            other = "Absolute" if isinstance(space, AbstractChoices) else "Sphere, or a finite set"
            remedy = f"Use {'AcceptReject' if isinstance(space, Orders) else other}."
            raise TypeError(
                f"The boundary {type(self).__name__} does not fit the space "
                f"{type(space).__name__}. {remedy}"
            )
        for name in self.ranks:
            values = getattr(self, name)
            if values is not None and values.shape[-1:] != (space.size,):
                raise ValueError(
                    f"The threshold's {name} must have one entry for each of the {space.size} "
                    f"alternatives on its last axis; got shape {values.shape}."
                )


def checked_scale(scale: ArrayLike | None) -> Array | None:
    """`scale` as an array of positive factors, if it is given."""
    if scale is None:
        return None
    factors = _checks.positive("The threshold's scale", scale)
    if factors.ndim == 0:
        raise ValueError("The threshold's scale must have one entry for each alternative.")
    return factors


class Absolute(AbstractRule):
    """Choose the first alternative whose support reaches its threshold (Eq. 10).

    Parameters
    ----------
    threshold
        One number a trial.
    scale
        A factor on the threshold for each alternative, shaped ``(..., alternatives)``.
    offset, slope
        Support that does not come from the state: ``offset + slope * time`` for each
        alternative. A slope is the same as a threshold that falls linearly.
    """

    threshold: Float[Array, "*#batch"]
    scale: Float[Array, "*#batch size"] | None
    offset: Float[Array, "*#batch size"] | None
    slope: Float[Array, "*#batch size"] | None
    ranks: ClassVar[dict[str, int]] = {"scale": 1, "offset": 1, "slope": 1}

    def __init__(
        self,
        threshold: ArrayLike,
        scale: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        slope: ArrayLike | None = None,
    ) -> None:
        self.threshold, self.scale = _checks.positive("threshold", threshold), checked_scale(scale)
        self.offset = None if offset is None else jnp.atleast_1d(_checks.finite("offset", offset))
        self.slope = None if slope is None else jnp.atleast_1d(_checks.finite("slope", slope))

    def check(self, space: AbstractSpace, dynamics: AbstractDynamics) -> None:
        super().check(space, dynamics)
        if self.offset is not None:
            _checks.positive("Each threshold, less the support at the start,", self._heights())

    def _heights(self) -> Array:
        return self.thresholds if self.offset is None else self.thresholds - self.offset

    def surface(self, space: AbstractSpace) -> Planes:
        assert isinstance(space, AbstractChoices)
        return Planes(space.vectors, self._heights(), self.slope)


class Relative(AbstractRule):
    """Choose the first alternative whose support exceeds the others' by its threshold.

    Parameters
    ----------
    threshold, scale
        As for `Absolute`.
    subtract
        ``"mean"`` takes away the mean support of all alternatives, as the paper's text and
        worked example do. ``"sum"`` takes away the rivals' summed support, as its Eq. 11 does.
    """

    threshold: Float[Array, "*#batch"]
    scale: Float[Array, "*#batch size"] | None
    subtract: str = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"scale": 1}

    def __init__(
        self, threshold: ArrayLike, scale: ArrayLike | None = None, subtract: str = "mean"
    ) -> None:
        if subtract not in ("mean", "sum"):
            raise ValueError(f"subtract must be 'mean' or 'sum'; got {subtract!r}.")
        self.threshold, self.scale = _checks.positive("threshold", threshold), checked_scale(scale)
        self.subtract = subtract

    def surface(self, space: AbstractSpace) -> Planes:
        assert isinstance(space, AbstractChoices)
        total = space.vectors.sum(-2, keepdims=True)
        others = total / space.size if self.subtract == "mean" else total - space.vectors
        return Planes(space.vectors - others, self.thresholds)


class Lattice(AbstractBoundary):
    """The absolute rule for a walk on the three-way lattice, at a fixed number of `steps`.

    Fixing it fixes the walk's states, so that the model has an exact likelihood.
    """

    steps: float = eqx.field(static=True)

    def __init__(self, steps: float) -> None:
        self.steps = _checks.constant("The lattice's threshold", steps, above=0)
        if self.steps > MAX_LATTICE_THRESHOLD or 2 * self.steps % 1:
            raise ValueError(
                f"The lattice's threshold must be a multiple of 0.5 steps, up to "
                f"{MAX_LATTICE_THRESHOLD}; got {self.steps:g}. Absolute has no such limit."
            )

    def check(self, space: AbstractSpace, dynamics: AbstractDynamics) -> None:
        def is_triangle(space: AbstractSpace) -> bool:
            return isinstance(space, FiniteSet) and (space.layout, space.size) == ("simplex", 3)

        if not (
            is_triangle(space)
            and isinstance(dynamics, RandomWalk)
            and dynamics.start is None
            and isinstance(dynamics.directions, Categorical)
            and is_triangle(dynamics.directions.directions)
        ):
            raise TypeError(
                "The boundary Lattice needs the space simplex(3), and a RandomWalk from the "
                "origin with Categorical steps toward its alternatives; see `gsrjax.lattice`."
            )
        _checks.require("On the lattice, step_size", dynamics.step_size, "1", lambda x: x == 1)
        assert isinstance(space, FiniteSet)
        apart = abs(space.vectors - dynamics.directions.directions.vectors).max()
        _checks.require("The steps' distance from the alternatives", apart, "0", lambda x: x < 1e-6)

    def surface(self, space: AbstractSpace) -> Planes:
        assert isinstance(space, FiniteSet)
        return Planes(space.vectors, jnp.full(3, self.steps, space.vectors.dtype))
