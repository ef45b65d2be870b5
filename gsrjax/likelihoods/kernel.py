"""A weighted kernel estimate of the joint density of responses and times.

Draws are binned by response and log time, so the cost is linear in their number. The estimate
starts from an inverse Gaussian law of time, which supplies tails that never reach zero. It is
then multiplied, a few times over, by the ratio of the smoothed counts to its own smoothed self.
That removes the kernel's leading bias, at the ends of a scale too.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import rel_entr
from jaxtyping import Array, ArrayLike, Float, Int

from gsrjax import _checks
from gsrjax.likelihoods.cells import AbstractRow, Cells, cells_of
from gsrjax.spaces import AbstractSpace
from gsrjax.special import splines
from gsrjax.special.logspace import log

_TIMES = 128
_PASSES = 3
_PRIOR = 0.3  # draws' worth of belief, under each kernel, that the estimate so far is right


class Smoother(eqx.Module):
    """A grid over log time, and a kernel along each of its axes. `plan` chooses them."""

    cells: Cells = eqx.field(static=True)
    first: Float[Array, ""]
    step: Float[Array, ""]
    kernels: tuple[Float[Array, "size size"] | None, ...]
    """For each row of `cells`, then for time; 1 at distance 0."""
    draws: Float[Array, ""]

    @property
    def log_times(self) -> Float[Array, " times"]:
        return self.first + self.step * jnp.arange(_TIMES, dtype=self.step.dtype)

    @property
    def footprint(self) -> Float[Array, " cells"]:
        """How many places of the grid lie under the kernel of each cell."""
        ones = jnp.ones((*self.cells.shape, _TIMES), self.step.dtype)
        return self._smooth(ones)[..., _TIMES // 2].ravel()

    def bins(self, cell: Int[Array, " draws"], time: Float[Array, " draws"]) -> Array:
        """Each draw's place in the grid. An unfinished one's lies beyond it."""
        node = jnp.clip(jnp.round((jnp.log(time) - self.first) / self.step), 0, _TIMES - 1)
        inside = cell * _TIMES + node.astype(jnp.int32)
        return jnp.where(time < jnp.inf, inside, math.prod(self.cells.shape) * _TIMES)

    def _smooth(self, table: Array) -> Array:
        for axis, kernel in enumerate(self.kernels):
            if kernel is not None:
                table = jnp.moveaxis(jnp.tensordot(kernel, table, (1, axis)), 0, axis)
        return table

    def estimate(self, bins: Int[Array, " draws"], weights: Float[Array, " draws"]) -> Estimate:
        """The density of the weighted draws in these `bins`; smooth in the weights."""
        shape, dtype = (*self.cells.shape, _TIMES), weights.dtype
        counts = jnp.zeros(math.prod(shape) + 1, dtype).at[bins].add(weights, mode="drop")
        finished = counts[:-1].sum()
        shares, times = counts[:-1].reshape(shape) / finished, jnp.exp(self.log_times)
        by_time = shares.reshape(-1, _TIMES).sum(0)
        mean = by_time @ times
        tightness = 1 / (mean * (by_time @ (1 / times)) - 1 + self.step**2)
        sizes = jnp.asarray(self.cells.sizes / self.cells.sizes.sum(), dtype)
        start = jnp.exp(_log_start(times, mean, tightness)) * self.step
        start = (sizes[:, None] * start).reshape(shape)

        prior = _PRIOR / self.draws
        seen, ratio = self._smooth(shares) + prior, jnp.ones(shape, dtype)
        for _ in range(_PASSES):
            ratio = ratio * seen / (self._smooth(start * ratio) + prior)
        total = jnp.sum(start * ratio) * self.cells.sizes.sum().item() * counts.sum() / finished
        logs = jnp.log(ratio / total).reshape(-1, _TIMES)
        matrix = jnp.asarray(splines.coefficient_matrix(_TIMES), dtype)
        return Estimate(self.cells, self.first, self.step, logs @ matrix.T, mean, tightness)


def _log_start(time: Array, mean: Array, tightness: Array) -> Array:
    """The log density of the log of an inverse Gaussian time."""
    spread = time / mean + mean / time - 2
    return (jnp.log(tightness * mean / (2 * math.pi)) - log(time) - tightness * spread) / 2


class Estimate(eqx.Module):
    """A density: an inverse Gaussian law of time, times a spline for each cell."""

    cells: Cells = eqx.field(static=True)
    first: Float[Array, ""]
    step: Float[Array, ""]
    coefficients: Float[Array, "cells times+2"]
    mean: Float[Array, ""]
    tightness: Float[Array, ""]

    def log_shares(self, log_times: Float[Array, " times"]) -> Float[Array, "cells times"]:
        """The log probability of each cell, in one step of the grid around each of these times."""
        ratio = splines.evaluate(self.coefficients.T, [self._position(log_times)]).T
        sizes = jnp.log(self.step * jnp.asarray(self.cells.sizes, self.step.dtype))
        return ratio + sizes[:, None] + _log_start(jnp.exp(log_times), self.mean, self.tightness)

    def _position(self, log_time: Array) -> Array:
        return jnp.clip((log_time - self.first) / (self.step * (_TIMES - 1)), 0, 1)

    def log_density(self, response: Array, time: Array) -> Array:
        """At valid responses, and times that are positive and finite."""
        log_time = log(time)
        position = self._position(log_time)
        ratio = sum(
            weight * splines.evaluate(self.coefficients, [position], [cell])
            for cell, weight in self.cells.stencil(response)
        )
        return ratio + _log_start(time, self.mean, self.tightness) - log_time


def _gaussian(offsets: ArrayLike, width: Array) -> Array:
    return jnp.exp(-((jnp.asarray(offsets, width.dtype) / width) ** 2) / 2)


def _detail(row: AbstractRow, shares: Array, draws: Array) -> Array:
    """The width of a normal law that is as sharp as the `shares` of these cells.

    Unlike a standard deviation, it does not grow with the distance between two modes.
    """
    assert row.offsets is not None
    joined = np.isfinite(row.offsets).sum(1) > 1
    offsets, sizes = row.offsets[joined][:, joined], row.sizes[joined]
    shares = (shares[joined] + 1 / draws) / (shares[joined] + 1 / draws).sum()
    width = jnp.asarray(sizes.sum() / 12, shares.dtype)
    for _ in range(3):
        blur = jnp.maximum(1.5 * width * draws ** (-1 / 7), sizes.mean())
        kernel = _gaussian(offsets, blur)
        density = kernel @ shares / (kernel @ sizes)
        slope = (kernel * offsets) @ shares - density * ((kernel * offsets) @ sizes)
        score = slope / (blur**2 * (kernel @ shares + 1 / draws))
        width = jnp.minimum((shares @ score**2 + 1e-20) ** -0.5, sizes.sum() / 6)
    return width.astype(shares.dtype)


def _kernel(row: AbstractRow, shares: Array, draws: Array, factor: Array) -> Array:
    """The kernel of `factor` times the `_detail`, or narrower if that would blur a sharp peak.

    It narrows until the estimate departs from the `shares` by little more than chance does.
    """
    assert row.offsets is not None
    steps = jnp.asarray(0.75 ** np.arange(10), shares.dtype)[:, None, None]
    kernels = _gaussian(row.offsets, factor * _detail(row, shares, draws) * steps)
    prior = _PRIOR / draws
    estimate = jnp.broadcast_to(
        jnp.asarray(row.sizes / row.sizes.sum(), shares.dtype), kernels.shape[:2]
    )
    for _ in range(_PASSES):
        estimate *= (kernels @ shares + prior) / (jnp.sum(kernels * estimate[:, None], -1) + prior)
    estimate = estimate / estimate.sum(-1, keepdims=True)
    deviance = 2 * draws * rel_entr(shares, estimate).sum(-1)
    filled = jnp.sum(shares > 0, dtype=shares.dtype)
    fits = (deviance < filled + jnp.sqrt(2 * filled)).at[-1].set(True)
    return kernels[jnp.argmax(fits)]


def plan(
    cells: Cells, cell: Int[Array, " draws"], time: Float[Array, " draws"], weights: Array
) -> Smoother:
    """The grid and the bandwidths for these draws. They pass on no gradient."""
    time, weights = jax.lax.stop_gradient((time, weights))
    ended = time < jnp.inf
    weights, log_time = jnp.where(ended, weights, 0), jnp.log(jnp.where(ended, time, 1))
    weights = weights / weights.sum()
    draws = 1 / jnp.sum(weights**2)
    middle = weights @ log_time
    spread = jnp.sqrt(weights @ (log_time - middle) ** 2 + 1e-6)
    least = jnp.where(weights > 0, log_time, middle).min() - spread
    most = jnp.where(weights > 0, log_time, middle).max() + spread
    step = (most - least) / (_TIMES - 1)

    smooths = [r.offsets is not None and len(r.sizes) > 5 for r in cells.rows]
    share = 1.1 * draws ** (-1 / (9 + sum(smooths)))  # the rate for a bias of fourth order
    table = jnp.zeros(math.prod(cells.shape), weights.dtype).at[cell].add(weights)
    table = table.reshape(cells.shape[0], -1)
    kernels: list[Array | None] = [
        _kernel(row, table.sum(1 - axis), draws, share) if smooths[axis] else None
        for axis, row in enumerate(cells.rows)
    ]
    nodes = np.arange(_TIMES)
    kernels.append(_gaussian(nodes - nodes[:, None], share * spread / step))
    return Smoother(cells, least, step, tuple(kernels), draws)


class KernelDensity(eqx.Module):
    """A smooth joint density from simulated trials: the papers' plain method.

    It serves any simulator. It is differentiable in `weights`, and not in the draws.

    Parameters
    ----------
    space
        Says what kind of response these are: on a ring, a scale or a plane, a choice, a
        best-worst pair or a ranking.
    response, rt
        One entry a draw. An unfinished draw has an infinite `rt`, and takes its share of the
        probability with it.
    weights
        One for each draw, in any unit. By default they are equal.
    shift
        A time that no response can beat, such as the non-decision time. Smoothing is in
        ``log(rt - shift)``, so giving it sharpens the leading edge.

    Examples
    --------
    >>> trials = model.sample(key, 20_000)
    >>> density = gj.KernelDensity(model.space, trials.response, trials.rt, shift=0.3)
    >>> density.log_prob(response, rt)
    """

    space: AbstractSpace
    estimate: Estimate
    shift: Float[Array, ""]

    def __init__(
        self,
        space: AbstractSpace,
        response: ArrayLike,
        rt: ArrayLike,
        weights: ArrayLike | None = None,
        shift: ArrayLike = 0.0,
    ) -> None:
        self.space, self.shift = space, _checks.non_negative("shift", shift)
        drawn, times = _checks.floats("response", response), _checks.floats("rt", rt)
        shares = jnp.ones_like(times) if weights is None else _checks.floats("weights", weights)
        if times.ndim != 1 or shares.shape != times.shape or self.shift.ndim:
            raise ValueError(
                "rt and weights must have one entry a draw, and shift must be one number; got "
                f"shapes {times.shape}, {shares.shape} and {self.shift.shape}."
            )
        if drawn.shape != times.shape + space.response_shape:
            raise ValueError(
                f"response must have shape {times.shape + space.response_shape}; got {drawn.shape}."
            )
        _checks.non_negative("weights", shares)
        _checks.require("rt less shift", times - self.shift, "above 0", lambda x: x > 0)
        ended = times < jnp.inf
        counted = jnp.sum(ended & (shares > 0))
        _checks.require("The number of finished draws", counted, "10 or more", lambda n: n >= 10)
        ended = ended.reshape(-1, *(1,) * len(space.response_shape))
        drawn = space.checked(jnp.where(ended, drawn, space.some_response))
        self.estimate = _estimate(cells_of(space), drawn, times - self.shift, shares)

    def log_prob(self, response: ArrayLike, rt: ArrayLike) -> Float[Array, "*batch"]:
        """Joint log density, per second and per unit of response; ``-inf`` before `shift`."""
        times = _checks.times(rt)
        return _log_prob(self, self.space.checked(response), times)


@eqx.filter_jit
def _estimate(cells: Cells, response: Array, time: Array, weights: Array) -> Estimate:
    response, time, weights = _checks.in_one_precision((response, time, weights))
    cell, time = cells.nearest(response), jax.lax.stop_gradient(time)
    with jax.default_matmul_precision("highest"):
        smoother = plan(cells, cell, time, weights)
        return smoother.estimate(smoother.bins(cell, time), weights)


@jax.jit
def _log_prob(density: KernelDensity, response: Array, rt: Array) -> Array:
    density, response, rt = _checks.in_one_precision((density, response, rt))
    possible = (rt > density.shift) & (rt < jnp.inf) & density.space.contains(response)
    time = jnp.where(possible, rt - density.shift, 1)
    return jnp.where(possible, density.estimate.log_density(response, time), -jnp.inf)
