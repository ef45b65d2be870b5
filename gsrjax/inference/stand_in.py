"""Putting simulated likelihoods in the place of missing exact ones, inside mixtures too."""

from collections.abc import Sequence
from typing import Any, NoReturn

import jax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from gsrjax.inference.simulated import Reading, SimulatedLikelihood
from gsrjax.interface import AbstractModel
from gsrjax.model import Model
from gsrjax.simulation.trials import Trials
from gsrjax.wrapping import AbstractWrapper


class StandIn(AbstractWrapper):
    """`model`, with its joint density from `likelihood`."""

    model: Model
    likelihood: SimulatedLikelihood

    def _check_density(self) -> None:
        """The limits of the exact densities do not bind a simulated one."""

    def _sample(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Trials:
        return self.model._sample(shape, key)

    def _log_prob(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array:
        return self.likelihood.read(self.model, response, rt).log_prob

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise NotImplementedError(
            "A simulated likelihood gives the joint density only, so it cannot serve a deadline "
            "or a marginal. Summarise `sample` for those."
        )

    _response_log_prob = _time_log_prob = _time_log_tails = _mean_time = _refuse  # type: ignore[assignment]


def _flatten(model: AbstractModel) -> tuple[list[Any], Any]:
    return jax.tree.flatten(model, is_leaf=lambda node: isinstance(node, Model | StandIn))


def parts(model: AbstractModel) -> dict[int, Model]:
    """Each `Model` within `model`, by its place."""
    return {i: node for i, node in enumerate(_flatten(model)[0]) if isinstance(node, Model)}


def with_stand_ins(
    model: AbstractModel, likelihoods: Sequence[SimulatedLikelihood], places: Sequence[int]
) -> AbstractModel:
    """`model`, with one of `likelihoods` behind each of its `parts` at these `places`."""
    nodes, structure = _flatten(model)
    for place, likelihood in zip(places, likelihoods, strict=True):
        nodes[place] = StandIn(nodes[place], likelihood)
    return jax.tree.unflatten(structure, nodes)


def readings(model: AbstractModel, response: ArrayLike, rt: ArrayLike) -> list[Reading]:
    """The diagnostics of each stand-in within `model`."""
    found = [node for node in _flatten(model)[0] if isinstance(node, StandIn)]
    return [node.likelihood.read(node.model, response, rt) for node in found]
