"""Exact likelihoods, and the choice among them."""

from gsrjax.boundaries import AbstractBoundary, Sphere
from gsrjax.dynamics import AbstractDynamics, Diffusion
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.likelihoods.sphere import SphereLikelihood
from gsrjax.spaces import AbstractSpace


def exact(
    space: AbstractSpace, dynamics: AbstractDynamics, boundary: AbstractBoundary
) -> AbstractLikelihood | None:
    """The best exact likelihood for these parts, if they have one."""
    if isinstance(dynamics, Diffusion) and isinstance(boundary, Sphere):
        return SphereLikelihood(space, dynamics, boundary)
    return None
