"""Table fits of ten times the trials and the participants. Run: python benchmarks/scaling.py

Each size is a process of its own, whose peak memory includes simulating the table. Its time
leaves out compilation, as JAX reports it.
"""

import resource
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
from timing import duration, seconds

import gsrjax as gj

TASK = {"response": "response", "rt": "rt", "period": 360, "participant": "id"}
MODELS = {
    "GSR, a drift for each trial": (
        {"model": "gsr", "target": "hue", "sources": "cue"},
        {"drift": 2.4, "strength_cue": 1.5, "threshold": 2, "ndt": 0.3, "width": 30, "lapse": 0.02},
    ),
    "CDM": ({"model": "cdm"}, {"drift": 2.4, "threshold": 2, "ndt": 0.3, "lapse": 0.02}),
}
GSR, CDM = MODELS
SIZES = [(GSR, 1, 10**power) for power in (4, 5, 6)] + [(CDM, 10**p, 200) for p in (1, 2, 3)]


def measure(name, people, trials):
    """Seconds of fitting, seconds of compiling, and peak gigabytes."""
    (options, truth), compiling = MODELS[name], []
    design = pd.DataFrame({"id": np.arange(people)})
    drawn = ["hue", "cue"] if "target" in options else []
    table = gj.simulate(design, truth, repeats=trials, draw=drawn, **TASK, **options)

    def note(event, start, end, **_):
        compiling.extend([(start, end)] * event.startswith("/jax/core/compile/"))

    def work():
        result = fit(table, **TASK, **options, progress=False)
        assert result.fits.converged.mean() > 0.99
        assert abs(result.estimates.query("parameter == 'drift'").estimate.mean() - 2.4) < 0.1

    jax.monitoring.register_event_time_span_listener(note)
    fit = gj.fit  # which loads its libraries
    whole, waited, until = seconds(work), 0.0, 0.0
    for start, end in sorted(compiling):  # they nest
        waited, until = waited + max(end - max(start, until), 0), max(until, end)
    unit = 1 if sys.platform == "darwin" else 1024
    return whole - waited, waited, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


if __name__ == "__main__" and sys.argv[1:]:
    print(*measure(*SIZES[int(sys.argv[1])]))
elif __name__ == "__main__":
    print("| Model | Participants | Trials each | Fit | Against the row above | Peak memory |")
    print("|---|---|---|---|---|---|")
    last = {}
    for index, (name, people, trials) in enumerate(SIZES):
        output = subprocess.check_output([sys.executable, __file__, str(index)])
        spent, _, memory = map(float, output.split())
        growth, last[name] = f"{spent / last[name]:.1f}x" if name in last else "", spent
        cells = name, f"{people:,}", f"{trials:,}", duration(spent), growth, f"{memory:.1f} GB"
        print(f"| {' | '.join(cells)} |", flush=True)
