"""Maps from stimulus to sensation."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from gsrjax import _checks


class CyclicalPower(eqx.Module):
    """The cyclical power model of proportion judgments. See `cyclical_power`."""

    exponent: Array
    references: tuple[float, ...] = eqx.field(static=True)

    def __call__(self, stimulus: ArrayLike) -> Array:
        stimulus = _checks.floats("stimulus", stimulus)
        points = jnp.asarray(self.references, stimulus.dtype)
        cycle = jnp.sum(stimulus[..., None] >= points[1:-1], -1)
        start, end = points[cycle], points[cycle + 1]
        inside = (stimulus > start) & (stimulus < end)
        odds = jnp.where(inside, stimulus - start, 1) / jnp.where(inside, end - stimulus, 1)
        share = jax.nn.sigmoid(self.exponent * jnp.log(odds))
        return jnp.where(inside, start + (end - start) * share, stimulus)


def cyclical_power(exponent: ArrayLike, references: Sequence[float]) -> CyclicalPower:
    """A warp that stretches a scale around its reference points.

    Between two neighbouring references, a stimulus a share ``p`` of the way is sensed at
    ``p**exponent / (p**exponent + (1 - p)**exponent)``. Outside them it is unchanged.

    Parameters
    ----------
    exponent
        Below 1, stimuli near a reference are easier to tell apart; 1 changes nothing.
    references
        In response units, usually with both ends of the scale: ``(0, 50, 100)``.
    """
    points = tuple(_checks.constant("Each reference", point) for point in references)
    if len(points) < 2 or np.any(np.diff(points) <= 0):
        raise ValueError(f"references must be two or more increasing values; got {points}.")
    return CyclicalPower(_checks.positive("exponent", exponent), points)
