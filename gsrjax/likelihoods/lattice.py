"""The exact Markov chain of the three-way lattice walk (the framework paper's Section 2.1.1)."""

import math
from functools import cache
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.boundaries import Lattice
from gsrjax.dynamics.base import checked_shares
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.special import splines
from gsrjax.special.logspace import log_weighted_sum, safe_log

_NODES = 128  # of the spline over time
_MAX_STEPS = 10**6


class _Graph(NamedTuple):
    supports: np.ndarray
    """Each state's support for the three alternatives. The origin is first, the absorbing last."""
    successors: np.ndarray
    """For each state that is not absorbing, where a step toward each alternative leads."""


@cache
def _graph(threshold: float) -> _Graph:
    """The states that a walk from the origin can reach."""

    def moved(state: tuple[float, ...]) -> list[tuple[float, ...]]:
        return [tuple(s + (1 if i == j else -0.5) for i, s in enumerate(state)) for j in range(3)]

    states: list[tuple[float, ...]] = [(0.0, 0.0, 0.0)]
    seen = set(states)
    for state in states:
        new = [s for s in moved(state) if s not in seen] if max(state) < threshold else []
        seen.update(new)
        states.extend(new)
    states.sort(key=lambda state: max(state) >= threshold)
    number = {state: index for index, state in enumerate(states)}
    successors = [[number[s] for s in moved(state)] for state in states if max(state) < threshold]
    return _Graph(np.array(states), np.array(successors))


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
        return _graph(self.threshold).supports

    @property
    def absorbing(self) -> np.ndarray:
        """Whether each state ends the trial."""
        return self.states.max(-1) >= self.threshold

    def transition_matrix(self) -> Float[Array, "*batch states states"]:
        """The probability of a step from each row's state to each column's."""
        successors, dtype = _graph(self.threshold).successors, self.probabilities.dtype
        moves = np.zeros((3, len(self.states), len(self.states)), dtype)
        moves[np.arange(3), np.arange(len(successors))[:, None], successors] = 1
        moving = jnp.einsum("...j,jab->...ab", self.probabilities, moves, precision="highest")
        return moving + np.diag(self.absorbing).astype(dtype)

    def _visits(self) -> Float[Array, "*batch inner"]:
        """The mean number of visits to each state that is not absorbing."""
        inner = len(_graph(self.threshold).successors)
        unit = jnp.eye(inner, dtype=self.probabilities.dtype)
        system = jnp.swapaxes(unit - self.transition_matrix()[..., :inner, :inner], -1, -2)
        return jnp.linalg.solve(system, unit[:, :1])[..., 0]

    def _absorbed(self, mass: Float[Array, "*batch inner"]) -> Float[Array, "*batch 3"]:
        """How much of `mass` the next step brings to each alternative's threshold."""
        ends = self.absorbing[_graph(self.threshold).successors]
        return jnp.sum(jnp.where(ends, mass[..., None], 0), -2) * self.probabilities

    def choice_probabilities(self) -> Float[Array, "*batch 3"]:
        """The probability of choosing each alternative."""
        return self._absorbed(self._visits())

    def mean_steps(self) -> Float[Array, "*batch"]:
        """The mean number of steps in a trial."""
        return self._visits().sum(-1)

    def step_log_probs(self, steps: int) -> Float[Array, "*batch steps 3"]:
        """Log probability of each choice after exactly 1, 2, ..., `steps` steps."""
        successors = _graph(self.threshold).successors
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

    @property
    def _horizon(self) -> float:
        """A time, in steps, that fewer than 1e-9 of trials reach, whatever the probabilities."""
        return 22 * (self.chain.threshold + 0.75) ** 2

    def _log_mixture(self, logs: Float[Array, "*#batch steps"], scaled: Array) -> Array:
        """The log density of the time, counted in mean steps."""
        done = jnp.arange(logs.shape[-1], dtype=scaled.dtype)  # steps before the last
        within = jnp.minimum(scaled, self._horizon)[..., None]
        terms = jnp.moveaxis(logs + done * jnp.log(within) - gammaln(done + 1), -1, 0)
        density = log_weighted_sum(terms)
        # Past the horizon the tail is exponential, and goes on at the rate that it has there.
        weights = jnp.exp(terms - jnp.where(density > -jnp.inf, density, 0))
        growth = jnp.tensordot(done, weights, 1) / self._horizon
        beyond = jnp.maximum(scaled - self._horizon, 0)
        return density + growth * beyond - scaled

    def _interpolated(self, logs: Float[Array, "rows steps"], row: Array, scaled: Array) -> Array:
        """`_log_mixture` for many trials of one chain, by a spline through a few times."""
        power, span = math.ceil(self.chain.threshold) - 1, math.log1p(self._horizon)
        nodes = np.expm1(np.linspace(0, span, _NODES)).clip(1e-9)
        times = jnp.asarray(np.append(nodes, 2 * self._horizon), scaled.dtype)
        values = self._log_mixture(logs[:, None], times)
        possible = values[:, -1] > -jnp.inf
        values = jnp.where(possible[:, None], values, 0)
        rate = (values[:, -1] - values[:, -2]) / self._horizon
        smooth = (values - power * jnp.log(times) - rate[:, None] * times)[:, :-1]
        matrix = jnp.asarray(splines.coefficient_matrix(_NODES).T, scaled.dtype)
        within = jnp.minimum(scaled, self._horizon)
        spline = jnp.matmul(smooth, matrix, precision="highest")
        rest = splines.evaluate(spline, [jnp.log1p(within) / span], [row])
        density = rest + power * jnp.log(within) + rate[row] * scaled
        return jnp.where(possible[row], density, -jnp.inf)

    def _log_density(
        self, table: Float[Array, "*batch steps rows"], row: Array, time: Array
    ) -> Array:
        """Per second, for the trials that end as each `row` of the table says."""
        scaled, rows = time / self.step_time, table.shape[-1]
        trials = math.prod(jnp.broadcast_shapes(row.shape, scaled.shape))
        if table.ndim == 2 and trials > rows * _NODES:
            return self._interpolated(table.T, row, scaled) - jnp.log(self.step_time)
        logs = table[..., 0]
        for index in range(1, rows):
            logs = jnp.where(row[..., None] == index, table[..., index], logs)
        return self._log_mixture(logs, scaled) - jnp.log(self.step_time)

    def _table(self) -> Float[Array, "*batch steps 3"]:
        return self.chain.step_log_probs(int(self._horizon + 7 * self._horizon**0.5))

    def log_joint(self, response: Array, time: Array) -> Array:
        return self._log_density(self._table(), jnp.clip(response.astype(jnp.int32), 0, 2), time)

    def log_time(self, time: Array) -> Array:
        table = log_weighted_sum(jnp.moveaxis(self._table(), -1, 0))[..., None]
        return self._log_density(table, jnp.zeros((), jnp.int32), time)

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
