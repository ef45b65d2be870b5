"""Sums over the exits that give a response, or over all exits, for the sphere's likelihoods."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax.likelihoods import cone, fibre
from gsrjax.likelihoods.cone import LogWeight
from gsrjax.likelihoods.rays import Arcs
from gsrjax.spaces import AbstractSpace, Circle, FiniteSet, Hypersphere, Projected
from gsrjax.spaces.manifold import AbstractManifold
from gsrjax.special import von_mises_fisher

KNOWN = Circle | Hypersphere | Projected | FiniteSet | AbstractManifold


def is_whole(space: AbstractSpace) -> bool:
    """Whether each response is one exit."""
    return isinstance(space, Circle | Hypersphere)


def dot(first: Float[Array, "*#batch dim"], second: Float[Array, "*#batch dim"]) -> Array:
    """Each trial's dot product, written out, since XLA is slow to sum a short last axis."""
    return jnp.asarray(sum(first[..., k] * second[..., k] for k in range(first.shape[-1])))


def log_mass(space: AbstractSpace, slope: Array, response: Array) -> Array:
    """Log density of the response under uniform exits weighted by ``exp(slope . exit)``."""
    if is_whole(space):
        return dot(slope, space.vector(response)) - space.log_volume
    log_area = von_mises_fisher.log_area(space.dim)
    if isinstance(space, Projected):
        return space.log_integral(slope, response) - log_area
    return fibre.log_integral(space, slope, response) - log_area


def log_mass_under(
    space: AbstractSpace, log_factor: LogWeight, guide: Array, response: Array
) -> Array:
    """`log_mass` for one trial under any smooth weight, which ``exp(guide . exit)`` resembles."""
    if is_whole(space):
        return log_factor(Arcs.to(space.vector(response)[:, None]))[0] - space.log_volume
    log_area = von_mises_fisher.log_area(space.dim)
    if isinstance(space, Projected):
        exits, log_weight = space.nodes(response)
        return jax.nn.logsumexp(log_factor(Arcs.to(exits))) + log_weight - log_area
    return fibre.log_integral(space, guide, response, log_factor) - log_area


def log_total_under(log_factor: LogWeight, guide: Float[Array, " dim"]) -> Array:
    """The log of the weight's mean over the whole sphere."""
    dim = guide.size
    if dim == 1:
        ends = Arcs.to(jnp.array([[1, -1]], guide.dtype))
        return jax.nn.logsumexp(log_factor(ends)) - jnp.log(2.0)
    return cone.log_over_sphere(log_factor, guide) - von_mises_fisher.log_area(dim)
