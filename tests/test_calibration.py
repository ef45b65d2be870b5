"""Whether posteriors are right on average, and recover a group. Run with `-s` for the figures."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gsrjax as gj

pytestmark = pytest.mark.slow
TASK = {"response": "response", "rt": "rt", "participant": "id", "period": "2pi"}
TASK |= {"method": "nuts", "progress": False}
LINKS = {"drift": lambda x: x, "strength_cue": lambda x: x, "threshold": np.exp, "ndt": np.exp}
GROUP = {"drift": (2.5, 0.5), "threshold": (0.5, 0.2), "ndt": (-1.2, 0.2)}
SOURCE = {"strength_cue": (1.5, 0.4), "width": (0.0, 0.3)}
ACCUMULATORS = 24


def _table(model, linear, trials, random):
    """Simulated trials, from each person's values on the link's scale."""
    parts = []
    for person in range(len(linear["drift"])):
        own = {name: LINKS.get(name, special.expit)(x[person]) for name, x in linear.items()}
        cue = random.choice([-2.4, -1.2, 1.2, 2.4], trials)
        if model == "cdm":
            process = gj.cdm(np.tile([own["drift"], 0], (trials, 1)), own["threshold"])
        elif model == "gsr":
            ring = gj.spaces.ring(0.1 * 30 ** own["width"], dim=4)
            drift = own["drift"] * ring.embed(0.0) + own["strength_cue"] * ring.embed(cue)
            process = gj.gsr(ring, drift, own["threshold"])
        else:
            places = 2 * np.pi * np.arange(ACCUMULATORS) / ACCUMULATORS
            width = places[1] * (ACCUMULATORS / 2) ** own["width"]
            bump = sum(np.exp(-(((places + turn) / width) ** 2)) for turn in (0, -2 * np.pi))
            drift = np.tile(own["drift"] * bump, (trials, 1))
            process = gj.scdm(places, width, drift, own["threshold"], period=2 * np.pi)
        drawn = process.sample(jax.random.key(random.integers(2**31)))
        columns = {"id": person, "cue": cue, "response": drawn.response}
        parts.append(pd.DataFrame(columns | {"rt": np.asarray(drawn.rt) + own["ndt"]}))
    return pd.concat(parts, ignore_index=True)


def _model(name):
    own = {"gsr": {"sources": "cue"}, "scdm": {"accumulators": ACCUMULATORS}}
    return {"model": name, **own.get(name, {})}


@pytest.mark.parametrize("model", ["cdm", "gsr"])
def test_simulation_based_calibration_gives_uniform_ranks(model, x64):
    """With no lapses, whose range of times would depend on the data."""
    laws = GROUP | (SOURCE if model == "gsr" else {})
    priors = {name: f"Normal({mean}, {spread})" for name, (mean, spread) in laws.items()}
    priors |= {f"{name}.sd": f"HalfNormal({spread})" for name, (_, spread) in laws.items()}
    sampler = {"chains": 1, "warmup": 100, "draws": 150, "starts": 1, "fix": {"lapse": 0}}
    sampler["acceptance"] = 0.85
    random, ranks, diverged = np.random.default_rng(0), [], 0
    for seed in range(200):
        means = {name: random.normal(*law) for name, law in laws.items()}
        spreads = {name: abs(random.normal(0, law[1])) for name, law in laws.items()}
        linear = {name: random.normal(means[name], spreads[name], 3) for name in laws}
        table = _table(model, linear, 32, random)
        fit = gj.fit(table, **_model(model), **TASK, **sampler, priors=priors, seed=seed)
        diverged += fit.sample.statistics["diverging"].sum()
        row = {}
        for name, own in fit.quantities.items():
            first = fit.layout.effects[name].link.linear(own.personal.values[0, :, 0])
            for kind, draws, truth in [
                ("mean", own.coefficients, means[name]),
                ("sd", own.sd, spreads[name]),
                ("person", first, linear[name][0]),
            ]:
                below = np.sum(np.ravel(draws)[::3] < truth)
                row[f"{name} {kind}"] = (below + random.random()) / 51
        ranks.append(row)
    ranks = pd.DataFrame(ranks)
    chances = ranks.apply(lambda own: stats.kstest(own, "uniform").pvalue)
    covered = (np.abs(ranks - 0.5) < 0.45).to_numpy().mean()
    print(chances.round(3).to_string(), f"\n90% intervals cover {covered:.3f}; {diverged} diverged")
    assert chances.min() > 0.01 / len(chances)
    assert covered == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(("model", "people"), [("cdm", 20), ("gsr", 16), ("scdm", 8)])
def test_group_means_and_spreads_are_recovered(model, people, x64):
    laws = GROUP | {"gsr": SOURCE, "scdm": {"width": (-0.3, 0.3)}}.get(model, {})
    random, linear = np.random.default_rng(1), {}
    for name, (mean, spread) in laws.items():  # this very sample has that mean and spread
        linear[name] = mean + spread * stats.zscore(random.normal(size=people), ddof=1)
    table = _table(model, linear, 300, random)
    draws = 200 if model == "scdm" else 500
    fit = gj.fit(table, **_model(model), **TASK, chains=2, warmup=draws // 2, draws=draws)
    found = fit.coefficients.query("parameter != 'lapse'").set_index(["parameter", "kind"])
    found["true"] = [laws[name][kind == "sd"] for name, kind in found.index]
    print(fit, found.round(3).to_string(), sep="\n")
    assert found.true.between(found.lower, found.upper).all()
    spreads = np.array([laws[name][1] for name, _ in found.index])
    assert (np.abs(found.estimate - found.true) < spreads).all()
    assert found.r_hat.max() < 1.05
    assert not [fault for fault in fit.faults if fault.startswith("NOT RELIABLE")]


def _well_sampled(path, **options):
    fit = gj.fit(path, **options, method="nuts", progress=False)
    print(fit)
    assert fit.faults == []
    return fit


def test_the_defaults_sample_fennell_and_ratcliff_s_set_sizes(public_data):
    fit = _well_sampled(
        public_data / "fennell2023.csv",
        model="cdm",
        response="responseError",
        rt="rt",
        participant="subjectNumber",
        formulas=["drift ~ C(setSize)", "threshold ~ C(setSize)"],
    )
    assert len(fit.dataset.rt) == 10_942
    assert (fit.contrast("drift").upper < 0).all()


def test_the_defaults_sample_kvam_s_cued_trials_and_loo_prefers_the_gsr(public_data):
    task = {"response": "response", "rt": "RT", "period": "pi", "participant": "Participant"}
    task |= {"target": "targetOrientation", "sources": "cueOrientation", "where": {"isCued": 1}}
    task["formulas"] = ["drift ~ C(jitter)", "threshold ~ C(isSpeed)"]
    path = public_data / "kvam2019.csv"
    ranking = gj.compare([_well_sampled(path, model=name, **task) for name in ("cdm", "gsr")])
    print(ranking.to_string())
    assert ranking.model[0].startswith("GSR")
    assert ranking.difference[1] > 4 * ranking.difference_error[1]
