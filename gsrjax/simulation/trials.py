"""Simulated trials."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float


class Trials(NamedTuple):
    """Responses with their times in seconds. An unfinished trial's `rt` is infinite."""

    response: Array
    rt: Float[Array, "*batch"]
    finished: Bool[Array, "*batch"]
