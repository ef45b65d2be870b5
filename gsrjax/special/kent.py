"""The Kent law on the unit sphere in any dimension, in the coordinates of its own axes.

Its density is proportional to ``exp(kappa x[0] + sum(beta * x[1:]**2))``.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

_NODES, _SPACING = 96, 0.075
_MAX_ROUNDS = 10_000  # reached only by parameters that are NaN


def _with_axial(beta: Array) -> Array:
    return jnp.concatenate([jnp.zeros_like(beta[..., :1]), beta], -1)


def log_normaliser(kappa: Float[Array, "*#batch"], beta: Float[Array, "*#batch others"]) -> Array:
    """Log of the density's integral over the sphere.

    Over all space, with a factor ``exp(-s |x|**2)``, the integral is Gaussian. That is a Laplace
    transform in the squared radius, inverted here along ``s = (a + iy)**2`` through its saddle.
    """
    poles = _with_axial(beta)
    dim = poles.shape[-1]

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        s = (ends[0] + ends[1]) / 2
        below = jnp.sum(0.5 / (s[..., None] - poles), -1) + (kappa / (2 * s)) ** 2 > 1
        return jnp.where(below, s, ends[0]), jnp.where(below, ends[1], s)

    least = poles.max(-1) + 0 * kappa
    _, saddle = jax.lax.fori_loop(0, 30, halve, (least, least + kappa + dim))
    z = jnp.sqrt(jax.lax.stop_gradient(saddle))[..., None]
    z = z + 1j * _SPACING * (jnp.arange(_NODES, dtype=z.dtype) + 0.5)
    # Taking kappa out of the exponent keeps the rest small.
    logs = (z - kappa[..., None] / (2 * z)) ** 2 + jnp.log(z)
    logs = logs - jnp.sum(jnp.log(z[..., None] ** 2 - poles[..., None, :]), -1) / 2
    top = jax.lax.stop_gradient(logs[..., 0].real)
    total = jnp.sum(jnp.exp(logs - top[..., None]).real, -1) * (4 * _SPACING / math.pi)
    return kappa + top + jnp.log(total) + dim / 2 * math.log(math.pi)


def sample(
    key: PRNGKeyArray,
    kappa: Float[Array, "*#batch"],
    beta: Float[Array, "*#batch others"],
    shape: tuple[int, ...],
) -> Float[Array, "*batch dim"]:
    """Draw unit vectors by rejection, from normal vectors scaled to length 1.

    Since ``2 t <= c + t**2 / c`` for any ``c > 0``, the density lies under a Bingham one,
    ``exp(-sum(rates * x**2))``, and that in turn under a scaled normal's.
    """
    dim = beta.shape[-1] + 1
    mean = 2 * kappa / (dim + jnp.hypot(dim, 2 * kappa))
    touch = jnp.sqrt(mean**2 + (1 - mean**2) / dim)  # near a typical x[0]
    rates = _with_axial(jnp.maximum((kappa / (2 * touch))[..., None] - beta, 0))

    def tighten(_: int, level: Array) -> Array:  # any level up to `dim` gives a valid bound
        shares = 1 / (level[..., None] + 2 * rates)
        total = shares.sum(-1)
        return jnp.minimum(level + total * (total - 1) / jnp.sum(shares**2, -1), dim)

    level = jax.lax.fori_loop(0, 6, tighten, jnp.ones_like(rates[..., 0]))
    spread = jax.lax.rsqrt(1 + 2 * rates / level[..., None])

    Carry = tuple[Array, Float[Array, "*batch dim"], Bool[Array, "*batch"]]

    def attempt(carry: Carry) -> Carry:
        count, kept, done = carry
        vector_key, test_key = jax.random.split(jax.random.fold_in(key, count))
        x = spread * jax.random.normal(vector_key, (*shape, dim), spread.dtype)
        x = x / jnp.linalg.norm(x, axis=-1, keepdims=True)
        # The proposal is symmetric, so fold it, and unfold with the density's own odds.
        t, height = jnp.abs(x[..., 0]), jnp.sum(rates * x**2, -1)
        bound = dim / 2 * jnp.log((level + 2 * height) / dim) - height + (dim - level) / 2
        forward, backward = (
            jnp.exp(bound - kappa * (side - touch) ** 2 / (2 * touch)) for side in (t, -t)
        )
        ceiling = 1 + jnp.exp(-kappa * touch / 2)
        draw = jax.random.uniform(test_key, shape, spread.dtype) * ceiling
        x = jnp.where(jnp.arange(dim) == 0, jnp.where(draw < forward, t, -t)[..., None], x)
        accepted = ~done & (draw < forward + backward)
        return count + 1, jnp.where(accepted[..., None], x, kept), done | accepted

    start = jnp.int32(0), jnp.full((*shape, dim), jnp.nan, spread.dtype), jnp.zeros(shape, bool)
    return jax.lax.while_loop(lambda c: ~c[2].all() & (c[0] < _MAX_ROUNDS), attempt, start)[1]
