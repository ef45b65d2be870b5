"""The von Mises-Fisher law: density proportional to ``exp(kappa . x)`` on the unit sphere."""

import math
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import special

from gsrjax.special import chebyshev, noise, quantiles


def log_area(dim: int) -> float:
    """Log surface of the unit sphere in `dim` dimensions (two points in one)."""
    return math.log(2) + dim / 2 * math.log(math.pi) - math.lgamma(dim / 2)


def _knee(dim: int) -> float:
    """A concentration near which the normaliser turns from quadratic to linear growth."""
    return 3 + dim / 2


@cache
def _rest(dim: int) -> chebyshev.Series:
    order = dim / 2 - 1

    def rest(u: np.ndarray) -> np.ndarray:
        size = _knee(dim) / u
        kappa = size * np.sqrt(1 - u**2)
        scaled = np.log(special.ive(order, kappa)) - order * np.log(kappa / 2)
        excess = _knee(dim) ** 2 / (size + kappa)
        return scaled + special.gammaln(order + 1) - excess + (dim - 1) / 2 * np.log(size)

    return chebyshev.fit(rest, 56)


def log_normaliser(dim: int, squared: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """``log E exp(kappa . x)`` over uniform directions, given ``|kappa|**2``.

    Taking the square keeps every derivative finite at zero.
    """
    size = jnp.sqrt(squared + _knee(dim) ** 2)
    return size - (dim - 1) / 2 * jnp.log(size) + chebyshev.evaluate(_rest(dim), _knee(dim) / size)


def log_prob(kappa: Float[Array, "*#batch dim"], x: Float[Array, "*#batch dim"]) -> Array:
    """Log density of the unit vector `x`, per unit of surface."""
    dim = kappa.shape[-1]
    return jnp.sum(kappa * x, -1) - log_normaliser(dim, jnp.sum(kappa**2, -1)) - log_area(dim)


@cache
def _angle_table(dim: int) -> np.ndarray:
    """Quantiles of ``log(tan(angle/2) / sqrt(member))``, with ``member = dim / (dim + kappa)``."""

    def log_density(member: float, x: np.ndarray) -> np.ndarray:
        scaled = np.exp(2 * x)
        spread = 1 + member * scaled
        return (dim - 1) * (x - np.log(spread)) - 2 * dim * (1 - member) * scaled / spread

    return quantiles.tabulate(lambda root, x: log_density(root**2, x), 97)


def sample(
    key: PRNGKeyArray, kappa: Float[Array, "*#batch dim"], shape: tuple[int, ...]
) -> Float[Array, "*batch dim"]:
    """Draw unit vectors; `shape` is the whole batch shape, to which `kappa` broadcasts."""
    dim = kappa.shape[-1]
    angle_key, side_key = jax.random.split(key)
    if dim == 1:
        upper = jax.random.bernoulli(angle_key, jax.nn.sigmoid(2 * kappa), (*shape, 1))
        return jnp.where(upper, 1, -1).astype(kappa.dtype)
    score = jax.random.normal(angle_key, shape, kappa.dtype)
    if dim == 2:
        return _from_scores(kappa, score, jax.random.rademacher(side_key, (*shape, 1), kappa.dtype))
    return _from_scores(kappa, score, jax.random.normal(side_key, (*shape, dim), kappa.dtype))


def sample_quickly(
    key: PRNGKeyArray, kappa: Float[Array, "*#batch dim"], shape: tuple[int, ...]
) -> Float[Array, "*batch dim"]:
    """`sample`, from the single-precision draws of `noise`."""
    dim = kappa.shape[-1]
    if dim == 1:
        return sample(key, kappa, shape)
    if dim == 2:
        score, share = noise.pairs(key, shape)
        return _from_scores(kappa, score, jnp.sign(share - 0.5)[..., None])
    scores = noise.stored(key, lambda key: noise.normal(key, (dim + 1, *shape)))
    return _from_scores(kappa, scores[0], jnp.moveaxis(scores[1:], 0, -1))


def _from_scores(kappa: Array, score: Array, side: Array) -> Array:
    """The vector whose angle from the mean has this normal `score`.

    It leans toward the normal draws `side`; in the plane, that is 1 or -1.
    """
    dim = kappa.shape[-1]
    length = jnp.linalg.norm(kappa, axis=-1)
    root = jnp.sqrt(dim / (dim + length)).astype(score.dtype)
    tangent = root * jnp.exp(quantiles.at_score(_angle_table(dim), root, score))
    tangent = tangent.astype(kappa.dtype)[..., None]
    still = length[..., None] == 0
    mean = jnp.where(still, jnp.arange(dim) == 0, kappa / jnp.where(still, 1, length[..., None]))
    if dim == 2:
        side = side * jnp.stack([-mean[..., 1], mean[..., 0]], -1)
    else:
        side = side - jnp.sum(side * mean, -1, keepdims=True) * mean
        side = side / jnp.linalg.norm(side, axis=-1, keepdims=True)
    return ((1 - tangent**2) * mean + 2 * tangent * side) / (1 + tangent**2)
