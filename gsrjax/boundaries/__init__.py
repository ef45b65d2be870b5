"""Boundaries: when a trial stops."""

from gsrjax.boundaries.base import AbstractBoundary
from gsrjax.boundaries.sphere import Sphere

__all__ = ["AbstractBoundary", "Sphere"]
