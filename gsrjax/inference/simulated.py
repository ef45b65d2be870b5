"""A likelihood from simulation that is deterministic, and has true gradients."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax._batching import map_slices
from gsrjax._parts import replace
from gsrjax.inference.bank import Banks, Stock, varies
from gsrjax.inference.frames import (
    LEFT_OVER,
    LOST,
    SLACK,
    Frame,
    frame_of,
    frame_shape,
    split,
    still_entries,
)
from gsrjax.inference.preparation import (
    Pair,
    check_form,
    checked_anchor,
    checked_model,
    default_pairs,
    stocked,
)
from gsrjax.inference.scaled import Scaled, form, scaled
from gsrjax.likelihoods.cells import cells_of
from gsrjax.model import Model
from gsrjax.special import quadrature
from gsrjax.special.logspace import log, log_weighted_sum

DEGENERATE = 0.02  # an effective share of the draws below which a bank no longer serves
_ROUNDING = 2e-5
_FARTHEST = 2.5  # in units of the distance to a neighbour
_NDT_NODES = 16
_ABSURD = 1e20
_STEEPEST = 80.0  # an exponent that single precision still holds
_AT_ONCE = 2**15  # look-ups, over all the banks; with many more, every call faults in fresh memory
_MOST_KEPT = 2**20  # look-ups whose slopes a gradient stores, when drifts differ by trial


class Reading(NamedTuple):
    """A simulated likelihood's values, with how far to trust them."""

    log_prob: Float[Array, "*batch"]
    effective_share: Float[Array, ""]
    """Of the draws; 1 if their weights are equal. Over trials, the harmonic mean."""
    strain: Float[Array, ""]
    """About twice the divergence of a trial's path from the anchor's; 0 at the anchor."""
    slopes: Float[Array, "pairs *batch"]
    """The change in log density from the anchor to each pair's second model."""
    unreached: dict[str, Array]
    """For each number that reweighting cannot reach, whether the banks fail to cover it."""


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _frozen(name: str, value: Array) -> Array:
    return value


def _refuse_slope(name: str, values: tuple[Array], slopes: tuple[Any]) -> tuple[Array, Array]:
    if not isinstance(slopes[0], SymbolicZero):
        raise ValueError(f"A gradient was asked for through {_advice(name)}")
    return values[0], jnp.zeros_like(values[0])


_frozen.defjvp(_refuse_slope, symbolic_zeros=True)


def _advice(name: str) -> str:
    return (
        f"{name} (in units of the threshold), which reshapes the problem, so that reweighting "
        "cannot reach it. Give SimulatedLikelihood `around=[(lower, higher)]`: two models that "
        "differ from the anchor in it. gsrjax.maximize_likelihood does so by itself."
    )


