"""One participant's trials and parameters, in a form that compiles once for everybody."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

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
_WORTH_COMPILING = 20_000  # padded trials take about as long to fit as a model to compile
_MAX_LENGTHS = 3


class ImpossibleStart(ValueError):
    """Its message has a field, ``{whose}``, for the participant."""


class Strata(NamedTuple):
    """Trials in groups that share a model."""

    groups: tuple[Any, Any, Any, Any]
    """For each, the row of one trial that stands for all, and its `response`, `rt` and `real`."""
    places: Any
    """Where each trial lies among the groups' entries, laid end to end."""


class Problem(eqx.Module):
    """Trials are padded with repeats to a length that participants share; `real` masks them."""

    build: Builder
    blocks: dict[str, Block]
    given: dict[str, Any]
    """Fixed parameters, and covariates."""
    response: np.ndarray
    rt: np.ndarray
    real: np.ndarray
    covariates: tuple[str, ...] = eqx.field(static=True, default=())
    """The names of those `given` that have an entry for each trial."""
    simulated: tuple[int, ...] = eqx.field(static=True, default=())
    """The places of the model's parts whose likelihood is simulated."""
    likelihoods: tuple[SimulatedLikelihood, ...] = ()
    leash: np.ndarray | float = 0.0
    """The weight of a penalty on straying beyond the reach of the `likelihoods`."""
    prior: tuple[np.ndarray, np.ndarray] | None = None
    """The mean and precision of a normal prior on the vector."""
    strata: Strata | None = None
    """The trials again, laid out so that an exact likelihood is quicker."""

    @property
    def trials(self) -> int:
        return int(self.real.sum())

    @property
    def basis(self) -> np.ndarray:
        """The map from the vector to the coefficients of the user's own designs."""
        return linalg.block_diag(*(block.basis for block in self.blocks.values()))

    @property
    def start(self) -> np.ndarray:
        return self.vector(lambda block: block.start)

    def sample(self, count: int, seed: int) -> Problem:
        """The same problem on `count` random trials. The fastest is one, since it bounds ndt."""
        rows = np.random.default_rng(seed).choice(self.trials, count, replace=False)
        rows = np.sort(np.append(rows[1:], self.rt.argmin()))
        trials = {name: getattr(self, name)[rows] for name in ("response", "rt", "real")}
        return dataclasses.replace(self._at(rows), **trials)

    def of_trial(self, row: Any) -> Problem:
        """The same trials, all with the model of the one in `row`."""
        return dataclasses.replace(self._at(row), covariates=())

    def _of_group(self, group: tuple[Any, ...]) -> Problem:
        leader, response, rt, real = group
        return dataclasses.replace(self.of_trial(leader), response=response, rt=rt, real=real)

    def _at(self, rows: Any) -> Problem:
        return dataclasses.replace(
            self,
            blocks={
                name: b if b.design is None else dataclasses.replace(b, design=b.design[rows])
                for name, b in self.blocks.items()
            },
            given=self.given | {name: self.given[name][rows] for name in self.covariates},
            strata=None,
        )

    def _built(self, vector: Float[Array | np.ndarray, " size"]) -> AbstractModel:
        values = {name: b.link.natural(b.linear(vector)) for name, b in self.blocks.items()}
        return self.build(**values, **self.given)

    def model(self, vector: Float[Array | np.ndarray, " size"]) -> AbstractModel:
        built = self._built(vector)
        if not self.likelihoods:
            return built
        return stand_in.with_stand_ins(built, self.likelihoods, self.simulated)

    def apply(self, function: Callable[..., Any], vector: Array, *arguments: Any) -> Any:
        """``function(model, response, rt, *arguments)``, whose results have a row for each trial.

        Without `arguments`, such as a key, it goes by stratum, and so agrees with `loss`.
        """
        if self.strata is None or self.likelihoods or arguments:
            return function(self.model(vector), self.response, self.rt, *arguments)
        groups, places = self.strata
        found = jax.lax.map(lambda group: self._of_group(group).apply(function, vector), groups)
        return jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:])[places], found)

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

        jax.eval_shape(note, self.start)
        return tuple(places)

    def loss(self, vector: Float[Array, " size"]) -> Float[Array, ""]:
        """The negative log likelihood, with any penalties."""
        exact = self.strata is not None and not self.likelihoods
        loss = _over_strata(vector, self) if exact else self._whole_loss(vector)
        if self.prior is not None:
            away = vector - self.prior[0]
            loss = loss + away @ self.prior[1] @ away / 2
        return loss

    def _whole_loss(self, vector: Float[Array, " size"]) -> Float[Array, ""]:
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


@eqx.filter_jit
def _of_stratum(vector: Array, problem: Problem, group: tuple[Array, ...]) -> Array:
    return problem._of_group(group)._whole_loss(vector)


@eqx.filter_custom_jvp
def _over_strata(vector: Array, problem: Any) -> Array:
    return jax.lax.map(partial(_of_stratum, vector, problem), problem.strata.groups).sum()


@_over_strata.def_jvp
def _over_strata_jvp(primals: tuple[Array, Any], tangents: Any) -> tuple[Array, Array]:
    # With each gradient taken inside the loop, nothing is stored for a second, backward one.
    both = partial(jax.value_and_grad(_of_stratum), *primals)
    losses, slopes = jax.lax.map(both, primals[1].strata.groups)
    return losses.sum(), slopes.sum(0) @ tangents[0]


def padded_length(trials: int) -> int:
    """`trials` rounded up, so that another number seldom compiles anew.

    Lengths run 64, 96, 128, 192 and so on. Where fitting outlasts compiling, they are closer.
    """
    step = 2 ** max(trials.bit_length() - (2 if trials < _WORTH_COMPILING else 4), 0)
    return max(-(-trials // step) * step, 64)


def padded_lengths(counts: Sequence[int]) -> list[int]:
    """A length for each participant: the longest's, unless a shorter one is worth compiling."""
    own = np.array([padded_length(count) for count in counts])
    lengths, options = np.full(len(own), own.max()), np.unique(own)
    for _ in range(_MAX_LENGTHS - 1):
        saved = [np.sum((lengths - n)[(own <= n) & (2 * n <= lengths)]) for n in options]
        if max(saved) < _WORTH_COMPILING:
            break
        length = options[np.argmax(saved)]
        lengths = np.where(own <= length, np.minimum(lengths, length), lengths)
    return lengths.tolist()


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
    real = np.arange(length) < len(rows)
    return Problem(build, blocks, given, response[padded], rt[padded], real, tuple(covariates))
