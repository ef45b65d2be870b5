"""Plot each likelihood method's error against its time, from the results of breadth.py.

python benchmarks/error_against_time.py [RESULTS] [PICTURE]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

ROOT, TRIALS, LEAST = Path(__file__).parents[1], 20_000, 1e-16
METHODS = {
    "sphere": "o",
    "general sphere": "s",
    "fibre": "^",
    "general fibre": "v",
    "two-choice": "<",
    "racers": ">",
    "lattice": "D",
    "ballistic": "*",
    "simulated": "P",
}
BASELINES = {"JEAM": ("x", "JEAM"), "published": ("+", "the published method")}


def plot(results, picture):
    rows = pd.read_csv(results).query(f"work == 'likelihood' and trials == {TRIALS}")
    rows = rows.dropna(subset=["seconds", "error"])
    times = 1e3 * rows[["seconds", "baseline_seconds"]]
    errors = rows[["error", "baseline_error"]].clip(lower=LEAST)
    figure, ax = plt.subplots(figsize=(8, 4.6), layout="constrained")
    ax.loglog(times.T, errors.T, color="0.88", linewidth=0.7, zorder=0)
    for method, marker in METHODS.items():
        own = rows.method == method
        ax.scatter(times.seconds[own], errors.error[own], marker=marker, label=f"gsrjax: {method}")
    for name, (marker, label) in BASELINES.items():
        own = rows.baseline == name
        theirs = times.baseline_seconds[own], errors.baseline_error[own]
        ax.scatter(*theirs, marker=marker, color="black", label=label)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel(f"Time for {TRIALS:,} simulated trials (ms)")
    ax.set_ylabel("Mean absolute error (nats a trial)")
    ax.set_title("A line joins each case to its baseline; lower left is better", fontsize=10)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    usual = [ROOT / "benchmarks" / "breadth.csv", ROOT / "docs" / "error_against_time.png"]
    plot(*sys.argv[1:], *usual[len(sys.argv) - 1 :])
