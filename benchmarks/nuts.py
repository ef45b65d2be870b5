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


def ours(path):
    start = time.perf_counter()
    fit = gj.fit(path, **TASK, participant="Participant", method="nuts", progress=False)
    seconds = time.perf_counter() - start
    draws = [part for own in fit.quantities.values() for part in (own.coefficients, own.sd)]
    print(json.dumps([seconds, np.concatenate(draws, -1).tolist()]))


def run(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=True)
    seconds, draws = json.loads(done.stdout)
    draws = np.array(draws)
    return seconds, array_stats.ess(draws, 0, 1).min(), draws


def compare(name, table, length):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "trials.csv"), index=False)
        sides = (
            run(__file__, "--ours", path),
            run(Path(__file__).with_name("bessel_nuts.py"), path, length),
        )
    rates = [count / seconds for seconds, count, _ in sides]
    cells = [f"{count:,.0f} in {seconds:.1f} s" for seconds, count, _ in sides]
    first, second = (draws for _, _, draws in sides)
    apart = np.abs(first.mean((0, 1)) - second.mean((0, 1))) / first.std((0, 1))
    print(f"| {name} | {' | '.join(cells)} | {rates[0] / rates[1]:.0f}x | {apart.max():.2f} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--ours"]:
        sys.exit(ours(sys.argv[2]))
    wanted = sys.argv[1:] or ["one", "all"]
    print("| Fit | gsrjax | Baseline | Ratio | Means apart, in SDs |\n|---|---|---|---|---|")
    if "one" in wanted:
        design = pd.DataFrame({"jitter": [15, 30, 45] * 2, "isSpeed": [0] * 3 + [1] * 3})
        values = {"drift": [3.5, -1, -2], "threshold": [0.45, -0.4], "ndt": 0.3, "lapse": 0.02}
        table = gj.simulate(design, values, repeats=250, **TASK).assign(Participant=1)
        compare("One person, 1,500 trials", table, 1000)
    if "all" in wanted:
        compare("12 people, 5,802 trials", load_kvam2019(), 500)
