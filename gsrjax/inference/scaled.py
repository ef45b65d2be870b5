"""A model in units of its threshold and noise: a drift that reweighting reaches, and the rest."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gsrjax._parts import replace
from gsrjax.boundaries import Absolute, AbstractBoundary, AcceptReject, Posterior, Relative, Sphere
from gsrjax.dynamics import Diffusion
from gsrjax.likelihoods.cells import cells_of
from gsrjax.model import Model
from gsrjax.spaces import Accumulators
from gsrjax.spaces.finite import AbstractAlternatives

# A part with any other field set is not scaled, so that a new option is never passed over.
_UNDERSTOOD: dict[type, set[str]] = {
    Diffusion: {"drift", "sigma", "drift_sd", "start", "dim"},
    Sphere: {"threshold"},
    Absolute: {"threshold", "scale", "offset", "slope"},
    Relative: {"threshold", "scale", "subtract"},
    Posterior: {"threshold", "gain", "scale"},
    AcceptReject: {"threshold", "reject", "scale", "reject_scale"},
}


class Scaled(NamedTuple):
    """See the module. If nothing can be reweighted, `drift` is `None` and the units are kept."""

    seconds: Float[Array, "*#batch"]
    """The unit of time."""
    drift: Float[Array, "*#batch size"] | None
    """For the SCDM, one entry an accumulator, which does not depend on a basis."""
    variance: Float[Array, "*#batch"] | None
    boundary: AbstractBoundary
    start: Float[Array, " dim"] | None
    shape: dict[str, Array]
    """Every number that reweighting cannot reach, by name."""


def _understood(part: Any) -> bool:
    used = {f.name for f in dataclasses.fields(part) if getattr(part, f.name) is not None}
    return used <= _UNDERSTOOD.get(type(part), set()) and type(part) in _UNDERSTOOD


def _named(prefix: str, part: Any) -> dict[str, Array]:
    return {prefix + jax.tree_util.keystr(p): leaf for p, leaf in jax.tree.leaves_with_path(part)}


def _unit_boundary(boundary: Any, sigma: Array) -> tuple[Array, AbstractBoundary]:
    """The unit of length, and the boundary in that unit."""
    one = jnp.ones((), sigma.dtype)
    if isinstance(boundary, Posterior):
        return 1 / boundary.gain, replace(boundary, gain=one)
    length, changes = boundary.threshold, {"threshold": one}
    if getattr(boundary, "reject", None) is not None:
        changes["reject"] = boundary.reject / length
    if getattr(boundary, "offset", None) is not None:
        changes["offset"] = boundary.offset / length[..., None]
    if getattr(boundary, "slope", None) is not None:
        changes["slope"] = boundary.slope * (length / sigma**2)[..., None]
    return length, replace(boundary, **changes)


def scaled(model: Model) -> Scaled:
    """Split `model`. Raises if a number that reweighting cannot reach differs by trial."""
    space, dynamics, boundary = model.space, model.dynamics, model.boundary
    if _understood(dynamics) and _understood(boundary):
        assert isinstance(dynamics, Diffusion)
        length, boundary = _unit_boundary(boundary, dynamics.sigma)
        pull = length / dynamics.sigma**2
        drift = dynamics.drift * pull[..., None]
        variance = None if dynamics.drift_sd is None else (dynamics.drift_sd * pull) ** 2
        start = None if dynamics.start is None else dynamics.start / length[..., None]
        shape = _named("space", space)
        if isinstance(space, Accumulators):
            assert isinstance(boundary, Absolute)
            drift = space.support(drift) + (0 if boundary.slope is None else boundary.slope)
            offset = boundary.offset
            if start is not None:
                offset = space.support(start) + (0 if offset is None else offset)
            boundary, start = replace(boundary, slope=None, offset=offset), None
            shape = {"space.width": jnp.log(space.width), "space.variance_lost": space.lost}
        shape |= _named("boundary", boundary) | _named("dynamics.start", start)
        found = Scaled(length * pull, drift, variance, boundary, start, shape)
        batches = {"start": () if start is None else start.shape[:-1]}
    elif isinstance(space, Accumulators):
        raise NotImplementedError(
            f"An SCDM with {type(dynamics).__name__} dynamics, or with these options, cannot be "
            "reweighted. Smooth its simulated trials with gsrjax.KernelDensity."
        )
    else:
        shape = _named("space", space) | _named("dynamics", dynamics) | _named("boundary", boundary)
        found = Scaled(jnp.ones((), model.ndt.dtype), None, None, boundary, None, shape)
        batches = {f"{type(dynamics).__name__} dynamics": dynamics.batch_shape}
    batches |= {"space": space.batch_shape, "boundary's shape": boundary.batch_shape}
    for name, batch in batches.items():
        if math.prod(batch) != 1 or batch:
            raise NotImplementedError(
                f"In a simulated likelihood of this model the {name} must be the same on every "
                f"trial; got batch shape {batch}. Give each condition a likelihood of its own."
            )
    return found


def form(model: Model) -> tuple[Any, ...]:
    """What two models must share, apart from numbers, for one's draws to speak for the other."""
    space, split = model.space, jax.eval_shape(scaled, model)
    # A finite set's labels and layout change nothing, and the layout is unknown while tracing.
    kind = type(space) if isinstance(space, AbstractAlternatives) else jax.tree.structure(space)
    return (
        ("responses", (kind, cells_of(space), getattr(space, "places", None))),
        ("accumulators", (getattr(space, "points", None), getattr(space, "centred", None))),
        ("dynamics", jax.tree.structure(model.dynamics) if split.drift is None else None),
        ("boundary", jax.tree.structure(split.boundary)),
        ("options or sizes", tuple((name, x.shape) for name, x in sorted(split.shape.items()))),
    )
