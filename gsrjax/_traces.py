"""Traced programs on disk, so that a later process neither traces nor lowers them again.

JAX's own cache is looked up by the lowered program, and so spares only the compiling. A trace is
looked up by all that went into it: the function, its static form, the arguments' types, JAX's
settings, and the files of gsrjax and of the libraries that it traces with. A form that holds
anybody else's function or class could change unseen, and is always traced afresh.
"""

import contextlib
import functools
import hashlib
import importlib.util
import io
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from gsrjax import _devices, _startup

_LIBRARIES = ("gsrjax", "jax", "jaxlib", "equinox", "optax", "numpy", "scipy")
_STANDARD = ("builtins", "collections", "copyreg", "functools")
_COARSEST_CLOCK = 2.0  # seconds, of a file system
_folder: Path | None = None


def keep(folder: Path) -> None:
    """From now on, read traces from `folder` and write new ones there."""
    global _folder
    _folder = folder


def split(tree: Any) -> tuple[Any, list[Any]]:
    """A tree's form, which can be hashed, and its arrays."""
    leaves, structure = jax.tree.flatten(tree)
    arrays = [leaf if eqx.is_array(leaf) else None for leaf in leaves]
    constants = ((leaf,) if a is None else None for leaf, a in zip(leaves, arrays, strict=True))
    return (structure, tuple(constants)), arrays


def joined(form: Any, arrays: list[Any]) -> Any:
    """The inverse of `split`."""
    structure, constants = form
    pairs = zip(arrays, constants, strict=True)
    return jax.tree.unflatten(structure, [array if c is None else c[0] for array, c in pairs])


def program(function: Any, form: Any, *arguments: Any) -> Callable[..., Any]:
    """A jitted `function` with its static `form` given, for arguments like these."""
    return _kept(function, form, arguments) or functools.partial(function, form)


def trace(function: Any, form: Any, *arguments: Any) -> None:
    """Have the trace of that `program` at hand, or raise what tracing raises."""
    if _kept(function, form, arguments) is None:
        function.trace(form, *arguments)


def _kept(function: Any, form: Any, arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
    if _folder is None or _devices.stacks():
        return None
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple((t.shape, t.dtype, t.weak_type) for t in map(jax.typeof, leaves))
    settings = repr(sorted(jax.config.values.items()))
    return _loaded(_folder, function, form, structure, types, settings)


@functools.cache
def _loaded(
    folder: Path, function: Any, form: Any, structure: Any, types: tuple[Any, ...], settings: str
) -> Callable[..., Any] | None:
    name = _name(function.__module__, function.__name__, form, structure, types, settings)
    if name is None:
        return None
    path = folder / f"traced-{name}-cache"
    leaves = [jax.ShapeDtypeStruct(shape, dtype, weak_type=weak) for shape, dtype, weak in types]
    content = _read(path) or _written(path, function, form, structure.unflatten(leaves))
    return jax.jit(jax.export.deserialize(content).call) if content else None


class _OwnCodeOnly(pickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        module = getattr(part, "__module__", None) or type(part).__module__
        if module.partition(".")[0] not in _LIBRARIES + _STANDARD:
            raise pickle.PicklingError(module)
        return NotImplemented


def _name(*parts: Any) -> str | None:
    """A digest of `parts` and the code; `None` if they cannot be written down."""
    buffer = io.BytesIO()
    pickler = _OwnCodeOnly(buffer)  # only to be hashed, and never read
    pickler.fast = True  # equal strings then give equal bytes, whether shared or not
    try:
        pickler.dump((parts, _code()))
    except pickle.PicklingError, AttributeError, TypeError, ValueError, OSError:
        return None
    return hashlib.sha256(buffer.getvalue()).hexdigest()


def _code() -> Any:
    """What any edit or new installation changes. Raises if this process may have run other code."""
    files = sorted(map(str, Path(__file__).parent.rglob("*.py")))
    files += [getattr(importlib.util.find_spec(name), "origin", "") for name in _LIBRARIES]
    facts = [(s.st_size, s.st_mtime, s.st_ctime) for s in map(os.stat, files)]
    if max(max(times) for _, *times in facts) >= _startup.BEGAN - _COARSEST_CLOCK:
        raise OSError("The code has changed since it was loaded.")
    return sys.version, files, facts


def _read(path: Path) -> bytearray | None:
    """An entry's program, unless it is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    return (
        bytearray(content[32:]) if hashlib.sha256(content[32:]).digest() == content[:32] else None
    )


def _written(path: Path, function: Any, form: Any, arguments: tuple[Any, ...]) -> bytearray | None:
    """Trace the program and keep it; `None` if JAX cannot export it."""
    function.trace(form, *arguments)  # the model's own errors come from here
    try:
        content = jax.export.export(function)(form, *arguments).serialize()
    except ValueError, NotImplementedError:
        return None
    scratch = path.with_name(f"unfinished-{uuid.uuid4().hex}-cache")
    with contextlib.suppress(OSError):
        _code()  # tracing may have imported more of it
        scratch.write_bytes(hashlib.sha256(content).digest() + content)
        scratch.replace(path)
    return content
