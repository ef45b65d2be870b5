"""The exact Markov chain of the three-way lattice walk (the framework paper's Section 2.1.1)."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax._batching import map_trials
from gsrjax.boundaries import Lattice
from gsrjax.dynamics.base import checked_shares
from gsrjax.likelihoods import lookup
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.special import lattice
from gsrjax.special.logspace import log, log_weighted_sum, safe_log

_MAX_STEPS = 10**6


class LatticeChain(eqx.Module):
    """The walk of `gsrjax.lattice` as a Markov chain, with its exact answers in steps.

    Parameters
    ----------
    probabilities
        Of a step toward each alternative, shaped ``(..., 3)``.
    threshold
        The support that ends a trial, in steps: a multiple of 0.5, up to 12.
    """

    probabilities: Float[Array, "*batch 3"]
    threshold: float = eqx.field(static=True)

    def __init__(self, probabilities: ArrayLike, threshold: float) -> None:
        self.probabilities = checked_shares("probabilities", probabilities, 3)
        self.threshold = Lattice(threshold).steps

    @property
    def states(self) -> np.ndarray:
        """Each state's support for the three alternatives. State 0 is the origin."""
        return lattice.graph(self.threshold).supports

    @property
    def absorbing(self) -> np.ndarray:
        """Whether each state ends the trial."""
        return self.states.max(-1) >= self.threshold

    def transition_matrix(self) -> Float[Array, "*batch states states"]:
        """The probability of a step from each row's state to each column's."""
        successors, dtype = lattice.graph(self.threshold).successors, self.probabilities.dtype
        moves = np.zeros((3, len(self.states), len(self.states)), dtype)
        moves[np.arange(3), np.arange(len(successors))[:, None], successors] = 1
        moving = jnp.einsum("...j,jab->...ab", self.probabilities, moves, precision="highest")
        return moving + np.diag(self.absorbing).astype(dtype)

    def _visits(self) -> Float[Array, "*batch inner"]:
        """The mean number of visits to each state that is not absorbing."""
        inner = len(lattice.graph(self.threshold).successors)
        unit = jnp.eye(inner, dtype=self.probabilities.dtype)
        system = jnp.swapaxes(unit - self.transition_matrix()[..., :inner, :inner], -1, -2)
        return jnp.linalg.solve(system, unit[:, :1])[..., 0]

    def _absorbed(self, mass: Float[Array, "*batch inner"]) -> Float[Array, "*batch 3"]:
        """How much of `mass` the next step brings to each alternative's threshold."""
        ends = self.absorbing[lattice.graph(self.threshold).successors]
        return jnp.sum(jnp.where(ends, mass[..., None], 0), -2) * self.probabilities

    def choice_probabilities(self) -> Float[Array, "*batch 3"]:
        """The probability of choosing each alternative."""
        return self._absorbed(self._visits())

    def mean_steps(self) -> Float[Array, "*batch"]:
        """The mean number of steps in a trial."""
        return self._visits().sum(-1)

    def step_log_probs(self, steps: int) -> Float[Array, "*batch steps 3"]:
        """Log probability of each choice after exactly 1, 2, ..., `steps` steps."""
        successors = lattice.graph(self.threshold).successors
        inner, batch = len(successors), self.probabilities.shape[:-1]
        # A state has at most one predecessor for each kind of step; `inner` stands for none.
        sources = np.full((len(self.states), 3), inner)
        sources[successors, np.arange(3)] = np.arange(inner)[:, None]

        def step(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
            mass, log_scale = carry  # scaled to sum to 1, so that no late step underflows
            came = jnp.take(mass, sources[:inner], -1, mode="fill", fill_value=0)
            moved = jnp.sum(came * self.probabilities[..., None, :], -1)
            total = moved.sum(-1, keepdims=True)
            total = jnp.where(total > 0, total, 1)
            ended = safe_log(self._absorbed(mass)) + log_scale
            return (moved / total, log_scale + jnp.log(total)), ended

        origin = jnp.zeros((*batch, inner), self.probabilities.dtype).at[..., 0].set(1)
        count = _checks.count("steps", steps, 1, _MAX_STEPS)
        _, logs = jax.lax.scan(step, (origin, 0 * origin[..., :1]), length=count)
        return jnp.moveaxis(logs, 0, -2)


class LatticeLikelihood(AbstractLikelihood):
    """With exponential waits, the time is a mixture of gamma laws over the number of steps."""

    chain: LatticeChain
    step_time: Array

    @property
    def name(self) -> str:
        return "lattice"

    def log_joint(self, response: Array, time: Array) -> Array:
        threshold, shares = self.chain.threshold, self.chain.probabilities
        tilts = lattice.log_tilts(threshold, shares)

        def direct(response: Array, time: Array) -> Array:
            given = tilts, shares, response, time
            return map_trials(one, given, (2, 1, 0, 0), lookup.CHUNK // tilts.shape[-1])

        def one(tilts: Array, shares: Array, response: Array, time: Array) -> Array:
            own = jnp.where(response == 0, tilts[0], jnp.where(response == 1, tilts[1], tilts[2]))
            return lattice.log_density(threshold, shares, own, time)

        def log_choices(time: Array) -> Array:
            return lattice.log_density(threshold, shares, tilts[:, None], time)

        scaled = time / self.step_time
        if shares.ndim == 1 and lookup.pays(3, response, scaled):
            return lookup.log_joint(log_choices, direct, response, scaled) - log(self.step_time)
        return direct(response, scaled) - log(self.step_time)

    def log_time(self, time: Array) -> Array:
        threshold, shares = self.chain.threshold, self.chain.probabilities
        tilts = log_weighted_sum(jnp.moveaxis(lattice.log_tilts(threshold, shares), -2, 0))
        given, chunk = (shares, tilts, time / self.step_time), lookup.CHUNK // tilts.shape[-1]
        density = map_trials(partial(lattice.log_density, threshold), given, (1, 1, 0), chunk)
        return density - log(self.step_time)

    def log_response(self, response: Array, rank: int) -> Array:
        chosen = response[..., None] == jnp.arange(3)
        return safe_log(jnp.sum(jnp.where(chosen, self.chain.choice_probabilities(), 0), -1))

    def mean_time(self) -> Array:
        return self.typical_time()

    def typical_time(self) -> Array:
        return self.chain.mean_steps() * self.step_time

    def window(self, early: Array, late: Array) -> tuple[Array, Array]:
        # The density starts as a power of time, which is lowest on the shortest way out.
        typical = self.typical_time()
        first = jnp.minimum(late, typical) * 10 ** (-9 / np.ceil(self.chain.threshold)) / 4
        return first, jnp.maximum(early, typical) + 24 * typical
