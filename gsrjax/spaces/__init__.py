"""Response spaces: what the alternatives are, and how alike."""

from gsrjax.spaces.base import AbstractSpace
from gsrjax.spaces.rings import Ring, ring
from gsrjax.spaces.spheres import Circle, Hypersphere

__all__ = ["AbstractSpace", "Circle", "Hypersphere", "Ring", "ring"]
