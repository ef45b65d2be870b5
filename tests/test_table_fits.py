"""Table-level fits of simulated data: recovery on every space, conditions and flags."""

import jax
import numpy as np
import pandas as pd
import pytest

import gsrjax as gj
from gsrjax import demo, spaces
from gsrjax.report.files import write_report

KEY = jax.random.key(0)


def fit(table, **options):
    return gj.fit(table, **({"response": "response", "rt": "rt", "progress": False} | options))


def assert_recovered(result, truth):
    found = result.estimates.set_index("parameter").loc[list(truth)]
    assert result.fits.converged.all()
    assert (found.flag == "").all()
    np.testing.assert_array_less(
        np.abs(found.estimate - list(truth.values())), 3.3 * found.std_error
    )
    np.testing.assert_array_less(found.std_error, 0.25 * np.abs(found.estimate))


TWO_COLOURS = {"target": "main_hue", "sources": ["second_hue"], "period": 360, "starts": 1}


@pytest.mark.slow
@pytest.mark.ci
def test_two_sources_and_their_width_are_recovered_with_calibrated_errors():
    trials = demo.two_colour_task(40_000, seed=1).assign(person=np.arange(40_000) // 1000)
    result = fit(trials, model="gsr", participant="person", **TWO_COLOURS)
    assert result.fits.converged.all()
    for name, truth in demo.TRUTH.items():
        rows = result.estimates[result.estimates.parameter == name]
        scores = (rows.estimate - truth) / rows.std_error
        assert abs(scores.mean()) < 0.5
        assert 0.7 < scores.std() < 1.3


def test_dimensions_are_compared_in_one_call():
    trials, options = demo.two_colour_task(500), TWO_COLOURS
    ranking, fits = gj.compare_dimensions(
        trials, (2, 4), response="response", rt="rt", progress=False, **options
    )
    assert ranking.model.tolist() == ["GSR, 4 dimensions", "GSR, 2 dimensions"]
    assert fits[2].estimates.set_index("parameter").flag["width"] == "fixed"
    assert fits[4].trials.log_likelihood.sum() == pytest.approx(fits[4].fits.log_likelihood[0])
    cdm = fit(trials, model="cdm", **options)
    assert cdm.fits.aic[0] == pytest.approx(fits[2].fits.aic[0], abs=1e-4)
    with pytest.raises(ValueError, match="different trials"):
        gj.compare([fits[4], fit(trials[1:], model="cdm", **options)])


WARP = spaces.cyclical_power(0.65, (0, 50, 100))
SCALE = {"range": (0, 100), "references": [50]}
LETTERS = spaces.from_vectors(np.random.default_rng(0).normal(size=(6, 4)), list("abcdef"))
PLACES = np.linspace(0, 9, 10) ** 1.3
SPECTRUM = spaces.from_matrix(
    np.exp(-(np.subtract.outer(range(10), range(10)) ** 2) / 5), "similarity", positions=PLACES
)
slow = pytest.mark.slow
STUDIES = [
    pytest.param(
        lambda: spaces.interval(0, 100, 22.0, warp=WARP),
        SCALE,
        {"width": 22, "exponent": 0.65},
        id="warped scale",
        marks=[slow, pytest.mark.ci],
    ),
    pytest.param(lambda: LETTERS, {"space": LETTERS}, {}, id="finite set"),
    pytest.param(lambda: SPECTRUM, {"space": SPECTRUM}, {}, id="measured", marks=slow),
    pytest.param(
        lambda: spaces.interval(0, 100, 22.0),
        {"range": (0, 100)},
        {"width": 22},
        id="scale",
        marks=slow,
    ),
    pytest.param(
        lambda: spaces.interval(0, 100, 22.0),
        SCALE | {"warp": "stimulus"},
        {"width": 22, "exponent": 0.65},
        id="warped stimulus",
        marks=slow,
    ),
    pytest.param(
        lambda: spaces.ring(0.7, 5), {"dim": 5}, {"width": 0.7}, id="odd ring", marks=slow
    ),
    pytest.param(
        lambda: spaces.ring(0.7, 10), {"dim": 10}, {"width": 0.7}, id="ring of 10", marks=slow
    ),
    pytest.param(
        lambda: spaces.ring(0.5, 5, scaling="stress"),
        {"dim": 5, "scaling": "stress", "fix": {"width": 0.5}},
        {},
        id="stress",
        marks=slow,
    ),
    pytest.param(
        lambda: spaces.plane((0, 0), (4, 3), 1.2, 6),
        {"range": [(0, 4), (0, 3)], "dim": 6},
        {"width": 1.2},
        id="plane",
        marks=slow,
    ),
    pytest.param(
        lambda: spaces.product(spaces.ring(1.3, 8), spaces.interval(0, 1, 0.35, 8)),
        {"period": "2pi", "range": (0, 1)},
        {"width_response": 1.3, "width_response_y": 0.35},
        id="cylinder",
        marks=slow,
    ),
    pytest.param(
        lambda: spaces.product(spaces.ring(1.3, 8), spaces.ring(1.6, 8)),
        {"period": ["2pi", "2pi"]},
        {"width_response": 1.3, "width_response_y": 1.6},
        id="torus",
        marks=slow,
    ),
]


@pytest.mark.parametrize(("make", "options", "shape"), STUDIES)
def test_parameters_are_recovered_and_reported_on_each_space(make, options, shape, tmp_path):
    space = make()
    stimuli = space.uniform(jax.random.key(1), (1500, 2))
    sensed = WARP(stimuli) if options.get("warp") else stimuli
    trials = gj.gsr(space, space.embed_sources(sensed, [2.5, 1.5]), 2.0, ndt=0.3).sample(KEY)
    table, names = pd.DataFrame({"rt": trials.rt}), {}
    for name, values in (
        ("response", trials.response),
        ("target", stimuli[:, 0]),
        ("lure", stimuli[:, 1]),
    ):
        names[name] = [name, f"{name}_y"][: values.ndim]
        values = np.array(space.labels)[values] if space is LETTERS else values
        table[names[name]] = np.reshape(values, (1500, -1))
    lure = names.pop("lure")
    result = fit(table, model="gsr", sources=[lure], starts=1, **names, **options)
    assert_recovered(
        result, {"drift": 2.5, "strength_lure": 1.5, "threshold": 2.0, "ndt": 0.3} | shape
    )
    assert np.median(result.predictions[1]) == pytest.approx(table.rt.median(), abs=0.02)
    assert "<img" in write_report(result, tmp_path).read_text()


def circular(count, threshold=1.5, seed=0):
    drawn = gj.cdm([2.0, 0.0], np.broadcast_to(threshold, count), ndt=0.3).sample(
        jax.random.key(seed)
    )
    return pd.DataFrame({"response": drawn.response, "rt": drawn.rt}, dtype=float)


def test_conditions_are_matched_and_reported_by_name():
    truth = {"X": 1.0, "stim10": 2.2, "A": 1.4, "stim2": 1.8}
    levels = np.resize(list(truth), 2400)
    table = circular(2400, [truth[level] for level in levels])
    table = table.assign(
        level=levels,
        person=np.where(np.arange(2400) < 1200, "p1", "p2"),
        load=np.arange(2400) * 1e4,
    )
    table = table[
        (table.person == "p1") | (table.level != "A")
    ]  # p2 never meets the reference level
    result = fit(
        table, model="cdm", participant="person", formulas=["threshold ~ level", "ndt ~ load"]
    )
    rows = result.estimates.query("parameter == 'threshold'")
    expected = ["A", "X", "stim2", "stim10", "X", "stim2", "stim10"]
    assert rows.condition.tolist() == [f"level={level}" for level in expected]
    np.testing.assert_array_less(
        np.abs(rows.estimate - [truth[k] for k in expected]), 3.3 * rows.std_error
    )
    assert (
        result.coefficients.query("participant == 'p2' and parameter == 'threshold'").flag
        == "uninformed"
    ).all()
    assert [f.free_parameters for f in result.participants.values()] == [8, 7]
    assert result.conditions("ndt")[0].endswith("(mean)")


def test_one_very_fast_trial_barely_moves_the_default_fit():
    table = circular(200)
    spoiled = fit(pd.concat([table, pd.DataFrame({"response": [2.0], "rt": [0.06]})]), model="cdm")
    clean = fit(table, model="cdm").estimates[:3]
    np.testing.assert_array_less(
        np.abs(spoiled.estimates.estimate[:3] - clean.estimate), 0.5 * clean.std_error
    )
    assert "Trials that look like lapses: 1 of 201." in spoiled.notes
    assert spoiled.trials.lapse_probability.iloc[-1] == pytest.approx(1)


def test_likelihoods_and_predictions_are_in_the_tables_own_units():
    table = circular(200)
    target = np.random.default_rng(0).integers(0, 180, 200)
    degrees = pd.DataFrame(
        {
            "response": (target + table.response * 90 / np.pi) % 180,
            "rt": table.rt * 1000,
            "target": target,
        }
    )
    radians, result = (
        fit(table, model="cdm"),
        fit(degrees, model="cdm", period=180, target="target", rt_unit="ms"),
    )
    assert result.fits.log_likelihood[0] == pytest.approx(
        radians.fits.log_likelihood[0] + 200 * np.log(np.pi / 90)
    )
    response, rt = result.predict(50, seed=3)
    assert response.shape == rt.shape == (200, 50)
    assert 0 <= response.min() < response.max() < 180
    assert np.median(np.abs((response - target[:, None] + 90) % 180 - 90)) < 15
    np.testing.assert_array_equal(rt, result.predict(50, seed=3)[1])


def test_uneven_data_fits_and_an_absent_source_is_flagged():
    table = circular(303).assign(person=["few"] * 3 + ["many"] * 300, lure=np.nan, notes=None)
    table.loc[5, "rt"] = np.nan
    result = fit(table, model="cdm", participant="person", sources="lure")
    assert result.fits.trials.tolist() == [3, 299]
    assert result.left_out == {"rt is missing": 1}
    many = result.estimates.query("participant == 'many'").set_index("parameter")
    assert many.flag["strength_lure"] == "uninformed"
    plain = fit(table[3:], model="cdm").estimates.set_index("parameter")
    assert many.estimate["drift"] == pytest.approx(plain.estimate["drift"], abs=1e-4)


@pytest.mark.slow
@pytest.mark.ci
def test_a_coarse_scale_is_recognised_and_its_width_recovered():
    scale = spaces.interval(-3, 3, 1.5, 4, resolution=1)
    model = gj.rounded(gj.gsr(scale, 3 * scale.embed(2.0), 1.5, ndt=0.3))
    masses = np.exp(model.response_log_prob(np.arange(-3, 4))) * [0.5, 1, 1, 1, 1, 1, 0.5]
    drawn = model.sample(KEY, 2000)
    np.testing.assert_allclose(
        masses, np.bincount(np.array(drawn.response + 3, int)) / 2000, atol=0.025
    )
    assert masses.sum() == pytest.approx(1, abs=2e-3)
    table = pd.DataFrame({"response": drawn.response, "rt": drawn.rt})
    result = fit(table, model="gsr", range=(-3, 3), formulas="target ~ 1", starts=1)
    assert "Responses are taken as rounded to steps of 1." in result.notes
    assert_recovered(result, {"width": 1.5, "target": 2.0, "drift": 3.0})
