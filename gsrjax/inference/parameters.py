"""Free parameters, and their place in the optimiser's vector."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from gsrjax.inference import links


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter to estimate.

    Parameters
    ----------
    start
        A first guess on the natural scale: a number, an array, or a function of one
        participant's ``(response, rt)`` that gives one.
    link
        ``"identity"``, ``"log"``, ``"logit"``, or a link from `gsrjax.links`.
    design
        A matrix with a row for each trial. The parameter then differs by trial: on the link's
        scale it is ``design @ coefficients``.
    """

    start: ArrayLike | Callable[[np.ndarray, np.ndarray], ArrayLike]
    link: links.AbstractLink | str = "identity"
    design: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.link, links.AbstractLink) and self.link not in links.NAMED:
            names = ", ".join(repr(name) for name in links.NAMED)
            raise ValueError(f"link must be {names} or one from gsrjax.links; got {self.link!r}.")

    @property
    def resolved_link(self) -> links.AbstractLink:
        return links.NAMED[self.link] if isinstance(self.link, str) else self.link


class Block(eqx.Module):
    """One parameter's part of the optimiser's vector, for one participant.

    A design is replaced by orthonormal columns of the same span, so that neither the units nor
    the coding of a covariate slows the optimiser.
    """

    link: links.AbstractLink = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)
    offset: int = eqx.field(static=True)
    start: np.ndarray
    design: np.ndarray | None
    basis: np.ndarray
    """The map from this block of the vector to the coefficients of the user's own design."""
    aliased: np.ndarray | None = None
    """Columns span the changes of those coefficients that change no trial."""

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + math.prod(self.shape))

    @property
    def rank(self) -> int:
        """How many coefficients the design can tell apart."""
        return int(np.any(self.basis, axis=0).sum())

    def linear(self, vector: Float[Array | np.ndarray, " size"]) -> Array | np.ndarray:
        """The parameter on the link's scale, for each trial if it has a design."""
        own = vector[self.span]
        return own.reshape(self.shape) if self.design is None else self.design @ own

    def in_basis(self, basis: np.ndarray) -> Block:
        """The same block, with its part of the vector in another basis of the same span."""
        design = (
            self.design if self.design is None else self.design @ np.linalg.pinv(self.basis) @ basis
        )
        return dataclasses.replace(self, design=design, basis=basis)

    def closest(self, linear: np.ndarray) -> np.ndarray:
        """The block whose `linear` comes nearest to the one given."""
        if self.design is None:
            return linear.ravel()
        return np.linalg.lstsq(self.design, np.broadcast_to(linear, len(self.design)))[0]


def block(
    name: str,
    parameter: Parameter,
    offset: int,
    rows: np.ndarray,
    observed: tuple[np.ndarray, np.ndarray],
) -> Block:
    """Lay out `parameter` for the trials in `rows`, whose responses and times are `observed`."""
    link = parameter.resolved_link
    guess = parameter.start(*observed) if callable(parameter.start) else parameter.start
    with np.errstate(all="ignore"):
        start = np.asarray(link.linear(np.asarray(guess, float)))
    if not np.isfinite(start).all():
        raise ValueError(f"The start of {name}, {guess}, is not strictly inside its link's range.")
    if parameter.design is None:
        return Block(link, start.shape, offset, start, None, np.eye(start.size))
    if start.ndim:
        raise ValueError(f"{name} has a design, so its start must be one number.")
    design = np.asarray(parameter.design, float)[rows]
    scale = np.where(design.any(0), np.abs(design).max(0), 1)
    padded = np.concatenate([design / scale, np.zeros((design.shape[1],) * 2)])
    _, sizes, directions = np.linalg.svd(padded, full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    directions = directions.T / scale[:, None]
    basis = directions * kept * math.sqrt(len(rows)) / np.where(kept, sizes, 1)
    aliased = directions / np.abs(directions).max(0) * ~kept
    return Block(link, (design.shape[1],), offset, start, design @ basis, basis, aliased)
