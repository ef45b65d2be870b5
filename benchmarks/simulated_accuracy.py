"""How near fits by simulation come to exact fits, and whether the SCDM's intervals cover.

python benchmarks/simulated_accuracy.py [exact] [coverage]
"""

import sys
from pathlib import Path

import jax
import numpy as np

import gsrjax as gj

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from race_references import triangle_fit, triangle_log_prob

KEY, BANK_KEY = jax.random.split(jax.random.key(7))
TIMING = {"threshold": gj.Parameter(1.0, "log"), "ndt": gj.Parameter(0.15, "log")}
RACERS, TRIANGLE, RING = gj.spaces.orthogonal(3), gj.spaces.simplex(3), gj.spaces.ring(0.5, 6)
VALUES = np.random.default_rng(0).uniform(size=(2000, 3))
MODELS = {  # each from two or three strengths, and a threshold
    "race": (lambda s, **rest: gj.race(RACERS, s, **rest), [2.0, 1.0, 0.5], 1.5),
    "race, drift by trial": (
        lambda s, values=VALUES, **rest: gj.race(RACERS, s[0] + s[1] * values, **rest),
        [0.5, 2.0],
        1.5,
    ),
    "triangle": (lambda s, **rest: gj.race(TRIANGLE, s, **rest), [1.0, 0.5], 1.0),
    "CDM": (lambda s, **rest: gj.cdm(s, **rest), [2.0, 1.0], 1.5),
    "GSR, two sources": (
        lambda s, **rest: gj.gsr(RING, s @ RING.embed([1.0, -2.2]), **rest),
        [1.5, 1.2],
        2.0,
    ),
}


def exact():
    print("| Model | Mean error, nats a trial | Largest move, standard errors |\n|---|---|---|")
    for name, (build, strengths, threshold) in MODELS.items():
        model = build(np.array(strengths), threshold=threshold, ndt=0.3)
        response, rt, _ = model.sample(KEY, () if model.batch_shape else 2000)
        parameters = {"s": gj.Parameter(np.ones(len(strengths)))} | TIMING
        problem, quiet = (build, parameters, response, rt), {"progress": False, "starts": 1}
        quiet["covariates"] = {"values": VALUES} if model.batch_shape else None
        ours = gj.maximize_likelihood(*problem, **quiet, simulate=True)
        found, errors = (
            np.hstack([x[n] for n in parameters]) for x in (ours.estimates, ours.std_errors)
        )
        if name == "triangle":
            truth = triangle_log_prob(strengths, threshold, response, rt - 0.3)
            best = triangle_fit(response, rt, found)
        else:
            truth, fit = model.log_prob(response, rt), gj.maximize_likelihood(*problem, **quiet)
            best, errors = (
                np.hstack([x[n] for n in parameters]) for x in (fit.estimates, fit.std_errors)
            )
        values = gj.SimulatedLikelihood(model, BANK_KEY).log_prob(model, response, rt)
        move = np.abs((found - best) / errors).max()
        print(f"| {name} | {np.abs(values - truth).mean():.3f} | {move:.2f} |", flush=True)


def coverage(people=20, trials=500):
    locations = np.arange(20.0)
    truth = {"drift": 2.0, "width": 3.5, "threshold": 1.5, "ndt": 0.3}
    parameters = {"drift": gj.Parameter(1.5), "width": gj.Parameter(3.0, "log")} | TIMING
    titles = " | ".join(f"{name} = {value}" for name, value in truth.items())
    print(f"\nOf {people} fits of {trials} trials: intervals that cover (mean estimate)\n")
    print(f"| SCDM | {titles} | converged |\n{'|---' * 6}|")
    for name, period in (("line", None), ("ring", 20.0)):

        def build(drift, width, threshold, ndt, period=period):
            bump = np.exp(-(((locations - 9) / 4) ** 2))
            return gj.scdm(locations, width, drift * bump, threshold, period, ndt=ndt)

        drawn = build(**truth).sample(KEY, (people, trials))
        fits = [
            gj.maximize_likelihood(build, parameters, *own, seed=seed, progress=False)
            for seed, own in enumerate(zip(drawn.response, drawn.rt, strict=True))
        ]
        cells = []
        for parameter, value in truth.items():
            each = [fit.estimate(parameter) for fit in fits]
            covered = sum(e.lower < value < e.upper for e in each)
            cells.append(f"{covered} ({np.mean([e.estimate for e in each]):.3f})")
        print(f"| {name} | {' | '.join(cells)} | {sum(f.converged for f in fits)} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["exact", "coverage"]:
        {"exact": exact, "coverage": coverage}[part]()
