"""One participant's trials and parameters, in a form that compiles once for everybody."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import linalg

from gsrjax.inference import parameters as layout
from gsrjax.inference import stand_in
from gsrjax.inference.parameters import Block, Parameter
from gsrjax.inference.simulated import SimulatedLikelihood
from gsrjax.interface import AbstractModel
from gsrjax.model import Model

Builder = Callable[..., AbstractModel]


class ImpossibleStart(ValueError):
    """Its message has a field, ``{whose}``, for the participant."""


class Problem(eqx.Module):
    """Trials are padded with repeats to a length shared by all participants; `real` masks them."""

    build: Builder
    blocks: dict[str, Block]
    given: dict[str, Any]
    """Fixed parameters, and covariates."""
    response: np.ndarray
    rt: np.ndarray
    real: np.ndarray
    simulated: tuple[int, ...] = eqx.field(static=True, default=())
    """The places of the model's parts whose likelihood is simulated."""
    likelihoods: tuple[SimulatedLikelihood, ...] = ()
    leash: np.ndarray | float = 0.0
    """The weight of a penalty on straying beyond the reach of the `likelihoods`."""
    prior: tuple[np.ndarray, np.ndarray] | None = None
    """The mean and precision of a normal prior on the vector."""

    @property
    def trials(self) -> int:
        return int(self.real.sum())

    @property
    def basis(self) -> np.ndarray:
        """The map from the vector to the coefficients of the user's own designs."""
        return linalg.block_diag(*(block.basis for block in self.blocks.values()))

    def _built(self, vector: Float[Array | np.ndarray, " size"]) -> AbstractModel:
        values = {name: b.link.natural(b.linear(vector)) for name, b in self.blocks.items()}
        return self.build(**values, **self.given)

    def model(self, vector: Float[Array | np.ndarray, " size"]) -> AbstractModel:
        built = self._built(vector)
        if not self.likelihoods:
            return built
        return stand_in.with_stand_ins(built, self.likelihoods, self.simulated)

    def simulated_parts(self, vector: np.ndarray) -> list[Model]:
        parts = stand_in.parts(self._built(vector))
        return [parts[place] for place in self.simulated]

    def inexact(self, always: bool) -> tuple[int, ...]:
        """The places of the parts with no exact likelihood, or of all parts if `always`.

        Parts are judged while traced: a fitted angle may start where a closed form holds.
        """
        places: list[int] = []

        def note(vector: Array) -> None:
            parts = stand_in.parts(self._built(vector)).items()
            places.extend(i for i, part in parts if always or part.likelihood_method is None)

        jax.eval_shape(note, self.vector(lambda block: block.start))
        return tuple(places)

    def loss(self, vector: Float[Array, " size"]) -> Float[Array, ""]:
        """The negative log likelihood, with any penalties."""
        model = self.model(vector)
        each = model.log_prob(self.response, self.rt)
        if each.shape != self.rt.shape:
            raise ValueError(
                f"The model has batch shape {each.shape}, but must be one model for all trials "
                "or one for each. Pass anything that differs by trial in `covariates`."
            )
        loss = -jnp.sum(jnp.where(self.real, each, 0))
        for reading in stand_in.readings(model, self.response, self.rt):
            loss = loss + self.leash * jnp.maximum(reading.strain - 1, 0) ** 2
        if self.prior is not None:
            away = vector - self.prior[0]
            loss = loss + away @ self.prior[1] @ away / 2
        return loss

    def explain(self, start: np.ndarray) -> NoReturn:
        """Raise the clearest error for a start at which the loss or its gradient is not finite."""
        # Untraced, the model checks its own parameters and the responses.
        model = self.model(start)
        for reading in stand_in.readings(model, self.response, self.rt):
            for name, unreached in reading.unreached.items():
                if unreached:
                    raise ValueError(f"A simulated likelihood cannot let {name} differ by trial.")
        each = np.asarray(model.log_prob(self.response, self.rt))
        impossible = ~np.isfinite(each) & self.real
        if not impossible.any():
            raise ImpossibleStart("The log likelihood{whose} has no finite gradient at the start.")
        raise ImpossibleStart(
            f"At the start, {impossible.sum()} of the trials{{whose}} are impossible; the fastest "
            f"of them took {self.rt[impossible].min():g} s. Keep ndt below that, or allow lapses."
        )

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
