"""Random walks: steps of one length in random directions."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import lanes_first
from gsrjax.dynamics.base import AbstractWalk, PerLane, State, checked_start
from gsrjax.dynamics.directions import AbstractDirections


class RandomWalk(AbstractWalk):
    """Each piece of evidence moves the state one step (the framework paper's Eq. 13).

    Parameters
    ----------
    directions
        The law of each step's direction.
    step_size
        A step's length (``rho``), in the threshold's units.
    step_time
        Seconds a step; with exponential timing, their mean.
    timing
        ``"fixed"`` or ``"exponential"``.
    start
        The state at time 0, shaped ``(..., dim)``. By default, the origin.
    """

    directions: AbstractDirections
    step_size: Float[Array, "*#batch"]
    step_time: Float[Array, "*#batch"]
    start: Float[Array, "*#batch dim"] | None
    timing: str = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"start": 1}

    def __init__(
        self,
        directions: AbstractDirections,
        step_size: ArrayLike = 1.0,
        step_time: ArrayLike = 0.01,
        timing: str = "fixed",
        start: ArrayLike | None = None,
    ) -> None:
        if not isinstance(directions, AbstractDirections):
            raise TypeError(
                "directions must be a law of directions, such as Categorical or VonMisesFisher; "
                f"got {type(directions).__name__}."
            )
        self.directions, self.timing = directions, timing
        self.step_size = _checks.positive("step_size", step_size)
        self.step_time = _checks.positive("step_time", step_time)
        self.start = checked_start(start, directions.dim)

    @property  # type: ignore[misc]
    def dim(self) -> int:  # type: ignore[override]
        return self.directions.dim

    @property  # type: ignore[misc]
    def sigma(self) -> Array:  # type: ignore[override]
        return self.step_size / jnp.sqrt(self.dim * self.step_time)

    def shocks(self, key: PRNGKeyArray, steps: int, lanes: int) -> Array:
        return jnp.swapaxes(lanes_first(self.directions).draw(key, (steps, lanes)), 1, 2)

    def advance(self, state: State, shock: Array, time: PerLane, dt: PerLane) -> State:
        return state + self.step_size * shock
