"""The ring: angles whose similarity falls with their distance."""

import math
from collections.abc import Callable
from functools import cache

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.spaces import kernels
from gsrjax.spaces.axes import Loop
from gsrjax.spaces.manifold import MAX_DIM, AbstractKernelSpace, AbstractManifold, Position
from gsrjax.spaces.tabulated import rescaled
from gsrjax.spaces.widths import WidthRange
from gsrjax.special import splines
from gsrjax.special.trigonometry import cos_sin

OWN_KERNEL_WIDTHS = WidthRange(0.01, 0.5)


class Ring(AbstractKernelSpace):
    """Classical scaling of a wrapped kernel, which is the Fourier basis. See `ring`."""

    axes: tuple[Loop]
    width: Array
    dim: int = eqx.field(static=True)
    kernel: kernels.Kernel = eqx.field(static=True)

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

    def _waves(self, amplitudes: Array, position: Position) -> Array:
        return jnp.repeat(amplitudes, 2, -1)[..., : self.dim] * self._interleave(
            *self._harmonics(position)
        )

    def _log_amplitudes(self) -> Array:
        """For each harmonic, the log root of its weight in the kernel, relative to the mean's."""
        radians = self.width[..., None] * (2 * math.pi / self.period)
        frequency = jnp.arange(1, self.cycles[0] + 1) * radians
        if self.kernel == "gaussian":
            return -(frequency**2) / 8
        if self.kernel == "exponential":
            return -jnp.log1p(frequency**2) / 2
        table = _amplitude_table(self.kernel)[:, : self.cycles[0]]
        amplitudes = splines.evaluate(table, [OWN_KERNEL_WIDTHS.position(self.width, self.period)])
        return jnp.log(amplitudes**2 + 1e-16) / 2

    def amplitudes(self) -> Array:
        """Each harmonic's amplitude, as a share of the first's."""
        logs = self._log_amplitudes()
        return jnp.exp(logs - logs[..., :1])

    def modes(self, position: Position) -> tuple[Array, Array]:
        gain = math.sqrt(2) * jnp.exp(self._log_amplitudes()[..., :1])
        return gain * self.coordinates(position), jnp.zeros(self.dim, position.dtype)

    def target_similarity(self, positions: np.ndarray) -> np.ndarray:
        turns = (positions - positions.T)[..., None] + np.arange(-20, 21)
        scale = self.period / float(self.width)
        wrapped = kernels.on_host(self.kernel, turns * scale).sum(-1)
        return wrapped / wrapped[0, 0]

    def coordinates(self, position: Position) -> Float[Array, "*batch dim"]:
        return self._waves(self.amplitudes(), position)

    def point(self, position: Position) -> Float[Array, "*batch dim"]:
        if self.dim % 2:
            return super().point(position)
        amplitudes = self.amplitudes()  # the length is the same at every position
        return self._waves(amplitudes / jnp.linalg.norm(amplitudes, axis=-1)[..., None], position)

    def seen_from(self, position: Array, vector: Array) -> tuple[Array, Array]:
        if self.dim % 2:
            return position, vector
        (cos, sin), x, y = self._harmonics(position), vector[..., ::2], vector[..., 1::2]
        origin = jnp.zeros(1, position.dtype)
        return origin, self._interleave(x * cos + y * sin, y * cos - x * sin)

    def exact_reach(self, coordinate: Callable[[int], Array]) -> Array | None:
        if self.dim != 4:
            return None
        # Seen from angle 0, the rival at angle r gives
        # (p + 2 p cos r + s sin r) / (1 + b**2 + 2 b**2 cos r), whose maximum solves a quadratic.
        ratio = self.amplitudes()[1]
        share = ratio**2 / (1 + ratio**2)
        p, s = -coordinate(2), -2 * coordinate(3)
        lead, middle = (1 - share) * (1 + 3 * share), p * (1 - 3 * share)
        root = (middle + jnp.sqrt(middle**2 + lead * (3 * p**2 + s**2))) / lead
        return root * ratio / jnp.sqrt(1 + ratio**2)


@cache
def _amplitude_table(kernel: kernels.Kernel) -> np.ndarray:
    """A user's kernel's amplitudes over the width. Wrapping samples its Fourier transform."""
    distance = (np.arange(8000) + 0.5) / 200
    frequency = 2 * np.pi * OWN_KERNEL_WIDTHS.nodes()[:, None] * np.arange(MAX_DIM // 2 + 1)
    weights = np.cos(frequency[..., None] * distance) @ kernels.on_host(kernel, distance)
    if not np.all(weights[:, 0] > 0):
        raise ValueError("On a ring, a kernel must be positive on average.")
    return splines.fit(np.sqrt(np.maximum(weights[:, 1:], 0) / weights[:, :1]))


def ring(
    width: ArrayLike,
    dim: int = 4,
    period: float = 2 * math.pi,
    *,
    kernel: kernels.Kernel = "gaussian",
    scaling: str = "classical",
) -> AbstractManifold:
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
    kernel
        ``"gaussian"``, ``"exponential"`` or a function of ``distance / width``. With a
        function, the width must be from 0.01 to 0.5 periods.
    scaling
        ``"classical"``, which is differentiable in the width, or ``"stress"``, the paper's
        non-metric scaling of 60 points, which needs one fixed width.
    """
    axis, checked = Loop(period), _checks.positive("width", width)
    if callable(kernel):
        OWN_KERNEL_WIDTHS.check(checked, axis.span)
    space = Ring((axis,), checked, _checks.count("dim", dim, 2, MAX_DIM), kernels.checked(kernel))
    return rescaled(space, scaling, (60,))
