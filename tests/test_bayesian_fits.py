"""Hierarchical fits of a table, and the workflow around them."""

import warnings

import arviz_stats
import jax
import numpy as np
import pandas as pd
import pytest

import gsrjax as gj
from gsrjax.study import diagnostics
from gsrjax.study.errors import InputError

PEOPLE = {"slow": 300, "=quick": 300, "brief": 3}
OFFSET = np.pi - 0.01
OPTIONS = {"model": "cdm", "response": "response", "rt": "rt", "target": "target"}
OPTIONS |= {"period": "2pi", "progress": False}
FORMULAS = ["threshold ~ hurry + (1 + hurry | id)", "offset ~ (1 | id)", "lapse ~ 1"]


@pytest.fixture(scope="module")
def table():
    """Three people who answer opposite the target; their fastest times are far apart."""
    random, person = np.random.default_rng(0), np.repeat([0, 1, 2], list(PEOPLE.values()))
    hurry, target = np.arange(len(person)) % 2, random.uniform(0, 2 * np.pi, len(person))
    aim = target + OFFSET + np.array([-0.06, 0.06, 0])[person]
    drift = 2.5 * np.stack([np.cos(aim), np.sin(aim)], -1)
    threshold = np.array([2.0, 1.6, 1.8])[person] * 0.6**hurry
    trials = gj.cdm(drift, threshold, ndt=np.array([0.6, 0.15, 0.3])[person]).sample(
        jax.random.key(0)
    )
    columns = {"id": np.array(list(PEOPLE))[person], "hurry": hurry, "target": target}
    return pd.DataFrame(columns | {"response": trials.response, "rt": trials.rt})


@pytest.fixture(scope="module")
def fit(table):
    return gj.fit(table, **OPTIONS, formulas=FORMULAS, method="nuts", chains=2, draws=500)


def test_three_uneven_people_are_recovered_with_valid_values(fit):
    found = fit.estimates.set_index(["parameter", "participant", "condition"]).sort_index()
    truths = {
        ("threshold", "slow", "hurry=0"): 2.0,
        ("threshold", "=quick", "hurry=1"): 0.96,
        ("ndt", "slow", ""): 0.6,
        ("ndt", "=quick", ""): 0.15,
        ("drift", "brief", ""): 2.5,
    }
    for key, truth in truths.items():
        assert abs(found.estimate[key] - truth) < 3 * found.std_error[key]
    assert found.std_error["ndt", "brief", ""] > 2 * found.std_error["ndt", "slow", ""]
    posterior = fit.datatree["posterior"]
    assert min(posterior.threshold.min(), posterior.ndt.min(), posterior.lapse.min()) > 0
    assert fit.fits.trials.tolist() == list(PEOPLE.values())
    assert "The same for every participant: lapse." in fit.notes


def test_an_angle_at_the_wrap_has_circular_summaries(fit):
    rows = fit.estimates.query("parameter == 'offset' and participant != 'brief'")
    missed = np.angle(np.exp(1j * (rows.estimate - OFFSET)))
    assert np.all(np.abs(missed) < 0.15)
    assert rows.std_error.max() < 0.06
    assert rows.r_hat.max() < 1.02
    assert np.abs(fit.group.query("parameter == 'offset'").estimate.item()) > 2.9


def test_the_datatree_is_labelled_and_arviz_agrees_with_our_tables(fit, table):
    tree = fit.datatree
    assert tree["posterior"].threshold.dims[2:] == ("participant", "threshold_condition")
    assert tree["posterior"].participant.values.tolist() == list(PEOPLE)
    draw = tree["posterior"].to_dataset().isel(chain=1, draw=7).sel(participant="=quick")
    own = table[table.id == "=quick"]
    aim = own.target.to_numpy() + draw.offset.item()
    drift = draw.drift.item() * np.stack([np.cos(aim), np.sin(aim)], -1)
    process = gj.cdm(drift, draw.threshold.values[own.hurry], ndt=draw.ndt.item())
    direct = gj.with_lapses(process, draw.lapse.item(), own.rt.max()).log_prob(own.response, own.rt)
    np.testing.assert_allclose(tree["log_likelihood"].trials[1, 7, own.index], direct, atol=2e-3)
    with warnings.catch_warnings(action="ignore"):  # of the person with three trials
        assert arviz_stats.loo(tree).elpd == pytest.approx(fit.loo.elpd_loo.sum(), abs=0.2)
    r_hat = arviz_stats.rhat(tree, var_names="group_drift")["group_drift"].item()
    assert r_hat == pytest.approx(fit.group.r_hat[0])