class SimulatedLikelihood(eqx.Module):
    """A likelihood for models near `model`, from one bank of its simulated decisions.

    A diffusion's draws are reweighted to any drift, threshold, noise, drift variability and
    non-decision time, which may all differ by trial. Other parameters reshape the problem, and
    need a pair of banks `around` the anchor. Without one they are refused, never ignored.

    Parameters
    ----------
    model
        The anchor. It is simulated here, outside of `jit`.
    key
        The same key gives the same likelihood.
    size
        Draws in each bank, rounded up to a multiple of 4,096. By default 200,000, or 50,000 if
        there are pairs.
    around
        Pairs of models, each equally far to either side of the anchor in one parameter that
        reshapes the problem, such as an angle between alternatives, a start, or any parameter
        of a walk. By default an SCDM gets a pair for its width, and other models get none.
    per_trial
        Whether to prepare for drifts that differ by trial, even if the anchor's does not. By
        default it is done unless the responses lie on a surface, where it takes seconds.

    Examples
    --------
    >>> likelihood = gj.SimulatedLikelihood(gj.race(space, drift, 1.0), key)
    >>> likelihood.log_prob(gj.race(space, 1.1 * drift, 0.9), response, rt)
    """

    banks: Banks
    frame: Frame
    anchor: Scaled
    directions: Float[Array, "shape pairs"]
    locate: Float[Array, "pairs shape"]
    still: Bool[Array, " shape"]
    """The entries that no pair moves, in arrays that some pair does."""
    size: Array
    form: tuple[Any, ...] = eqx.field(static=True)
    frozen: tuple[str, ...] = eqx.field(static=True)
    """The names through which a gradient is refused."""

    def __init__(
        self,
        model: Model,
        key: PRNGKeyArray,
        size: int | None = None,
        *,
        around: Sequence[Pair] | None = None,
        per_trial: bool | None = None,
        _prepared: "Prepared | None" = None,  # Equinox reads these as the class is made
    ) -> None:
        if _prepared is None:
            pairs = default_pairs(checked_anchor(model)) if around is None else around
            usual = 50_000 if len(pairs) else 200_000
            size = usual if size is None else _checks.count("size", size, 1, 10**8)
            _prepared = Prepared(model, pairs, stocked(model, pairs, key, size))
        self.form, self.anchor = form(model), split(model)
        self.frame = frame = frame_of(model, _prepared.stock.anchor)
        shapes = [[frame_shape(frame, other) for other in pair] for pair in _prepared.pairs]
        own, centre = frame_shape(frame, model)
        steps = np.array([(high[1] - low[1]) / 2 for low, high in shapes], centre.dtype)
        steps = steps.reshape(len(shapes), len(centre))
        if len(steps) and np.linalg.svd(steps, compute_uv=False)[len(steps) - 1 :].sum() < 1e-4:
            raise ValueError(
                "Each pair in around must change the problem's shape in a way of its own. Drift, "
                "threshold and noise need no pair, unless the model is a walk or ballistic."
            )
        self.directions, self.locate = jax.device_put((steps.T, np.linalg.pinv(steps.T)))
        moved = {
            name
            for low, high in shapes
            for name in own
            if np.abs(high[0][name] - low[0][name]).max() > SLACK.get(name, _ROUNDING) / 4
        }
        idle = {name for name in own if np.abs(own[name]).max() < SLACK.get(name, 0) / 2}
        frozen = set() if _prepared.complete else set(own) - moved - idle - {LOST}
        self.frozen = tuple(sorted(frozen))
        partly = set() if _prepared.complete else moved - {LEFT_OVER, LOST}
        self.still = jax.device_put(still_entries(own, [x[0] for p in shapes for x in p], partly))

        needed = varies(self.anchor.drift, self.anchor.variance)
        wanted = needed or (
            len(cells_of(model.space).rows) == 1 if per_trial is None else per_trial
        )
        self.banks = _prepared.stock.banks(not (needed and _prepared.complete), wanted)
        self.size = jax.device_put(np.int32(len(_prepared.stock.anchor.time)))

    def log_prob(self, model: Model, response: ArrayLike, rt: ArrayLike) -> Float[Array, "*batch"]:
        """Joint log density under `model`, per second and per unit of response.

        It works under `jit`, `vmap` and `grad`. For a model whose shape the banks do not cover
        it raises, or gives NaN if it is being traced. Untraced, it also warns if the weights
        have degenerated; in traced code, look at `read`.
        """
        reading = self.read(model, response, rt)
        if not _checks.is_traced(reading.unreached):
            for name, unreached in reading.unreached.items():
                if unreached:
                    raise ValueError(f"The banks do not cover this model's {_advice(name)}")
        if not _checks.is_traced(reading) and not reading.effective_share >= DEGENERATE:
            warnings.warn(
                f"Only {float(reading.effective_share):.2%} of the bank counts for this model, so "
                "its likelihood is unreliable. Anchor a new SimulatedLikelihood nearer to it.",
                stacklevel=2,
            )
        return reading.log_prob

    def read(self, model: Model, response: ArrayLike, rt: ArrayLike) -> Reading:
        """`log_prob` with its diagnostics, and no error or warning about them."""
        check_form(self.form, checked_model(model), "This model")
        response, rt = model.space.checked(response), _checks.times(rt)
        return _read(self, model, response, rt, model._shape(response, rt))

    def _place(self, split: Scaled) -> tuple[Array, dict[str, Array]]:
        """The model's coordinate along each pair, and what those coordinates fail to explain."""
        here, there = self.frame.shape(split), self.frame.shape(self.anchor)
        change = self.frame.vector(split) - self.frame.vector(self.anchor)
        place = self.locate @ change
        # The path from one neighbour to the other may curve, as a turning unit vector does.
        explained = jax.lax.stop_gradient(self.directions @ place)
        too_far = jnp.any(jnp.abs(place) > _FARTHEST)
        unreached, start = {}, 0
        for name in here:
            centre = there[name].mean(0) if name == LEFT_OVER else there[name]
            part, still = (
                x[start : start + centre.size].reshape(centre.shape)
                for x in (explained, self.still)
            )
            start += centre.size
            slack = SLACK.get(name, _ROUNDING) * (1 + jnp.abs(centre).max())
            slack = slack + jnp.where(still, 0, 0.3 * jnp.abs(part).max())
            off = jnp.any(jnp.abs(here[name] - centre - part) > slack)
            unreached[name] = off | (too_far & (jnp.abs(part).max() > _ROUNDING))
        return place, unreached

    def _strain(self, split: Scaled, place: Array) -> Array:
        strain = jnp.sum(place**2) / 3
        if split.drift is None or self.anchor.drift is None:
            return strain
        if self.anchor.drift.shape not in (split.drift.shape, split.drift.shape[-1:]):
            return strain + jnp.nan  # other trials than the anchor's cannot be paired with them
        change = jnp.atleast_2d(split.drift - self.anchor.drift)
        if self.banks.projection is not None:
            change = change @ self.banks.projection  # each bank has a basis of its own
        duration = self.frame.duration
        now, then = (
            jnp.log1p(duration * (0 if x.variance is None else x.variance))
            for x in (split, self.anchor)
        )
        spread = change.shape[-1] / 2 * (now - then) ** 2
        return strain + jnp.mean(jnp.sum(change**2, -1) * duration * jnp.exp(-then) + spread)


