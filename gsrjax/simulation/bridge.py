"""What a diffusion did between two steps, from the Brownian bridge that joins them.

Each face is taken as flat over a step. A path can cross several, but neighbouring faces are
mostly crossed together, so only the likeliest counts.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax.boundaries.base import AbstractSurface, Gaps
from gsrjax.dynamics.base import PerLane, State
from gsrjax.special.reductions import first_greatest


def miss_probability(before: Gaps, after: Gaps, variance: PerLane) -> PerLane:
    """The probability that a step with this `variance` touched no face."""
    return 1 - jnp.exp(-2 * jnp.maximum((before * after).min(0), 0) / variance)


def crossing_fraction(
    before: PerLane, after: PerLane, variance: PerLane, normal: PerLane, uniform: PerLane
) -> PerLane:
    """How far into the step a bridge that touches a plane first does so.

    It is ``w / (1 + w)`` for an inverse Gaussian ``w``, drawn as a root of a quadratic, in a
    form that stays finite when either gap is 0.
    """
    product, half = jnp.abs(before * after), normal**2 * variance / 2
    root = product + half + jnp.sqrt(half * (half + 2 * product)) + jnp.finfo(half.dtype).tiny
    early = uniform * (root + product) <= root
    return jnp.where(early, before**2 / (before**2 + root), root / (root + after**2))


def exit_point(
    surface: AbstractSurface,
    before: State,
    after: State,
    time: PerLane,
    dt: PerLane,
    sigma: PerLane,
    normals: Float[Array, "dim+1 lanes"],
    uniform: PerLane,
) -> tuple[State, PerLane]:
    """Where a step from `time` met the surface, and how long after `time`, given that it did."""
    first, last = surface.gaps(before, time), surface.gaps(after, time + dt)
    face = jnp.arange(len(first))[:, None] == first_greatest(-first * last, 0)

    def on_face(gaps: Gaps) -> PerLane:
        return jnp.sum(jnp.where(face, gaps, 0), 0)

    variance = sigma**2 * dt
    share = crossing_fraction(on_face(first), on_face(last), variance, normals[0], uniform)
    point = (
        before + share * (after - before) + jnp.sqrt(variance * share * (1 - share)) * normals[1:]
    )

    # The bridge says where along the face; across it, the path is on the face.
    gaps, pull_back = jax.vjp(lambda state: surface.gaps(state, time + share * dt), point)
    (inward,) = pull_back(face.astype(gaps.dtype))
    point = point - inward * (on_face(gaps) / jnp.sum(inward**2, 0))

    # If that point lies beyond another face, the path met that one on its way there.
    there = surface.gaps(point, time + share * dt)
    way = jnp.where(there < 0, jnp.maximum(first, 0) / (jnp.abs(first) - there), 1).min(0)
    return before + way * (point - before), way * share * dt
