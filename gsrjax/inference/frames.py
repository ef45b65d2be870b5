"""Where a model lies among banks, in the numbers that reweighting cannot reach."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax import _checks
from gsrjax.inference import draws as drawing
from gsrjax.inference.draws import Draws
from gsrjax.inference.scaled import Scaled, scaled
from gsrjax.model import Model
from gsrjax.spaces import Accumulators

LEFT_OVER = "drift outside the noise's dimensions"
LOST = "space.variance_lost"
# Differences that change nothing that a bank could show. Left-over drift is measured by how far
# it carries an accumulator in a typical trial, as a share of the threshold.
SLACK = {LEFT_OVER: 0.02, LOST: 2e-3}


class Frame(eqx.Module):
    """What an anchor lends to the measuring of other models' shapes."""

    kept: Float[Array, "size size"] | None
    """For the SCDM, the projection onto the drifts that lie in the noise's dimensions."""
    duration: Float[Array, ""]
    """A typical scaled decision time."""

    def shape(self, split: Scaled) -> dict[str, Array]:
        """`Scaled.shape`, with the SCDM's left-over drift on each trial."""
        if self.kept is None:
            return dict(sorted(split.shape.items()))
        assert split.drift is not None
        left = (split.drift - split.drift @ self.kept) * self.duration
        return dict(sorted({**split.shape, LEFT_OVER: left.reshape(-1, len(self.kept))}.items()))

    def vector(self, split: Scaled) -> Array:
        """`shape` in one vector, for an average trial."""
        parts = [
            x.mean(0) if name == LEFT_OVER else 0 * x.ravel() if name == LOST else x.ravel()
            for name, x in self.shape(split).items()
        ]
        return jnp.concatenate(parts)


split = jax.jit(lambda model: scaled(_checks.in_one_precision(model)))


@jax.jit
def _frame_shape(frame: Frame, split: Scaled) -> tuple[dict[str, Array], Array]:
    return frame.shape(split), frame.vector(split)


def frame_shape(frame: Frame, model: Model) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """`Frame.shape` and `Frame.vector` of `model`, on the host."""
    return jax.device_get(_frame_shape(frame, split(model)))


def still_entries(
    anchor: dict[str, np.ndarray], others: Sequence[dict[str, np.ndarray]], names: set[str]
) -> np.ndarray:
    """Along `Frame.vector`, the entries of the arrays with these `names` that all shapes share."""
    found = []
    for name, own in anchor.items():
        same = np.full(own.shape[-1:] if name == LEFT_OVER else own.shape, name in names)
        for other in others if name in names else ():
            same &= other[name] == own
        if name == "space.vectors":  # scaling a vector to length 1 ties its entries together
            same &= same.all(-1, keepdims=True)
        found.append(same.ravel())
    return np.concatenate(found)


def kept_drifts(model: Model) -> np.ndarray | None:
    """For an SCDM, the projection onto the drifts that lie in its noise's dimensions."""
    if not isinstance(model.space, Accumulators):
        return None
    return drawing.inverse(model.space) @ np.asarray(model.space.vectors).T


def frame_of(model: Model, draws: Draws) -> Frame:
    """The frame of an anchor, given some of its draws."""
    kept, dtype = kept_drifts(model), split(model).seconds.dtype
    duration = np.median(draws.time[np.isfinite(draws.time)]).astype(dtype)
    return jax.device_put(Frame(None if kept is None else kept.astype(dtype), duration))  # type: ignore[arg-type]
