"""Any gsrjax model as a NumPyro distribution over trials."""

import math
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks
from gsrjax.inference import stand_in
from gsrjax.inference.simulated import SimulatedLikelihood
from gsrjax.interface import AbstractModel


class TrialDistribution(dist.Distribution):
    """The joint law of a response and its time. A value is the response, flattened, then the time.

    Parameters
    ----------
    model
        Any model; its batch shape is the distribution's.
    likelihood
        Scores a model that has no exact likelihood. Anchor it near the posterior.
    """

    support = dist.constraints.real_vector
    pytree_data_fields = ("model", "likelihood")

    def __init__(self, model: AbstractModel, likelihood: SimulatedLikelihood | None = None) -> None:
        if not isinstance(model, AbstractModel):
            raise TypeError(f"model must be a gsrjax model; got {type(model).__name__}.")
        self.model, self.likelihood = model, likelihood
        event = (math.prod(model.space.response_shape) + 1,)
        super().__init__(model.batch_shape, event, validate_args=False)

    def pack(self, response: ArrayLike, rt: ArrayLike) -> Float[Array, "*batch event"]:
        """Responses and times as values of this distribution, such as for ``obs=``."""
        response, rt = _checks.floats("response", response), _checks.floats("rt", rt)
        own = self.model.space.response_shape
        if response.shape != rt.shape + own:
            raise ValueError(
                f"With rt {rt.shape}, response must be {rt.shape + own}; got {response.shape}."
            )
        return jnp.concatenate([response.reshape(*rt.shape, -1), rt[..., None]], -1)

    def unpack(self, value: Float[Array, "*batch event"]) -> tuple[Array, Array]:
        """The responses and the times in `value`."""
        shape = value.shape[:-1] + self.model.space.response_shape
        return value[..., :-1].reshape(shape), value[..., -1]

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:  # type: ignore[override]
        return self.pack(*self.model.sample(key, sample_shape)[:2])

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        model = self.model
        if self.likelihood is not None:
            places = list(stand_in.parts(model))
            model = stand_in.with_stand_ins(model, [self.likelihood] * len(places), places)
        return model.log_prob(*self.unpack(value))


def observe(
    name: str,
    model: AbstractModel,
    response: ArrayLike | None = None,
    rt: ArrayLike | None = None,
    *,
    likelihood: SimulatedLikelihood | None = None,
) -> tuple[Array, Array]:
    """A NumPyro sample site for trials: scored if they are given, and drawn if they are `None`.

    Returns
    -------
    response, rt
        In the results of `Predictive`, the site has the time as its last entry.

    Examples
    --------
    >>> with numpyro.plate("trial", 500):
    ...     gj.observe("trials", gj.cdm(drift, threshold, ndt=ndt), response, rt)
    """
    if (response is None) != (rt is None):
        raise ValueError("Give both response and rt to score trials, or neither to draw them.")
    law = TrialDistribution(model, likelihood)
    seen = None if response is None or rt is None else law.pack(response, rt)
    return law.unpack(jnp.asarray(numpyro.sample(name, law, obs=seen)))