@functools.partial(jax.jit, static_argnums=4)
@jax.default_matmul_precision("highest")
def _read(
    self: SimulatedLikelihood, model: Model, response: Array, rt: Array, shape: tuple[int, ...]
) -> Reading:
    self, model, response, rt = _checks.in_one_precision((self, model, response, rt))
    split = scaled(model)
    for name, value in self.frame.shape(split).items():
        if name in self.frozen:
            rt = rt + 0 * _frozen(name, value).sum()
    place, unreached = self._place(split)

    possible = (rt > model.ndt) & (rt < jnp.inf) & model.space.contains(response)
    time = jnp.where(possible, rt - model.ndt, 1)
    # Most of what a neighbour changes is the pace, so that part is not left to interpolation.
    slower, faster = self.banks.paces[2::2], self.banks.paces[1::2]
    seconds = split.seconds * jnp.exp(place @ (slower - faster + place * (slower + faster)) / 2)
    trials = _Trials(split.drift, split.variance, seconds, model.ndt_range, response, time)
    each = zip(trials, (1, 0, 0, 0, len(model.space.response_shape), 0), strict=True)
    ranks = [rank for part, rank in each if part is not None]
    look_ups = len(self.banks.paces) * (1 if model.ndt_range is None else _NDT_NODES)
    at_once, keeps = _AT_ONCE // look_ups, look_ups * math.prod(shape) <= _MOST_KEPT
    blended = functools.partial(_blended, self.banks, place)
    density, slopes, shares = map_slices(blended, trials, ranks, shape, at_once, keeps)
    share = jnp.min(1 / jnp.mean(1 / shares, tuple(range(1, shares.ndim))))
    # Whether a gradient reaches a still entry shows only after this function has returned, and a
    # NaN here would spread through any product with 0. So the slope there is absurd instead.
    unseen = self.frame.vector(split) @ (
        self.still * jnp.linspace(1, 2, len(self.still), dtype=time.dtype)
    )
    density = density + _ABSURD * (unseen - jax.lax.stop_gradient(unseen))
    density = jnp.where(possible, density, -jnp.inf)
    lost = jnp.any(jnp.stack(list(unreached.values())))
    return Reading(
        density * jnp.where(lost, jnp.nan, 1), share, self._strain(split, place), slopes, unreached
    )


class _Trials(NamedTuple):
    """What may differ from one trial to the next. `time` is that since the least `ndt`."""

    drift: Array | None
    variance: Array | None
    seconds: Array
    ndt_range: Array | None
    response: Array
    time: Array


def _blended(
    banks: Banks, place: Array, shape: tuple[int, ...], *parts: Any
) -> tuple[Array, Float[Array, "pairs *batch"], Float[Array, "banks *#batch"]]:
    """The log density at a `place` among the banks, its slopes, and the effective shares."""
    drift, variance, seconds, ndt_range, response, time = _Trials(*parts)
    time, weights = jnp.broadcast_to(time, shape), None
    if ndt_range is not None:
        nodes, weights = quadrature.along_first_axis(_NDT_NODES, time.dtype, time.ndim)
        span = jnp.minimum(ndt_range, time)
        time, weights = time - nodes * span, weights * time / jnp.maximum(ndt_range, time)
    logs, shares = banks.log_densities(drift, variance, response, time / seconds)
    # The slope of the density itself sums to zero, so the result stays normalised, and its
    # curvature is the information. A share of the neighbours bounds it where the anchor is rare.
    sides = logs[0], logs[1::2], logs[2::2]
    top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, sides))
    own, low, high = (jnp.exp(side - top) for side in sides)
    slopes = (high - low) / (1.6 * own + 0.2 * (low + high))
    density = logs[0] - jnp.log(seconds)
    if len(place):  # 1 + tanh(z) is 1 + z to second order, and stays positive
        lean = sum(along * slope for along, slope in zip(place, slopes, strict=True))
        density = density + math.log(2) - log(1 + jnp.exp(jnp.minimum(-2 * lean, _STEEPEST)))
    if weights is not None:
        density, slopes = log_weighted_sum(density, weights), slopes[:, _NDT_NODES // 2]
    return density, slopes, shares.reshape(-1, *[1] * len(shape))


class Prepared(NamedTuple):
    """The draws for a likelihood, which a fit keeps so that it can resample them."""

    model: Model
    pairs: Sequence[Pair]
    stock: Stock
    complete: bool = False
    """Whether the pairs are known to cover every parameter that will vary."""

    def likelihood(self) -> SimulatedLikelihood:
        return SimulatedLikelihood(self.model, None, per_trial=False, _prepared=self)  # type: ignore[arg-type]

    def part(self, whole: SimulatedLikelihood, kept: np.ndarray) -> SimulatedLikelihood:
        """The `whole` likelihood again, from the draws that are `kept`."""
        uses = whole.banks.every is not None, whole.banks.typical is not None
        return replace(whole, banks=self.stock.banks(*uses, kept))
