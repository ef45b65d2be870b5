"""Assembling the model of a table-level fit from its parameters and each trial's stimuli."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from gsrjax.boundaries import collapse
from gsrjax.deadlines import censored, truncated
from gsrjax.interface import AbstractModel
from gsrjax.mixtures import with_guesses, with_lapses, with_swaps
from gsrjax.model import Model
from gsrjax.presets import gsr
from gsrjax.rounding import rounded
from gsrjax.spaces import AbstractSpace, cyclical_power
from gsrjax.study.geometry import Family

_PASSED_ON = (
    "sigma",
    "ndt",
    "ndt_range",
    "drift_sd",
    "radial_sd",
    "tangential_sd",
    "threshold_range",
    "start_range",
)


class Builder(eqx.Module):
    """Called with every parameter and covariate by name. A mechanism is on if its name is given."""

    geometry: Family | AbstractSpace
    aims: tuple[str, ...] = eqx.field(static=True)
    """The parameters or covariates that hold the target: one, or one for each axis."""
    strengths: tuple[str, ...] = eqx.field(static=True)
    references: tuple[float, ...] | None = eqx.field(static=True)
    """Of the warp, if it is the stimuli that are warped."""
    collapse: str | None = eqx.field(static=True)
    window: tuple[float, float] | None = eqx.field(static=True)
    censors: bool = eqx.field(static=True)
    rounds: bool = eqx.field(static=True)

    def __call__(self, **values: Any) -> AbstractModel:
        space = self.geometry(values) if isinstance(self.geometry, Family) else self.geometry
        target = values[self.aims[0]] if len(self.aims) == 1 else _stacked(values, self.aims)

        def toward(stimulus: Any, threshold: Any = values["threshold"]) -> Model:
            return self._process(space, values, stimulus, target, threshold)

        model: AbstractModel
        if "swaps" in values:
            model = with_swaps(
                toward, target, values["swaps"], values["swap"], _swap_weights(values)
            )
        else:
            model = toward(target)
        if "guess" in values:
            guesser = toward(target, values.get("guess_threshold", values["threshold"]))
            model = with_guesses(model, values["guess"], guesser)
        if self.rounds:
            model = rounded(model)
        if "max_rt" in values:
            max_rt = values["max_rt"] / (1 - values.get("timeout", 0))  # some run past a deadline
            model = with_lapses(model, values["lapse"], max_rt)
        if self.window is None:
            return model
        return censored(model, self.window[1]) if self.censors else truncated(model, *self.window)

    def _sensed(self, values: dict[str, Any], places: Any) -> Array:
        """Stimuli, with trials first, as they drive the drift."""
        places = jnp.asarray(places).T
        if self.references:
            places = cyclical_power(values["exponent"], self.references)(places)
        return (places + values["offset"] if "offset" in values else places).T

    def _process(
        self,
        space: AbstractSpace,
        values: dict[str, Any],
        stimulus: Any,
        target: Any,
        threshold: Any,
    ) -> Model:
        drift = jnp.asarray(values["drift"])[..., None] * space.embed(
            self._sensed(values, stimulus)
        )
        if self.strengths:
            sources = self._sensed(values, values["sources"])
            drift = drift + space.embed_sources(sources, _stacked(values, self.strengths))
        options = {name: values[name] for name in _PASSED_ON}
        if not isinstance(values["start"], float) or values["start"] != 0:
            place = jnp.asarray(values.get("start_place", target))
            listed = jnp.expand_dims(place, -1 - len(space.response_shape))  # it may be missing
            options["start"] = space.embed_sources(listed, _stacked(values, ["start"]))
        if self.collapse:
            options["collapse"] = collapse.NAMED[self.collapse](values["collapse_rate"])
        return gsr(space, drift, threshold, **options)


def _stacked(values: dict[str, Any], names: Sequence[str]) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*(jnp.asarray(values[name]) for name in names)), -1)


def _swap_weights(values: dict[str, Any]) -> Any:
    if "swap_covariates" not in values:
        return 1.0
    present = ~jnp.isnan(values["swap_covariates"])
    scores = _stacked(values, ["swap_slope"]) * jnp.nan_to_num(values["swap_covariates"])
    return jax.nn.softmax(jnp.where(present, scores, -1e30))
