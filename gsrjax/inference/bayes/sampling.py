"""Draws from a hierarchy's prior, or from its posterior by NUTS or variational inference."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from gsrjax import _progress
from gsrjax.inference.bayes import nuts, variational
from gsrjax.inference.bayes.approach import Approach, Banks
from gsrjax.inference.bayes.hierarchy import Hierarchy, Latent
from gsrjax.inference.bayes.posterior import Posterior, latents

_IMPOSSIBLE = (
    "No values of the parameters were found that make every trial possible. Allow lapses, or "
    "let ndt vary by participant."
)


class Sample(NamedTuple):
    """Draws shaped ``(chains, draws, ...)``, with the sampler's record under ArviZ's names."""

    latent: Latent
    statistics: dict[str, np.ndarray]
    banks: Banks | None = None
    """`None` if the likelihood was exact."""


def from_prior(hierarchy: Hierarchy, draws: int, seed: int) -> Sample:
    """Independent draws, as one chain."""
    random, (people, _, effects) = np.random.default_rng(seed), hierarchy.own.shape
    centred = hierarchy.coefficients.quantiles(random.random((1, draws, len(hierarchy.centre))))
    scales = hierarchy.scales_at(random.random((1, draws, hierarchy.scales)))
    root, spreads, correlations = jax.device_get(
        jax.jit(jax.vmap(jax.vmap(hierarchy.root)))(scales)
    )
    own = random.normal(size=(1, draws, people, effects)) @ root.mT
    coefficients = centred @ np.linalg.inv(hierarchy.centring).T
    return Sample(Latent(coefficients, spreads, correlations, own), {})


def _first_variance(posterior: Posterior) -> np.ndarray:
    """1 where whitened; for the scales, what it would be if every effect were known."""
    scales, people = posterior.hierarchy.scales, len(posterior.hierarchy.own)
    return np.where(np.arange(posterior.size) < scales, 1 / (2 * people), 1.0)


def _variance(drawn: nuts.Draws) -> np.ndarray:
    """The spread of the gradients sees a wall that the spread of the draws alone would miss."""
    late = slice(drawn.position.shape[1] // 8, None)
    places, pulls = (x[:, late].var(1).mean(0) + 1e-9 for x in (drawn.position, drawn.gradient))
    return np.sqrt(places / pulls)


def _start(posterior: Posterior, scales: np.ndarray, random: np.random.Generator) -> nuts.Draws:
    """A chain's first state: a draw from the whitening, or as much of it as is possible."""
    white = random.normal(size=posterior.whitening.size)
    for share in (1, 0.5, 0.2, 0):
        state = nuts.evaluated(posterior, np.append(scales, share * white))
        if np.isfinite(state.potential) and np.abs(state.gradient[len(scales) :]).max() < 100:
            break
    if not np.isfinite(state.potential):
        raise ValueError(_IMPOSSIBLE)
    return state


def _kept(
    posterior: Posterior,
    drawn: nuts.Draws,
    step: float,
    warmup: int,
    draws: int,
    acceptances: Sequence[float],
    random: np.random.Generator,
    bar: tqdm,
) -> tuple[nuts.Draws, float]:
    """The draws to keep after those `drawn` for the metric, and the step that made them.

    The step is tuned to each of `acceptances` in turn, until no kept transition diverges.
    """
    variance = _variance(drawn)
    for acceptance in acceptances:
        bar.total = bar.n + len(drawn.position) * (warmup + draws)
        tuning = nuts.Tuning(step, variance, acceptance)
        drawn, step = nuts.run(posterior, nuts.ends(drawn), tuning, warmup, random, bar)
        tuning, parts = tuning._replace(step=step, acceptance=0.0), []
        for part in np.array_split(np.arange(draws), 1 if acceptance == acceptances[-1] else 5):
            drawn, _ = nuts.run(posterior, nuts.ends(drawn), tuning, len(part), random, bar)
            parts.append(drawn)
            if drawn.diverging.any():
                break
        if not drawn.diverging.any():
            break
    return nuts.Draws(*(np.concatenate(each, 1) for each in zip(*parts, strict=True))), step


def by_nuts(
    approach: Approach,
    chains: int,
    warmup: int,
    draws: int,
    acceptances: Sequence[float],
    progress: bool,
) -> Sample:
    """Warm up in four stages: two that teach the whitening, then the metric, then the step.

    If a kept transition diverges, the step is tuned to the next of `acceptances`, and the draws
    begin again.
    """
    random, hierarchy = np.random.default_rng(approach.seed), approach.hierarchy
    first, second, third, last = (round(warmup * share) for share in (0.1, 0.2, 0.45, 0.25))
    scales = hierarchy.scales_at(random.uniform(0.2, 0.7, (chains, hierarchy.scales)))
    total = chains * (first + second + third + last + draws)
    with _progress.bar("Sampling", "draw", progress, total=total) as bar:
        posterior = approach.posterior()
        tuning = nuts.Tuning(0.2, _first_variance(posterior), 0.8, 6)
        for length in (first, second):
            starts = [_start(posterior, own, random) for own in scales]
            drawn, step = nuts.run(posterior, starts, tuning, length, random, bar)
            approach.learn(posterior, drawn.position[:, length // 4 :])
            posterior, tuning = approach.posterior(), tuning._replace(step=step)
            scales = drawn.position[:, -1, : hierarchy.scales]
        tuning.variance[: hierarchy.scales] = _variance(drawn)[: hierarchy.scales]
        starts = [_start(posterior, own, random) for own in scales]
        drawn, step = nuts.run(posterior, starts, tuning._replace(depth=7), third, random, bar)
        drawn, step = _kept(posterior, drawn, step, last, draws, acceptances, random, bar)
    statistics = {
        "diverging": drawn.diverging,
        "energy": drawn.energy,
        "n_steps": drawn.steps,
        "acceptance_rate": drawn.acceptance,
        "step_size": np.full(drawn.energy.shape, step),
    }
    return Sample(
        latents(hierarchy, posterior.whitening, drawn.position), statistics, approach.banks
    )


def by_variational_inference(approach: Approach, draws: int, progress: bool) -> Sample:
    """Fit the guide three times, teaching the whitening between; then draw, as one chain."""
    random, hierarchy = np.random.default_rng(approach.seed), approach.hierarchy
    stages = [np.geomspace(0.08, end, count) for end, count in ((0.03, 2), (0.02, 3), (0.002, 8))]
    stretches = -(-draws // variational.STRETCH)
    posterior, own = approach.posterior(), slice(hierarchy.scales)
    fresh = variational.Guide(np.zeros(posterior.size), np.log(_first_variance(posterior) / 2) / 2)
    fresh.mean[own] = hierarchy.scales_at(np.full(hierarchy.scales, 0.4))
    total = variational.STRETCH * (sum(map(len, stages)) + stretches)
    with _progress.bar("Approximating", "draw", progress, total=total) as bar:
        for rates in stages:
            guide, positions, _ = variational.run(posterior, fresh, rates, random, bar)
            if len(positions) < variational.STRETCH:
                raise ValueError(_IMPOSSIBLE)
            if rates is not stages[-1]:
                approach.learn(posterior, positions[len(positions) // 2 :])
                posterior = approach.posterior()
                fresh.mean[own], fresh.log_spread[own] = guide.mean[own], guide.log_spread[own]
        _, positions, weights = variational.run(posterior, guide, np.zeros(stretches), random, bar)
    latent = latents(hierarchy, posterior.whitening, positions[None, :draws])
    return Sample(latent, {"log_weight": weights[None, :draws]}, approach.banks)
