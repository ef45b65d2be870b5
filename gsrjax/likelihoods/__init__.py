"""Exact likelihoods, and the choice among them."""

from gsrjax.boundaries import Absolute, AbstractBoundary, Lattice, Planes, Posterior, Relative
from gsrjax.dynamics import AbstractDynamics, Categorical, Diffusion, RandomWalk
from gsrjax.likelihoods import ballistic, exits, general
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.likelihoods.independent import AbstractIndependent as AbstractIndependent
from gsrjax.likelihoods.lattice import LatticeChain, LatticeLikelihood
from gsrjax.likelihoods.planes import RacersLikelihood, TwoChoiceLikelihood, scaled
from gsrjax.likelihoods.sphere import SphereLikelihood
from gsrjax.simulation.exact import applies as is_centred_sphere
from gsrjax.spaces import AbstractSpace, FiniteSet


def exact(
    space: AbstractSpace, dynamics: AbstractDynamics, boundary: AbstractBoundary
) -> AbstractLikelihood | None:
    """The best exact likelihood for these parts, if they have one.

    The choice rests on their structure alone, so that it is the same while tracing.
    """
    if is_centred_sphere(dynamics, boundary) and isinstance(space, exits.KNOWN):
        return SphereLikelihood(space, dynamics, boundary)  # type: ignore[arg-type]
    if general.applies(dynamics, boundary) and isinstance(space, exits.KNOWN):
        return general.GeneralLikelihood(space, dynamics, boundary)
    if isinstance(dynamics, Diffusion) and isinstance(space, FiniteSet):
        return _of_race(space, dynamics, boundary)
    if ballistic.applies(space, dynamics, boundary):
        return ballistic.BallisticLikelihood(dynamics, boundary.surface(space))  # type: ignore[arg-type]
    if isinstance(boundary, Lattice):
        assert isinstance(dynamics, RandomWalk)
        assert isinstance(dynamics.directions, Categorical)
        if dynamics.timing == "exponential":
            chain = LatticeChain(dynamics.directions.probabilities, boundary.steps)
            return LatticeLikelihood(chain, dynamics.step_time)
    return None


def _of_race(
    space: FiniteSet, dynamics: Diffusion, boundary: AbstractBoundary
) -> AbstractLikelihood | None:
    opposed = isinstance(boundary, Relative | Posterior)
    if isinstance(boundary, Absolute):
        if space.right_angled:
            return RacersLikelihood(*scaled(dynamics, boundary.surface(space)))
        opposed = boundary.slope is None and (space.layout == "simplex" or space.dim == 1)
    if opposed and space.size == 2:
        planes = boundary.surface(space)
        assert isinstance(planes, Planes)
        return TwoChoiceLikelihood(*scaled(dynamics, planes))
    return None
