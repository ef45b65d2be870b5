"""Importing and tracing without Python's searches for garbage, a sixth of a short fit's time."""

import contextlib
import gc
import importlib
import time
from collections.abc import Iterator

BEGAN = time.time()
_MANY = 10_000  # new objects


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For work that makes many lasting objects. The collector's settings end as they began."""
    if not gc.isenabled() or gc.get_freeze_count():  # somebody else is managing it
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY:  # move them to the oldest generation, unsearched
            gc.freeze()
            gc.unfreeze()
        gc.enable()


with uncollected():
    for _name in ("jax", "equinox", "scipy.special"):
        importlib.import_module(_name)
