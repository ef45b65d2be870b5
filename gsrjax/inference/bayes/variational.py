"""A normal law with independent coordinates, fitted to the whitened posterior by Adam."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from tqdm import tqdm

from gsrjax.inference.bayes.posterior import Posterior

STRETCH = 100
_ADAM = optax.scale_by_adam(b2=0.99)


class Guide(NamedTuple):
    mean: Any
    log_spread: Any


@eqx.filter_jit
def _advance(posterior: Posterior, state: Any, key: Any, rate: Any) -> Any:
    """Steps up the evidence bound, with each one's draw and that draw's log importance weight."""

    def step(state: tuple[Guide, Any], noise: Array) -> Any:
        guide, moments = state
        spread = jnp.exp(guide.log_spread)
        position = guide.mean + spread * noise
        potential, gradient = jax.value_and_grad(posterior.potential)(position)
        possible = jnp.isfinite(potential) & jnp.all(jnp.isfinite(gradient))
        # With the guide's own score taken off, the estimate has no noise where the guide is exact.
        pull = jnp.where(possible, jnp.clip(spread * gradient - noise, -30, 30), noise)
        move, moments = _ADAM.update(Guide(pull, pull * noise), moments)
        guide = Guide(guide.mean - rate * spread * move[0], guide.log_spread - rate * move[1])  # type: ignore[index]
        return (guide, moments), (
            position,
            jnp.where(possible, noise @ noise / 2 - potential, -jnp.inf),
        )

    return jax.lax.scan(step, state, jax.random.normal(key, (STRETCH, posterior.size)))


def run(
    posterior: Posterior, guide: Guide, rates: np.ndarray, random: np.random.Generator, bar: tqdm
) -> tuple[Guide, Float[np.ndarray, "draws size"], Float[np.ndarray, " draws"]]:
    """A stretch of steps at each rate. Gives the possible draws on the way, with their weights."""
    state, found = (guide, _ADAM.init(guide)), []
    for rate in rates:
        key = random.integers(2**32, size=2, dtype=np.uint32)
        state, drawn = jax.device_get(_advance(posterior, state, key, np.asarray(rate)))
        found.append(drawn)
        bar.update(STRETCH)
    positions, log_weights = map(np.concatenate, zip(*found, strict=True))
    possible = np.isfinite(log_weights)
    return state[0], positions[possible], log_weights[possible]
