"""Laws of a step's direction (the framework paper's Section 4.2 and Appendix A)."""

import abc
import math
from collections.abc import Sequence
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import AbstractPart
from gsrjax.dynamics.base import checked_shares
from gsrjax.spaces.finite import FiniteSet, unit_vectors
from gsrjax.special import exit_time, kent, noise, von_mises_fisher
from gsrjax.special.logspace import log_weighted_sum

Vectors = Float[Array, "*batch dim"]


class AbstractDirections(AbstractPart):
    """A law of unit vectors. Here trials are ordinary leading axes, not lanes."""

    dim: eqx.AbstractVar[int]

    def sample(self, key: PRNGKeyArray, shape: int | Sequence[int] = ()) -> Vectors:
        """Draw unit vectors, shaped ``shape + batch_shape + (dim,)``."""
        return _sample(self, key, (*np.atleast_1d(shape).tolist(), *self.batch_shape))

    def log_prob(self, direction: ArrayLike) -> Float[Array, "*batch"]:
        """Log density per unit of surface; for a step of a `Categorical`, log probability."""
        vectors = _checks.finite("direction", direction)
        if vectors.shape[-1:] != (self.dim,):
            raise ValueError(f"direction must end in an axis of {self.dim}; got {vectors.shape}.")
        length = jnp.linalg.norm(vectors, axis=-1)
        _checks.require("The length of direction", length, "1", lambda x: abs(x - 1) < 0.01)
        return _log_prob(self, vectors / length[..., None])

    @abc.abstractmethod
    def draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Vectors:
        """`sample`, given the whole batch shape."""

    def log_density(self, direction: Vectors) -> Array:
        """Log density of the part of the law that is spread over the sphere."""
        return jnp.full((), -jnp.inf, direction.dtype)

    def log_mass(self, direction: Vectors) -> Array:
        """Log probability of exactly this direction."""
        return jnp.full((), -jnp.inf, direction.dtype)


@eqx.filter_jit
def _sample(law: AbstractDirections, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    return _checks.in_one_precision(law).draw(key, shape)


@jax.jit
def _log_prob(law: AbstractDirections, direction: Array) -> Array:
    law, direction = _checks.in_one_precision((law, direction))
    mass = law.log_mass(direction)
    return jnp.where(mass > -jnp.inf, mass, law.log_density(direction))


def _pick(key: PRNGKeyArray, shares: Array, options: Array, shape: tuple[int, ...]) -> Vectors:
    """One of the rows of `options` for each trial."""
    edges = jnp.cumsum(shares, -1)
    draw = noise.uniform(key, shape, shares.dtype) * edges[..., -1]
    if shares.shape[-1] > 8:
        index = jnp.sum(draw[..., None] > edges[..., :-1], -1)
        options = options.reshape((1,) * (len(shape) + 2 - options.ndim) + options.shape)
        return jnp.take_along_axis(options, index[..., None, None], -2)[..., 0, :]
    picked = jnp.broadcast_to(options[..., 0, :], (*shape, options.shape[-1]))
    for row in range(1, shares.shape[-1]):  # a few selections beat a gather
        picked = jnp.where((draw > edges[..., row - 1])[..., None], options[..., row, :], picked)
    return picked


def _log_mixed(logs: Array, shares: Array) -> Array:
    logs, shares = jnp.broadcast_arrays(logs, shares)
    return log_weighted_sum(jnp.moveaxis(logs, -1, 0), jnp.moveaxis(shares, -1, 0))


class Categorical(AbstractDirections):
    """A step along one of a few directions.

    Parameters
    ----------
    directions
        A finite space, for steps toward its alternatives; or vectors, shaped
        ``(..., options, dim)``, which are scaled to length 1.
    probabilities
        Shaped ``(..., options)``, summing to 1.
    """

    directions: FiniteSet
    probabilities: Float[Array, "*#batch options"]
    dim: int = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"directions": 2, "probabilities": 1}

    def __init__(self, directions: FiniteSet | ArrayLike, probabilities: ArrayLike) -> None:
        if not isinstance(directions, FiniteSet):
            directions = FiniteSet(unit_vectors("directions", directions))
        self.directions, self.dim = directions, directions.dim
        self.probabilities = checked_shares("probabilities", probabilities, directions.size)

    def draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Vectors:
        return _pick(key, self.probabilities, self.directions.vectors, shape)

    def log_mass(self, direction: Vectors) -> Array:
        apart = jnp.sum((direction[..., None, :] - self.directions.vectors) ** 2, -1)
        return _log_mixed(jnp.where(apart < 1e-12, 0 * apart, -jnp.inf), self.probabilities)


class VonMisesFisher(AbstractDirections):
    """Density proportional to ``exp(concentration * mean . x)`` (Eq. 24), in 2 to 32 dimensions.

    `mean` is shaped ``(..., dim)``, and is scaled to length 1.
    """

    kappa: Float[Array, "*#batch dim"]
    dim: int = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"kappa": 1}

    def __init__(self, mean: ArrayLike, concentration: ArrayLike) -> None:
        vector = jnp.atleast_1d(_checks.floats("mean", mean))
        self.dim = _checks.count("The length of mean", vector.shape[-1], 2, exit_time.MAX_DIM)
        unit = unit_vectors("mean", vector[..., None, :])[..., 0, :]
        self.kappa = _checks.non_negative("concentration", concentration)[..., None] * unit

    def draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Vectors:
        return von_mises_fisher.sample_quickly(key, self.kappa, shape)

    def log_density(self, direction: Vectors) -> Array:
        return von_mises_fisher.log_prob(self.kappa, direction)


