"""What every kind of dynamics provides."""

import abc

import equinox as eqx


class AbstractDynamics(eqx.Module):
    """How the state of evidence moves."""

    @property
    @abc.abstractmethod
    def dim(self) -> int:
        """The number of dimensions of the state."""

    @property
    @abc.abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """The shape over which the parameters vary."""
