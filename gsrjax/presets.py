"""Named models, each a function that assembles parts.

Time is in seconds. Every parameter may be an array that broadcasts over trials.
"""

import math
from typing import Any

from jaxtyping import ArrayLike

from gsrjax import _checks, spaces
from gsrjax.boundaries import (
    Absolute,
    AbstractBoundary,
    AcceptReject,
    ChangingSphere,
    Lattice,
    Posterior,
    Relative,
    Sphere,
)
from gsrjax.boundaries.collapse import AbstractCollapse
from gsrjax.dynamics import (
    AbstractDiffusion,
    Categorical,
    Diffusion,
    DiscreteTime,
    RandomWalk,
    VariableDiffusion,
)
from gsrjax.model import Model
from gsrjax.spaces import AbstractSpace, Circle, Hypersphere

RULES = ("absolute", "relative", "posterior", "accept_reject")


def _diffuse(
    space: AbstractSpace,
    drift: ArrayLike,
    boundary: AbstractBoundary,
    *,
    sigma: ArrayLike = 1.0,
    ndt: ArrayLike = 0.0,
    ndt_range: ArrayLike = 0.0,
    drift_sd: ArrayLike = 0.0,
    start: ArrayLike | None = None,
    step_time: ArrayLike | None = None,
    timing: str = "fixed",
    radial_sd: ArrayLike = 0.0,
    tangential_sd: ArrayLike = 0.0,
    drift_cov: ArrayLike | None = None,
    start_range: ArrayLike = 0.0,
) -> Model:
    diffusion: AbstractDiffusion
    diffusion = plain = Diffusion(drift, sigma, drift_sd, start)
    varied = VariableDiffusion(
        plain,
        radial_sd=radial_sd,
        tangential_sd=tangential_sd,
        drift_cov=drift_cov,
        start_range=start_range,
    )
    if varied.drift_root is not None or varied.start_range is not None:
        diffusion = varied
    if step_time is not None:
        return Model(space, DiscreteTime(diffusion, step_time, timing), boundary, ndt, ndt_range)
    if timing != "fixed":
        raise ValueError(f"timing={timing!r} describes discrete steps, and needs a step_time.")
    return Model(space, diffusion, boundary, ndt, ndt_range)


def gsr(
    space: AbstractSpace,
    drift: ArrayLike,
    threshold: ArrayLike,
    *,
    sigma: ArrayLike = 1.0,
    ndt: ArrayLike = 0.0,
    ndt_range: ArrayLike = 0.0,
    drift_sd: ArrayLike = 0.0,
    start: ArrayLike | None = None,
    step_time: ArrayLike | None = None,
    timing: str = "fixed",
    threshold_range: ArrayLike = 0.0,
    collapse: AbstractCollapse | None = None,
    **variability: Any,
) -> Model:
    """The geometric similarity representation: diffuse to a sphere, give the nearest response.

    Parameters
    ----------
    space
        The responses, from `gsrjax.spaces`.
    drift
        Evidence per second (``mu``), shaped ``(..., space.dim)``: usually the sum of each
        source's strength times ``space.embed(source)``.
    threshold
        The sphere's radius (``theta``).
    sigma
        Noise per root second (``sigma_s``).
    ndt, ndt_range
        Non-decision time, uniform on ``[ndt, ndt + ndt_range]``.
    drift_sd
        Standard deviation of each coordinate of the drift across trials.
    start
        The state at time 0, shaped as `drift` is. By default, the origin.
    step_time, timing
        With a `step_time` in seconds, the model is the papers' discrete-time form, whose
        steps take a ``"fixed"`` or an ``"exponential"`` time. See `dynamics.DiscreteTime`.
    threshold_range
        The threshold is uniform on ``[threshold, threshold + threshold_range]``.
    collapse
        How the threshold falls with time, from `gsrjax.collapse`.
    radial_sd, tangential_sd, drift_cov, start_range
        More variability across trials. See `dynamics.VariableDiffusion`.
    """
    changing = ChangingSphere(threshold, threshold_range, collapse)
    fixed = changing.threshold_range is None and collapse is None
    return _diffuse(
        space,
        drift,
        Sphere(threshold) if fixed else changing,
        sigma=sigma,
        ndt=ndt,
        ndt_range=ndt_range,
        drift_sd=drift_sd,
        start=start,
        step_time=step_time,
        timing=timing,
        **variability,
    )


def cdm(
    drift: ArrayLike, threshold: ArrayLike, period: float = 2 * math.pi, **options: Any
) -> Model:
    """The circular diffusion model. Responses are angles that repeat after `period`.

    `drift` is shaped ``(..., 2)``, with ``[1, 0]`` pointing to angle 0 and ``[0, 1]`` to a
    quarter of the period. `options` are those of `gsr`.
    """
    return gsr(Circle(period), drift, threshold, **options)


def hsdm(drift: ArrayLike, threshold: ArrayLike, **options: Any) -> Model:
    """The hyperspherical diffusion model, in 1 to 32 dimensions: as many as `drift` has.

    Responses are unit vectors, and densities are per unit of surface. `options` are those
    of `gsr`.
    """
    return gsr(Hypersphere(Diffusion(drift).dim), drift, threshold, **options)


