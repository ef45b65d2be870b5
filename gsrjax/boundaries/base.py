"""What every boundary provides."""

import abc
from typing import ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from gsrjax._parts import AbstractPart
from gsrjax.dynamics.base import AbstractDynamics, PerLane, State
from gsrjax.spaces import AbstractSpace

Gaps = Float[Array, "faces #lanes"]


class AbstractBoundary(AbstractPart):
    """A rule that ends a trial."""

    def check(self, space: AbstractSpace, dynamics: AbstractDynamics) -> None:
        """Raise, naming the parts, if the rule makes no sense with them."""

    @abc.abstractmethod
    def surface(self, space: AbstractSpace) -> AbstractSurface:
        """Where the rule stops a trial, given the alternatives."""


class AbstractSurface(AbstractBoundary):
    """A boundary given by its shape: one or more smooth faces around the start.

    As with dynamics, the methods below see the lanes as the last axis of every parameter.
    """

    steady: ClassVar[bool] = False
    """Whether each face is still, or moves at a constant speed. If so, steps may lengthen."""

    def surface(self, space: AbstractSpace) -> Self:
        return self

    @abc.abstractmethod
    def gaps(self, state: State, time: PerLane) -> Gaps:
        """The distance from `state` to each face at `time`, negative beyond it.

        It must be differentiable in `state`, and right near the face. Far away, a lower bound
        will do.
        """

    def drawn(self, key: PRNGKeyArray, lanes: int) -> Self:
        """The surface of one trial a lane, with whatever varies across trials drawn."""
        return self

    def crowding(self, dim: int) -> float:
        """Roughly how many times sooner noise finds this surface than a single plane as near."""
        return dim

    def resolution(self, dim: int) -> int:
        """How many of the shortest steps a typical trial needs for faces to seem flat."""
        return 64

    def clearance(self, low: State, high: State) -> PerLane:
        """The least gap at time 0 over the box with these two corners."""
        zero = jnp.zeros(1, low.dtype)
        return jnp.minimum(self.gaps(low, zero), self.gaps(high, zero)).min(0)

    def crossed(self, state: State, time: PerLane) -> tuple[Self, Bool[Array, " #lanes"]]:
        """The surface after `state` has reached it, and whether that ends the trial."""
        return self, jnp.ones(1, bool)

    def respond(self, space: AbstractSpace, state: State, time: PerLane) -> Array:
        """The response of a trial that ends here. In `space` and the result, lanes come first."""
        return space.nearest(state.T)

    def reach(self, state: State, velocity: State, time: PerLane) -> PerLane:
        """How long a straight path takes to the surface; infinite if it never arrives.

        Only ballistic dynamics need this.
        """
        raise NotImplementedError
