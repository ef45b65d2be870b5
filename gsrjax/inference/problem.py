"""One participant's trials and parameters, in a form that compiles once for everybody."""

from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax.inference import parameters as layout
from gsrjax.inference.parameters import Block, Parameter
from gsrjax.interface import AbstractModel

Builder = Callable[..., AbstractModel]


class Problem(eqx.Module):
    """Trials are padded with repeats to a length shared by all participants; `real` masks them."""

    build: Builder
    blocks: dict[str, Block]
    given: dict[str, Any]
    """Fixed parameters, and covariates."""
    response: np.ndarray
    rt: np.ndarray
    real: np.ndarray

    @property
    def trials(self) -> int:
        return int(self.real.sum())

    def model(self, vector: Float[Array | np.ndarray, " size"]) -> AbstractModel:
        values = {name: b.link.natural(b.linear(vector)) for name, b in self.blocks.items()}
        return self.build(**values, **self.given)

    def loss(self, vector: Float[Array, " size"]) -> Float[Array, ""]:
        """The negative log likelihood."""
        each = self.model(vector).log_prob(self.response, self.rt)
        if each.shape != self.rt.shape:
            raise ValueError(
                f"The model has batch shape {each.shape}, but must be one model for all trials "
                "or one for each. Pass anything that differs by trial in `covariates`."
            )
        return -jnp.sum(jnp.where(self.real, each, 0))

    def vector(self, linear: Callable[[Block], np.ndarray]) -> np.ndarray:
        """The vector that comes nearest to giving each block the value `linear` asks for."""
        parts = [np.zeros(0)] + [b.closest(linear(b)) for b in self.blocks.values()]
        return np.concatenate(parts)


def padded_length(trials: int) -> int:
    """`trials` rounded up by at most an eighth, so that a few more or fewer compile nothing new."""
    step = max(2 ** (trials.bit_length() - 4), 16)
    return -(-trials // step) * step


def problem(
    build: Builder,
    parameters: Mapping[str, Any],
    response: np.ndarray,
    rt: np.ndarray,
    covariates: Mapping[str, np.ndarray],
    rows: np.ndarray,
    length: int,
) -> Problem:
    """The problem for the trials in `rows`, padded to `length`."""
    padded = np.resize(rows, length)
    blocks, given, offset = {}, {name: values[padded] for name, values in covariates.items()}, 0
    # JAX sorts a dictionary's keys, and the vector must keep that order.
    for name, parameter in sorted(parameters.items()):
        if isinstance(parameter, Parameter):
            blocks[name] = layout.block(name, parameter, offset, padded, (response[rows], rt[rows]))
            offset = blocks[name].span.stop
        else:
            given[name] = parameter
    return Problem(
        build, blocks, given, response[padded], rt[padded], np.arange(length) < len(rows)
    )
