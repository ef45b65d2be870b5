"""Many participants' searches in step, with their descents as one program over the devices."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from gsrjax import _devices, _traces
from gsrjax.inference import lbfgs
from gsrjax.inference.lbfgs import Point, Request, Search

MAX_LANES = 2048  # participants at once on one device
_MEMORY = 2**32  # bytes, of a device that does not tell
_SHARE = 0.4  # of that memory, for one batch


@partial(jax.jit, static_argnums=(0, 1, 2))
def _descend(mesh: Mesh, together: bool, form: Any, stack: Any) -> Point:
    return _devices.each(mesh, together, lambda piece: lbfgs.compiled(form, *piece), stack)


def lanes(problem: Any, count: int) -> int:
    """How many of `count` like problems a device takes at once.

    It is a power of two, so that another number of participants seldom compiles anew.
    """
    most = min(1 << (count - 1).bit_length(), MAX_LANES)
    if not _devices.accelerated():
        return min(most, 16)  # they run in turn, so more would only delay the progress bar
    if most == 1:
        return 1
    form, arrays = _traces.split(problem)
    needs: Any = lbfgs.compiled.lower(form, arrays, problem.start, 0).compile().memory_analysis()
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", _MEMORY)
    fitting = int(_SHARE * memory / (needs.temp_size_in_bytes + needs.argument_size_in_bytes))
    return min(most, 1 << max(fitting.bit_length() - 1, 0))


def run(problems: Sequence[Any], searches: Sequence[Search[Any]]) -> Iterator[tuple[int, Any]]:
    """The place and the result of each problem's search, a batch at a time."""
    parts = [_traces.split(problem) for problem in problems]
    kinds: dict[Any, list[int]] = {}
    for index, (form, arrays) in enumerate(parts):
        kinds.setdefault((form, *map(np.shape, arrays)), []).append(index)
    for (form, *_), members in kinds.items():
        mesh = _devices.local_mesh(len(members))
        width = mesh.size * lanes(problems[members[0]], -(-len(members) // mesh.size))
        for start in range(0, len(members), width):
            own = members[start : start + width]
            stack = _devices.stacked(mesh, [parts[index][1] for index in own], width)
            results = _in_step(mesh, form, stack, width, [searches[index] for index in own])
            yield from zip(own, results, strict=True)


def _in_step(
    mesh: Mesh, form: Any, stack: Any, width: int, searches: Sequence[Search[Any]]
) -> list[Any]:
    """Answer every search's request in one round, until none has any more."""
    results: list[Any] = [None] * len(searches)
    requests = dict(enumerate(map(next, searches)))
    # A lane with nothing to do only evaluates, at a place that is likely to be possible.
    resting = np.array([requests.get(lane, requests[0]).starts[0] for lane in range(width)])
    while requests:
        for lane, points in _answers(mesh, form, stack, resting, requests).items():
            try:
                requests[lane] = searches[lane].send(points)
            except StopIteration as end:
                results[lane] = end.value
                del requests[lane]
    return results


def _answers(
    mesh: Mesh, form: Any, stack: Any, resting: np.ndarray, requests: dict[int, Request]
) -> dict[int, list[Point]]:
    """The devices get one call for each of a request's starts, and the host waits only once."""
    calls = max(len(request.starts) for request in requests.values())
    starts, steps = np.tile(resting, (calls, 1, 1)), np.zeros((calls, len(resting)), int)
    for lane, (own, max_steps) in requests.items():
        starts[: len(own), lane], steps[: len(own), lane] = own, max_steps
    pairs = jax.device_put(
        list(zip(starts, steps, strict=True)), NamedSharding(mesh, _devices.SPLIT)
    )
    found = jax.device_get(
        [_descend(mesh, _devices.accelerated(), form, (stack, *pair)) for pair in pairs]
    )
    return {
        lane: [Point(v[lane].copy(), loss[lane], g[lane]) for v, loss, g in found[: len(own)]]
        for lane, (own, _) in requests.items()
    }
