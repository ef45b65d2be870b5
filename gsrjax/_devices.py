"""Spreading independent pieces of work over devices, and over the processes of a cluster.

Processes divide the pieces among themselves and exchange their results. Within a process, the
pieces are stacked along a first axis, which is sharded over its own devices.
"""

import contextvars
import hashlib
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
lazy from jax.experimental.multihost_utils import process_allgather

AXIS = "gsrjax_devices"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()
Arrays = Sequence[np.ndarray]
_alone = contextvars.ContextVar("alone", default=False)


def accelerated() -> bool:
    """Whether work runs on a GPU or the like, which needs wide batches to be kept busy."""
    return jax.default_backend() != "cpu"


def stacks() -> bool:
    """Whether this process runs its pieces as a stack, rather than in threads."""
    return accelerated() or jax.local_device_count() > 1


def mesh_of(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def local_mesh(pieces: int) -> Mesh:
    """This process's devices, or as many of them as there are pieces."""
    return mesh_of(jax.local_devices()[:pieces])


def stacked(mesh: Mesh, pieces: Sequence[Any], width: int) -> Any:
    """Like trees as one, sharded over `mesh`. Copies of the last fill it up to `width`."""
    filled = [*pieces, *[pieces[-1]] * (width - len(pieces))]
    stack = jax.tree.map(lambda *leaves: np.stack(leaves), *filled)
    return jax.device_put(stack, NamedSharding(mesh, SPLIT))


def each(mesh: Mesh, together: bool, function: Callable[..., Any], stack: Any, *common: Any) -> Any:
    """``function(piece, *common)`` for each piece. No device's loops wait for another's.

    A device runs its pieces `together`, as one vectorised program, or else in turn.
    """

    def own(stack: Any, common: Any) -> Any:
        def one(piece: Any) -> Any:
            return function(piece, *common)

        return jax.vmap(one)(stack) if together else jax.lax.map(one, stack)

    specs: Any = {"in_specs": (SPLIT, WHOLE), "out_specs": SPLIT}
    return jax.shard_map(own, mesh=mesh, check_vma=False, **specs)(stack, common)


def processes() -> int:
    """How many processes share the work at hand."""
    return 1 if _alone.get() else jax.process_count()


def divided[Piece](
    work: Callable[[Sequence[Piece]], Sequence[Arrays]],
    pieces: Sequence[Piece],
    inputs: Iterable[Any],
) -> list[Arrays]:
    """``work(pieces)``, of which each process does a share. All get every piece's arrays.

    The arrays, numbers and texts in `inputs` must be the same in every process.
    """
    count = processes()
    if count == 1 or len(pieces) == 1:  # what `work` calls may still divide a single piece
        return list(work(pieces))
    digest = hashlib.sha256(b"%d" % len(pieces))
    for value in inputs:
        digest.update(np.asarray(value).tobytes())
    if len(set(_exchanged(digest.digest()))) > 1:
        raise ValueError(
            "The processes were given different data or options. Each must make the same call, "
            "and gsrjax divides the work."
        )
    own = pieces[jax.process_index() :: count]
    shares = _gathered(lambda: work(own) if own else [])
    return [shares[index % count][index // count] for index in range(len(pieces))]


def by_first(work: Callable[[], Arrays]) -> Arrays:
    """The result of `work`, such as reading or writing a file, which only one process does."""
    if processes() == 1:
        return work()
    return _gathered(lambda: [work()] if jax.process_index() == 0 else [])[0][0]


def _gathered(work: Callable[[], Sequence[Arrays]]) -> list[list[Arrays]]:
    """Each process's results. If one fails then all do, and none is left waiting."""
    token, buffer = _alone.set(True), io.BytesIO()
    try:
        results = work()
        for array in (np.array([len(r) for r in results]), *(a for r in results for a in r)):
            np.save(buffer, array, allow_pickle=False)
    except Exception as error:
        _exchanged(f"!{type(error).__name__}: {error}".encode(errors="replace"))
        raise
    finally:
        _alone.reset(token)
    shares: list[list[Arrays]] = []
    for index, message in enumerate(_exchanged(buffer.getvalue())):
        if message.startswith(b"!"):
            raise RuntimeError(f"Process {index} failed with {message[1:].decode()}")
        file = io.BytesIO(message)
        shares.append([[np.load(file) for _ in range(count)] for count in np.load(file)])
    return shares


def _exchanged(message: bytes) -> list[bytes]:
    """Every process's message, in order."""
    lengths = process_allgather(np.array(len(message), np.uint32)).tolist()
    room = 1 << max(*lengths, 1024).bit_length()  # each new size compiles
    rows = process_allgather(np.frombuffer(message.ljust(room), np.uint8))
    return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]
