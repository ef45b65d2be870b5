"""The exits of the three-way lattice walk: its states, and the law of its end.

Paths that leave at one state differ in their steps only by whole loops, of one step each way.
So any probabilities ``p`` merely reweight the law for equal ones: by ``3 p`` for each step of the
shortest path to that exit, and by ``27 p[0] p[1] p[2]`` for each loop. That law is tabulated once
for each threshold, and no chain is run for given probabilities.
"""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import special

from gsrjax.special import splines
from gsrjax.special.logspace import log, log_weighted_sum

_NODES, _SPAN = 1024, 45.0  # of the spline over log(1 + loop weight * time**3)


class Graph(NamedTuple):
    supports: np.ndarray
    """Each state's support for the three alternatives. The origin is first, the absorbing last."""
    successors: np.ndarray
    """For each state that is not absorbing, where a step toward each alternative leads."""


@cache
def graph(threshold: float) -> Graph:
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
    return Graph(np.array(states), np.array(successors))


class Exits(NamedTuple):
    """The ways for the first alternative to win, at equal probabilities."""

    counts: np.ndarray
    """For each exit, its shortest path's steps toward each alternative."""
    logs: np.ndarray
    """The log probability of each number of loops, with each exit: ``(loops, exits)``."""

    @property
    def all_counts(self) -> np.ndarray:
        """`counts` for each of the three winners."""
        return np.stack([np.roll(self.counts, winner, 1) for winner in range(3)])


def horizon(threshold: float) -> float:
    """A number of steps that fewer than 1e-9 of trials reach, whatever the probabilities."""
    return 22 * (threshold + 0.75) ** 2


@cache
def exits(threshold: float) -> Exits:
    """Run the chain with equal probabilities, to well past the `horizon`."""
    supports, successors = graph(threshold)
    own = np.flatnonzero(supports[:, 0] >= threshold)
    loops = int(horizon(threshold) + 7 * horizon(threshold) ** 0.5) // 3
    mass, ended = np.eye(1, len(supports))[0], []
    for _ in range(3 * loops + int(8 * threshold)):
        mass = np.bincount(successors.ravel(), mass[: len(successors)].repeat(3), len(mass)) / 3
        ended.append(mass[own])
    first = np.argmax(np.array(ended) > 0, 0)
    table = np.take_along_axis(np.array(ended), first + 3 * np.arange(loops)[:, None], 0)
    with np.errstate(divide="ignore"):
        return Exits(np.round((first[:, None] + 1 + 2 * supports[own]) / 3), np.log(table))


def log_weights(counts: np.ndarray, shares: Float[Array, "*batch 3"]) -> Array:
    """The log of how much likelier `shares` make paths with these `counts` than equal ones do."""
    total = jnp.zeros((), shares.dtype)
    for way in range(3):
        share = shares[..., way].reshape(shares.shape[:-1] + (1,) * (counts.ndim - 1))
        steps = jnp.asarray(counts[..., way], shares.dtype)
        weight = steps * jnp.log(3 * jnp.where(share == 0, 1, share))
        total = total + jnp.where((share == 0) & (steps > 0), -jnp.inf, weight)
    return total


def log_tilts(threshold: float, shares: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3 exits"]:
    """`log_weights` of the shortest path to each exit of each winner."""
    return log_weights(exits(threshold).all_counts, shares)


@cache
def _rest(threshold: float) -> tuple[np.ndarray, float]:
    """A spline of what `log_density` leaves of each exit's sum over loops, and its growth."""
    counts, logs = exits(threshold)
    growth = np.exp((logs[-1, 0] - logs[-2, 0]) / 3) if logs[-1, 0] > -np.inf else 0.0
    powers, loops = counts.sum(1) - 1, np.arange(len(logs))[:, None]
    coefficients = logs - special.gammaln(powers + 3 * loops + 1)
    rows = []
    for u in np.linspace(0, _SPAN, _NODES):
        weight = np.expm1(u)
        if np.cbrt(weight) < horizon(threshold) or not growth:
            total = special.logsumexp(coefficients + special.xlogy(loops, weight), 0)
            level = total + powers * np.log(max(weight, 1)) / 3 - growth * np.cbrt(weight)
        else:  # only the chain's slowest mode is left
            total = level - powers * np.log(weight) / 3 + growth * np.cbrt(weight)
        rows.append(total + powers * u / 3 - growth * np.exp(u / 3))
    return splines.fit(np.array(rows)), float(growth)


def log_density(
    threshold: float,
    shares: Float[Array, "3"],
    tilts: Float[Array, "*#batch exits"],
    time: Float[Array, "*#batch"],
) -> Float[Array, "*batch"]:
    """The log density of the time, in mean steps, when each step follows an exponential wait.

    It is summed over the exits, which have these `tilts`.
    """
    spline, growth = _rest(threshold)
    powers = jnp.asarray(exits(threshold).counts.sum(1) - 1, time.dtype)
    u = log(1 + 27 * shares[0] * shares[1] * shares[2] * time**3)
    rest = splines.evaluate(spline, [jnp.minimum(u / _SPAN, 1)])
    terms = tilts + powers * (log(time) - u / 3)[..., None] + rest
    return log_weighted_sum(jnp.moveaxis(terms, -1, 0)) + growth * jnp.exp(u / 3) - time
