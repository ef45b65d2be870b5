"""Named models, each a function that assembles parts.

Time is in seconds. Every parameter may be an array that broadcasts over trials.
"""

import math

from jaxtyping import ArrayLike

from gsrjax.boundaries import Sphere
from gsrjax.dynamics import Diffusion
from gsrjax.model import Model
from gsrjax.spaces import AbstractSpace, Circle, Hypersphere


def gsr(
    space: AbstractSpace,
    drift: ArrayLike,
    threshold: ArrayLike,
    *,
    sigma: ArrayLike = 1.0,
    ndt: ArrayLike = 0.0,
    ndt_range: ArrayLike = 0.0,
    drift_sd: ArrayLike = 0.0,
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
    """
    return Model(space, Diffusion(drift, sigma, drift_sd), Sphere(threshold), ndt, ndt_range)


def cdm(
    drift: ArrayLike, threshold: ArrayLike, period: float = 2 * math.pi, **options: ArrayLike
) -> Model:
    """The circular diffusion model. Responses are angles that repeat after `period`.

    `drift` is shaped ``(..., 2)``, with ``[1, 0]`` pointing to angle 0 and ``[0, 1]`` to a
    quarter of the period. `options` are those of `gsr`.
    """
    return gsr(Circle(period), drift, threshold, **options)


def hsdm(drift: ArrayLike, threshold: ArrayLike, **options: ArrayLike) -> Model:
    """The hyperspherical diffusion model, in 1 to 32 dimensions: as many as `drift` has.

    Responses are unit vectors, and densities are per unit of surface. `options` are those
    of `gsr`.
    """
    return gsr(Hypersphere(Diffusion(drift).dim), drift, threshold, **options)
