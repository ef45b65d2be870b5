"""Response spaces: what the alternatives are, and how alike."""

from gsrjax.spaces import kernels
from gsrjax.spaces.base import AbstractSpace
from gsrjax.spaces.finite import FiniteSet, from_vectors
from gsrjax.spaces.intervals import interval
from gsrjax.spaces.measured import as_similarity, from_matrix
from gsrjax.spaces.modality import has_two_modes, max_modes, suggested_dim
from gsrjax.spaces.products import plane, product
from gsrjax.spaces.rings import Ring, ring
from gsrjax.spaces.spheres import Circle, Hypersphere
from gsrjax.spaces.warps import cyclical_power

__all__ = [
    "AbstractSpace",
    "Circle",
    "FiniteSet",
    "Hypersphere",
    "Ring",
    "as_similarity",
    "cyclical_power",
    "from_matrix",
    "from_vectors",
    "has_two_modes",
    "interval",
    "kernels",
    "max_modes",
    "plane",
    "product",
    "ring",
    "suggested_dim",
]
