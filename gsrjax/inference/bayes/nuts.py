"""Chains of NumPyro's no-U-turn transitions, run side by side in compiled stretches."""

import math
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Float
from numpyro.infer import hmc_util
from tqdm import tqdm

from gsrjax import _devices, compilation
from gsrjax.inference.bayes.posterior import Posterior

MAX_DEPTH = 10
_STRETCH = 25  # transitions between one look at the progress and the next
_Chain = list[np.ndarray]  # the fields of its `Draws`, then the log of its averaged step


class Draws(NamedTuple):
    """Transitions, along the first axis of one chain or the first two of several."""

    position: Any
    gradient: Any
    potential: Any
    energy: Any
    acceptance: Any
    steps: Any
    diverging: Any


class Tuning(NamedTuple):
    """How to integrate. The step adapts toward `acceptance`, unless that is 0."""

    step: float
    variance: Float[np.ndarray, " size"]
    acceptance: float
    depth: int = MAX_DEPTH


@eqx.filter_jit
def _advance(
    posterior: Posterior, last: Draws, averages: Any, tuning: Any, key: Any, count: Any
) -> tuple[Draws, Draws, Any]:
    """`count` transitions from `last`: their record, the last one, and the step's averages."""
    kinetic = hmc_util.euclidean_kinetic_energy
    leapfrog = hmc_util.velocity_verlet(posterior.potential, kinetic)[1]
    adapt = hmc_util.dual_averaging()[1]
    step, variance, acceptance, depth = tuning

    def transition(index: Array, state: tuple[Draws, Draws, Any]) -> tuple[Draws, Draws, Any]:
        record, last, averages = state
        momentum_key, tree_key = jax.random.split(jax.random.fold_in(key, index))
        momentum = jax.random.normal(momentum_key, variance.shape) / jnp.sqrt(variance)
        tree = hmc_util.build_tree(
            leapfrog,
            kinetic,
            hmc_util.IntegratorState(last.position, momentum, last.potential, last.gradient),
            variance,
            jnp.where(acceptance > 0, jnp.exp(averages[0]), step),
            tree_key,
            max_tree_depth=(depth, MAX_DEPTH),
        )
        new = Draws(
            tree.z_proposal,
            tree.z_proposal_grad,
            tree.z_proposal_pe,
            tree.z_proposal_energy,
            tree.sum_accept_probs / tree.num_proposals,
            tree.num_proposals,
            tree.diverging,
        )
        record = jax.tree.map(lambda rows, row: rows.at[index].set(row), record, new)
        return record, new, adapt(acceptance - new.acceptance, averages)

    record = jax.tree.map(lambda leaf: jnp.zeros((_STRETCH, *leaf.shape), leaf.dtype), last)
    return jax.lax.fori_loop(0, count, transition, (record, last, averages))


def _stretch(
    posterior: Posterior, last: Draws, averages: Any, tuning: Tuning, key: np.ndarray, count: int
) -> tuple[Draws, Draws, Any]:
    numbers = tuple(np.asarray(value) for value in tuning)
    found = _advance(posterior, last, averages, numbers, key, np.asarray(count))
    record, last, averages = jax.device_get(found)
    return Draws(*(rows[:count] for rows in record)), last, averages


def _averages(step: float) -> tuple[np.ndarray, ...]:
    """The state of dual averaging, centred a little above `step` and starting at it."""
    log_step = math.log(step)
    return tuple(map(np.asarray, (log_step, log_step, 0.0, 0, log_step + 0.5)))


def evaluated(posterior: Posterior, position: np.ndarray) -> Draws:
    """A chain's state at `position`; its potential is infinite if that is impossible.

    One step of length 0 finds the potential and its gradient, and compiles nothing more.
    """
    unseen = 1e30
    numbers = map(np.asarray, (unseen, 0.0, 0.0, 0, False))
    blank = Draws(position, np.zeros_like(position), *numbers)
    still = Tuning(0.0, np.ones_like(position), 0.0, 1)
    found = _stretch(posterior, blank, _averages(1), still, np.zeros(2, np.uint32), 1)[1]
    return found if found.potential < unseen else found._replace(potential=np.asarray(np.inf))


