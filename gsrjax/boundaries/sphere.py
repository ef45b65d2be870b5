"""The spherical boundary."""

from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax.boundaries.base import AbstractBoundary


class Sphere(AbstractBoundary):
    """Stop when the state is `threshold` (the papers' ``theta``) from the origin."""

    threshold: Float[Array, "*#batch"]

    def __init__(self, threshold: ArrayLike) -> None:
        self.threshold = _checks.positive("threshold", threshold)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.threshold.shape
