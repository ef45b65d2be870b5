"""A smooth curve or surface through given unit vectors."""

import zlib
from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy from scipy import interpolate

from gsrjax import _checks
from gsrjax.spaces import scaling
from gsrjax.spaces.axes import AbstractAxis
from gsrjax.spaces.manifold import AbstractKernelSpace, AbstractManifold, Position
from gsrjax.special import splines


class Constant:
    """An array that compares by content, so that it can be a static part of a space."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self._hash = hash(values.tobytes())

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and np.array_equal(self.values, other.values)

    def __repr__(self) -> str:
        return f"table{self.values.shape}#{zlib.crc32(self.values.tobytes()):08x}"


class Tabulated(AbstractManifold):
    """A cubic spline through scaled items. It has no parameters, apart from any warp's."""

    axes: tuple[AbstractAxis, ...]
    table: Constant = eqx.field(static=True)
    speeds: tuple[float, ...] = eqx.field(static=True)
    kept: float = eqx.field(static=True)

    @property
    def dim(self) -> int:
        return self.table.values.shape[-1]

    @property
    def cycles(self) -> tuple[float, ...]:
        return self.speeds

    def similarity_kept(self) -> float:
        return self.kept

    def coordinates(self, position: Position) -> Float[Array, "*batch dim"]:
        parts = [position[..., index] for index in range(len(self.axes))]
        wrapped = [p % 1 if axis.periodic else p for p, axis in zip(parts, self.axes, strict=True)]
        return splines.evaluate(self.table.values, wrapped)


def through(
    axes: Sequence[AbstractAxis], positions: np.ndarray, vectors: np.ndarray, kept: float
) -> Tabulated:
    """The space through `vectors` at `positions`, which are shaped ``(items, axes)``."""
    if len(axes) == 2:
        line = np.linspace(0, 1, 33)
        grid = np.stack(np.meshgrid(line, line, indexing="ij"), -1)
        values = interpolate.RBFInterpolator(positions, vectors, kernel="cubic")(
            grid.reshape(-1, 2)
        )
        values = values.reshape(33, 33, -1)
    else:
        along = positions[:, 0] % 1 if axes[0].periodic else positions[:, 0]
        order = np.argsort(along)
        along, vectors, ends = along[order], vectors[order], "natural"
        if axes[0].periodic:
            along, vectors, ends = (
                np.r_[along, along[0] + 1],
                np.r_[vectors, vectors[:1]],
                "periodic",
            )
        values = interpolate.CubicSpline(along, vectors, bc_type=ends)(np.linspace(0, 1, 257))
    points = scaling.on_sphere(values)
    _require_one_to_one(points, axes[0].periodic)
    speeds = np.clip(
        [_cycles(points, axis) for axis in range(len(axes))], 2, 24 if len(axes) == 1 else 3
    )
    table = Constant(splines.fit(values, len(axes)))
    return Tabulated(tuple(axes), table, tuple(speeds.round(1).tolist()), kept)


def _cycles(points: np.ndarray, axis: int) -> float:
    """The frequency of a circle whose velocity changes as fast as that of `points` at most does."""
    steps = np.moveaxis(np.diff(points, axis=axis), axis, 0)
    change = np.linalg.norm(np.diff(steps, axis=0), axis=-1) / np.linalg.norm(steps[1:], axis=-1)
    return change.max() * len(steps) / (2 * np.pi)


def _require_one_to_one(points: np.ndarray, periodic: bool) -> None:
    """Refuse a space that folds over itself, where two responses would share a vector."""
    rank, dim = points.ndim - 1, points.shape[-1]
    if dim > rank + 1:  # with room to spare, a space crosses itself only by coincidence
        folded = min(np.abs(np.diff(points, axis=a)).max(-1).min() for a in range(rank)) < 1e-9
    else:
        turns = np.diff(np.unwrap(np.arctan2(points[:, 1], points[:, 0]))) / (2 * np.pi)
        folded = turns.min() * turns.max() <= 0 or abs(turns.sum()) > 1 + (periodic - 0.5) * 1e-3
    if folded:
        raise ValueError(
            f"In {dim} dimensions this space folds over itself, so that different responses "
            "share one direction. Use more dimensions."
        )


def rescaled(space: AbstractKernelSpace, method: str, counts: tuple[int, ...]) -> AbstractManifold:
    """`space` itself, or the stress scaling of a grid of its points, as `method` asks."""
    if scaling.checked(method) == "classical":
        return space
    if _checks.is_traced(space) or space.batch_shape:
        raise ValueError(
            "Stress scaling needs one fixed width, and the space must be built outside `jit` "
            "and `grad`. To fit or vary the width, use scaling='classical'."
        )
    positions = space.grid(counts).reshape(-1, len(counts))
    similarity = space.target_similarity(positions)
    start = np.asarray(space.point(jnp.asarray(positions)), float)
    vectors = scaling.on_sphere(scaling.stress(similarity, start))
    return through(space.axes, positions, vectors, scaling.kept(vectors, similarity))
