"""Reducing a choice set by its singular values (the framework paper's Section 5.4)."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.spaces.finite import FiniteSet, from_vectors

_NEGLIGIBLE = 1e-5  # as a share of the largest singular value


def reduce(
    space: FiniteSet, drift: ArrayLike, dim: int | None = None
) -> tuple[FiniteSet, Float[Array, "*batch dim"]]:
    """A choice set and a drift in the few dimensions that the set spans (Eqs. 19 to 22).

    With the alternatives as the rows of ``U S V'``, they become the rows of ``U``, scaled to
    length 1, and the drift becomes ``drift @ V / S``. Its support for one alternative then
    depends on all the others. Linearly independent alternatives end up at right angles.

    Parameters
    ----------
    dim
        How many dimensions to keep. By default, all that the set spans; if the vectors are
        being traced, as many as there are alternatives or dimensions, whichever is fewer.
    """
    if not isinstance(space, FiniteSet):
        raise TypeError(f"Only a finite set can be reduced; got {type(space).__name__}.")
    weights = _checks.finite("drift", drift)
    if weights.shape[-1:] != (space.dim,):
        raise ValueError(f"drift must end in an axis of {space.dim}; got shape {weights.shape}.")
    left, values, right = jnp.linalg.svd(space.vectors, full_matrices=False)
    spanned = values.shape[-1]
    if not _checks.is_traced(values):
        host = np.asarray(values)
        ranks = np.sum(host > _NEGLIGIBLE * host[..., :1], -1)
        spanned = int(ranks.min())
        if dim is None and ranks.max() > spanned:
            raise ValueError(
                f"The choice sets span from {spanned} to {ranks.max()} dimensions. Give dim, "
                "or reduce each kind of set by itself."
            )
    kept = spanned if dim is None else _checks.count("dim", dim, 1, spanned)
    reduced = jnp.sum(weights[..., None, :] * right[..., :kept, :], -1) / values[..., :kept]
    return from_vectors(left[..., :kept], space.labels), reduced
