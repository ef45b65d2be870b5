"""The multihypothesis sequential probability ratio test."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.boundaries.base import AbstractSurface, Gaps
from gsrjax.boundaries.planes import Planes, plane_crowding, project
from gsrjax.boundaries.rules import AbstractRule, checked_scale
from gsrjax.dynamics import Ballistic
from gsrjax.dynamics.base import AbstractDynamics, PerLane, State
from gsrjax.spaces import AbstractSpace, FiniteSet


class Posterior(AbstractRule):
    """Choose the first alternative whose posterior probability reaches its threshold.

    The posterior is ``softmax(gain * support)``. If the drift is ``strength`` times the vector
    of the right alternative, all are equally likely to be right, and `gain` is
    ``strength / sigma**2``, then `threshold` is the accuracy of every response.

    Parameters
    ----------
    threshold
        A probability above chance and below 1.
    gain
        Log likelihood per unit of support.
    scale
        A factor on the threshold for each alternative, shaped ``(..., alternatives)``.
    """

    threshold: Float[Array, "*#batch"]
    gain: Float[Array, "*#batch"]
    scale: Float[Array, "*#batch size"] | None
    ranks: ClassVar[dict[str, int]] = {"scale": 1}
    spaces: ClassVar[tuple[type[FiniteSet]]] = (FiniteSet,)

    def __init__(
        self, threshold: ArrayLike, gain: ArrayLike, scale: ArrayLike | None = None
    ) -> None:
        self.threshold, self.scale = _checks.positive("threshold", threshold), checked_scale(scale)
        self.gain = _checks.positive("gain", gain)

    def check(self, space: AbstractSpace, dynamics: AbstractDynamics) -> None:
        super().check(space, dynamics)
        assert isinstance(space, FiniteSet)
        _checks.require(
            "Under the posterior rule, threshold",
            self.threshold if self.scale is None else self.thresholds,
            f"a probability above chance (1/{space.size}) and below 1",
            lambda level: (level * space.size > 1 + 1e-6) & (level < 1),
        )
        if isinstance(dynamics, Ballistic):
            raise TypeError(
                f"The boundary Posterior weighs noisy evidence, and {type(dynamics).__name__} "
                "dynamics have none within a trial. Use Absolute or Relative."
            )

    def surface(self, space: AbstractSpace) -> AbstractSurface:
        assert isinstance(space, FiniteSet)
        rows, levels = self.gain[..., None, None] * space.vectors, logit(self.thresholds)
        if space.size == 2:  # the log odds are then linear in the state
            return Planes(rows - rows[..., ::-1, :], levels)
        return _LogOdds(rows, levels)


class _LogOdds(AbstractSurface):
    """Face `j` is where the log odds of `j`, under ``softmax(rows @ state)``, reach its level."""

    rows: Float[Array, "*#batch size dim"]
    levels: Float[Array, "*#batch #size"]
    ranks: ClassVar[dict[str, int]] = {"rows": 2, "levels": 1}
    steady: ClassVar[bool] = True

    def _against(self, logits: Array) -> tuple[Array, Array, Array]:
        """The logits' log total and shares, and each row's distance from the weighted mean row."""
        total = jax.nn.logsumexp(logits, 0)
        shares = jnp.exp(logits - total)
        mean = project(jnp.swapaxes(self.rows, 0, 1), shares)
        squared = jnp.sum(self.rows**2, 1) - 2 * project(self.rows, mean) + jnp.sum(mean**2, 0)
        return total, shares, jnp.sqrt(jnp.maximum(squared, 1e-20))

    def gaps(self, state: State, time: PerLane) -> Gaps:
        logits = project(self.rows, state)
        total, shares, apart = self._against(logits)
        # For a clear leader ``1 - share`` would cancel, so its rivals are summed by themselves.
        leads = shares > 0.6
        rivals, _, ahead = self._against(jnp.where(leads, -jnp.inf, logits))
        rest = jnp.where(leads, 1, 1 - shares)
        odds = logits - jnp.where(leads, rivals, total + jnp.log(rest))
        return (self.levels - odds) / jax.lax.stop_gradient(jnp.where(leads, ahead, apart / rest))

    def crowding(self, dim: int) -> float:
        return plane_crowding(len(self.rows), dim)

    def respond(self, space: AbstractSpace, state: State, time: PerLane) -> Array:
        return jnp.argmin(self.gaps(state, time), 0)
