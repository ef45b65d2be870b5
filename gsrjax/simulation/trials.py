"""Simulated trials."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float


class Trials(NamedTuple):
    """Responses with their times in seconds.

    An unfinished trial's `rt` is infinite, and its response is -1 (an index) or NaN.
    """

    response: Array
    rt: Float[Array, "*batch"]
    finished: Bool[Array, "*batch"]


class Exits(NamedTuple):
    """Where and when decisions ended. `time` leaves out the non-decision time.

    An unfinished trial's `time` is infinite, and its `state` is that at the time limit.
    """

    response: Array
    time: Float[Array, "*batch"]
    finished: Bool[Array, "*batch"]
    state: Float[Array, "*batch dim"]


class Paths(NamedTuple):
    """Trials with the evidence that led to them, from the start to the exit, padded with NaN."""

    trials: Trials
    times: Float[Array, "*batch length"]
    """Seconds since the evidence began to move."""
    states: Float[Array, "*batch length dim"]
    complete: Bool[Array, "*batch"]
    """False where the path is cut short: its trial went on, or never finished."""
