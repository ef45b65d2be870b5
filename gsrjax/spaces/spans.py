"""Support for a span of a continuum."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.spaces.base import AbstractSpace
from gsrjax.spaces.manifold import AbstractManifold
from gsrjax.spaces.spheres import Circle
from gsrjax.special import quadrature

_NODES = 64


def span_support(
    space: AbstractSpace, state: ArrayLike, low: ArrayLike, high: ArrayLike
) -> Float[Array, "*batch"]:
    """The integral of ``state . space.embed(r)`` over `r` from `low` to `high` (Eq. 12).

    The framework paper calls this the span's net probability, but it is a sum of support: it
    may be negative, and has no bound. On a ring, write a span across the seam with `high`
    beyond the period, such as 350 to 370.
    """
    if not isinstance(space, Circle | AbstractManifold) or space.response_shape:
        raise TypeError(f"A span needs a ring or a scale; got {type(space).__name__}.")
    point = _checks.finite("state", state)
    if point.shape[-1:] != (space.dim,):
        raise ValueError(f"state must end in an axis of {space.dim}; got {point.shape}.")
    first = space.checked(low)
    length = _checks.non_negative("high - low", space.checked(high) - first)
    rank = max(length.ndim, len(space.batch_shape))
    nodes, weights = quadrature.along_first_axis(_NODES, length.dtype, rank)
    total = jnp.sum((weights * length)[..., None] * space.embed(first + nodes * length), 0)
    return jnp.sum(point * total, -1)
