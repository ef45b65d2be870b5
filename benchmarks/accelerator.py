"""Three goals for an H100, on whatever device is here. Run: python benchmarks/accelerator.py

A CPU gets smaller jobs. Times leave out compilation, and each result is checked.
"""

import jax
import numpy as np
import pandas as pd
from timing import race, seconds

import gsrjax as gj

KEY, SMALL = jax.random.key(0), jax.default_backend() == "cpu"
DEVICES = jax.devices() if jax.device_count() > 1 else None


def draws(model, count):
    """Trials a second, and their mean time's error as a share of it."""
    count -= count % jax.device_count()
    (spent,) = race(lambda: model.sample(KEY, count, devices=DEVICES), rounds=3)
    mean = model.sample(KEY, count, devices=DEVICES).rt.mean()
    return count, count / spent, f"mean time off by {abs(mean / model.mean_time() - 1):.2%}"


def fits(count):
    """Data sets a second, with five starts and standard errors; and how well they recover."""
    task = {"model": "gsr", "response": "response", "rt": "rt", "period": 360}
    task |= {"target": "hue", "sources": "cue", "participant": "id"}
    design = pd.DataFrame({"id": range(count), "skill": np.linspace(1.5, 3.5, count)})
    truth = {"drift": "skill", "strength_cue": 1.5, "threshold": 2, "ndt": 0.3, "width": 30}
    table = gj.simulate(design, truth, repeats=500, draw=["hue", "cue"], **task)
    fit = gj.fit(table, **task, progress=False)
    spent = seconds(lambda: gj.fit(table, **task, progress=False).fits)
    agreement = np.corrcoef(fit.estimates.query("parameter == 'drift'").estimate, design.skill)
    check = f"{fit.fits.converged.mean():.0%} converged; drifts correlate {agreement[0, 1]:.2f}"
    return count, count / spent, check


if __name__ == "__main__":
    print(f"JAX {jax.__version__} on {jax.device_count()} x {jax.devices()[0].device_kind}\n")
    print("| Work | Size | A second | Goal on an H100 | Check |\n|---|---|---|---|---|")
    cdm = gj.cdm([1.5, 0.5], 1.5, ndt=0.3)
    racers = gj.race(gj.spaces.orthogonal(4), [2.0, 1.0, 1.0, 0.5], 1.5, ndt=0.3)
    jobs = [
        ("Exact CDM draws", 10**9, lambda: draws(cdm, 10**6 if SMALL else 2 * 10**8)),
        ("Stepped trials of 4 racers", 10**8, lambda: draws(racers, 10**6 if SMALL else 10**8)),
        ("GSR fits of 500 trials", 100, lambda: fits(16 if SMALL else 1000)),
    ]
    for work, goal, job in jobs:
        size, rate, check = job()
        print(
            f"| {work} | {size:,} | {float(f'{rate:.2g}'):,.9g} | {goal:,} | {check} |", flush=True
        )
