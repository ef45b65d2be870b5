"""Response spaces: what the alternatives are, and how alike."""

from gsrjax.spaces import kernels
from gsrjax.spaces.base import AbstractSpace
from gsrjax.spaces.correlated import Accumulators, accumulators
from gsrjax.spaces.features import Binary, Graded, from_features, ideals, rating_arc
from gsrjax.spaces.finite import FiniteSet, from_vectors, orthogonal, simplex
from gsrjax.spaces.intervals import interval
from gsrjax.spaces.measured import as_similarity, from_matrix
from gsrjax.spaces.modality import has_two_modes, max_modes, suggested_dim
from gsrjax.spaces.orders import Orders, best_worst, rankings
from gsrjax.spaces.products import plane, product
from gsrjax.spaces.projections import Projected, projected
from gsrjax.spaces.reduction import reduce
from gsrjax.spaces.rings import Ring, ring
from gsrjax.spaces.spans import span_support
from gsrjax.spaces.spheres import Circle, Hypersphere
from gsrjax.spaces.warps import cyclical_power

__all__ = [
    "AbstractSpace",
    "Accumulators",
    "Binary",
    "Circle",
    "FiniteSet",
    "Graded",
    "Hypersphere",
    "Orders",
    "Projected",
    "Ring",
    "accumulators",
    "as_similarity",
    "best_worst",
    "cyclical_power",
    "from_features",
    "from_matrix",
    "from_vectors",
    "has_two_modes",
    "ideals",
    "interval",
    "kernels",
    "max_modes",
    "orthogonal",
    "plane",
    "product",
    "projected",
    "rankings",
    "rating_arc",
    "reduce",
    "ring",
    "simplex",
    "span_support",
    "suggested_dim",
]
