"""Checking an anchor and its neighbours, and simulating them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from gsrjax import _checks
from gsrjax._parts import replace
from gsrjax.dynamics import Diffusion
from gsrjax.inference import draws as drawing
from gsrjax.inference.bank import Stock, stock
from gsrjax.inference.calibration import references
from gsrjax.inference.draws import Draws
from gsrjax.inference.frames import (
    LOST,
    SLACK,
    kept_drifts,
    split,
)
from gsrjax.inference.scaled import form
from gsrjax.likelihoods.cells import cells_of
from gsrjax.model import Model
from gsrjax.spaces import Accumulators, accumulators

_WIDTH_STEP = 0.25
_USUAL_DIM = 40  # the room for an SCDM's dimensions, which suffices unless its noise is narrow
_RANDOM_MOVE = 0.35  # how far it carries a typical trial, over how far noise does
Pair = tuple[Model, Model]


def simulate(model: Model, pairs: Sequence[Pair], key: PRNGKeyArray, size: int) -> list[Draws]:
    """The draws of the anchor and its neighbours."""
    _checks.key(key)
    if not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pairs):
        raise TypeError("around must be a list of pairs of models: [(lower, higher), ...].")
    models = [checked_anchor(other) for other in (model, *(m for pair in pairs for m in pair))]
    for other in models[1:]:
        check_form(form(model), other, "A model in around")
    anchor, kept = split(model), kept_drifts(model)
    keys = jax.random.split(key, len(models))
    if anchor.drift is None:
        bare = [replace(m, ndt=jnp.zeros((), m.ndt.dtype), ndt_range=None) for m in models]
        return [Draws(*drawing.draw(k, m, size)[:2]) for k, m in zip(keys, bare, strict=True)]
    # Every bank will be read near the anchor's drift, whatever its own model's.
    drifts = drawing.spread_drifts(np.asarray(anchor.drift))
    variance = None if anchor.variance is None else float(np.mean(np.asarray(anchor.variance)))
    draw: Any = drawing.draw_scaled
    if kept is not None:
        dim = _in_steps(max(other.space.dim for other in models))
        draw = functools.partial(drawing.draw_accumulators, kept=kept, dim=dim)
    return [draw(k, m, split(m), drifts, variance, size) for k, m in zip(keys, models, strict=True)]


def stocked(
    model: Model, pairs: Sequence[Pair], key: PRNGKeyArray, size: int, room: int = 0
) -> Stock:
    """Simulate the banks. With `room`, give their arrays shapes that a whole fit can share."""
    drawn, dim, around = simulate(model, pairs, key, size), 0, None
    if drawn[0].moved is not None:
        spread = _RANDOM_MOVE / np.median(drawn[0].time) ** 0.5
        if isinstance(model.space, Accumulators):  # a rough drift is out of any bank's reach
            dim, spread = bool(room) * min(_in_steps(model.space.size), _USUAL_DIM), 0
        around = references(np.asarray(split(model).drift), spread)
    return stock(cells_of(model.space), drawn, room, dim, around)


def _in_steps(dim: int) -> int:
    """Each new number of dimensions compiles anew, so they come in eights."""
    return 8 * math.ceil(dim / 8)


def checked_model(model: Any) -> Model:
    """`model`, if it is a single one."""
    if not isinstance(model, Model):
        raise TypeError(
            f"A simulated likelihood is of one Model; got {type(model).__name__}. For a mixture, "
            "use gsrjax.maximize_likelihood, or mix the components' densities yourself."
        )
    return model


def checked_anchor(model: Any) -> Model:
    """`model`, if it is a single one with numbers to simulate."""
    if _checks.is_traced(checked_model(model)):
        raise TypeError("Make a SimulatedLikelihood outside jit and grad; only log_prob is traced.")
    return model


def check_form(anchor: tuple[Any, ...], model: Model, subject: str) -> None:
    """Raise unless `model` has the `form` of the anchor."""
    for (name, ours), (_, theirs) in zip(anchor, form(model), strict=True):
        if ours != theirs:
            raise ValueError(f"{subject} differs from the anchor in its {name}, not only in value.")


def default_pairs(model: Model) -> list[Pair]:
    """For an SCDM, the same model with narrower and with wider noise."""
    space = model.space
    if not isinstance(space, Accumulators):
        return []
    own = split(model)
    assert own.drift is not None
    rank = space.dim if space.variance_lost > SLACK[LOST] / 2 else None

    def widened(step: float) -> Model:
        width = space.width[0, 0] * math.exp(step)
        other = accumulators(space.locations, width, space.period, centre=space.centred, rank=rank)
        still = Diffusion(jnp.zeros(other.dim, width.dtype))
        return Model(other, still, replace(own.boundary, slope=own.drift))

    return [(widened(-_WIDTH_STEP), widened(_WIDTH_STEP))]
