"""A bounded scale, such as a slider or an arc."""

from functools import cache

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from numpy.polynomial import legendre

from gsrjax import _checks
from gsrjax.spaces import kernels
from gsrjax.spaces.axes import Segment, Warp
from gsrjax.spaces.manifold import MAX_DIM, AbstractKernelSpace, AbstractManifold, Position
from gsrjax.spaces.tabulated import rescaled
from gsrjax.spaces.widths import WidthRange
from gsrjax.special import quadrature, splines

WIDTHS = WidthRange(0.02, 2.0)
_DEGREE = 48


@cache
def _mode_tables(kernel: kernels.Kernel) -> tuple[np.ndarray, np.ndarray]:
    """The centred kernel's modes over width and position, and their correlations over width.

    In Legendre polynomials, centring drops the constant. Odd and even modes are found apart,
    so that they never mix when their variances come close.
    """

    def basis(position: np.ndarray) -> np.ndarray:
        return legendre.legvander(2 * position - 1, _DEGREE) * np.sqrt(
            2 * np.arange(_DEGREE + 1) + 1
        )

    nodes, weights = quadrature.gauss_legendre(192)
    weighted, modes, correlations = basis(nodes) * weights[:, None], [], []
    previous = np.eye(_DEGREE + 1)[:, 1 : MAX_DIM + 1]
    for width in WIDTHS.nodes():
        matrix = weighted.T @ kernels.on_host(kernel, (nodes - nodes[:, None]) / width) @ weighted
        if matrix[0, 0] <= 0:
            raise ValueError("On a scale, a kernel must be positive on average.")
        matrix /= matrix[0, 0]
        vectors, variances = np.zeros_like(previous), np.zeros(MAX_DIM)
        for parity in range(2):
            values, block = np.linalg.eigh(matrix[parity + 1 :: 2, parity + 1 :: 2])
            variances[parity::2] = np.maximum(values[::-1][: MAX_DIM // 2], 0)
            vectors[parity + 1 :: 2, parity::2] = block[:, ::-1][:, : MAX_DIM // 2]
        previous = vectors = vectors * np.where(np.sum(vectors * previous, 0) < 0, -1, 1)
        modes.append(basis(np.linspace(0, 1, 97)) @ vectors * np.sqrt(variances))
        correlations.append(matrix[0] @ vectors / np.sqrt(variances + 1e-12))
    return splines.fit(np.array(modes), axes=2), splines.fit(np.array(correlations))


class Interval(AbstractKernelSpace):
    """Classical scaling of a kernel on a segment. See `interval`."""

    axes: tuple[Segment]
    width: Array
    dim: int = eqx.field(static=True)
    kernel: kernels.Kernel = eqx.field(static=True)

    @property
    def cycles(self) -> tuple[float]:
        return (max(self.dim / 2, 3),)

    def coordinates(self, position: Position) -> Float[Array, "*batch dim"]:
        return self.modes(position)[0]

    def modes(self, position: Position) -> tuple[Array, Array]:
        modes, correlations = (table[..., : self.dim] for table in _mode_tables(self.kernel))
        row = WIDTHS.position(self.width, self.axes[0].span)
        if row.ndim:
            along = splines.evaluate(modes, [row, position[..., 0]])
            return along, splines.evaluate(correlations, [row])
        along = splines.curve(splines.blended(modes, row), position[..., 0])
        return along, splines.blended(correlations, row)

    def target_similarity(self, positions: np.ndarray) -> np.ndarray:
        scale = self.axes[0].span / float(self.width)
        return kernels.on_host(self.kernel, (positions - positions.T) * scale)


def interval(
    low: float,
    high: float,
    width: ArrayLike,
    dim: int = 4,
    resolution: float | None = None,
    *,
    warp: Warp | None = None,
    kernel: kernels.Kernel = "gaussian",
    scaling: str = "classical",
) -> AbstractManifold:
    """Responses from `low` to `high`, on a slider, a rating scale or an arc.

    Each end has a probability of its own. In densities it is spread over the last half step
    of `resolution`, so that they still integrate to 1.

    Parameters
    ----------
    width
        The kernel's width in response units, from 0.02 to 2 times the range. It may differ on
        every trial.
    dim
        Dimensions of evidence, 2 to 16.
    resolution
        The step to which responses are recorded; a hundredth of the range by default.
    warp
        A monotone JAX function from stimulus to sensation, such as `cyclical_power` or
        `jax.numpy.log`. Similarity then falls with distance in sensation, rescaled to span the
        same range. Array fields of an Equinox module can be fitted.
    kernel, scaling
        As for `ring`.
    """
    axis = Segment(low, high, resolution, warp)
    checked = WIDTHS.check(_checks.positive("width", width), axis.span)
    dim = _checks.count("dim", dim, 2, MAX_DIM)
    return rescaled(Interval((axis,), checked, dim, kernels.checked(kernel)), scaling, (60,))
