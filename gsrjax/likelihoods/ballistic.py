"""The linear ballistic accumulator, with rates that are normal and not truncated.

A racer has finished by a time if its rate is over its gap divided by that time. In normal scores
that rate is uniform between `near` and `far`, which belong to the highest start and the lowest.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax.boundaries import Absolute, AbstractBoundary, Planes
from gsrjax.dynamics import AbstractDynamics, Ballistic
from gsrjax.likelihoods.independent import AbstractIndependent
from gsrjax.spaces import AbstractSpace, FiniteSet
from gsrjax.special import normal_tail, quadrature
from gsrjax.special.logspace import log
from gsrjax.special.normal_tail import PEAK

_DEPTH = 36  # a window ends where the log density has fallen by this much
_LEAST_SD = 1e-6  # as a share of the rate; it stands for 0, where the formulas have only a limit


def applies(space: AbstractSpace, dynamics: AbstractDynamics, boundary: AbstractBoundary) -> bool:
    """Whether each alternative has a coordinate of its own, so that the racers are independent."""
    return (
        isinstance(dynamics, Ballistic)
        and isinstance(boundary, Absolute)
        and isinstance(space, FiniteSet)
        and (space.layout, space.size) == ("orthogonal", space.dim)
    )


def _tail(score: Array) -> tuple[Array, Array]:
    """`normal_tail.excess` beyond the score's size, and that tail over ``exp(-score**2 / 2)``."""
    size = jnp.where(score < 0, -score, score)
    excess = normal_tail.excess(size)
    return excess, PEAK / (size + excess)


def _narrow_means(middle: Array, half: Array) -> tuple[Array, Array, Array]:
    """Means over the scores within `half` of `middle`, by series, over the density at `middle`.

    They are of the density, of that times the distance from `middle`, and of the distribution
    function less its value at `middle`.
    """
    h, m = half**2, (half * middle) ** 2
    third, fifth = m - 3 * h, m * (m - 10 * h) + 15 * h**2
    fourth, sixth = m * (m - 6 * h) + 3 * h**2, m * (m * (m - 15 * h) + 45 * h**2) - 15 * h**3
    return (
        1 + (m - h) / 6 + fourth / 120 + sixth / 5040,
        -h * middle * (1 / 3 + third / 30 + fifth / 840),
        -h * middle * (1 / 6 + third / 120 + fifth / 5040),
    )