def run(
    posterior: Posterior,
    starts: list[Draws],
    tuning: Tuning,
    count: int,
    random: np.random.Generator,
    bar: tqdm,
) -> tuple[Draws, float]:
    """`count` transitions of each chain, and the step size that they arrived at."""
    keys = random.integers(2**32, size=(len(starts), -(-count // _STRETCH), 2), dtype=np.uint32)

    def share(chains: Sequence[int]) -> list[_Chain]:
        way = _stacked if len(chains) > 1 and _devices.stacks() else _in_threads
        bar.update((len(starts) - len(chains)) * count)  # those of other processes
        return way(posterior, [starts[c] for c in chains], keys[list(chains)], tuning, count, bar)

    with compilation.announced(not bar.disable):
        chains = _devices.divided(share, range(len(starts)), (keys, count, posterior.size))
    *drawn, log_steps = map(np.stack, zip(*chains, strict=True))
    step = math.exp(np.median(log_steps)) if tuning.acceptance else tuning.step
    return Draws(*drawn), step


def _lengths(count: int) -> list[int]:
    return [min(_STRETCH, count - done) for done in range(0, count, _STRETCH)]


def _in_threads(
    posterior: Posterior, starts: list[Draws], keys: Any, tuning: Tuning, count: int, bar: tqdm
) -> list[_Chain]:
    stopped = threading.Event()

    def chain(last: Draws, keys: np.ndarray) -> _Chain:
        records, averages = [], _averages(tuning.step)
        for key, length in zip(keys, _lengths(count), strict=True):
            if stopped.is_set():
                break
            with jax.enable_x64(True):  # the setting belongs to each thread
                record, last, averages = _stretch(posterior, last, averages, tuning, key, length)
            records.append(record)
            bar.update(length)
        return [*map(np.concatenate, zip(*records, strict=True)), averages[1]]

    with ThreadPoolExecutor(min(len(starts), os.process_cpu_count() or 1)) as pool:
        try:
            return list(pool.map(chain, starts, keys))
        finally:
            stopped.set()


@eqx.filter_jit
def _advance_all(
    mesh: Mesh, together: bool, posterior: Posterior, chains: Any, tuning: Any, count: Any
) -> tuple[Draws, Draws, Any]:
    arrays, rest = eqx.partition(posterior, eqx.is_array)

    def one(chain: Any, arrays: Posterior, tuning: Any, count: Any) -> tuple[Draws, Draws, Any]:
        last, averages, key = chain
        return _advance(eqx.combine(arrays, rest), last, averages, tuning, key, count)

    return _devices.each(mesh, together, one, chains, arrays, tuning, count)


def _stacked(
    posterior: Posterior, starts: list[Draws], keys: Any, tuning: Tuning, count: int, bar: tqdm
) -> list[_Chain]:
    """The chains as one program, sharded over this process's devices."""
    mesh = _devices.local_mesh(len(starts))
    width, records = -(-len(starts) // mesh.size) * mesh.size, []
    arrays, rest = eqx.partition(posterior, eqx.is_array)
    posterior = eqx.combine(jax.device_put(arrays, NamedSharding(mesh, _devices.WHOLE)), rest)
    state = _devices.stacked(mesh, [(start, _averages(tuning.step)) for start in starts], width)
    numbers = tuple(np.asarray(value) for value in tuning)
    for index, length in enumerate(_lengths(count)):
        chains = *state, _devices.stacked(mesh, list(keys[:, index]), width)
        record, *state = _advance_all(
            mesh, _devices.accelerated(), posterior, chains, numbers, np.asarray(length)
        )
        records.append([rows[:, :length] for rows in jax.device_get(record)])
        bar.update(length * len(starts))
    fields = [np.concatenate(parts, 1) for parts in zip(*records, strict=True)]
    fields.append(np.asarray(state[1][1]))
    return [[field[chain] for field in fields] for chain in range(len(starts))]


def ends(draws: Draws) -> list[Draws]:
    """Each chain's last state."""
    return [Draws(*(rows[chain, -1] for rows in draws)) for chain in range(len(draws.position))]
