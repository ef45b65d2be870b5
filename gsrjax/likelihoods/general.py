"""Diffusion to a sphere with any start, drift covariance and collapse, and their variability.

Lengths are in units of the threshold at time 0, and time is ``tau``, as for the plain sphere.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax import _checks
from gsrjax._batching import map_trials
from gsrjax._parts import replace
from gsrjax.boundaries import AbstractBoundary, ChangingSphere, Sphere
from gsrjax.boundaries.collapse import AbstractCollapse
from gsrjax.dynamics import AbstractDynamics, Diffusion, VariableDiffusion
from gsrjax.likelihoods import collapsing, exits, girsanov, timetables, weighted_ellipse
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.likelihoods.exponents import Exponent
from gsrjax.likelihoods.sphere import SphereLikelihood
from gsrjax.spaces import AbstractSpace
from gsrjax.special import moving_sphere, off_centre, quadrature, von_mises_fisher
from gsrjax.special.logspace import log_weighted_sum

_THRESHOLD_NODES = 12
_FEW = 32  # trials; with more, they share one slice of the start's table


def applies(dynamics: AbstractDynamics, boundary: AbstractBoundary) -> bool:
    """Whether `GeneralLikelihood` covers these parts."""
    diffuses = (
        isinstance(dynamics, Diffusion | VariableDiffusion) and dynamics.dim <= off_centre.MAX_DIM
    )
    return diffuses and isinstance(boundary, Sphere | ChangingSphere)


def check(dynamics: Any, boundary: Any) -> None:
    """Refuse a concrete start or collapse that lies beyond what the density covers."""
    collapse = getattr(boundary, "collapse", None)
    curved = collapse is not None and not collapse.straight
    if not (curved or dynamics.start is not None) or not applies(dynamics, boundary):
        return
    if _checks.is_traced((dynamics, boundary)):
        return
    threshold = np.asarray(boundary.threshold)
    if dynamics.start is not None:
        spread = getattr(dynamics, "start_range", None)
        reach = np.linalg.norm(dynamics.start, axis=-1) + np.asarray(
            0 if spread is None else spread
        )
        _checks.require(
            "For a density, the start's distance from the centre",
            reach / threshold,
            f"at most {off_centre.MAX_RADIUS} of the threshold",
            lambda share: share <= off_centre.MAX_RADIUS + 1e-6,
        )
    if curved:
        widest = threshold + np.asarray(
            0 if boundary.threshold_range is None else boundary.threshold_range
        )
        _checks.require(
            "This collapse is too abrupt for a density at this threshold and noise: its bend",
            collapsing.sharpest_bend(collapse, (dynamics.sigma / widest) ** 2),
            f"at most {moving_sphere.MAX_BEND:g}",
            lambda bend: bend <= moving_sphere.MAX_BEND,
        )


class _Instant(NamedTuple):
    """What the density of exits at one time depends on. Absent options are `None`."""

    radial: collapsing.Radial
    tau: Array
    variance: Array | None
    kappa: Float[Array, "*#batch dim"]
    start: Float[Array, "*#batch dim"] | None
    root: Float[Array, "*#batch dim dim"] | None
    change: Float[Array, "*#batch cosines"] | None = None
    """From `collapsing.start_change`."""

    def tilt(self) -> tuple[Array, Array]:
        """The slope and the log scale of the density, where it is a von Mises-Fisher law."""
        radius = self.radial.radius
        slope, log_scale = girsanov.tilt(self.kappa, self.variance, self.tau, radius**2)
        return slope * radius[..., None], log_scale + self.radial.log_density

    def exponent(self) -> tuple[Exponent, Array]:
        """For one trial, the log density of exits, and a slope that resembles it."""
        radial = self.radial
        start = jnp.zeros_like(self.kappa) if self.start is None else self.start
        slope, bend, log_scale = girsanov.factor(self.kappa, self.variance, self.root, self.tau)
        # The displacement is ``radius exit - start``; expand the factor in the exit.
        radius, pull, constant = radial.radius, slope, log_scale - slope @ start
        if bend is not None:
            bent = jnp.dot(bend, start)
            pull, constant = slope - bent, constant + start @ bent / 2
            constant = constant if bend.ndim else constant + bend * radius**2 / 2
        constant = constant + radial.log_density + radial.first_slope * (start @ start) / 2
        form = radius**2 / 2 * bend if bend is not None and bend.ndim else None
        exponent = Exponent(constant, radius * pull, form, self.start, radial.clock, self.change)
        return exponent, slope * radius + start / radial.clock

    def rule(self, space: AbstractSpace) -> timetables.Rule | None:
        """A quicker way than `exits.log_mass_under`, if the space has one for these trials."""
        if not weighted_ellipse.applies(space, self.change):
            return None
        frozen = jax.lax.stop_gradient(self)
        pull = jnp.linalg.norm(frozen.kappa, axis=-1)
        start = None if frozen.start is None else jnp.linalg.norm(frozen.start, axis=-1)
        # Variability adds to the pull, but no more than a typical drift of its own would.
        cuts = weighted_ellipse.cuts_for(pull + 3 * jnp.sqrt(frozen.spread()), start)
        return partial(weighted_ellipse.log_mass, space, cuts)

    def spread(self) -> Array | float:
        """No less than the drift's variance in any one direction."""
        spread = 0.0 if self.root is None else jnp.sum(self.root**2, (-1, -2))
        return spread if self.variance is None else spread + self.variance

    @property
    def is_shared(self) -> bool:
        """Whether the trials differ only in their time."""
        ranks = ((self.kappa, 1), (self.start, 1), (self.root, 2), (self.variance, 0))
        return all(part is None or part.ndim == rank for part, rank in ranks)

    @property
    def shares_start(self) -> bool:
        """Whether many trials have one start, and no `root`."""
        one = self.start is not None and self.start.ndim == 1
        return one and self.root is None and self.tau.size > _FEW

    def tabulated(self, space: AbstractSpace, response: Array) -> Array:
        """The log density of trials that share their parameters and a fixed sphere."""

        def log_scale(tau: Array) -> Array:
            return girsanov.factor(self.kappa, self.variance, self.root, tau)[2]

        def exponent_at(tau: Array) -> tuple[Exponent, Array]:
            radial = self.radial._replace(log_density=-log_scale(tau), clock=tau)
            return self._replace(radial=radial, tau=tau).exponent()

        speed = jnp.sqrt(self.kappa @ self.kappa + self.kappa.size**2 + 4 * self.spread())
        offset = 0 if self.start is None else off_centre.radius_of(self.start @ self.start)
        at_times = partial(timetables.at_times, space, self.rule(space), exponent_at)
        masses = timetables.over_time(
            space, at_times, response, self.tau, jnp.asarray(1 - offset), speed
        )
        scales = girsanov.log_scales(self.kappa, self.variance, self.root, self.tau)
        return self.radial.log_density + scales + masses

    def at_exits(self, ends: Float[Array, "*#batch dim"]) -> Array:
        """The log density on a fixed sphere, if it `shares_start`."""
        assert self.start is not None
        squared, along = self.start @ self.start, exits.dot(self.start, ends)
        log_scale = girsanov.tilt(self.kappa, self.variance, self.tau, 1 + squared - 2 * along)[1]
        pull = exits.dot(self.kappa, ends) - exits.dot(self.kappa, self.start)
        pull = pull if self.variance is None else pull / (1 + self.tau * self.variance)
        ratio = off_centre.log_ratio(self.start.size, squared, along, self.tau)
        return self.radial.log_density + log_scale + pull + ratio

    def each(self, function: Callable[..., Array], chunk: int, *more: tuple[Any, int]) -> Array:
        """``function(instant, *arguments)`` for each trial; `more` has arguments and ranks."""
        arguments, ranks = zip(*zip(self, (0, 0, 0, 1, 1, 2, 1), strict=True), *more, strict=True)
        count = len(self)
        return map_trials(
            lambda *a: function(_Instant(*a[:count]), *a[count:]), arguments, ranks, chunk
        )


