"""Boundaries: when a trial stops."""

from gsrjax.boundaries.accept_reject import AcceptReject
from gsrjax.boundaries.base import AbstractBoundary, AbstractSurface
from gsrjax.boundaries.planes import Planes
from gsrjax.boundaries.posterior import Posterior
from gsrjax.boundaries.rules import Absolute, Lattice, Relative
from gsrjax.boundaries.sphere import ChangingSphere, Sphere

__all__ = [
    "Absolute",
    "AbstractBoundary",
    "AbstractSurface",
    "AcceptReject",
    "ChangingSphere",
    "Lattice",
    "Planes",
    "Posterior",
    "Relative",
    "Sphere",
]
