"""Side-by-side timing, and the table that every benchmark prints."""

import os
import platform
import time

import jax
import numpy as np


def seconds(function):
    """The wall time of one call, once JAX has finished."""
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def settle():
    """Wait until no thread is busy. After a matrix product, OpenBLAS's spin for about 0.1 s."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def race(*functions, rounds=5, budget=0.12):
    """Each function's median time after a first call. They take turns, to meet the same noise."""
    times = [[] for _ in functions]
    for function in functions:
        seconds(function)
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            settle()  # or one side's idle threads would take a core from the other
            spent = 0.0
            while spent < budget:
                own.append(seconds(function))
                spent += own[-1]
    return [float(np.median(own)) for own in times]


def duration(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


def ratio(ours, theirs):
    times = theirs / ours
    return f"{times:,.0f}x" if times >= 10 else f"{times:.1f}x" if times >= 1 else f"{times:.2g}x"


def machine():
    cores, device = os.process_cpu_count(), jax.devices()[0].device_kind
    vectors = np.show_config("dicts")["SIMD Extensions"].get("found", [])[-1:]
    processor = " with ".join([platform.machine(), *vectors])
    return f"{processor}, {cores} cores, JAX {jax.__version__} on {device}"


def header():
    print(f"{machine()}\n")
    print("| Work | gsrjax | Baseline | Ratio | Error: gsrjax / baseline |\n|---|---|---|---|---|")


def row(work, ours, theirs, errors=()):
    shown, error = ratio(ours, theirs), " / ".join(f"{value:.1g}" for value in errors)
    print(f"| {work} | {duration(ours)} | {duration(theirs)} | {shown} | {error} |", flush=True)
