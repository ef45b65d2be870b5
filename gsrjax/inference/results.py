"""A maximum-likelihood fit to one participant's trials."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from gsrjax import _traces
from gsrjax.inference.curvature import Curvature
from gsrjax.inference.parameters import Block
from gsrjax.inference.problem import Problem

AT_BOUND, UNINFORMED = "at bound", "uninformed"


class Estimate(NamedTuple):
    """A value with its standard error and 95% interval, which are NaN where there is none.

    `flag` is ``"at bound"``, ``"uninformed"`` (the data leave it open) or empty.
    """

    estimate: np.ndarray
    std_error: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    flag: np.ndarray


class Simulation(NamedTuple):
    """How a fit by simulation went."""

    bank_size: int
    anchors: int
    effective_share: float
    """Of the last bank's draws, at the estimates."""
    covariance: np.ndarray
    """Of the optimiser's vector, from one bank to another."""
    log_likelihood_error: float
    fault: str
    """Why the result is not to be trusted; empty if it is."""


@dataclass(frozen=True, eq=False, repr=False)
class MaximumLikelihoodFit:
    """What `maximize_likelihood` found."""

    problem: Problem
    vector: np.ndarray
    curvature: Curvature
    log_likelihood: float
    simulation: Simulation | None = None
    """`None` if the likelihood was exact."""

    @property
    def converged(self) -> bool:
        """Whether this is a maximum, from which a Newton step gains under 0.005 nats.

        A fit by simulation must also have no `Simulation.fault`.
        """
        return self.curvature.improvement is None and not (
            self.simulation and self.simulation.fault
        )

    @property
    def trials(self) -> int:
        return self.problem.trials

    @property
    def free_parameters(self) -> int:
        return sum(block.rank for block in self.problem.blocks.values())

    @property
    def aic(self) -> float:
        return 2 * self.free_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.trials) * self.free_parameters - 2 * self.log_likelihood

    @property
    def estimates(self) -> dict[str, np.ndarray]:
        """Each parameter's value; for one with a design, its coefficients."""
        return {name: self._summary(name).estimate for name in self.problem.blocks}

    @property
    def std_errors(self) -> dict[str, np.ndarray]:
        """The standard errors of `estimates`."""
        return {name: self._summary(name).std_error for name in self.problem.blocks}

    @property
    def simulation_errors(self) -> dict[str, np.ndarray]:
        """The part of `std_errors` that a larger bank would remove; the parts add in square."""
        blocks = self.problem.blocks
        return {
            name: self._summary(name).std_error * self.simulation_share(name) for name in blocks
        }

    def simulation_share(self, name: str, design: ArrayLike | None = None) -> np.ndarray:
        """The simulation's error over the whole standard error; 0 for an exact likelihood."""
        rows = self._rows(self._block(name), design)[1]
        if self.simulation is None:
            return np.zeros(rows.shape[:-1])[()]
        own, whole = (
            np.sum(rows @ part.covariance * rows, -1) for part in (self.simulation, self.curvature)
        )
        return np.sqrt(own / np.where(whole > 0, whole, np.nan))

    @property
    def flags(self) -> dict[str, np.ndarray]:
        """The flags of those `estimates` that have one."""
        flags = {name: self._summary(name).flag for name in self.problem.blocks}
        return {name: flag for name, flag in flags.items() if np.any(flag != "")}

    def estimate(self, name: str, design: ArrayLike | None = None) -> Estimate:
        """A parameter on its natural scale; for one with a design, at the given rows of it."""
        block = self._block(name)
        if (design is None) != (block.design is None):
            raise ValueError(f"Give rows of a design if, and only if, {name} was fitted with one.")
        linear, error = self._linear(block, design)
        link, linear = block.link, block.link.reported(linear)
        value = link.natural(linear)
        slope = (link.natural(linear + 1e-6) - link.natural(linear - 1e-6)) / 2e-6
        # At a bound the link is flat, so the likelihood no longer curves along it.
        at_bound = (np.abs(link.saturation(linear)) > 2) & (error > 5)
        error = np.where(at_bound | np.isinf(error), np.nan, error)
        vague = np.isnan(error) | link.is_vague(value, slope * error)
        flag = np.where(at_bound, AT_BOUND, np.where(vague, UNINFORMED, ""))
        with np.errstate(over="ignore"):
            lower, upper = (link.natural(linear + z * error) for z in (-1.959964, 1.959964))
        return Estimate(value[()], (slope * error)[()], lower[()], upper[()], flag[()])

    def coefficients(self, name: str) -> Estimate:
        """A parameter's coefficients, on its link's scale."""
        linear, error = self._linear(self._block(name), None)
        flag = np.where(np.isinf(error), UNINFORMED, "")
        error = np.where(np.isinf(error), np.nan, error)
        return Estimate(linear, error, linear - 1.959964 * error, linear + 1.959964 * error, flag)

    def for_trials(
        self, function: Callable[..., Any], *arguments: Any, grouped: bool = False
    ) -> Any:
        """``function(model, response, rt, *arguments)`` at the estimates, compiled, in float64.

        The first axis of each result must run over the trials. If `grouped`, trials that the fit
        scored with one model between them are passed so again, a group at a time.
        """
        problem = self.problem if grouped else replace(self.problem, strata=None)
        form, arrays = _traces.split((function, problem, self.vector, arguments))
        with jax.enable_x64(True):
            result = _traces.program(_apply, form, arrays)(arrays)
        return jax.tree.map(lambda values: np.asarray(values)[: self.trials], result)

    def _block(self, name: str) -> Block:
        if name not in self.problem.blocks:
            raise KeyError(
                f"{name!r} was not fitted; these were: {', '.join(self.problem.blocks)}."
            )
        return self.problem.blocks[name]

    def _summary(self, name: str) -> Estimate:
        return self.estimate(name) if self._block(name).design is None else self.coefficients(name)

    def _rows(self, block: Block, design: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """Combinations of a block's coefficients, and the same as combinations of the vector."""
        size = len(block.basis)
        wanted = np.eye(size).reshape(*block.shape, size) if design is None else np.asarray(design)
        rows = np.zeros((*wanted.shape[:-1], len(self.vector)))
        rows[..., block.span] = wanted @ block.basis
        return wanted, rows

    def _linear(self, block: Block, design: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """Combinations of a block's coefficients, with their standard errors."""
        wanted, rows = self._rows(block, design)
        error = self.curvature.std_error(rows)
        if block.aliased is not None:  # such as a level that this participant never met
            error = np.where(np.abs(wanted @ block.aliased).max(-1) > 1e-6, np.inf, error)
        return np.asarray(rows @ self.vector), error

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT CONVERGED"
        lines = [f"Log likelihood {self.log_likelihood:.2f} on {self.trials} trials, {state}"]
        if self.simulation is not None:
            size, anchors, *_, fault = self.simulation
            lines.append(
                f"Simulated, with {anchors} anchors and {size:,} draws a bank. {fault}".rstrip()
            )
        for name, block in self.problem.blocks.items():
            summary, simulated = self._summary(name), np.asarray(self.simulation_errors[name])
            for index in np.ndindex(block.shape):
                value, error, _, _, flag = (np.asarray(part)[index] for part in summary)
                shown = self.simulation is not None and np.isfinite(error)
                note = f"({simulated[index]:.2g} from simulation) {flag}" if shown else flag
                label = f"{name}{list(index) if index else ''}"
                lines.append(f"  {label:<16}{value:>10.4g} +/- {error:<10.3g}{note}".rstrip())
        return "\n".join(lines)


@partial(jax.jit, static_argnums=0)
def _apply(form: Any, arrays: list[Any]) -> Any:
    function, problem, vector, arguments = _traces.joined(form, arrays)
    return problem.apply(function, vector, *arguments)
