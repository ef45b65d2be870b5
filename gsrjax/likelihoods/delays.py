"""The average over a range of non-decision times, from one table for all trials.

From the centre of a fixed sphere, with a fixed drift, the time says nothing about the response.
So the average is the density at any one decision time, times a factor that depends on the
elapsed time alone. With that decision time well chosen, the factor is bounded and smooth, but
for a kink where the elapsed time equals the range.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.likelihoods.sphere import SphereLikelihood
from gsrjax.special import panels
from gsrjax.special.logspace import log_weighted_sum

Rule = Callable[[tuple[int, ...], Array], tuple[Array, Array]]
_PANELS = 8  # on each side of the kink
_SOONEST, _LATEST = 1 / 60, 50  # in typical times; beyond them the factor is taken as constant


def pays(likelihood: AbstractLikelihood, spread: Array, shape: tuple[int, ...]) -> bool:
    """Whether one table serves all trials, and they are many more than its nodes."""
    if not isinstance(likelihood, SphereLikelihood) or likelihood.variance is not None:
        return False
    shared = likelihood.kappa.ndim == 1 and spread.ndim == 0
    return shared and math.prod(shape) > 4 * _PANELS * panels.NODES


def stand_in(
    likelihood: SphereLikelihood, spread: Array, rule: Rule, elapsed: Array
) -> tuple[Array, Array]:
    """A decision time, and what to add to the log density there to get the average.

    From a shape and elapsed times, `rule` gives the decision times and weights of that average.
    """
    knee = jax.lax.stop_gradient(likelihood.typical_time())

    def envelope(elapsed: Array) -> tuple[Array, Array]:
        within = jnp.where(elapsed < spread, elapsed, spread)
        time = elapsed - within + within * knee / (within + knee)
        # The earliest densities rise so steeply that only the end of the range counts.
        steep = 2 * likelihood.clock * time**2
        return time, jnp.log(steep / (steep + spread) + jnp.finfo(time.dtype).tiny)

    # The first half of the table ends at the kink. The second keeps clear of a pole at time 0.
    reach = jax.lax.stop_gradient(jnp.maximum(spread / (spread + knee), 1e-4))
    lead = jax.lax.stop_gradient(jnp.minimum(spread, knee * _SOONEST))
    low, high = (math.sqrt(time / (1 + time)) for time in (_SOONEST, _LATEST))
    places = panels.nodes(_PANELS, elapsed)
    before, after = reach * places, (low + (high - low) * places) ** 2
    nodes = jnp.concatenate(
        [knee * before / (1 - before), spread - lead + knee * after / (1 - after)]
    )
    times, weights = rule(nodes.shape, nodes)
    time, log_scale = envelope(nodes)
    changes = likelihood.log_time(times) - likelihood.log_time(time)
    values = log_weighted_sum(changes, weights) - log_scale

    early = elapsed < spread
    since = jnp.where(early, elapsed, elapsed - spread + lead)
    place = since / (since + knee)
    later = jnp.clip((jnp.sqrt(place) - low) / (high - low), 0, 1)
    position = jnp.where(early, place / reach, 1 + later) / 2
    time, log_scale = envelope(elapsed)
    return time, log_scale + panels.through(values, position)
