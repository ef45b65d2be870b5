"""Tables over the kernel width, which make a scaling smooth in it without any `eigh` in JAX."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gsrjax import _checks


class WidthRange(NamedTuple):
    """The widths that a table covers, as shares of an axis's span."""

    least: float
    most: float

    def nodes(self) -> np.ndarray:
        return np.geomspace(self.least, self.most, 49)

    def _covers(self, share: Array) -> Array:
        return (share >= self.least * (1 - 1e-6)) & (share <= self.most * (1 + 1e-6))

    def check(self, width: Array, span: float) -> Array:
        """Return `width`, or raise if it is concrete and outside the table."""
        limits = f"from {self.least * span:g} to {self.most * span:g}, on a span of {span:g}"
        return _checks.require("width", width, limits, lambda w: self._covers(w / span))

    def position(self, width: Array, span: float) -> Array:
        """The place of `width` in the table, from 0 to 1; NaN outside it."""
        position = jnp.log(width / (span * self.least)) / math.log(self.most / self.least)
        return jnp.where(self._covers(width / span), position, jnp.nan)
