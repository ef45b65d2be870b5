"""The demo: simulate the GSR paper's two-colour task, and fit the CDM and the GSR to it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gsrjax.report.files import write_report
from gsrjax.study.comparison import compare
from gsrjax.study.fitting import fit
from gsrjax.study.simulating import simulate
from gsrjax.study.writing import csv_text, replace_files

TRUTH = {
    "drift": 2.4,
    "strength_second_hue": 1.8,
    "threshold": 2.0,
    "ndt": 0.3,
    "width": math.degrees(0.5),
}
_TASK: dict[str, Any] = {
    "response": "response",
    "rt": "rt",
    "target": "main_hue",
    "sources": "second_hue",
    "period": 360,
}


def two_colour_task(trials: int = 2000, seed: int = 0) -> pd.DataFrame:
    """Simulated answers, in degrees, to which hue is commonest in a cloud of two."""
    random = np.random.default_rng(seed)
    main = random.uniform(0, 360, trials)
    second = (main + random.choice([-150, -90, -30, 30, 90, 150], trials)) % 360
    design = pd.DataFrame({"main_hue": main, "second_hue": second})
    return simulate(design, TRUTH, model="gsr", seed=seed, **_TASK).round(3)


def run(out: Path) -> Path:
    """Run the demo, printing as it goes, and return the report's path."""
    trials = two_colour_task()
    print(f"Simulated {len(trials):,} trials of the two-colour task from a GSR with")
    print("  " + ", ".join(f"{name} {value:.3g}" for name, value in TRUTH.items()))
    fits = []
    for model in ("cdm", "gsr"):
        fits.append(fit(trials, model=model, **_TASK))
        print(f"\n{fits[-1]}", flush=True)
    ranking = compare(fits)
    print(f"\n{ranking.model[0]} fits best, by {ranking.difference[1]:.0f} in AIC.")
    report = write_report(
        fits[-1], out, comparison=ranking, title="Two-colour task (simulated data)"
    )
    replace_files(out, {"simulated_trials.csv": csv_text(trials)})
    return report
