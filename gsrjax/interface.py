"""What users can ask of any model: draws, densities and summaries."""

import abc
import functools
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks, _devices
from gsrjax.simulation.trials import Exits, Paths, Trials
from gsrjax.spaces import AbstractSpace


class AbstractModel(eqx.Module):
    """A joint law of responses and response times.

    Public methods check their arguments, then run the compiled method of the same name with a
    leading underscore. Subclasses supply those, and may assume valid arguments in one precision.
    """

    if TYPE_CHECKING:

        @property
        def space(self) -> AbstractSpace: ...
    else:
        space: eqx.AbstractVar[AbstractSpace]

    @property
    @abc.abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """The shape over which the parameters vary from trial to trial."""

    def sample(
        self,
        key: PRNGKeyArray,
        shape: int | Sequence[int] = (),
        *,
        devices: Sequence[Any] | None = None,
    ) -> Trials:
        """Draw trials, shaped ``shape + batch_shape``.

        With `devices`, such as ``jax.devices()``, each draws and keeps an equal part of the
        first axis.
        """
        whole = self._sample_shape(key, shape)
        if devices is None:
            return _run("_sample", whole, self, key)
        if not isinstance(devices, Sequence) or {type(d) for d in devices} != {jax.Device}:
            raise TypeError(f"devices must be a list, such as jax.devices(); got {devices!r}.")
        if not whole or whole[0] % len(devices):
            raise ValueError(
                f"{len(devices)} devices cannot share the first axis of the shape {whole} equally."
            )
        if _checks.is_traced((self, key)):
            raise TypeError("Give devices outside jit, vmap and grad.")
        with jax.set_mesh(_devices.mesh_of(devices)):
            return _spread(whole, self, key)

    def _sample_shape(self, key: PRNGKeyArray, shape: int | Sequence[int]) -> tuple[int, ...]:
        sizes = (shape,) if isinstance(shape, numbers.Integral) else tuple(shape)  # type: ignore[arg-type]
        whole = tuple(_checks.count("Each size in shape", size, 0, 2**31 - 1) for size in sizes)
        _checks.key(key)
        return whole + self.batch_shape

    def log_prob(self, response: ArrayLike, rt: ArrayLike) -> Float[Array, "*batch"]:
        """Joint log density, per second and per unit of response; one value a trial.

        A trial that the model cannot produce, such as one faster than `ndt`, gets ``-inf``.
        The response of an unfinished or censored trial is ignored.
        """
        if self._all_answered(response, rt):  # the usual case, with nothing to convert
            self._check_density()
            return _scored(self, response, rt)
        response, rt = _checks.floats("response", response), _checks.times(rt)
        late = self._unanswered(rt if _checks.is_traced(rt) else np.asarray(rt))
        if _checks.is_traced(late) or late.any():
            response = self.space.where(late, self.space.some_response, response)
        response = self.space.checked(response)
        return _run("_log_prob", self._shape(response, rt), self, response, rt)

    def response_log_prob(self, response: ArrayLike) -> Float[Array, "*batch"]:
        """Log density of the response, whenever it comes."""
        response = self.space.checked(response)
        return _run("_response_log_prob", self._shape(response=response), self, response)

    def time_log_prob(self, rt: ArrayLike) -> Float[Array, "*batch"]:
        """Log density of the response time, whatever the response."""
        rt = _checks.times(rt)
        return _run("_time_log_prob", self._shape(rt=rt), self, rt)

    def time_log_cdf(self, rt: ArrayLike) -> Float[Array, "*batch"]:
        """Log probability of a response by `rt`, accurate far into the fast tail."""
        rt = _checks.times(rt)
        return _run("_time_log_tails", self._shape(rt=rt), self, rt)[0]

    def time_log_survival(self, rt: ArrayLike) -> Float[Array, "*batch"]:
        """Log probability of no response by `rt`, accurate far into the slow tail."""
        rt = _checks.times(rt)
        return _run("_time_log_tails", self._shape(rt=rt), self, rt)[1]

    def time_cdf(self, rt: ArrayLike) -> Float[Array, "*batch"]:
        """Probability of a response by `rt`."""
        return jnp.exp(self.time_log_cdf(rt))

    def mean_time(self) -> Float[Array, "*batch"]:
        """The mean response time, non-decision time included."""
        return _run("_mean_time", self._shape(), self)

    def _all_answered(self, response: Any, rt: Any) -> bool:
        """Whether these are concrete floating-point arrays of valid, finished trials."""
        space = self.space
        response, rt = _checks.host_view(response), _checks.host_view(rt)
        if response is None or rt is None:
            return False
        if (
            response.shape[max(response.ndim - len(space.response_shape), 0) :]
            != space.response_shape
        ):
            return False
        parts = np.isnan(rt), self._unanswered(rt), ~space.contains(response)
        return not any(_checks.is_traced(part) or part.any() for part in parts)

    def _unanswered(self, rt: Any) -> Any:
        """Which trials have no response."""
        return rt == np.inf

    def _check_density(self) -> None:
        """Raise if concrete parameters are valid, but beyond what the density covers."""

    def _shape(self, response: Array | None = None, rt: Array | None = None) -> tuple[int, ...]:
        self._check_density()
        rank = len(self.space.response_shape)
        return _checks.broadcast_shapes(
            response=() if response is None else response.shape[: response.ndim - rank],
            rt=() if rt is None else rt.shape,
            parameters=self.batch_shape,
        )

    # In each of these, `shape` is the whole batch shape, and results need only broadcast to it.

    @abc.abstractmethod
    def _sample(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Trials: ...

    @abc.abstractmethod
    def _log_prob(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array: ...

    @abc.abstractmethod
    def _response_log_prob(self, shape: tuple[int, ...], response: Array) -> Array: ...

    @abc.abstractmethod
    def _time_log_prob(self, shape: tuple[int, ...], rt: Array) -> Array: ...

    @abc.abstractmethod
    def _time_log_tails(self, shape: tuple[int, ...], rt: Array) -> tuple[Array, Array]: ...

    @abc.abstractmethod
    def _mean_time(self, shape: tuple[int, ...]) -> Array: ...


@jax.jit
def _scored(model: AbstractModel, response: Array, rt: Array) -> Array:
    return _run("_log_prob", model._shape(response, rt), model, response, rt)


@functools.partial(jax.jit, static_argnums=0)
def _spread(shape: tuple[int, ...], model: AbstractModel, key: PRNGKeyArray) -> Trials:
    return jax.lax.with_sharding_constraint(_run("_sample", shape, model, key), _devices.SPLIT)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(method: str, shape: tuple[int, ...], model: AbstractModel, *arguments: Array) -> Any:
    model, arguments = _checks.in_one_precision((model, arguments))
    with jax.default_matmul_precision("highest"):  # a GPU would otherwise round to 10 bits
        result = getattr(model, method)(shape, *arguments)
    if isinstance(result, Trials | Exits | Paths):
        return result
    return jax.tree.map(lambda values: jnp.broadcast_to(values, shape), result)
