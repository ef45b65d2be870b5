"""Time every model, space and option beside its baseline. Run: python benchmarks/breadth.py

A run draws its parameters afresh, and keeps each row in a CSV file as it goes. Name that file
again with --results to resume it, with its seed. A whole run takes hours; the filters cut it up.
"""

import argparse
import fnmatch
import itertools
import multiprocessing
import os
import resource
import secrets
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on small matrices, its threads only wait

import jax
import pandas as pd
from cases import CASES
from timing import duration, machine, race, ratio, seconds
from works import Study

jax.config.update("jax_enable_x64", True)
WORKS = ("sampling", "likelihood", "gradient", "fit")
INTERFACES, SIZES = ("function", "table", "command"), (200, 20_000, 2_000_000)
MEASURES = {"compile": "compile_cpu_s", "time": "seconds", "error": "error"}
KEY = ["case", "work", "interface", "trials"]
FIELDS = [*KEY, "method", "seconds", "baseline", "baseline_seconds", "baseline_scaled_by"]
FIELDS += ["error", "baseline_error", "noise", "baseline_noise", "compile_cpu_s", "memory_mb"]
FIELDS += ["seed", "machine"]
CACHE_HITS = []
jax.monitoring.register_event_listener(
    lambda event, **_: CACHE_HITS.extend([event] * event.endswith("/cache_hits"))
)


def applies(case, work, interface):
    """Tables and commands simulate and fit, and only what their options can describe."""
    table = CASES[case].table
    if interface == "function":
        return True
    described = table is not None and not (interface == "command" and "space" in table)
    return described and work in ("sampling", "fit")


def processor_seconds(function):
    def spent():
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    start = spent()
    wall = seconds(function)
    return spent() - start, wall


def typical(function, once=None):
    """One timing, or the median of several if it is short."""
    once = once or seconds(function)
    return once if once > 0.3 else race(function, rounds=3, budget=0.03)[0]


def megabytes(work, interface):
    """A compiled program's arguments, workspace and results; otherwise the process's peak."""
    if work.program:
        used = work.program().memory_analysis()
        sizes = used.argument_size_in_bytes, used.temp_size_in_bytes, used.output_size_in_bytes
        return sum(sizes) / 1e6
    whose = resource.RUSAGE_CHILDREN if interface == "command" else resource.RUSAGE_SELF
    return resource.getrusage(whose).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure(study, name, interface, wanted):
    """The fields of one row. Every interface's fit is set beside the same search."""
    if interface == "function":
        work = getattr(study, name)()
    else:
        work = study.through_table(name, command=interface == "command")
    fields = {"method": study.method, "baseline": work.against}
    CACHE_HITS.clear()
    first, _ = processor_seconds(work.ours)
    second, wall = processor_seconds(work.ours)
    if "compile" in wanted:
        fields["memory_mb"] = megabytes(work, interface)
        if not CACHE_HITS:  # loading a program from JAX's cache on disk is not compiling it
            fields["compile_cpu_s"] = max(first - second, 0)
    if "time" in wanted:
        if name == "fit":
            study.search = study.search or {"seconds": typical(work.theirs), **work.errors()}
            ours, theirs = typical(work.ours, wall), study.search["seconds"]
            fields["baseline_error"] = study.search["baseline_error"]
        elif wall > 0.3:
            ours, theirs = wall, race(work.theirs, rounds=3, budget=0.03)[0]
        else:
            ours, theirs = race(work.ours, work.theirs, rounds=3, budget=0.03)
        theirs = theirs * work.scale + (work.overhead() if work.overhead else 0)
        fields |= {"seconds": ours, "baseline_seconds": theirs, "machine": machine()}
        fields["baseline_scaled_by"] = work.scale
    return fields, work.errors


def measure_apart(case, size, seed, known, name, interface, wanted):
    """In a process of its own, so that the peak memory and the compiling are this row's."""
    study = Study(case, size, seed)
    vars(study).update(known)
    fields, errors = measure(study, name, interface, wanted)
    return fields | (errors() if "error" in wanted else {}), study.known()


