"""Parts of a model, whose parameters may differ from trial to trial."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from gsrjax import _checks


class AbstractPart(eqx.Module):
    """A module whose array fields are parameters that broadcast over trials.

    `ranks` gives the number of trailing axes that belong to a field's own value, such as 1 for
    a vector. Fields that it leaves out hold one number a trial, or other parts.
    """

    ranks: ClassVar[dict[str, int]] = {}

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape over which the parameters vary."""
        shapes: dict[str, tuple[int, ...]] = {}

        def note(name: str, leaf: Array, rank: int) -> None:
            shapes[name] = jnp.shape(leaf)[: jnp.ndim(leaf) - rank]

        _map_parameters(note, self)
        return _checks.broadcast_shapes(**shapes)

    def __check_init__(self) -> None:
        _ = self.batch_shape


def _map_parameters(function: Callable[[str, Array, int], Any], part: Any, prefix: str = "") -> Any:
    """Replace each parameter of `part` by ``function(name, parameter, rank)``."""

    def visit(path: tuple[Any, ...], node: Any) -> Any:
        name = prefix + jax.tree_util.keystr(path).lstrip(".")
        if isinstance(node, AbstractPart):
            return _map_parameters(function, node, name + ".")
        return function(name, node, part.ranks.get(path[0].name, 0))

    return jax.tree.map_with_path(
        visit, part, is_leaf=lambda node: node is not part and isinstance(node, AbstractPart)
    )


def ranks_of(part: AbstractPart) -> Any:
    """`part`, with the number of each parameter's own axes in its place."""
    return _map_parameters(lambda _name, _leaf, rank: rank, part)


def of_trials(leaf: Array, rank: int, shape: tuple[int, ...], trial: Int[Array, " lanes"]) -> Array:
    """A parameter's values on some trials, numbered through `shape`, along a first axis.

    That axis has length 1 if all trials share the parameter. Nothing is broadcast to `shape`.
    """
    batch, own = leaf.shape[: leaf.ndim - rank], leaf.shape[leaf.ndim - rank :]
    rows = leaf.reshape(math.prod(batch), *own)
    if len(rows) == 1:
        return rows
    if len(rows) == math.prod(shape):
        return rows.at[trial].get(mode="clip")
    index, stride = jnp.zeros_like(trial), 1
    for length, whole in zip(batch[::-1], shape[::-1], strict=False):
        if length > 1:
            index = index + stride * (trial % whole)
        trial, stride = trial // whole, stride * length
    return rows.at[index].get(mode="clip")


def on_lanes[Tree](part: Tree, shape: tuple[int, ...], trial: Int[Array, " lanes"]) -> Tree:
    """`part` on some trials, with those along the *last* axis of every parameter."""
    return _map_parameters(
        lambda _, leaf, rank: jnp.moveaxis(of_trials(leaf, rank, shape, trial), 0, -1), part
    )


def lanes_first[Tree](part: Tree) -> Tree:
    """A part from `on_lanes`, with its lanes as an ordinary batch axis."""
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), part)


def replace[Tree](part: Tree, **fields: Any) -> Tree:
    """A copy of `part` with other values in some fields, and no checks."""
    return eqx.tree_at(
        lambda tree: [getattr(tree, name) for name in fields],
        part,
        list(fields.values()),
        is_leaf=lambda node: node is None,
    )
