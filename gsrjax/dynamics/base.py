"""What every kind of dynamics provides."""

import abc
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import AbstractPart
from gsrjax.special import noise

State = Float[Array, "dim #lanes"]
PerLane = Float[Array, " #lanes"]
TIMINGS = ("fixed", "exponential")


class AbstractDynamics(AbstractPart):
    """How the state of evidence moves.

    The simulator runs many trials side by side, in lanes. It calls the methods below on a copy
    of the part in which every parameter has the lanes as its *last* axis, of length 1 if the
    trials share it. A state is shaped ``(dim, lanes)``.
    """

    dim: eqx.AbstractVar[int]
    """The number of dimensions of the state."""
    start: eqx.AbstractVar[Float[Array, "*#batch dim"] | None]
    """Where trials begin; `None` is the origin."""

    def drawn(self, key: PRNGKeyArray, lanes: int) -> Self:
        """The dynamics of one trial a lane, with whatever varies across trials drawn."""
        return self

    def start_box(self) -> tuple[State, State] | None:
        """The lowest and highest corner of the box that holds all starts, if not the origin."""
        return None if self.start is None else (self.start, self.start)

    def start_radius(self) -> PerLane | float:
        """How far outside that box a start may lie."""
        return 0.0


class AbstractProcess(AbstractDynamics):
    """Dynamics that are simulated in steps: an `AbstractDiffusion` or an `AbstractWalk`."""

    sigma: eqx.AbstractVar[Float[Array, "*#batch"]]
    """Noise per root second, the same in every direction. For a walk, a rough value serves."""

    def shocks(self, key: PRNGKeyArray, steps: int, lanes: int) -> Any:
        """The random part of several steps: arrays with `steps` first and `lanes` last."""
        return noise.normal(key, (steps, self.dim, lanes))

    @abc.abstractmethod
    def advance(self, state: State, shock: Any, time: PerLane, dt: PerLane) -> State:
        """The state `dt` seconds after `time`, given one step's entry of `shocks`."""


class AbstractDiffusion(AbstractProcess):
    """Motion in continuous time, which may touch a boundary between two steps."""

    steady: ClassVar[bool] = False
    """Whether `advance` is exact for any `dt`. If so, steps lengthen far from the boundary."""

    @abc.abstractmethod
    def velocity(self, state: State, time: PerLane) -> State:
        """The mean change per second."""

    def advance(self, state: State, shock: Array, time: PerLane, dt: PerLane) -> State:
        return state + self.velocity(state, time) * dt + self.sigma * jnp.sqrt(dt) * shock


class AbstractWalk(AbstractProcess):
    """Motion in whole steps. The boundary is checked after each, and never between."""

    step_time: eqx.AbstractVar[Float[Array, "*#batch"]]
    timing: eqx.AbstractVar[str]
    """``"fixed"``, or ``"exponential"`` for step times that have `step_time` as their mean."""

    def __check_init__(self) -> None:
        if self.timing not in TIMINGS:
            raise ValueError(f"timing must be 'fixed' or 'exponential'; got {self.timing!r}.")


class AbstractVariant(AbstractProcess):
    """A variation on another `diffusion`, which lends its dimensions, start and noise."""

    diffusion: eqx.AbstractVar[AbstractDiffusion]

    @property  # type: ignore[misc]
    def dim(self) -> int:  # type: ignore[override]
        return self.diffusion.dim

    @property  # type: ignore[misc]
    def start(self) -> Array | None:  # type: ignore[override]
        return self.diffusion.start

    @property  # type: ignore[misc]
    def sigma(self) -> Array:  # type: ignore[override]
        return self.diffusion.sigma

    def start_box(self) -> tuple[State, State] | None:
        return self.diffusion.start_box()

    def start_radius(self) -> PerLane | float:
        return self.diffusion.start_radius()


def checked_drift(drift: ArrayLike) -> Float[Array, "*batch dim"]:
    """`drift` as an array of vectors."""
    array = _checks.finite("drift", drift)
    if array.ndim == 0:
        raise ValueError(
            "drift must be a vector, with one entry for each dimension; got one number. "
            "Multiply a strength by a direction, such as `2.0 * space.embed(target)`."
        )
    return array


def checked_start(start: ArrayLike | None, dim: int) -> Float[Array, "*batch dim"] | None:
    """`start` as an array of points, or `None` for the origin."""
    if start is None:
        return None
    array = _checks.finite("start", start)
    if array.shape[-1:] != (dim,):
        raise ValueError(
            f"start must be a point, with {dim} entries on its last axis; got shape {array.shape}."
        )
    return array


def checked_shares(name: str, shares: ArrayLike, count: int) -> Float[Array, "*batch count"]:
    """`count` probabilities that sum to 1, along the last axis."""
    array = _checks.probability(name, shares)
    if array.shape[-1:] != (count,):
        raise ValueError(f"{name} must end in an axis of {count}; got shape {array.shape}.")
    _checks.require(f"The sum of {name}", array.sum(-1), "1", lambda total: abs(total - 1) < 1e-5)
    return array
