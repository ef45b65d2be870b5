"""Races and the SCDM, fitted from tables and from the command line."""

import jax
import numpy as np
import pandas as pd
import pytest

import gsrjax as gj
from gsrjax import cli

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
NAMES = np.array(["tea", "=1+1", "<b>", "unchosen"])
RACE = {"model": "race", "response": "choice", "rt": "rt", "progress": False, "starts": 1}


def shopping(rule, trials=600):
    """Simulated choices that follow each item's rating, against its price."""
    rating, price = RANDOM.integers(1, 11, (trials, 3)), RANDOM.uniform(200, 900, (trials, 3))
    drift = 1 + 0.3 * (rating - rating.mean()) - 0.002 * (price - price.mean())
    drawn = gj.race(gj.spaces.orthogonal(3), drift, 1.2, rule, ndt=0.3).sample(KEY)
    table = pd.DataFrame({"choice": NAMES[drawn.response], "rt": drawn.rt})
    table[["r0", "r1", "r2"]], table[["p0", "p1", "p2"]] = rating, price
    table[["c0", "c1", "c2"]] = np.eye(3)[drawn.response]
    return table[np.isfinite(table.rt)]


def assert_recovered(estimates, truth):
    rows = estimates.set_index("parameter").loc[list(truth)]
    assert np.all(np.abs(rows.estimate - list(truth.values())) < 3 * rows.std_error), rows


TRUTH = {"drift": 0.3, "weight_price": -0.002, "threshold": 1.2, "ndt": 0.3}


@pytest.mark.slow
@pytest.mark.ci
def test_a_relative_race_from_the_command_line(tmp_path, capsys):
    shopping("relative").to_csv(tmp_path / "t.csv", index=False)
    options = "--model race --rule relative --response choice --rt rt --values r0,r1,r2 "
    options += f"--feature price=p0,p1,p2 --alternatives {','.join(NAMES[:3])}"
    assert cli.main(["fit", str(tmp_path / "t.csv"), *options.split(), "--out", str(tmp_path)]) == 0
    estimates = pd.read_csv(tmp_path / "estimates.csv")
    assert_recovered(estimates, TRUTH)
    fitted = estimates[estimates.parameter.isin(TRUTH)]
    assert np.all((fitted.simulation_error > 0) & (fitted.simulation_error < fitted.std_error))
    assert pd.read_csv(tmp_path / "fits.csv").converged.all()
    assert "likelihood is simulated" in capsys.readouterr().out
    assert "<b>" not in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_independent_racers_are_exact_however_the_choice_is_coded():
    table, terms = shopping("absolute"), {"values": "r0,r1,r2", "features": {"price": "p0,p1,p2"}}
    named = gj.fit(table, **RACE, **terms, alternatives=NAMES[:3])
    marked = gj.fit(table, **RACE | {"response": "c0,c1,c2"}, **terms)
    assert "simulation_error" not in named.estimates
    assert_recovered(named.estimates, TRUTH | {"baseline": 1.0})
    pd.testing.assert_frame_equal(named.estimates, marked.estimates)


@pytest.mark.slow
def test_an_alternative_that_nobody_chose_still_races():
    result = gj.fit(shopping("absolute"), **RACE, alternatives=NAMES)
    leads = result.estimates.set_index("parameter").estimate
    assert leads["advantage_unchosen"] < -1 < leads["advantage_<b>"]


@pytest.mark.slow
def test_the_posterior_rule_finds_the_accuracy(tmp_path):
    space, target = gj.spaces.orthogonal(3), RANDOM.integers(0, 3, 1000)
    drawn = gj.race(space, 1.5 * space.embed(target), 0.8, "posterior", gain=1.5, ndt=0.3).sample(
        KEY
    )
    table = pd.DataFrame({"choice": drawn.response + 1, "rt": drawn.rt, "right": target + 1})
    result = gj.fit(
        table, **RACE, alternatives="1,2,3", target="right", rule="posterior", fix={"gain": 1.5}
    )
    assert_recovered(result.estimates, {"drift": 1.5, "threshold": 0.8, "ndt": 0.3})
    assert gj.write_report(result, tmp_path).exists()


@pytest.mark.slow
@pytest.mark.parametrize("axis", [{"period": 100}, {"range": (0, 100)}])
def test_the_scdm_with_a_target_and_a_source_on_every_trial(axis, tmp_path):
    period, locations = axis.get("period"), np.arange(20) * 5 + 2.5 * ("range" in axis)
    target = RANDOM.choice(locations[3:-3], 1000)
    cue = np.where(np.arange(1000) % 3, RANDOM.uniform(0, 100, 1000), np.nan)

    def bump(place):
        apart = locations - place[:, None]
        apart = (apart + 50) % 100 - 50 if period else apart
        return np.nan_to_num(np.exp(-((apart / 15) ** 2)))

    drawn = gj.scdm(locations, 15.0, 2.5 * bump(target) + bump(cue), 1.5, period, ndt=0.3).sample(
        KEY
    )
    table = pd.DataFrame({"answer": drawn.response % 100, "rt": drawn.rt, "t": target, "cue": cue})
    options = {"response": "answer", "rt": "rt", "target": "t", "sources": "cue", "progress": False}
    result = gj.fit(table, model="scdm", accumulators=20, **options, **axis)
    truth = {"drift": 2.5, "strength_cue": 1.0, "width": 15.0, "threshold": 1.5, "ndt": 0.3}
    assert result.fits.converged.all()
    assert_recovered(result.estimates, truth)
    assert gj.write_report(result, tmp_path).exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--alternatives"),
        ({"alternatives": "tea,coffee"}, "not one of the alternatives"),
        ({"alternatives": "tea,tea"}, "different names"),
        ({"alternatives": NAMES, "values": "r0,r1,r2"}, "each of the 4 alternatives"),
        ({"alternatives": NAMES[:3], "rule": "best"}, "--rule must be"),
        ({"alternatives": NAMES[:3], "rule": "relative", "values": "r0,r0,r0"}, "never differ"),
        ({"alternatives": NAMES[:3], "deadline": 2.0}, "--deadline does not apply"),
        ({"alternatives": NAMES[:3], "period": 360}, "--period does not apply"),
        ({"alternatives": NAMES[:3], "formulas": "start ~ 1"}, "no parameter 'start'"),
        ({"response": "c0,c1,r2"}, "is not 0 or 1"),
        ({"response": "c0,c0,c1", "alternatives": "a,b,c"}, "several choices"),
        ({"model": "cdm", "response": "c0", "rule": "relative"}, "--rule does not apply"),
        ({"model": "scdm", "response": "r0", "range": (0, 10), "dim": 4}, "--dim does not apply"),
        (
            {"model": "scdm", "response": "r0", "range": (0, 10), "formulas": "width ~ C(c0)"},
            "cannot differ",
        ),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gj.fit(shopping("absolute", 40), **RACE | options)


@pytest.mark.slow
def test_public_ratings_raise_the_drift_under_both_rules(public_data):
    options = {"response": "choice1,choice2,choice3", "values": "rating1,rating2,rating3"}
    options |= {
        "rt_unit": "ms",
        "participant": "subject",
        "where": {"fix_num": 1, "subject": [1, 2]},
    }
    fits = [
        gj.fit(public_data / "krajbich2011.csv", **RACE | options, rule=rule)
        for rule in ("absolute", "relative")
    ]
    assert gj.compare(fits).converged.all()
    assert all((fit.estimates.query("parameter == 'drift'").lower > 0).all() for fit in fits)
