"""From the options to a response space, and the parameters that shape it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import numpy as np

from gsrjax import _checks, spaces
from gsrjax.inference import links
from gsrjax.inference.parameters import Parameter
from gsrjax.spaces import AbstractSpace, Circle, FiniteSet, Ring, intervals
from gsrjax.spaces.axes import AbstractAxis, Loop, Segment
from gsrjax.spaces.continuum import AbstractContinuum
from gsrjax.spaces.kernels import Kernel
from gsrjax.spaces.manifold import MAX_DIM, AbstractManifold
from gsrjax.study import units
from gsrjax.study.alternatives import listed
from gsrjax.study.errors import InputError
from gsrjax.study.options import Options
from gsrjax.study.table import as_list

_MECHANISMS = ("swaps", "swap_covariates", "guess", "start", "collapse", "deadline", "truncate")
_FLAGS = {"swaps": "swap", "swap_covariates": "swap-covariate", "features": "feature"}
EXPONENT = Parameter(1.0, links.bounded(0.1, 10, geometric=True))


class Family(eqx.Module):
    """Spaces on the same axes that differ only in their widths and their warp's exponent."""

    axes: tuple[AbstractAxis, ...]
    widths: tuple[str, ...] = eqx.field(static=True)
    """The name of each axis's width. On a plane they are one name."""
    dim: int = eqx.field(static=True)
    kernel: Kernel = eqx.field(static=True)
    references: tuple[float, ...] | None = eqx.field(static=True)
    """Of the warp, if it is the space that is warped."""

    def __call__(self, values: Mapping[str, Any], scaling: str = "classical") -> AbstractSpace:
        if len(self.axes) == 1:
            return self._line(0, values, self.dim, scaling)
        if self.widths[0] != self.widths[1]:
            if scaling != "classical":
                raise InputError("A torus or a cylinder can have classical scaling only.")
            first, second = (self._line(index, values, 8, scaling) for index in range(2))
            return spaces.product(first, second, self.dim)
        low, high = zip(*((axis.low, axis.high) for axis in self.axes), strict=True)
        step = min(axis.resolution for axis in self.axes if isinstance(axis, Segment))
        width = values[self.widths[0]]
        return spaces.plane(low, high, width, self.dim, step, kernel=self.kernel, scaling=scaling)

    def _line(
        self, index: int, values: Mapping[str, Any], dim: int, scaling: str
    ) -> AbstractManifold:
        axis, width = self.axes[index], values[self.widths[index]]
        shared: dict[str, Any] = {"kernel": self.kernel, "scaling": scaling}
        if not isinstance(axis, Segment):
            return spaces.ring(width, dim, axis.span, **shared)
        warp = (
            spaces.cyclical_power(values["exponent"], self.references) if self.references else None
        )
        return spaces.interval(
            axis.low, axis.high, width, dim, axis.resolution, warp=warp, **shared
        )

    def parameters(self) -> dict[str, Any]:
        """Each width, bounded to where it still changes the space, and any exponent."""
        found: dict[str, Any] = {}
        for name in dict.fromkeys(self.widths):
            own = [a for a, width in zip(self.axes, self.widths, strict=True) if width == name]
            spans = [axis.span for axis in own]
            if own[0].periodic:
                low, high = (radians / (2 * math.pi) * spans[0] for radians in (0.1, 3.0))
            else:
                low, high = intervals.WIDTHS.least * max(spans), min(spans)
                if low >= high / 2:
                    raise InputError("A plane's sides must be in one unit, and within 25 to 1.")
            start = low * (high / low) ** 0.55
            idle = self.dim == 2 and own[0].periodic  # two dimensions are a circle at any width
            found[name] = (
                start if idle else Parameter(start, links.bounded(low, high, geometric=True))
            )
        if self.references:
            found["exponent"] = EXPONENT
        return found


class Row(eqx.Module):
    """The SCDM's accumulators, evenly spaced along one axis."""

    axes: tuple[AbstractAxis]
    dim: int = eqx.field(static=True)
    """How many there are."""

    @property
    def period(self) -> float | None:
        return self.axes[0].span if self.axes[0].periodic else None

    @property
    def locations(self) -> np.ndarray:
        """On a ring, one lies at 0. On a scale, each lies amid an equal share of it."""
        axis, shares = self.axes[0], np.arange(self.dim) / self.dim
        return axis.span * shares + (0 if axis.periodic else axis.low + axis.span / self.dim / 2)

    def parameters(self) -> dict[str, Any]:
        """The width. Below the accumulators' spacing, it no longer changes the model."""
        span = self.axes[0].span
        low, high = span / self.dim, span / 2
        return {"width": Parameter(math.sqrt(low * high), links.bounded(low, high, geometric=True))}


Geometry = Family | Row | AbstractSpace


def axes_of(geometry: Geometry) -> tuple[AbstractAxis, ...]:
    """The axes of a continuous response; none for a choice among alternatives."""
    if isinstance(geometry, Family | Row | AbstractContinuum):
        return geometry.axes
    return (Loop(geometry.period),) if isinstance(geometry, Circle) else ()


def turns_freely(geometry: Geometry) -> bool:
    """Whether the space is a ring on which only differences between angles matter."""
    if isinstance(geometry, Family | Ring):
        return len(geometry.axes) == 1 and geometry.axes[0].periodic and geometry.dim % 2 == 0
    return isinstance(geometry, Circle) or (isinstance(geometry, Row) and bool(geometry.period))


