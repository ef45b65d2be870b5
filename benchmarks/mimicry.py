"""Can the GSR stand in for the SCDM? Run: python benchmarks/mimicry.py

This repeats Appendix B of Kvam and Turner, "Reconciling similarity across models of continuous
selections", on simulated participants. The appendix gives no unit of time and no kernel width:
its values are read per second, and the width is 10 accumulators.
"""

import time

import jax
import numpy as np
import pandas as pd

import gsrjax as gj

PEOPLE, TRIALS, DIM, WIDTH, NOISE, THRESHOLD = 50, 200, 5, 10.0, 0.35, 3.0
LOCATIONS = np.arange(1.0, 81)
SCALED = ["first_rate", "second_rate", "threshold", "noise"]


def participants(seed=0):
    """Each simulated participant's SCDM parameters."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "first_place": random.normal(25, 5, PEOPLE),
            "second_place": random.normal(62, 5, PEOPLE),
            "first_rate": random.uniform(0.5, 1.5, PEOPLE),
            "second_rate": random.uniform(0.25, 0.75, PEOPLE),
            "threshold": np.abs(random.normal(THRESHOLD, 0.5, PEOPLE)),
            "noise": np.abs(random.normal(NOISE, 0.05, PEOPLE)),
            "ndt": random.uniform(0.15, 0.4, PEOPLE),
        }
    )


def simulate(truth, seed=0):
    """SCDM trials, shaped (trials, people)."""
    drift = sum(
        truth[[f"{name}_rate"]].values
        * np.exp(-(((LOCATIONS - truth[[f"{name}_place"]].values) / WIDTH) ** 2))
        for name in ("first", "second")
    )
    options = {"sigma": truth.noise.values, "ndt": truth.ndt.values}
    model = gj.scdm(LOCATIONS, WIDTH, drift, truth.threshold.values, **options)
    return model.sample(jax.random.key(seed), TRIALS)


def fit_gsr(trials):
    """Each participant's GSR fit. The noise is fixed, and so sets the scale."""
    with jax.enable_x64(True):
        line = gj.spaces.interval(0.5, 80.5, WIDTH, DIM, resolution=1.0)

    def build(first_place, second_place, first_rate, second_rate, threshold, ndt):
        drift = first_rate * line.embed(first_place) + second_rate * line.embed(second_place)
        return gj.gsr(line, drift, threshold, sigma=NOISE, ndt=ndt)

    parameters = {
        "first_place": gj.Parameter(20.0, gj.links.bounded(1, 43)),
        "second_place": gj.Parameter(60.0, gj.links.bounded(44, 80)),
        "first_rate": gj.Parameter(1.0, "log"),
        "second_rate": gj.Parameter(0.5, "log"),
        "threshold": gj.Parameter(THRESHOLD, "log"),
        "ndt": gj.Parameter(0.2, gj.links.bounded(0, 1)),
    }
    response, rt = (np.asarray(x).T.ravel() for x in trials[:2])
    who = np.repeat(np.arange(PEOPLE), TRIALS)
    return gj.maximize_likelihood(
        build, parameters, response, rt, participant=who, starts=3, progress=False
    )


def estimates(fits, fixed="noise"):
    """The estimates, on the scale at which `fixed` (the noise or the threshold) is its mean."""
    table = pd.DataFrame([fit.estimates for fit in fits.values()]).astype(float).assign(noise=NOISE)
    unit = table[fixed] / {"noise": NOISE, "threshold": THRESHOLD}[fixed]
    return table.assign(**{name: table[name] / unit for name in SCALED})


def correlations(truth, fits):
    """Between each generating value and its estimate, under each choice of scale."""
    columns = {}
    for fixed in ("noise", "threshold"):
        table = estimates(fits, fixed).drop(columns=fixed)
        for label, method in (("r", "pearson"), ("rank r", "spearman")):
            columns[f"{label}, {fixed} fixed"] = truth.corrwith(table, method=method)
    return pd.DataFrame(columns).loc[truth.columns]


if __name__ == "__main__":
    start, truth = time.perf_counter(), participants()
    trials = simulate(truth)
    fits = fit_gsr(trials)
    print(correlations(truth, fits).round(2).to_string(na_rep="fixed"))
    second = (np.asarray(trials.response) > 43).mean(0)
    print(f"\n{sum(fit.converged for fit in fits.values())} of {PEOPLE} fits converged.")
    print(f"{np.sum(second == 0)} participants never answered near the second stimulus.")
    print(
        f"Mean time {trials.rt.mean():.2f} s. The study took {time.perf_counter() - start:.0f} s."
    )