class BallisticLikelihood(AbstractIndependent):
    """Straight paths toward faces at right angles."""

    gaps: Float[Array, "*#batch racers"]
    """From the lowest start."""
    ranges: Float[Array, "*#batch #racers"]
    rates: Float[Array, "*#batch racers"]
    spreads: Float[Array, "*#batch #racers"]
    node_count: ClassVar[int] = 96

    def __init__(self, dynamics: Ballistic, planes: Planes) -> None:
        gaps = planes.distances - dynamics.start
        valid = dynamics.start_range < gaps  # only traced code lets a start past it through
        self.gaps = jnp.where(valid, gaps, jnp.nan)
        self.ranges, self.spreads = dynamics.start_range, dynamics.drift_sd
        self.rates = dynamics.drift + (0 if planes.speeds is None else planes.speeds)

    @property
    def name(self) -> str:
        return "ballistic"

    @property
    def _sd(self) -> Array:
        return jnp.maximum(self.spreads, _LEAST_SD * (jnp.abs(self.rates) + self.gaps))

    def log_racer(self, time: Array, won: Array) -> Array:
        sd, pace = self._sd, 1 / time
        width = self.ranges / sd * pace
        middle_rate = (self.gaps - self.ranges / 2) * pace
        middle = (middle_rate - self.rates) * (1 / sd)
        # Differences across a narrow span of scores would cancel, so a series takes it.
        limit = 0.12 if time.dtype == jnp.float64 else 0.8
        narrow = width * (1 + jnp.abs(middle)) < limit
        half = jnp.where(narrow, 0, width / 2)
        near, far = middle - half, middle + half
        (near_excess, near_tail), (far_excess, far_tail) = _tail(near), _tail(far)
        # Everything is in units of exp(-scale**2 / 2), so that no tail underflows.
        scale = jnp.where(far < 0, far, jnp.where(won & (near >= 0), near, 0))
        near_height = jnp.exp((scale - near) * (scale + near) / 2)
        far_height = jnp.exp((scale - far) * (scale + far) / 2)
        near_tail, far_tail = near_tail * near_height, far_tail * far_height

        def flux(score: Array, excess: Array, gap: Array) -> Array:
            return sd * excess + jnp.where(score < 0, -gap, gap) * pace

        density = near_tail * flux(near, near_excess, self.gaps - self.ranges)
        density = density - far_tail * flux(far, far_excess, self.gaps)
        density = density + jnp.where((near < 0) & (far >= 0), self.rates, 0)
        survival = jnp.where(near >= 0, width, jnp.where(far >= 0, far, 0))
        survival = survival + far_tail * far_excess - near_tail * near_excess
        wide = jnp.where(won, density * pace / sd, survival) / jnp.where(narrow, 1, width)

        level, moment, bend = _narrow_means(middle, jnp.where(narrow, width / 2, 0))
        density = PEAK * far_height * (middle_rate / sd * level + moment) * pace
        survival = jnp.where(far < 0, far_tail, 1 - far_tail) + PEAK * far_height * bend
        factor = jnp.where(narrow, jnp.where(won, density, survival), wide)
        return log(factor) - scale**2 / 2

    def log_never(self) -> Array:
        each = jax.scipy.special.log_ndtr(-self.rates / self._sd)
        return jnp.where((self.spreads == 0) & (self.rates > 0), -jnp.inf, each).sum(-1)

    def typical_time(self) -> Array:
        return jnp.min((self.gaps - self.ranges / 2) / (jnp.maximum(self.rates, 0) + self._sd), -1)

    def window(self, early: Array, late: Array) -> tuple[Array, Array]:
        def reach(beyond: Array) -> Array:
            return jnp.sqrt(jnp.maximum(beyond, 0) ** 2 + 2 * _DEPTH * self._sd**2)

        nearest, typical = self.gaps - self.ranges, self.typical_time()
        fastest = self.rates + reach(nearest / late[..., None] - self.rates)
        slowest = self.rates - reach(self.rates - self.gaps / early[..., None])
        # Without a racer that is sure to finish, the density falls only as a power of time.
        least = 1e-12 / jnp.maximum(early, typical)
        return (
            1 / jnp.maximum(jnp.max(fastest / nearest, -1), least),
            1 / jnp.maximum(jnp.max(slowest / self.gaps, -1), least),
        )

    def time_nodes(
        self, early: Array, late: Array, count: int | None = None
    ) -> tuple[Float[Array, "nodes *batch"], Float[Array, "nodes *batch"]]:
        # The nodes lie in log(1 + typical / time), in which the tail is short and smooth.
        empty = (late <= early) | (late <= 0)
        early, late = jnp.where(empty, 0.5, early), jnp.where(empty, 1, late)
        first, last = jax.lax.stop_gradient(self.window(early, late))
        first = jnp.where(early >= first, early, first)
        last = jnp.where(late <= last, late, last)
        typical = jax.lax.stop_gradient(self.typical_time())
        length = jnp.log1p((last - first) / (last + typical) * typical / first)
        nodes, weights = quadrature.along_first_axis(
            count or self.node_count, length.dtype, length.ndim
        )
        times = typical / jnp.expm1(jnp.log1p(typical / last) + nodes * length)
        return times, jnp.where(empty, 0, weights * length * times * (1 + times / typical))

    def mean_time(self) -> Array:
        return jnp.where(self.log_never() == -jnp.inf, super().mean_time(), jnp.inf)
