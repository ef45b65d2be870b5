"""Waiting less for compilation, and being told what the wait is for."""

import atexit
import contextlib
import functools
import gc
import hashlib
import os
import platform
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
lazy import platformdirs
lazy from jax.experimental.compilation_cache import compilation_cache
lazy from tqdm import tqdm

from gsrjax import _traces

MAX_BYTES = 2**30
_TROUBLE = r"Error (reading|writing) persistent compilation cache entry for '(\w*)"
_LEAST_TIME = "jax_persistent_cache_min_compile_time_secs"
_PATIENCE = 1.0  # seconds of compiling that pass in silence
_announcing = threading.Lock()


def keep_compilations() -> Path | None:
    """Keep compiled programs on disk from now on, so that later sessions start sooner.

    The command line does this by itself. The programs go to the user's cache folder, where the
    oldest are removed once they pass 1 GiB. If JAX's own `JAX_COMPILATION_CACHE_DIR` is set, or
    `JAX_ENABLE_COMPILATION_CACHE` is false, nothing is changed.

    Returns
    -------
    Path or None
        The folder, if programs are being kept.
    """
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"]:
        return None
    if (chosen := settings["jax_compilation_cache_dir"]) is not None:
        return Path(chosen) if chosen else None
    # The nodes of a cluster share a home, but one's machine code may not run on another.
    processor = platform.machine(), np.show_config("dicts").get("SIMD Extensions")
    root = platformdirs.user_cache_path("gsrjax", appauthor=False)
    folder = root / f"compiled-{hashlib.sha256(repr(processor).encode()).hexdigest()[:8]}"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # its contents are run
        _trim(root)
    except OSError:
        return None
    if not os.access(folder, os.W_OK):
        return None
    jax.config.update("jax_compilation_cache_dir", str(folder))
    if _LEAST_TIME.upper() not in os.environ and settings[_LEAST_TIME] == 1:  # JAX's default
        jax.config.update(_LEAST_TIME, 0.02)
    compilation_cache.reset_cache()  # JAX may already have found that it has none
    _traces.keep(folder)
    warnings.filterwarnings("always", _TROUBLE)
    warnings.showwarning = functools.partial(_mend, folder, warnings.showwarning)
    # Python then skips the first of its searches for garbage at exit, a tenth of a second with JAX
    # loaded. The later ones still finalise everything.
    atexit.register(gc.disable)
    return folder


def _trim(root: Path) -> None:
    """Remove what was used longest ago. JAX's own limit needs a lock, slow on a shared disk."""
    entries = []
    for path in root.glob("compiled-*/*-cache"):
        with contextlib.suppress(FileNotFoundError):  # another process is trimming too
            facts = path.stat()
            entries.append((max(facts.st_atime, facts.st_mtime), facts.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)


def _mend(folder: Path, show: Callable[..., None], message: Any, *rest: Any, **named: Any) -> None:
    """Show any other warning. JAX never replaces a damaged entry, and names only its function."""
    if not (trouble := re.match(_TROUBLE, str(message))):
        show(message, *rest, **named)
    elif trouble[1] == "reading":
        with contextlib.suppress(OSError):
            for path in folder.glob(f"{trouble[2]}-*-cache"):
                path.unlink(missing_ok=True)


@contextlib.contextmanager
def meanwhile(work: Callable[[], Any]) -> Iterator[None]:
    """Do `work` in a thread once XLA first compiles or loads a program, which leaves Python idle.

    It is only a head start: it may never be done, and its result and errors are dropped.
    """
    left = [work]

    def began(event: str, *_: Any, **__: Any) -> None:
        if event == "/jax/core/compile/backend_compile_duration":
            with contextlib.suppress(IndexError):
                pool.submit(left.pop())

    with ThreadPoolExecutor(1) as pool:
        jax.monitoring.register_scalar_listener(began)
        try:
            yield
        finally:
            jax.monitoring.unregister_scalar_listener(began)


@contextlib.contextmanager
def announced(shown: bool) -> Iterator[None]:
    """While this is open, standard error names a long compilation; a terminal shows a clock."""
    if not shown or not _announcing.acquire(blocking=False):
        yield
        return
    stages: list[float] = []  # when each one that is under way began
    over = threading.Event()

    def began(event: str, *_: Any, **__: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            stages.append(time.monotonic())

    def ended(event: str, *_: Any, **__: Any) -> None:
        if event.startswith("/jax/core/compile/") and stages:
            stages.pop()

    def watch() -> None:
        while not over.wait(_PATIENCE / 4):
            if any(time.monotonic() - start > _PATIENCE for start in stages[:1]):
                live = sys.stderr.isatty()
                words = "Compiling the model" + " [{elapsed}]" * live
                with tqdm(bar_format=words, leave=False, position=None if live else 0) as clock:
                    while not over.wait(_PATIENCE / 4) and stages:
                        if live:
                            clock.refresh()

    watcher = threading.Thread(target=watch, daemon=True)
    jax.monitoring.register_scalar_listener(began)
    jax.monitoring.register_event_duration_secs_listener(ended)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
        jax.monitoring.unregister_scalar_listener(began)
        jax.monitoring.unregister_event_duration_listener(ended)
        _announcing.release()
