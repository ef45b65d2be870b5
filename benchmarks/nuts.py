"""Effective draws a second, beside default NumPyro. Run: python benchmarks/nuts.py [one] [all]

Each side has a new process and both cores, and is timed with its compilation and warm-up. The
count is the least bulk effective sample size among the coefficients and standard deviations.
"one" is 1,500 simulated trials; "all" is the uncued trials of Kvam (2019), as `jeam` ships them.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from jeam.utility.datasets import load_kvam2019

import gsrjax as gj

TASK = {"model": "cdm", "response": "deviation", "rt": "rt", "period": "2pi"}
TASK["formulas"] = ["drift ~ C(jitter)", "threshold ~ C(isSpeed)"]


def ours(path, calls):
    import gsrjax.study.bayesian  # noqa: F401  (neither side is timed on its imports)

    fit, times = gj.fit, []
    for _ in range(int(calls)):
        start = time.perf_counter()
        found = fit(path, **TASK, participant="Participant", method="nuts", progress=False)
        times.append(time.perf_counter() - start)
    draws = [part for own in found.quantities.values() for part in (own.coefficients, own.sd)]
    print(json.dumps([times, np.concatenate(draws, -1).tolist()]))


def run(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=True)
    times, draws = map(np.array, json.loads(done.stdout))
    return times, array_stats.ess(draws, 0, 1).min(), draws


def compare(names, table, warmup, draws):
    """One row for each of `names`: the first call of a process, and then a second."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "trials.csv"), index=False)
        baseline = Path(__file__).with_name("bessel_nuts.py")
        sides = [
            run(__file__, "--ours", path, len(names)),
            run(baseline, path, len(names), warmup, draws),
        ]
    first, second = (draws for _, _, draws in sides)
    apart = (np.abs(first.mean((0, 1)) - second.mean((0, 1))) / first.std((0, 1))).max()
    for call, name in enumerate(names):
        rates = [count / times[call] for times, count, _ in sides]
        cells = " | ".join(f"{count:,.0f} in {times[call]:.1f} s" for times, count, _ in sides)
        print(f"| {name} | {cells} | {rates[0] / rates[1]:.1f}x | {apart:.2f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--ours"]:
        sys.exit(ours(*sys.argv[2:]))
    wanted = sys.argv[1:] or ["one", "all"]
    print("| Fit | gsrjax | Baseline | Ratio | Means apart, in SDs |\n|---|---|---|---|---|")
    if "one" in wanted:
        design = pd.DataFrame({"jitter": [15, 30, 45] * 2, "isSpeed": [0] * 3 + [1] * 3})
        values = {"drift": [3.5, -1, -2], "threshold": [0.45, -0.4], "ndt": 0.3, "lapse": 0.02}
        table = gj.simulate(design, values, repeats=250, **TASK).assign(Participant=1)
        compare(["One person, 1,500 trials", "The same, called again"], table, 1000, 2000)
    if "all" in wanted:
        compare(["12 people, 5,802 trials"], load_kvam2019(), 500, 500)