class GeneralLikelihood(AbstractLikelihood):
    """The driftless density from one start to one sphere, tilted, and averaged over both."""

    space: AbstractSpace
    diffusion: Diffusion
    root: Array | None
    start_range: Array | None
    threshold: Array
    threshold_range: Array | None
    collapse: AbstractCollapse | None
    node_count: ClassVar[int] = 80  # the window is only a bound

    def __init__(self, space: AbstractSpace, dynamics: Any, boundary: Any) -> None:
        self.space, self.diffusion = space, getattr(dynamics, "diffusion", dynamics)
        self.root = getattr(dynamics, "drift_root", None)
        self.start_range = getattr(dynamics, "start_range", None)
        self.threshold = boundary.threshold
        self.threshold_range = getattr(boundary, "threshold_range", None)
        self.collapse = getattr(boundary, "collapse", None)

    @property
    def name(self) -> str:
        return "general sphere" if exits.is_whole(self.space) else "general fibre"

    @property
    def at_once(self) -> int:
        space = self.space
        lone = self._is_von_mises_fisher or timetables.is_closed_curve(space)
        ranged = self.threshold_range is not None or self.start_range is not None
        # A table that is built inside a loop over times or ranges is built again for each slice.
        shared = exits.is_whole(space) or (lone and not ranged)
        return super().at_once * (1 if shared else 8)

    @property
    def _is_von_mises_fisher(self) -> bool:
        return self.diffusion.start is None and self.root is None

    def _averaged(self, time: Array, log_density: Callable[[_Instant], Array]) -> Array:
        """`log_density` at `time`, averaged over the threshold and the start."""
        diffusion, dim = self.diffusion, self.space.dim

        def at_threshold(threshold: Array) -> Array:
            gain = threshold / diffusion.sigma**2
            rate = 1 / (gain * threshold)
            instant = _Instant(
                collapsing.radial(dim, self.collapse, rate, time),
                rate * time,
                None if diffusion.drift_sd is None else (gain * diffusion.drift_sd) ** 2,
                gain[..., None] * diffusion.drift,
                None if diffusion.start is None else diffusion.start / threshold[..., None],
                None if self.root is None else gain[..., None, None] * self.root,
            )

            def from_start(start: Array | None) -> Array:
                change, collapse = None, self.collapse
                if start is not None and collapse is not None and not collapse.straight:
                    change = collapsing.start_change(
                        dim, collapse, rate, start, instant.radial.clock
                    )
                return log_density(instant._replace(start=start, change=change))

            if self.start_range is None:
                value = from_start(instant.start)
            else:
                assert instant.start is not None
                start, reach = instant.start, (self.start_range / threshold)[..., None]
                value = _mean(
                    lambda node: from_start(start + reach * node),
                    quadrature.ball_nodes(dim),
                    time.dtype,
                )
            return jnp.where(instant.radial.open, value, -jnp.inf)

        if self.threshold_range is None:
            return at_threshold(self.threshold)
        rule, spread = quadrature.gauss_legendre(_THRESHOLD_NODES), self.threshold_range
        return _mean(
            lambda node: at_threshold(self.threshold + node * spread),
            rule,
            time.dtype,
        )

    def log_joint(self, response: Array, time: Array) -> Array:
        space = self.space

        def one(instant: _Instant, space: AbstractSpace, response: Array) -> Array:
            exponent, guide = instant.exponent()
            return exits.log_mass_under(space, exponent.at, guide, response)

        def log_density(instant: _Instant) -> Array:
            if self._is_von_mises_fisher:
                slope, log_scale = instant.tilt()
                if self.collapse is None and instant.variance is None:
                    return log_scale + exits.log_mass(space, slope, response)
                growth = 1 if instant.variance is None else 1 + instant.tau * instant.variance
                share = instant.radial.radius / growth
                return log_scale + timetables.log_mass(space, instant.kappa, share, response)
            fixed = self.collapse is None and instant.is_shared
            if fixed and timetables.pays(space, response, instant.tau):
                return instant.tabulated(space, response)
            if exits.is_whole(space) and self.collapse is None and instant.shares_start:
                return instant.at_exits(space.vector(response)) - space.log_volume
            if rule := instant.rule(space):
                return instant.each(lambda one, r: rule(one.exponent()[0], r), 512, (response, 0))
            given = (space, space.parameter_rank), (response, len(space.response_shape))
            return instant.each(one, 2**14 if exits.is_whole(space) else 64, *given)

        return self._averaged(time, log_density)

    def log_time(self, time: Array) -> Array:
        def one(instant: _Instant) -> Array:
            exponent, guide = instant.exponent()
            return exits.log_total_under(exponent.at, guide)

        def log_density(instant: _Instant) -> Array:
            if not self._is_von_mises_fisher:
                return instant.each(one, 64)
            slope, log_scale = instant.tilt()
            return log_scale + von_mises_fisher.log_normaliser(
                self.space.dim, jnp.sum(slope**2, -1)
            )

        return self._averaged(time, log_density)

    def _offset(self) -> Array | float:
        """How far from the centre a trial may start."""
        start = self.diffusion.start
        offset = 0.0 if start is None else jnp.linalg.norm(start, axis=-1)
        return offset if self.start_range is None else offset + self.start_range

    def _plain(self, threshold: Array) -> SphereLikelihood:
        """A fixed sphere around the start, with as much drift variability in every direction."""
        diffusion = self.diffusion
        if self.root is not None:
            variance = jnp.sum(self.root**2, (-1, -2)) + (
                0 if diffusion.drift_sd is None else diffusion.drift_sd**2
            )
            diffusion = replace(diffusion, drift_sd=jnp.sqrt(variance))
        return SphereLikelihood(self.space, diffusion, replace(Sphere(1.0), threshold=threshold))

    def _share(self, time: Array) -> Array | float:
        return 1.0 if self.collapse is None else jnp.maximum(self.collapse.share(time), 1e-3)

    def _widest(self) -> Array:
        return self.threshold + (0 if self.threshold_range is None else self.threshold_range)

    def typical_time(self) -> Array:
        frozen = jax.lax.stop_gradient(self)
        radius = (frozen.threshold + frozen._widest() - frozen._offset()) / 2
        fixed = frozen._plain(radius).typical_time()
        if self.collapse is None:
            return fixed
        return collapsing.last_time(
            lambda time: time < frozen._plain(radius * frozen._share(time)).typical_time(),
            fixed / 1e4,
            fixed,
        )

    def window(self, early: Array, late: Array) -> tuple[Array, Array]:
        share = self._share(jnp.minimum(self.typical_time(), late))
        nearest = (self.threshold - self._offset()) * share
        first = self._plain(nearest).window(early, late)[0]
        last = self._plain(self._widest() + self._offset()).window(early, late)[1]
        if self.collapse is not None:
            collapse, rate = self.collapse, (self.diffusion.sigma / self._widest()) ** 2
            spent = collapsing.radial_clock(collapse, rate, early)
            allowed = spent + collapsing.lifetime(self.space.dim)
            least = jnp.maximum(first, early)
            last = collapsing.last_time(
                lambda t: collapsing.radial_clock(collapse, rate, t) < allowed, least, last
            )
        return first, jnp.maximum(last, jnp.maximum(first, early) * 1.001)


def _mean(
    log_value: Callable[[Array], Array], rule: tuple[np.ndarray, np.ndarray], dtype: Any
) -> Array:
    """The log of a quadrature's mean, one node at a time, so that memory does not multiply."""
    nodes, weights = (jnp.asarray(part, dtype) for part in rule)
    logs = jax.lax.map(jax.checkpoint(log_value, prevent_cse=False), nodes)
    return log_weighted_sum(logs, weights.reshape(-1, *(1,) * (logs.ndim - 1)))