def von_mises(
    mean: ArrayLike, concentration: ArrayLike, period: float = 2 * math.pi
) -> VonMisesFisher:
    """The von Mises law (Eq. 23) of directions in the plane, around the angle `mean`."""
    angle = _checks.finite("mean", mean) * (
        2 * math.pi / _checks.constant("period", period, above=0)
    )
    return VonMisesFisher(jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1), concentration)


class Kent(AbstractDirections):
    """An oval law (Eqs. 25 and 27), in 3 or more dimensions.

    The density is proportional to ``exp(concentration * y[0] + sum(ovalness * y[1:]**2))``,
    where ``y = axes @ x``.

    Parameters
    ----------
    axes
        Orthonormal rows (``gamma``), shaped ``(..., dim, dim)``. The first is the mean direction.
    concentration
        ``kappa``, zero or more.
    ovalness
        ``beta``, shaped ``(..., dim - 1)``: the stretch along each further axis. It sums to 0,
        and no entry is larger in size than half the concentration.
    """

    axes: Float[Array, "*#batch dim dim"]
    concentration: Float[Array, "*#batch"]
    ovalness: Float[Array, "*#batch others"]
    dim: int = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"axes": 2, "ovalness": 1}

    def __init__(self, axes: ArrayLike, concentration: ArrayLike, ovalness: ArrayLike) -> None:
        self.axes = _checks.finite("axes", axes)
        self.concentration = _checks.non_negative("concentration", concentration)
        self.ovalness = _checks.finite("ovalness", ovalness)
        self.dim = dim = self.axes.shape[-1] if self.axes.ndim else 0
        if dim < 3 or self.axes.shape[-2:] != (dim, dim) or self.ovalness.shape[-1:] != (dim - 1,):
            raise ValueError(
                "axes must be square, with 3 or more rows, and ovalness must have one entry for "
                f"each row but the first; got shapes {self.axes.shape} and {self.ovalness.shape}."
            )

    def __check_init__(self) -> None:
        if _checks.is_traced(self):
            return
        axes, ovalness = np.asarray(self.axes), np.asarray(self.ovalness)
        if not np.allclose(axes @ np.swapaxes(axes, -1, -2), np.eye(self.dim), atol=1e-4):
            raise ValueError("The rows of axes must have length 1 and be at right angles.")
        largest = np.abs(ovalness).max(-1)
        if np.any(np.abs(ovalness.sum(-1)) > 1e-5 * self.dim * largest):
            raise ValueError("ovalness must sum to 0; in three dimensions it is [beta, -beta].")
        if np.any(2 * largest > np.asarray(self.concentration) * (1 + 1e-6)):
            raise ValueError("ovalness must be at most half the concentration in size.")

    def draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Vectors:
        own = kent.sample(key, self.concentration, self.ovalness, shape)
        return jnp.sum(own[..., None] * self.axes, -2)

    def log_density(self, direction: Vectors) -> Array:
        own = jnp.sum(self.axes * direction[..., None, :], -1)
        height = self.concentration * own[..., 0] + jnp.sum(self.ovalness * own[..., 1:] ** 2, -1)
        return height - kent.log_normaliser(self.concentration, self.ovalness)


class DirectionMixture(AbstractDirections):
    """Each step comes from one of `components`, picked afresh with probabilities `weights`."""

    components: tuple[AbstractDirections, ...]
    weights: Float[Array, "*#batch components"]
    dim: int = eqx.field(static=True)
    ranks: ClassVar[dict[str, int]] = {"weights": 1}

    def __init__(self, components: Sequence[AbstractDirections], weights: ArrayLike) -> None:
        self.components = tuple(components)
        if not all(isinstance(component, AbstractDirections) for component in self.components):
            raise TypeError("components must be laws of directions, such as VonMisesFisher.")
        dims = sorted({component.dim for component in self.components})
        if len(dims) != 1:
            raise ValueError(f"components must share one number of dimensions; got {dims}.")
        self.dim, self.weights = dims[0], checked_shares("weights", weights, len(self.components))

    def draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Vectors:
        pick_key, *keys = jax.random.split(key, len(self.components) + 1)
        draws = [c.draw(k, shape) for c, k in zip(self.components, keys, strict=True)]
        return _pick(pick_key, self.weights, jnp.stack(draws, -2), shape)

    def _mixed(self, logs: list[Array]) -> Array:
        return _log_mixed(jnp.stack(jnp.broadcast_arrays(*logs), -1), self.weights)

    def log_density(self, direction: Vectors) -> Array:
        return self._mixed([component.log_density(direction) for component in self.components])

    def log_mass(self, direction: Vectors) -> Array:
        return self._mixed([component.log_mass(direction) for component in self.components])