def test_a_contrast_is_the_difference_of_the_draws(fit):
    group = fit.datatree["posterior"].group_threshold
    apart = group.sel(threshold_condition="hurry=1") - group.sel(threshold_condition="hurry=0")
    row = fit.contrast("threshold", by="hurry").iloc[0]
    assert row.contrast == "(hurry=1) - (hurry=0)"
    assert row.estimate == pytest.approx(float(apart.mean()))
    assert row.lower < -0.72 < row.upper
    assert row.probability_positive < 0.1
    with pytest.raises(InputError, match="no formula with conditions"):
        fit.contrast("drift")


def test_predictive_checks_hold_the_data_and_the_prior_s_are_wider(fit, table):
    after = gj.predictive_checks(fit)
    before = gj.predictive_checks(gj.fit(table, **OPTIONS, formulas=FORMULAS, method="prior"))
    median = after.query("statistic == '50% quantile of time' and condition == 'hurry=1'")
    assert median.observed.item() == pytest.approx(table.rt[table.hurry == 1].median(), abs=0.01)
    assert after.outside.sum() <= 1
    assert np.all(before.upper - before.lower > 3 * (after.upper - after.lower))


def test_loo_prefers_the_true_model_and_refuses_other_trials(fit, table):
    pinned = {"threshold.hurry": "Normal(0, 0.001)", "threshold.sd.hurry": "HalfNormal(0.001)"}
    options = OPTIONS | {"formulas": FORMULAS, "method": "nuts", "chains": 2, "draws": 100}
    flat = gj.fit(table, **options, priors=pinned)
    ranking = gj.compare({"flat": flat, "true": fit})
    assert ranking.model.tolist() == ["true", "flat"]
    assert ranking.difference[1] > 5 * ranking.difference_error[1] > 0
    assert any(note.startswith("NOT PRECISE") for note in flat.notes)
    assert not flat.fits.converged.any()
    other = gj.fit(table[:-1], **OPTIONS, formulas=FORMULAS, method="prior")
    with pytest.raises(InputError, match="saw different trials"):
        gj.compare({"all": fit, "fewer": other})
    with pytest.raises(InputError, match="compare by loo"):
        gj.compare({"flat": flat, "true": fit}, by="aic")


def test_the_report_has_the_bayesian_sections(fit, tmp_path):
    page = gj.write_report(fit, tmp_path).read_text("utf-8")
    for heading in ("Contrasts", "Predictive checks", "Chains", "Priors"):
        assert f"<h2>{heading}</h2>" in page
    assert pd.read_csv(tmp_path / "estimates.csv").participant.unique()[1] == "'=quick"
    assert len(pd.read_csv(tmp_path / "group.csv")) == len(fit.group)


def test_faults_are_put_in_words():
    statistics = {"diverging": np.arange(8).reshape(2, 4) > 5}
    columns = {"parameter": ["drift", "ndt"], "participant": [None, "p7"]}
    mixing = pd.DataFrame(columns | {"r_hat": [1.0, 1.3], "ess_bulk": [900, 12]})
    diverged, apart, few = diagnostics.chain_faults(statistics, mixing)
    assert "2 of 8 transitions diverged" in diverged
    assert "ndt (participants p7)" in apart
    assert "as few as 12" in few


@pytest.mark.parametrize(
    ("formula", "varying"),
    [
        ("drift ~ hurry", ["Intercept", "hurry"]),
        ("drift ~ hurry * age", ["Intercept", "hurry"]),
        ("drift ~ hurry + (1 | id)", ["Intercept"]),
        ("drift ~ hurry + (0 + hurry | ID)", ["hurry"]),
        ("drift ~ hurry + (0 | id)", []),
        ("drift ~ 1", []),
        ("ndt ~ hurry", ["Intercept"]),
    ],
)
def test_what_varies_by_participant(table, formula, varying):
    aged = table.assign(age=table.id.str.len())
    fit = gj.fit(aged, **OPTIONS, participant="id", formulas=formula, method="prior", draws=50)
    rows = fit.coefficients.query("parameter == 'drift' and kind == 'sd'")
    assert rows.term.tolist() == varying


def _from_the_prior(table, formula, **options):
    return gj.fit(table, **OPTIONS, participant="id", formulas=formula, method="prior", **options)


