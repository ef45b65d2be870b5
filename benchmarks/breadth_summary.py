"""The tables of docs/performance.md, from breadth.py's results.

Run: python benchmarks/breadth_summary.py [RESULTS.csv]
"""

import sys
from pathlib import Path

import pandas as pd
from timing import duration, ratio

SIZES = 200, 20_000, 2_000_000


def cell(rows, sizes):
    """The time at the middle size, and the ratio at each of `sizes`. A slower one is bold."""
    if rows.empty:
        return ""
    rows, shown = rows.set_index("trials"), []
    for size in sizes:
        if size not in rows.index:
            shown.append("–")
            continue
        ours, theirs = rows.seconds[size], rows.baseline_seconds[size]
        shown.append(f"**{ratio(ours, theirs)}**" if ours > theirs else ratio(ours, theirs))
    time = duration(rows.seconds[SIZES[1]]) if SIZES[1] in rows.index else "–"
    return f"{time}: {' / '.join(shown)}"


def table(results, columns, judged):
    """A row for each case. The last cells describe the first row there is of the work `judged`."""
    titles = "Case", "Baseline", *columns, "Error: gsrjax / baseline", "Compiling", "Memory"
    ran = results[results.set_index(["work", "interface"]).index.isin(list(columns.values()))]
    sizes = [size for size in SIZES if size in set(ran.trials)]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for case, own in results.groupby("case", sort=False):
        cells = [
            cell(own[(own.work == work) & (own.interface == interface)], sizes)
            for work, interface in columns.values()
        ]
        rows = own[own.work == judged]
        if rows.empty:
            continue
        row = rows.loc[(rows.trials - SIZES[1]).abs().idxmin()]
        cells += [f"{row.error:.1g} / {row.baseline_error:.1g}", f"{row.compile_cpu_s:.1f} s"]
        cells += [f"{rows.memory_mb.max():,.0f} MB"]
        print(f"| `{case}` | {row.baseline.split(',')[0]} | {' | '.join(cells)} |")
    print()


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("breadth.csv")
    timed = pd.read_csv(path).dropna(subset="seconds")
    works = {"Draws": "sampling", "Likelihood": "likelihood", "With gradient": "gradient"}
    table(timed, {title: (work, "function") for title, work in works.items()}, "likelihood")
    ways = {"`maximize_likelihood`": "function", "`gj.fit`": "table", "`gsrjax fit`": "command"}
    table(timed, {title: ("fit", interface) for title, interface in ways.items()}, "fit")
    ways = {"`gj.simulate`": "table", "`gsrjax simulate`": "command"}
    through = timed[timed.interface != "function"]
    table(
        through, {title: ("sampling", interface) for title, interface in ways.items()}, "sampling"
    )
