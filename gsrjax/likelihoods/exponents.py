"""The log density of exits at one time, for any start and drift covariance."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gsrjax.likelihoods.rays import Arcs
from gsrjax.special import off_centre, splines


class Exponent(NamedTuple):
    """``constant + pull . x + x . bend . x``, and what a start adds. Absent parts are `None`."""

    constant: Array
    pull: Float[Array, " dim"]
    bend: Float[Array, "dim dim"] | None
    start: Float[Array, " dim"] | None
    clock: Array
    """The scaled time, for `off_centre`."""
    change: Float[Array, " cosines"] | None
    """From `collapsing.start_change`."""

    def at(self, exits: Arcs) -> Array:
        """Its value at each exit."""
        value, start = self.constant + exits.dot(self.pull), self.start
        if self.bend is not None:
            value = value + exits.form(self.bend)
        if start is None:
            return value
        along = exits.dot(start)
        value = value + off_centre.log_ratio(start.size, start @ start, along, self.clock)
        if self.change is None:
            return value
        cosine = along / off_centre.radius_of(start @ start)
        return value + splines.evaluate(self.change, [(1 + cosine) / 2])

    def coefficients(self) -> Float[Array, " terms"]:
        """Of the `terms`, in ``pull . x + x . bend . x``."""
        if self.bend is None:
            return self.pull
        rows, columns = np.triu_indices(self.pull.size)
        return jnp.concatenate([self.pull, self.bend[rows, columns] * (1 + (rows < columns))])

    def terms(self, coordinates: list[Array]) -> list[Array]:
        """The exits' coordinates, and their products if there is a `bend`."""
        pairs = () if self.bend is None else zip(*np.triu_indices(self.pull.size), strict=True)
        return coordinates + [coordinates[i] * coordinates[j] for i, j in pairs]

    def as_product(self, exits: Arcs) -> Array:
        """`at`, flattened, with no `change`. It suits many times that share exits.

        Under `vmap` it is one matrix product, whose gradient spares slow sums over the times.
        """
        pairs = zip(exits.point, exits.across, strict=True)
        terms = self.terms([point * exits.cos + across * exits.sin for point, across in pairs])
        coefficients, start = self.coefficients(), self.start
        if start is not None:
            own, more = off_centre.expansion(
                start.size, start @ start, exits.dot(start), self.clock
            )
            coefficients = coefficients.at[: start.size].add(start / self.clock)
            coefficients, terms = jnp.concatenate([coefficients, own]), terms + more
        return self.constant + coefficients @ jnp.stack([term.ravel() for term in terms])