def race(
    space: AbstractSpace,
    drift: ArrayLike,
    threshold: ArrayLike,
    rule: str = "absolute",
    *,
    threshold_scale: ArrayLike | None = None,
    subtract: str | None = None,
    gain: ArrayLike | None = None,
    reject: ArrayLike | None = None,
    **options: Any,
) -> Model:
    """Diffusion among finitely many alternatives. Responses are their indices, from 0.

    Parameters
    ----------
    space
        The alternatives, such as ``spaces.simplex(n)`` or ``spaces.from_vectors(vectors)``.
    drift
        Evidence per second, shaped ``(..., space.dim)``.
    threshold
        The support that ends a trial, one number a trial; under the posterior rule, a
        probability.
    rule
        ``"absolute"``, ``"relative"``, ``"posterior"`` or ``"accept_reject"``. See the classes
        in `gsrjax.boundaries`.
    threshold_scale
        A factor on the threshold for each alternative, shaped ``(..., alternatives)``.
    subtract
        For the relative rule: ``"mean"`` (the default) or ``"sum"``.
    gain
        For the posterior rule: the log likelihood per unit of support.
    reject
        For accept/reject: the rejection threshold, by default equal to `threshold`.
    options
        Those of `gsr`, but for `threshold_range` and `collapse`.
    """
    if rule not in RULES:
        raise ValueError(f"rule must be one of {', '.join(RULES)}; got {rule!r}.")
    for name, value, owner in zip(
        ("subtract", "gain", "reject"), (subtract, gain, reject), RULES[1:], strict=True
    ):
        if value is not None and rule != owner:
            raise ValueError(f"{name} belongs to rule={owner!r}, and rule is {rule!r}.")
    boundary: AbstractBoundary
    if rule == "absolute":
        boundary = Absolute(threshold, threshold_scale)
    elif rule == "relative":
        boundary = Relative(threshold, threshold_scale, "mean" if subtract is None else subtract)
    elif rule == "accept_reject":
        boundary = AcceptReject(threshold, reject, threshold_scale)
    elif gain is None:
        raise ValueError(
            "The posterior rule needs a gain. The true one is the drift's length over sigma**2."
        )
    else:
        boundary = Posterior(threshold, gain, threshold_scale)
    return _diffuse(space, drift, boundary, **options)


def scdm(
    locations: ArrayLike,
    width: ArrayLike,
    drift: ArrayLike,
    threshold: ArrayLike,
    period: float | None = None,
    *,
    threshold_scale: ArrayLike | None = None,
    start: ArrayLike | None = None,
    centre: bool = True,
    rank: int | None = None,
    tolerance: float = 1e-4,
    **options: Any,
) -> Model:
    """The spatially continuous diffusion model. The response is the winner's location.

    Parameters
    ----------
    locations
        Where the accumulators are: numbers, or ``(x, y)`` pairs on a plane.
    width
        The noise of two accumulators has correlation ``exp(-distance**2 / width**2)``.
    drift, start
        Evidence per second, and at time 0, with one entry an accumulator on the last axis.
    threshold
        The level that ends a trial, one number a trial.
    period
        If given, the locations are angles on a ring, and the kernel is wrapped.
    threshold_scale
        A factor on the threshold for each accumulator, shaped ``(..., accumulators)``.
    centre
        Whether the accumulators' mean is subtracted at every moment (the GSR paper's Eq. 4).
    rank, tolerance
        The noise is kept in `rank` dimensions; by default, the fewest that lose at most the
        share `tolerance` of its variance. While `width` is being traced the default is all of
        them, since a shape cannot depend on it. The drift and the start lose nothing.
    options
        As for `race`. Across trials, `drift_sd` varies the drift with the noise's correlations.
    """
    space = spaces.accumulators(
        locations, width, period, centre=centre, rank=rank, tolerance=tolerance
    )
    rates = space.levels("drift", drift)
    offset = None if start is None else space.levels("start", start)
    _checks.broadcast_shapes(width=space.batch_shape, drift=rates.shape[:-1])
    velocity, left_over = space.split(rates)
    boundary = Absolute(threshold, threshold_scale, offset=offset, slope=left_over)
    return _diffuse(space, velocity, boundary, **options)


def lattice(
    probabilities: ArrayLike,
    threshold: float,
    step_time: ArrayLike = 0.01,
    timing: str = "exponential",
    *,
    ndt: ArrayLike = 0.0,
    ndt_range: ArrayLike = 0.0,
) -> Model:
    """The framework paper's walk among three alternatives (Section 2.1.1, Figure 2).

    Each step adds 1 to one alternative's support, and takes 0.5 from each other's. With
    exponential timing the model has an exact likelihood.

    Parameters
    ----------
    probabilities
        Of a step toward each alternative, shaped ``(..., 3)``.
    threshold
        The support that ends a trial: one fixed multiple of 0.5, up to 12.
    step_time, timing
        As for `dynamics.RandomWalk`.
    """
    triangle = spaces.simplex(3)
    walk = RandomWalk(Categorical(triangle, probabilities), 1.0, step_time, timing)
    return Model(triangle, walk, Lattice(threshold), ndt, ndt_range)
