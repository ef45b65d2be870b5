"""The ring: angles whose similarity falls with their distance."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.spaces.axes import Loop
from gsrjax.spaces.manifold import MAX_DIM, AbstractManifold, Position
from gsrjax.special.trigonometry import cos_sin


class Ring(AbstractManifold):
    """Classical scaling of a wrapped kernel, which is the Fourier basis. See `ring`."""

    axes: tuple[Loop]
    width: Array
    dim: int = eqx.field(static=True)

    @property
    def period(self) -> float:
        return self.axes[0].span

    @property
    def cycles(self) -> tuple[int]:
        return ((self.dim + 1) // 2,)

    def _harmonics(self, position: Position) -> tuple[Array, Array]:
        return cos_sin(position * jnp.arange(1, self.cycles[0] + 1))

    def _interleave(self, first: Array, second: Array) -> Array:
        return jnp.stack([first, second], -1).reshape(*first.shape[:-1], -1)[..., : self.dim]

    def _amplitudes(self) -> Array:
        """Each harmonic's amplitude, as a share of the first's."""
        radians = self.width[..., None] * (2 * math.pi / self.period)
        return jnp.exp((1 - jnp.arange(1, self.cycles[0] + 1) ** 2) * radians**2 / 8)

    def coordinates(self, position: Position) -> Float[Array, "*batch dim"]:
        cos, sin = self._harmonics(position)
        return self._interleave(self._amplitudes() * cos, self._amplitudes() * sin)

    def seen_from(self, position: Array, vector: Array) -> tuple[Array, Array]:
        if self.dim % 2:
            return position, vector
        (cos, sin), x, y = self._harmonics(position), vector[::2], vector[1::2]
        origin = jnp.zeros(1, position.dtype)
        return origin, self._interleave(x * cos + y * sin, y * cos - x * sin)

    def exact_reach(self, directions: Float[Array, "nodes dim"]) -> Float[Array, " nodes"] | None:
        if self.dim != 4:
            return None
        # Seen from angle 0, the rival at angle r gives
        # (p + 2 p cos r + s sin r) / (1 + b**2 + 2 b**2 cos r), whose maximum solves a quadratic.
        ratio = self._amplitudes()[1]
        share = ratio**2 / (1 + ratio**2)
        p, s = -directions[:, 2], -2 * directions[:, 3]
        lead, middle = (1 - share) * (1 + 3 * share), p * (1 - 3 * share)
        root = (middle + jnp.sqrt(middle**2 + lead * (3 * p**2 + s**2))) / lead
        return root * ratio / jnp.sqrt(1 + ratio**2)


def ring(width: ArrayLike = 0.5, dim: int = 4, period: float = 2 * math.pi) -> Ring:
    """Responses on a circle, such as hues or orientations.

    Parameters
    ----------
    width
        The kernel's width (the GSR paper's ``sigma_c``), in response units: similarity is
        ``exp(-distance**2 / width**2)``, wrapped. It may differ on every trial.
    dim
        Dimensions of evidence, 2 to 16. Two give the CDM, where the width has no effect. An
        odd number favours some angles over others, even with no drift.
    period
        The angle at which responses repeat, such as ``360``, or ``math.pi`` for orientations.
    """
    dim = _checks.count("dim", dim, 2, MAX_DIM)
    return Ring((Loop(period),), _checks.positive("width", width), dim)