def rows_of(case, size, seed, pending):
    """Yield each row's key and fields. References come last, since they clear JAX's caches."""
    study, later = Study(case, size, seed), []
    for (name, interface), wanted in pending.items():
        key = case, name, interface, size
        if name == "fit" or interface != "function":
            # A spawned process would inherit this one's peak memory.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
                arguments = case, size, seed, study.known(), name, interface, wanted
                fields, known = pool.submit(measure_apart, *arguments).result()
            vars(study).update(known)
            yield key, fields
        else:
            fields, errors = measure(study, name, interface, wanted)
            later += [(key, errors)] * ("error" in wanted)
            yield key, fields
    for key, errors in sorted(later, key=lambda pair: pair[0][1] == "likelihood"):
        yield key, errors()


def read(path):
    records = pd.read_csv(path).to_dict("records") if path.exists() else []
    return {
        tuple(record[name] for name in KEY): {n: x for n, x in record.items() if pd.notna(x)}
        for record in records
    }


def write(path, rows):
    order = [key for key in itertools.product(CASES, WORKS, INTERFACES, SIZES) if key in rows]
    table = pd.DataFrame([rows[key] for key in order], columns=FIELDS)
    table.to_csv(path.with_suffix(".part"), index=False, float_format="%.3g")
    path.with_suffix(".part").replace(path)


def line(key, row):
    case, work, interface, size = key
    cells = [case, work, interface, f"{size:,}"]
    if not applies(case, work, interface):
        cells += ["does not apply"]
    elif "seconds" not in row:
        cells += ["not run"]
    else:
        ours, theirs = row["seconds"], row["baseline_seconds"]
        scaled = ", scaled" * (row["baseline_scaled_by"] != 1)
        cells += [duration(ours), f"{duration(theirs)} ({row['baseline']}{scaled})"]
        cells += [ratio(ours, theirs)]
    cells += [""] * (7 - len(cells))
    if row:
        errors = [f"{row[name]:.1g}" for name in ("error", "baseline_error") if name in row]
        cells += [" / ".join(errors) or "not run"]
        for name, unit in (("compile_cpu_s", "s"), ("memory_mb", "MB")):
            cells += [f"{row[name]:,.1f} {unit}" if name in row else "not run"]
    return f"| {' | '.join(cells)} |"


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join(CASES)}")
    add = parser.add_argument
    add("--case", nargs="+", default=["*"], help="names, or patterns such as 'ring*'")
    add("--work", nargs="+", default=WORKS, choices=WORKS)
    add("--interface", nargs="+", default=INTERFACES, choices=INTERFACES)
    add("--size", nargs="+", default=SIZES, choices=SIZES, type=int)
    add("--measure", nargs="*", default=MEASURES, choices=MEASURES, help="none: only print")
    add("--results", type=Path, help="by default a new file, results/breadth-SEED.csv")
    add("--again", action="store_true", help="replace what the file already has")
    given = parser.parse_args()
    for pattern in given.case:
        if not fnmatch.filter(CASES, pattern):
            parser.error(f"no case matches {pattern!r}; they are {', '.join(CASES)}")
    given.case = [c for c in CASES if any(fnmatch.fnmatch(c, pattern) for pattern in given.case)]
    return given


def main():
    given = arguments()
    rows = read(given.results) if given.results else {}
    seed = next(iter(rows.values()))["seed"] if rows else secrets.randbelow(10**6)
    path = given.results or Path("results", f"breadth-{seed}.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Seed {seed}; rows are kept in {path}", flush=True)
    for size, case in itertools.product(given.size, given.case):
        pending = {}
        for name, interface in itertools.product(given.work, given.interface):
            has = {} if given.again else rows.get((case, name, interface, size), {})
            wanted = [each for each in given.measure if MEASURES[each] not in has]
            if wanted and applies(case, name, interface):
                pending[name, interface] = wanted
        for key, fields in rows_of(case, size, seed, pending) if pending else ():
            rows[key] = rows.get(key, {}) | dict(zip(KEY, key, strict=True), seed=seed) | fields
            write(path, rows)
            print(line(key, rows[key]), file=sys.stderr, flush=True)
    titles = "Case", "Work", "Through", "Trials", "gsrjax", "Baseline", "Ratio"
    titles += "Error: gsrjax / baseline", "Compilation (CPU)", "Memory"
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for key in itertools.product(given.case, given.work, given.interface, given.size):
        print(line(key, rows.get(key, {})))


if __name__ == "__main__":
    main()
