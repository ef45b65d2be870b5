"""The mechanisms in table-level fits. Public data: Kvam (2019); Zhou, Osth and Smith (2023)."""

import jax
import numpy as np
import pandas as pd
import pytest
from test_table_fits import assert_recovered, fit

import gsrjax as gj
from gsrjax import cli

KEY, CIRCLE = jax.random.key(0), gj.spaces.Circle()
slow = pytest.mark.slow


def test_offset_and_drift_variability_on_kvams_participant(public_data):
    result = gj.fit(
        public_data / "kvam2019.csv",
        model="cdm",
        response="response",
        rt="RT",
        target="targetOrientation",
        period="pi",
        where={"isCued": 0, "Participant": 100},
        formulas=["threshold ~ C(isSpeed)", "drift ~ C(jitter)", "offset ~ 1", "drift_sd ~ 1"],
        fix={"lapse": 0},
    )
    assert result.fits.log_likelihood[0] == pytest.approx(92.995, abs=1e-3)
    assert result.estimates.set_index("parameter").estimate["drift_sd"] == pytest.approx(
        1.193, abs=1e-3
    )


@pytest.mark.slow
@pytest.mark.ci
def test_swaps_and_guesses_on_zhous_design(public_data):
    others = [f"intrusion_{i}" for i in range(1, 10)]
    table = pd.read_csv(public_data / "zhou2023.csv").query(
        "recog_rating > 3 and 300 <= source_RT <= 7000"
    )
    options = {
        "model": "cdm",
        "target": "target_angle",
        "swaps": others,
        "guess": True,
        "starts": 1,
    }
    real = fit(
        table,
        response="response_angle",
        rt="source_RT",
        rt_unit="ms",
        participant="participant",
        **options,
    )
    assert real.fits.converged.all()
    assert 0 < real.estimates.query("parameter == 'swap'").estimate.median() < 0.5

    def toward(stimulus):
        return gj.cdm(3 * CIRCLE.embed(stimulus), 2.0, ndt=0.4)

    swaps = gj.with_swaps(toward, table.target_angle.to_numpy(), table[others].to_numpy(), 0.2)
    drawn = gj.with_guesses(swaps, 0.25).sample(KEY)
    simulated = fit(table.assign(response=drawn.response, rt=drawn.rt), **options)
    assert_recovered(
        simulated, {"swap": 0.2, "guess": 0.25, "drift": 3, "threshold": 2, "ndt": 0.4}
    )


@slow
@pytest.mark.ci
def test_a_swap_rate_without_non_targets_is_flagged_and_covariates_weight_the_rest():
    random = np.random.default_rng(0)
    size, lags = np.resize([1, 3], 6000), random.integers(1, 5, (6000, 2))
    others = np.where(size[:, None] == 3, random.uniform(-3, 3, (6000, 2)), np.nan)
    drawn = gj.with_swaps(
        lambda s: gj.cdm(3 * CIRCLE.embed(s), 2.0, ndt=0.4), 0.0, others, 0.3, np.exp(-0.7 * lags)
    ).sample(KEY)
    table = pd.DataFrame({"response": drawn.response, "rt": drawn.rt, "size": size})
    table[["a", "b", "lag_a", "lag_b"]] = np.c_[others, lags]
    result = fit(
        table,
        model="cdm",
        swaps=["a", "b"],
        swap_covariates=["lag_a", "lag_b"],
        formulas="swap ~ C(size)",
    )
    rates = result.estimates.query("parameter == 'swap'")
    assert rates.flag.tolist() == ["uninformed", ""]
    assert rates.estimate.iloc[1] == pytest.approx(0.3, abs=0.03)
    assert_recovered(result, {"swap_slope": -0.7})


@pytest.mark.parametrize("censor", [True, pytest.param(False, marks=[slow, pytest.mark.ci])])
def test_parameters_are_recovered_without_the_slowest_trials(censor, tmp_path):
    model = gj.cdm([2.0, 0.0], 1.8, ndt=0.3)
    deadline = float(np.quantile(model.sample(KEY, 10_000).rt, 0.85).round(2))
    drawn = gj.censored(gj.with_lapses(model, 0.05, deadline), deadline).sample(KEY, 4000)
    table = pd.DataFrame(
        {"response": drawn.response, "rt": np.where(drawn.finished, drawn.rt, np.nan)}
    )
    table.to_csv(tmp_path / "t.csv")
    assert table.rt.isna().mean() == pytest.approx(0.15, abs=0.02)
    window = ["--deadline", str(deadline)] if censor else ["--truncate", "0", str(deadline)]
    options = ["--model=cdm", "--response=response", "--rt=rt", "--starts=1", f"--out={tmp_path}"]
    assert cli.main(["fit", str(tmp_path / "t.csv"), *options, *window]) == 0
    found = pd.read_csv(tmp_path / "estimates.csv", index_col="parameter")[:4]
    np.testing.assert_array_less(np.abs(found.estimate - [2, 1.8, 0.3, 0.05]), 3 * found.std_error)
    assert pd.read_csv(tmp_path / "fits.csv").trials[0] == (4000 if censor else table.rt.count())


@slow
@pytest.mark.parametrize(
    ("mechanism", "options", "truth"),
    [
        (
            lambda cue: {"collapse": gj.collapse.Exponential(0.6)},
            {"collapse": "exponential"},
            {"collapse_rate": 0.6},
        ),
        (lambda cue: {"start": 0.7 * CIRCLE.embed(cue)}, {"start": "cue"}, {"start": 0.7}),
        (
            lambda cue: {"radial_sd": 1.2, "tangential_sd": 0.5},
            {"formulas": ["radial_sd ~ 1", "tangential_sd ~ 1"]},
            {"radial_sd": 1.2, "tangential_sd": 0.5},
        ),
        (
            lambda cue: {"threshold_range": 1.5},
            {"formulas": "threshold_range ~ 1"},
            {"threshold_range": 1.5},
        ),
    ],
    ids=["collapse", "start", "radial", "threshold"],
)
def test_each_mechanism_is_recovered(mechanism, options, truth):
    cue = np.random.default_rng(0).uniform(-3, 3, 5000)
    drawn = gj.cdm(np.tile([2.5, 0.0], (5000, 1)), 2.0, ndt=0.3, **mechanism(cue)).sample(KEY)
    table = pd.DataFrame({"response": drawn.response, "rt": drawn.rt, "cue": cue})
    assert_recovered(
        fit(table, model="cdm", starts=1, **options), truth | {"drift": 2.5, "threshold": 2}
    )


@slow
def test_projected_model_is_recovered():
    space, target = gj.spaces.projected(0, 100), np.random.default_rng(0).uniform(10, 90, 2000)
    drawn = gj.gsr(space, 2.5 * space.embed(target), 2.0, ndt=0.3).sample(KEY)
    table = pd.DataFrame({"response": drawn.response, "rt": drawn.rt, "target": target})
    result = fit(table, model="projected", range=(0, 100), target="target")
    assert_recovered(result, {"drift": 2.5, "threshold": 2, "ndt": 0.3})


def test_a_few_time_outs_count_as_lapses_and_not_as_slow_decisions():
    drawn = gj.cdm([2.5, 0.0], 2.0, ndt=0.3).sample(KEY, 200)
    table = pd.DataFrame({"response": drawn.response, "rt": drawn.rt})
    table.loc[:3] = np.nan
    assert_recovered(fit(table, model="cdm", deadline=8), {"drift": 2.5, "threshold": 2})
    with pytest.raises(ValueError, match="in the unit of 'rt'"):
        fit(table, model="cdm", deadline=8000)
