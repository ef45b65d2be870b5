"""Bounded scales read off a sphere as angles from its axes: the projected diffusion models."""

import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gsrjax.spaces.axes import Segment
from gsrjax.spaces.continuum import AbstractContinuum
from gsrjax.special import von_mises_fisher
from gsrjax.special.trigonometry import cos_sin


class Projected(AbstractContinuum):
    """Each response is a circle of exits, around the last two dimensions. See `projected`."""

    axes: tuple[Segment, ...]
    dim: int = eqx.field(static=True)

    def _circle(self, response: Array) -> tuple[Array, Array, Array]:
        """The circle's centre and radius, and its log surface per radian and unit of response."""
        parts = zip(self.axes, self.split(response), strict=True)
        angles = [cos_sin(axis.position(value)[0] / 2) for axis, value in parts]
        cos, sin = (jnp.stack(values, -1) for values in zip(*angles, strict=True))
        inside = jnp.all(sin > 1e-7, -1)
        cotangents = cos / jnp.maximum(sin, 1e-7)
        radius = 1 / jnp.sqrt(1 + jnp.sum(cotangents**2, -1))
        log_surface = self.dim * jnp.log(radius) - 2 * jnp.log(jnp.maximum(sin, 1e-7)).sum(-1)
        log_surface = log_surface + len(self.axes) * math.log(math.pi) - self.log_volume
        return cotangents * radius[..., None], radius, jnp.where(inside, log_surface, -jnp.inf)

    def vector(self, response: Array) -> Float[Array, "*batch dim"]:
        centre, radius, _ = self._circle(response)
        return jnp.concatenate([centre, radius[..., None], 0 * radius[..., None]], -1)

    def nearest(self, state: Float[Array, "*batch dim"]) -> Array:
        radius = jnp.linalg.norm(state[..., -2:], axis=-1)
        shares = [jnp.arctan2(radius, state[..., i]) / math.pi for i in range(len(self.axes))]
        return self.join([axis.value(share) for axis, share in zip(self.axes, shares, strict=True)])

    def log_integral(self, kappa: Array, response: Array) -> Array:
        """Log of the integral of ``exp(kappa . x)`` over a fibre, per unit of response."""
        centre, radius, log_surface = self._circle(response)
        around = von_mises_fisher.log_normaliser(2, radius**2 * jnp.sum(kappa[..., -2:] ** 2, -1))
        return jnp.sum(kappa[..., :-2] * centre, -1) + around + log_surface + math.log(2 * math.pi)

    def nodes(self, response: Array, count: int = 64) -> tuple[Array, Array]:
        """Evenly spread exits of one response, and the log of the surface that each stands for."""
        centre, radius, log_surface = self._circle(response)
        turned = radius * jnp.stack(cos_sin(jnp.arange(count, dtype=radius.dtype) / count))
        exits = jnp.concatenate([jnp.tile(centre[:, None], count), turned])
        return exits, log_surface + math.log(2 * math.pi / count)


def projected(low: ArrayLike = 0.0, high: ArrayLike = math.pi) -> Projected:
    """The space of the projected spherical and hyperspherical diffusion models.

    With numbers for `low` and `high`, evidence has 3 dimensions, and the response is its angle
    from the first, stretched from ``[0, pi]`` to the range. With ``(x, y)`` pairs it has 4, and
    gives one such angle for each of the first two. The ends have density zero.
    """
    if np.shape(low) != np.shape(high) or np.shape(low) not in ((), (2,)):
        raise ValueError("low and high must both be numbers, or both be pairs (x, y).")
    axes = tuple(Segment(a, b) for a, b in zip(np.ravel(low), np.ravel(high), strict=True))
    return Projected(axes, len(axes) + 2)
