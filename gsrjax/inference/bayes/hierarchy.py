"""The hierarchy: from common coefficients and each person's effects to that person's vector.

On its link's scale, a parameter is ``common @ coefficients + own @ effects[participant]``. The
effects are normal around 0, and those of one group term are correlated.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.distributions.transforms import CorrCholeskyTransform
from scipy import linalg

from gsrjax.inference.bayes.priors import Independent, Prior
from gsrjax.inference.parameters import Parameter
from gsrjax.inference.problem import Problem

_WINDOW = 4.0  # wrapped round the circle, a normal law this wide is flat to 0.07%


class GroupTerm(NamedTuple):
    """Columns whose effects differ by participant, and the priors of their spread."""

    design: Float[np.ndarray, "trials effects"]
    spreads: Sequence[Prior]
    correlation: Prior | None
    """`None` for a single column."""


class Regression(NamedTuple):
    """How one parameter depends on the trial and the participant."""

    common: Float[np.ndarray, "trials coefficients"]
    priors: Sequence[Prior]
    """Of ``centring @ coefficients``."""
    centring: Float[np.ndarray, "coefficients coefficients"]
    groups: Sequence[GroupTerm]

    @property
    def design(self) -> Float[np.ndarray, "trials columns"]:
        """The common columns, and then those of the group terms."""
        return np.concatenate([self.common, *(term.design for term in self.groups)], 1)


class Latent(NamedTuple):
    """One value of everything that is estimated; draws have further axes in front."""

    coefficients: Any
    spreads: Any
    correlations: Any
    """Of each of `Hierarchy.pairs`."""
    effects: Any
    """Shaped ``(participants, spreads)``."""


def for_one_person(
    parameter: Parameter, regression: Regression, rows: Sequence[np.ndarray]
) -> Parameter:
    """`parameter` with what a person's trials can tell apart: one number, if that is all."""
    design = regression.design
    if not any(np.ptp(design[own], axis=0).any() for own in rows):
        return dataclasses.replace(parameter, design=None)
    distinct = np.unique(design, axis=1, return_index=True)[1]
    return dataclasses.replace(parameter, design=design[:, np.sort(distinct)])


