"""A function of one person's model, over many draws of their vector."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from gsrjax.inference.problem import Problem

_AT_ONCE = 50


@eqx.filter_jit
def _mapped(function: Callable[..., Any], problem: Problem, rows: Any) -> Any:
    return jax.lax.map(lambda row: problem.apply(function, *row), rows)


def over_draws(
    function: Callable[..., Any],
    problem: Problem,
    vectors: Float[np.ndarray, "draws vector"],
    *arguments: np.ndarray,
) -> Any:
    """``function(model, response, rt, *arguments)`` for each draw, with draws as a first axis.

    `arguments` have a row for each draw. Any number of draws compiles once.
    """
    count, found = len(vectors), []
    with jax.enable_x64(True):
        placed = jax.tree.map(lambda x: jax.device_put(x) if eqx.is_array(x) else x, problem)
        for start in range(0, count, _AT_ONCE):
            some = np.minimum(np.arange(start, start + _AT_ONCE), count - 1)
            found.append(_mapped(function, placed, tuple(x[some] for x in (vectors, *arguments))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *jax.device_get(found))
