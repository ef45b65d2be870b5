"""The demo: simulate the GSR paper's two-colour task, and fit the CDM and the GSR to it."""

import math
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from gsrjax import spaces
from gsrjax.presets import gsr
from gsrjax.report.files import csv_text, write_report
from gsrjax.study.comparison import compare
from gsrjax.study.fitting import fit

TRUTH = {
    "drift": 2.4,
    "strength_second_hue": 1.8,
    "threshold": 2.0,
    "ndt": 0.3,
    "width": math.degrees(0.5),
}


def two_colour_task(trials: int = 2000, seed: int = 0) -> pd.DataFrame:
    """Simulated answers, in degrees, to which hue is commonest in a cloud of two."""
    random = np.random.default_rng(seed)
    main = random.uniform(0, 360, trials)
    second = (main + random.choice([-150, -90, -30, 30, 90, 150], trials)) % 360

    @jax.jit
    def simulate(hues: jax.Array) -> tuple[jax.Array, jax.Array]:
        ring = spaces.ring(TRUTH["width"], dim=4, period=360)
        drift = ring.embed_sources(hues, [TRUTH["drift"], TRUTH["strength_second_hue"]])
        return gsr(ring, drift, TRUTH["threshold"], ndt=TRUTH["ndt"]).sample(jax.random.key(seed))[
            :2
        ]

    response, rt = map(np.asarray, simulate(np.stack([main, second], -1)))
    columns = {"main_hue": main, "second_hue": second, "response": response % 360, "rt": rt}
    return pd.DataFrame(columns).astype(float).round(3)


def run(out: Path) -> Path:
    """Run the demo, printing as it goes, and return the report's path."""
    trials = two_colour_task()
    print(f"Simulated {len(trials):,} trials of the two-colour task from a GSR with")
    print("  " + ", ".join(f"{name} {value:.3g}" for name, value in TRUTH.items()))
    columns = {"response": "response", "rt": "rt", "target": "main_hue", "sources": "second_hue"}
    fits = []
    for model in ("cdm", "gsr"):
        fits.append(fit(trials, model=model, period=360, **columns))
        print(f"\n{fits[-1]}", flush=True)
    ranking = compare(fits)
    print(f"\n{ranking.model[0]} fits best, by {ranking.difference[1]:.0f} in AIC.")
    report = write_report(
        fits[-1], out, comparison=ranking, title="Two-colour task (simulated data)"
    )
    (out / "simulated_trials.csv").write_text(csv_text(trials), "utf-8")
    return report