def _refuse_given(options: Options, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not False and as_list(value):
            raise InputError(f"--{_FLAGS.get(name, name)} does not apply: {reason}.")


def _alternatives(options: Options, columns: list[str]) -> FiniteSet:
    """The alternatives of a race: independent ones, unless a space is given."""
    if options.space is not None:
        _refuse_given(options, ("alternatives",), "a ready-made space was given")
        if not isinstance(options.space, FiniteSet) or options.space.batch_shape:
            raise InputError("The space of a race must be one finite set, from gsrjax.spaces.")
        space = options.space
    elif options.alternatives is None and len(columns) == 1:
        raise InputError("A race needs its --alternatives, such as A,B,C, chosen or not.")
    else:
        names = columns if options.alternatives is None else listed(options.alternatives)
        space = spaces.orthogonal(len(names), names)
    if len(columns) not in (1, space.size):
        raise InputError(f"The response must be one column, or {space.size}: one an alternative.")
    return space


def from_options(options: Options, columns: list[str]) -> Geometry:
    """The space that `options` describe, for a response held in `columns`."""
    if options.model != "race" and not len(columns) == len(set(columns)) <= 2:
        raise InputError("The response must be one column, or two different ones on a surface.")
    shaping = ("range", "resolution", "references", "warp", "kernel", "scaling")
    if options.model != "race":
        _refuse_given(options, ("alternatives", "rule", "values", "features"), "use --model race")
    if options.model != "scdm":
        _refuse_given(options, ("accumulators",), "use --model scdm")
    if options.model in ("race", "scdm"):
        _refuse_given(options, (*_MECHANISMS, *shaping[1:], "dim"), "it is for the GSR")
    if options.model == "race":
        _refuse_given(options, ("range", "period"), "a race has --alternatives")
        return _alternatives(options, columns)
    if options.model == "scdm":
        _refuse_given(options, ("space",), "the SCDM has --accumulators")
    if options.model == "cdm":
        _refuse_given(options, (*shaping, "space"), "the CDM lies on a circle; use --model gsr")
        if options.dim not in (None, 2) or len(columns) != 1 or len(as_list(options.period)) > 1:
            raise InputError("The CDM has 2 dimensions and one angle a trial; use --model gsr.")
        return Circle(units.period(*as_list(options.period) or ["2pi"]))
    if options.model == "projected":
        _refuse_given(options, (*shaping[1:], "period", "dim", "space"), "the model is projected")
        ranges = np.asarray(as_list(options.range), float)
        if ranges.size != 2 * len(columns) or ranges.shape[-1:] != (2,):
            raise InputError("A projected model needs one --range for each column of the response.")
        return spaces.projected(*ranges.reshape(-1, 2).T.squeeze())
    if options.space is not None:
        _refuse_given(options, (*shaping, "period", "dim"), "a ready-made space was given")
        if not isinstance(options.space, AbstractManifold | FiniteSet) or options.space.batch_shape:
            raise InputError("space must be one continuum or one finite set, from gsrjax.spaces.")
        if len(columns) != max(len(axes_of(options.space)), 1):
            raise InputError(f"This space does not have responses of {len(columns)} columns.")
        return options.space

    ranges = np.asarray(as_list(options.range), float)
    if ranges.size and ranges.shape[-1:] != (2,):
        raise InputError(f"--range takes a low and a high value; got {options.range!r}.")
    axes: list[AbstractAxis] = [Loop(units.period(p)) for p in as_list(options.period)]
    axes += [Segment(low, high, options.resolution) for low, high in ranges.reshape(-1, 2)]
    axes = axes or [Loop(2 * math.pi)]
    if len(axes) != len(columns):
        raise InputError(
            f"The response has {len(columns)} column(s), so give {len(columns)} of --period and "
            "--range in all: one for each column."
        )
    if options.model == "scdm":
        if len(axes) > 1:
            raise InputError("From a table, the SCDM lies on one ring or one --range.")
        count = 40 if options.accumulators is None else options.accumulators
        return Row((axes[0],), _checks.count("accumulators", count, 6, 400))
    if not ranges.size:
        _refuse_given(options, ("resolution", "references"), "there is no --range")
    plane = ranges.size == 4
    if plane:
        _refuse_given(options, ("references",), "a plane has no warp")
    widths = tuple("width" if plane or len(axes) == 1 else f"width_{name}" for name in columns)
    dim = options.dim if options.dim is not None else 4 if len(axes) == 1 else 10 if plane else 8
    dim = _checks.count("--dim", dim, 2 * len(axes), MAX_DIM)
    references = references_of(options, axes, "space")
    return Family(tuple(axes), widths, dim, options.kernel or "gaussian", references)


def references_of(
    options: Options, axes: Sequence[AbstractAxis], warp: str
) -> tuple[float, ...] | None:
    """The reference points, the scale's ends included, if it is `warp` that they act on."""
    if options.warp not in (None, "space", "stimulus"):
        raise InputError(f"--warp must be space or stimulus; got {options.warp!r}.")
    if options.references is None:
        _refuse_given(options, ("warp",), "there are no --references")
        return None
    if options.warp == "stimulus" and (len(axes) > 1 or options.target is None):
        raise InputError("--warp stimulus needs one scale, with a --target.")
    points, scale = [float(point) for point in as_list(options.references)], axes[-1]
    if not all(scale.low <= point <= scale.high for point in points):
        raise InputError(f"--references must lie in the range, {scale.domain}.")
    return (
        tuple(sorted({scale.low, *points, scale.high}))
        if warp == (options.warp or "space")
        else None
    )
