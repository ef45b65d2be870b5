"""Ways for a threshold to fall with time, each as a share of its value at time 0."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gsrjax import _checks
from gsrjax._parts import AbstractPart
from gsrjax.special import quadrature

FIRST_INSTANT = 1e-12  # at exactly 0, a power of time has no gradient in its parameters


class AbstractCollapse(AbstractPart):
    """The threshold's share of its first value, as a function of the decision time."""

    straight: ClassVar[bool] = False

    @abc.abstractmethod
    def share(self, time: Array) -> Array:
        """1 at time 0. A trial that is still under way ends when it reaches 0."""

    def clock(self, time: Array) -> Array:
        """The integral of ``1 / share**2`` up to `time`, where the share is still positive."""
        nodes, weights = (jnp.asarray(x, time.dtype) for x in quadrature.gauss_legendre(24))
        inverse = jax.vmap(lambda node: self.share(node * time) ** -2)(nodes)
        return time * jnp.tensordot(weights, inverse, 1)


class _AbstractNamed(AbstractCollapse):
    rate: Float[Array, "*#batch"]

    def __init__(self, rate: ArrayLike) -> None:
        self.rate = _checks.non_negative("collapse rate", rate)


class Linear(_AbstractNamed):
    """``1 - rate * time``: the sphere closes after ``1 / rate`` seconds."""

    straight: ClassVar[bool] = True

    def share(self, time: Array) -> Array:
        return 1 - self.rate * time

    def clock(self, time: Array) -> Array:
        return time / self.share(time)


class Exponential(_AbstractNamed):
    """``exp(-rate * time)``."""

    def share(self, time: Array) -> Array:
        return jnp.exp(-self.rate * time)

    def clock(self, time: Array) -> Array:
        x = 2 * self.rate * time
        small = x < 1e-3
        safe = jnp.where(small, 1, x)
        return time * jnp.where(small, 1 + x / 2 + x**2 / 6 + x**3 / 24, jnp.expm1(safe) / safe)


class Hyperbolic(_AbstractNamed):
    """``1 / (1 + rate * time)``."""

    def share(self, time: Array) -> Array:
        return 1 / (1 + self.rate * time)

    def clock(self, time: Array) -> Array:
        x = self.rate * time
        return time * (1 + x + x**2 / 3)


class Custom(AbstractCollapse):
    """``function(time, *parameters)`` over its value at time 0.

    The function must be smooth, elementwise, written in JAX, and never rise. Its `parameters`
    may be fitted, and may differ by trial.
    """

    function: jax.tree_util.Partial
    parameters: tuple[Float[Array, "*#batch"], ...]

    def __init__(self, function: Callable[..., Array], *parameters: ArrayLike) -> None:
        self.function = jax.tree_util.Partial(function)
        self.parameters = tuple(_checks.finite("A collapse's parameter", p) for p in parameters)

    def __check_init__(self) -> None:
        times = jnp.append(FIRST_INSTANT, jnp.geomspace(1e-3, 30, 200))
        times = times.reshape(-1, *(1,) * len(self.batch_shape))
        rises = jnp.diff(jnp.fmax(self.share(times), 0), axis=0).max()
        _checks.require("A collapse's greatest rise", rises, "0", lambda rise: rise < 1e-6)

    def share(self, time: Array) -> Array:
        first = self.function(jnp.asarray(FIRST_INSTANT, time.dtype), *self.parameters)
        return self.function(time, *self.parameters) / first


NAMED: dict[str, Any] = {
    "linear": Linear,
    "exponential": Exponential,
    "hyperbolic": Hyperbolic,
}
