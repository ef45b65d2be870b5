"""Random numbers for stepping, which spends most of its time on them.

The bits are those of `jax.random.bits`, from the Threefry cipher (Salmon and others, "Parallel
random numbers: as easy as 1, 2, 3"). On a CPU, JAX runs its rounds as a loop over whole arrays;
written out, they fuse into one pass, which compiles sooner and needs no arrays in between.

Draws are made in single precision, whatever precision they are used in. Normal ones therefore
end near 5.4 standard deviations, which one in ten million would pass.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


def bits(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Uniform 32-bit integers."""
    words = jax.random.key_data(key)
    if words.shape != (2,):  # another generator's key
        return jax.random.bits(key, shape, jnp.uint32)
    schedule = words[0], words[1], words[0] ^ words[1] ^ _PARITY
    left = schedule[0]
    right = schedule[1] + jnp.arange(math.prod(shape), dtype=jnp.uint32)
    for group in range(1, 6):
        for turn in _ROTATIONS[1 - group % 2]:
            left = left + right
            right = left ^ ((right << turn) | (right >> (32 - turn)))
        left, right = left + schedule[group % 3], right + (schedule[(group + 1) % 3] + group)
    return (left ^ right).reshape(shape)


def uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Uniform draws, strictly between 0 and 1."""
    whole = (bits(key, shape) >> 9).astype(jnp.int32).astype(jnp.float32)
    return ((whole + 0.5) * 2.0**-23).astype(dtype)


def normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Standard normal draws, left in single precision: a cast here would slow the whole pass."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform(key, shape, jnp.float32) - 1)


def stored[Draws](key: PRNGKeyArray, draw: Callable[[PRNGKeyArray], Draws]) -> Draws:
    """``draw(key)``, kept in memory.

    XLA would otherwise run the cipher again in every loop that uses a draw, and more slowly in
    double precision. It cannot see through a condition, though this one always holds.
    """
    always, like = jax.random.key_data(key)[0] | 1 != 0, jax.eval_shape(draw, key)
    return jax.lax.cond(always, lambda: draw(key), lambda: jax.tree.map(jnp.zeros_like, like))


def pairs(
    key: PRNGKeyArray, shape: tuple[int, ...], uniform_shape: tuple[int, ...] | None = None
) -> tuple[Array, Array]:
    """`normal` and `uniform` draws, both in single precision and `stored`."""

    def draw(key: PRNGKeyArray) -> tuple[Array, Array]:
        first, second = jax.random.split(key)
        return normal(first, shape), uniform(second, uniform_shape or shape, jnp.float32)

    return stored(key, draw)
