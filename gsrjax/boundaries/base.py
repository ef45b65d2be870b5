"""What every boundary provides."""

import abc

import equinox as eqx


class AbstractBoundary(eqx.Module):
    """A rule that ends a trial."""

    @property
    @abc.abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """The shape over which the parameters vary."""
