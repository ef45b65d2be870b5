"""The posterior density of a hierarchy, in whitened coordinates."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax import _devices
from gsrjax.inference.bayes.hierarchy import Hierarchy, Latent
from gsrjax.inference.bayes.whitening import Whitening
from gsrjax.inference.problem import Problem

_TRIALS_AT_ONCE = 2**17  # of one chain, on an accelerator


class Crowd(eqx.Module):
    """Everybody's problems, with those of one form stacked so that they compile once."""

    stacks: list[Problem]
    members: list[np.ndarray]

    def __init__(self, problems: Sequence[Problem]) -> None:
        forms: dict[Any, list[int]] = {}
        for index, problem in enumerate(problems):
            leaves, structure = jax.tree.flatten(eqx.filter(problem, eqx.is_array))
            forms.setdefault((structure, *map(np.shape, leaves)), []).append(index)

        def stack(*leaves: Any) -> Any:
            return jax.device_put(np.stack(leaves)) if eqx.is_array(leaves[0]) else leaves[0]

        self.stacks = [jax.tree.map(stack, *(problems[i] for i in own)) for own in forms.values()]
        self.members = [np.array(own) for own in forms.values()]

    def loss(self, vectors: Float[Array, "participants vector"]) -> Array:
        """The negative log likelihood. A CPU holds one person's working memory at a time."""
        total = jnp.zeros(())
        for stack, members in zip(self.stacks, self.members, strict=True):
            own = vectors[members]
            held = jax.lax.stop_gradient(own)
            losses, slopes = _each(
                lambda p, vector: jax.value_and_grad(p.loss)(vector), stack, held
            )
            total = total + losses.sum() + jnp.sum(slopes * (own - held))
        return total


def _each(function: Callable[[Problem, Array], Any], stack: Problem, vectors: Array) -> Any:
    arrays, rest = eqx.partition(stack, eqx.is_array)
    at_once = None
    if _devices.accelerated():
        at_once = min(len(vectors), max(_TRIALS_AT_ONCE // stack.rt.shape[1], 1))
    return jax.lax.map(
        lambda pair: function(eqx.combine(pair[0], rest), pair[1]),
        (arrays, vectors),
        batch_size=at_once,
    )


class Posterior(eqx.Module):
    """A position holds the hierarchy's scales, and then the whitened coefficients and effects."""

    hierarchy: Hierarchy
    whitening: Whitening
    crowd: Crowd

    @property
    def size(self) -> int:
        return self.hierarchy.scales + self.whitening.size

    def potential(self, position: Float[Array, " size"]) -> Array:
        """The negative log density; infinite where a trial is impossible."""
        latent, log_prior = _unfolded(self.hierarchy, self.whitening, position)
        vectors = self.hierarchy.vectors(latent.coefficients, latent.effects)
        value = self.crowd.loss(vectors) - log_prior
        return jnp.where(jnp.isfinite(value), value, jnp.inf)


def _unfolded(hierarchy: Hierarchy, whitening: Whitening, position: Array) -> tuple[Latent, Array]:
    scales = position[: hierarchy.scales]
    root, spreads, correlations = hierarchy.root(scales)
    coefficients, standardised, log_jacobian = whitening(root, position[hierarchy.scales :])
    log_prior = hierarchy.log_prior(scales, coefficients, standardised) + log_jacobian
    return Latent(coefficients, spreads, correlations, standardised @ root.T), log_prior


@jax.jit
def _latent(hierarchy: Hierarchy, whitening: Whitening, position: Array) -> Latent:
    return _unfolded(hierarchy, whitening, position)[0]


def latents(hierarchy: Hierarchy, whitening: Whitening, positions: np.ndarray) -> Latent:
    """What each of `positions` stands for."""
    parts = jax.device_put((hierarchy, whitening))
    found = [_latent(*parts, row) for row in positions.reshape(-1, positions.shape[-1])]
    return Latent(
        *(
            np.stack(each).reshape(positions.shape[:-1] + each[0].shape)
            for each in zip(*found, strict=True)
        )
    )