def test_contrasts_are_not_confounded_by_a_missing_cell(table):
    uneven = table.assign(group=np.where(table.id == "slow", "patient", "control"))
    uneven = uneven.query("group == 'control' or hurry == 0")
    fit = _from_the_prior(uneven, "drift ~ group + hurry")
    _, group, hurry = np.moveaxis(fit.quantities["drift"].coefficients.values, -1, 0)
    np.testing.assert_allclose(fit.differences("drift", "hurry")[..., 0], hurry)
    np.testing.assert_allclose(fit.differences("drift", "group")[..., 0], group)
    fit = _from_the_prior(uneven, "drift ~ group * hurry")  # nothing informs the interaction
    hurry = fit.quantities["drift"].coefficients.sel(term="hurry")
    np.testing.assert_allclose(fit.differences("drift", "hurry")[..., 0], hurry)
    assert _from_the_prior(table, "drift ~ 1 + (hurry | id)").contrasts.empty


@pytest.mark.parametrize("terms", ["C(hurry) * x", "hurry * x * target", "0 + hurry + id + id:x"])
def test_priors_do_not_depend_on_where_a_covariate_s_zero_lies(table, terms):
    x = np.random.default_rng(0).normal(size=len(table))
    near, far = (_from_the_prior(table.assign(x=x + z), f"ndt ~ {terms}") for z in (0, 1970))
    pd.testing.assert_frame_equal(near.priors, far.priors)
    np.testing.assert_allclose(near.estimates.estimate, far.estimates.estimate, rtol=1e-6)
    assert "Normal(-1.2, 0.75)" in near.priors.prior.tolist()


def test_a_race_s_weight_has_its_prior_in_the_feature_s_own_units():
    values = pd.DataFrame(np.random.default_rng(0).uniform(0, 100, (50, 2)), columns=["a", "b"])
    task = {"model": "race", "alternatives": "L,R", "values": "a,b", "rule": "relative"}
    trials = gj.simulate(values, {"drift": 0.05, "threshold": 1, "ndt": 0.3}, **task)
    task |= {"response": "response", "rt": "rt", "method": "prior"}
    fit = gj.fit(trials, **task, priors={"drift": "Normal(0.05, 0.0001)"})
    assert fit.group.estimate[0] == pytest.approx(0.05, rel=0.01)
    lead = (values.a - values.b).to_numpy()
    chose_left = (fit.predict(100)[0] == 0).mean(1)
    assert chose_left[lead > 30].mean() > 0.8 > 0.2 > chose_left[lead < -30].mean()


def test_a_column_may_share_its_name_with_a_prior(table, tmp_path):
    fit = _from_the_prior(table.assign(correlation=table.hurry), "drift ~ correlation")
    assert gj.load(fit.save(tmp_path)).priors.name.is_unique


def test_maximum_likelihood_takes_the_same_formulas(table):
    people = table[table.id != "brief"]
    grouped, plain = (
        gj.fit(people, **OPTIONS, participant="id", formulas=[text, "offset ~ 1"], starts=1)
        for text in ("threshold ~ 1 + (hurry | id)", "threshold ~ hurry")
    )
    pd.testing.assert_frame_equal(grouped.estimates, plain.estimates)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formulas": "drift ~ (open('x') | id)"}, "but not open"),
        ({"formulas": "drift ~ (1 | open('x'))"}, "brackets of its own"),
        ({"formulas": "drift ~ hurry | id"}, "brackets of its own"),
        ({"formulas": "drift ~ (hurry || id)"}, "with one bar"),
        ({"formulas": "drift ~ (1 | id) + (1 | hurry)"}, "only the participants"),
        ({"formulas": "drift ~ (1 | id) + (hurry | id)"}, "vary twice"),
        ({"formulas": "drift ~ (1 | id)", "where": {"id": "slow"}}, "one participant"),
        ({"priors": {"treshold": "Normal(0, 1)"}}, "Did you mean 'threshold'"),
        ({"participant": "id", "priors": {"ndt.sd": "Normal(0, 1)"}}, "ndt.sd.*HalfNormal"),
        ({"method": "mle", "draws": 100}, "only with --method nuts"),
        ({"acceptance": 1.0}, "under 1"),
        ({"draws": 10**6, "chains": 1000}, "Ask for fewer"),
    ],
)
def test_bad_options_are_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        gj.fit(table, **OPTIONS | {"method": "nuts"} | options)