class Hierarchy(eqx.Module):
    """Coefficients and effects run through the parameters in the order of their regressions."""

    common: Float[np.ndarray, "participants vector coefficients"]
    own: Float[np.ndarray, "participants vector effects"]
    centring: Float[np.ndarray, "coefficients coefficients"]
    coefficients: Independent
    spreads: Independent
    partials: Independent
    """The LKJ law, as independent laws of the partial correlations, mapped onto (0, 1)."""
    pairs: tuple[tuple[int, int], ...] = eqx.field(static=True)
    """The effects that are correlated, the later one first."""
    centre: Float[np.ndarray, " coefficients"]
    precision: Float[np.ndarray, " coefficients"]
    """With `centre`, a normal law that is like the prior of the centred coefficients."""

    def __init__(
        self,
        regressions: Mapping[str, Regression],
        problems: Sequence[Problem],
        rows: Sequence[np.ndarray],
    ) -> None:
        designs = {name: regression.design for name, regression in regressions.items()}
        maps = [
            _maps(regressions, designs, problem, own)
            for problem, own in zip(problems, rows, strict=True)
        ]
        self.common, self.own = (np.stack(each) for each in zip(*maps, strict=True))
        self.centring = linalg.block_diag(*(each.centring for each in regressions.values()))
        self.coefficients = Independent([p for each in regressions.values() for p in each.priors])
        spreads: list[Prior] = []
        partials, pairs = [], []
        for term in (term for each in regressions.values() for term in each.groups):
            size = len(term.spreads)
            for early, late in itertools.combinations(range(size), 2):
                assert term.correlation is not None
                shape = term.correlation.arguments[0] + (size - 2 - early) / 2
                partials.append(Prior("Beta", (shape, shape)))
                pairs.append((len(spreads) + late, len(spreads) + early))
            spreads += term.spreads
        self.spreads, self.partials = Independent(spreads), Independent(partials)
        self.pairs = tuple(pairs)
        low, self.centre, high = self.coefficients.quantiles(np.array([[0.16], [0.5], [0.84]]))
        self.precision = 4 / (high - low) ** 2

    @property
    def angles(self) -> np.ndarray:
        """Which coefficients lie on a circle."""
        return np.array(self.coefficients.families) == "VonMises"

    @property
    def scales(self) -> int:
        """The length of the vector that `root` takes."""
        return len(self.spreads) + len(self.pairs)

    def vectors(self, coefficients: Any, effects: Any) -> Any:
        """Each participant's vector. Takes NumPy or JAX arrays, with any axes in front."""
        shared = self.common @ coefficients[..., None, :, None]
        return (shared + self.own @ effects[..., None])[..., 0]

    def root(self, scales: Float[Array, " scales"]) -> tuple[Array, Array, Array]:
        """The effects' covariance as a Cholesky factor, with their spreads and correlations.

        `scales` holds the log of each spread, and then the artanh of each partial correlation.
        """
        size = len(self.spreads)
        spreads = jnp.exp(scales[:size])
        if not self.pairs:
            return jnp.diag(spreads), spreads, scales[size:]
        late, early = np.array(self.pairs).T
        lower = jnp.zeros(size * (size - 1) // 2).at[late * (late - 1) // 2 + early]
        unit = CorrCholeskyTransform()(lower.set(scales[size:]))
        return spreads[:, None] * unit, spreads, (unit @ unit.T)[late, early]

    def log_prior(self, scales: Array, coefficients: Array, standardised: Array) -> Array:
        """Up to a constant; `standardised` effects are the effects less their `root`."""
        logs, partial = scales[: len(self.spreads)], jnp.tanh(scales[len(self.spreads) :])
        centred = self.centring @ coefficients
        # An angle is sampled on the whole line, where a window keeps it from wandering off.
        window = jnp.where(self.angles, (centred - self.centre) / _WINDOW, 0)
        return (
            self.coefficients.log_prob(centred)
            + self.spreads.log_prob(jnp.exp(logs))
            + logs.sum()
            + self.partials.log_prob((partial + 1) / 2)
            + jnp.log1p(-(partial**2)).sum()
            - (jnp.sum(standardised**2) + window @ window) / 2
        )

    def scales_at(self, shares: np.ndarray) -> np.ndarray:
        """The `scales` at these quantiles of their priors."""
        size = len(self.spreads)
        partial = 2 * self.partials.quantiles(shares[..., size:]) - 1
        logs = np.log(self.spreads.quantiles(shares[..., :size]))
        return np.concatenate([logs, np.arctanh(partial)], -1)

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and precision of a normal law like the prior of each person's vector alone."""
        common = self.common @ np.linalg.inv(self.centring)
        variance = np.where(self.angles, 1e4, 1 / self.precision)
        covariance = common * variance @ common.mT
        covariance += self.own * self.spreads.quantiles(0.68) ** 2 @ self.own.mT
        return common @ self.centre, np.linalg.pinv(covariance, 1e-12, hermitian=True)


def _maps(
    regressions: Mapping[str, Regression],
    designs: Mapping[str, np.ndarray],
    problem: Problem,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that take coefficients, and effects, to one person's vector."""
    common, own = [], []
    size = max(block.span.stop for block in problem.blocks.values())
    for name, regression in regressions.items():
        block, design = problem.blocks[name], designs[name][np.resize(rows, len(problem.rt))]
        whole = np.zeros((size, design.shape[1]))
        whole[block.span] = (
            design[0] if block.design is None else np.linalg.lstsq(block.design, design)[0]
        )
        common.append(whole[:, : len(regression.priors)])
        own.append(whole[:, len(regression.priors) :])
    return np.concatenate(common, 1), np.concatenate(own, 1)
