"""`gsrjax simulate`: its tables follow the model, and `gsrjax fit` reads them back."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from gsrjax import cli
from gsrjax.study import writing
from gsrjax.study.simulating import simulate

CDM = {"drift": 2.0, "threshold": 1.5, "ndt": 0.3}
SETTINGS = [f"--set={name}={value}" for name, value in CDM.items()]


def test_a_fit_recovers_values_by_participant_and_condition(tmp_path):
    design = "id;=speed;skill\n007;-fast;1,5\n007;slow;1,5\n=1+1;-fast;3\n=1+1;slow;3\n"
    (tmp_path / "design.csv").write_text(design)
    model = "--model cdm --period 180 --target tilt --participant id --response answer --rt ms"
    shared = [*model.split(), "--rt-unit=ms", "--formula=threshold ~ `=speed`"]
    values = "drift=skill threshold=0.2,0.5 ndt=0.3 lapse=0.1"
    arguments = [f"{tmp_path}/design.csv", *shared, *(f"--set={v}" for v in values.split())]
    out = tmp_path / "new" / "t.csv"
    assert cli.main(["simulate", *arguments, "--draw=tilt", "--repeats=1500", f"--out={out}"]) == 0
    written = pd.read_csv(out, dtype={"id": str})
    assert written.columns.tolist() == ["id", "'=speed", "skill", "tilt", "answer", "ms"]
    assert written.id.value_counts().to_dict() == {"007": 3000, "'=1+1": 3000}
    assert written.answer.between(0, 180).all()
    assert cli.main(["fit", str(out), *shared, "--starts=1", f"--out={tmp_path}"]) == 0
    found = pd.read_csv(tmp_path / "estimates.csv").query("flag != 'fixed'")
    truth = [[drift, np.exp(0.2), np.exp(0.7), 0.3, 0.1] for drift in (1.5, 3)]
    np.testing.assert_array_less(np.abs(found.estimate - np.ravel(truth)), 3 * found.std_error)


def test_draws_match_the_closed_form_and_follow_the_seed():
    trials = simulate(20_000, CDM, model="cdm", seed=5)
    ratio = special.i1(3) / special.i0(3)
    assert np.cos(trials.response).mean() == pytest.approx(ratio, abs=0.006)
    assert trials.rt.mean() == pytest.approx(0.3 + 0.75 * ratio, abs=0.008)
    pd.testing.assert_frame_equal(trials, simulate(20_000, CDM, model="cdm", seed=5))
    assert not np.isin(simulate(20_000, CDM, model="cdm").rt[:5], trials.rt).any()


def test_trials_past_a_deadline_are_left_empty_and_counted():
    trials = simulate(pd.DataFrame({"RT": np.ones(20_000)}), CDM, model="cdm", deadline=1.0)
    late = int(trials.rt.isna().sum())
    assert trials.columns.tolist() == ["response", "rt"]
    assert trials.response.isna().equals(trials.rt.isna())
    assert 0 < late < len(trials) / 2
    assert trials.rt.max() < 1
    assert trials.attrs["notes"] == [
        "Replaced the design's RT.",
        f"With no response in time, and so left empty: {late:,} of the trials.",
    ]


def test_a_race_answers_by_name_or_with_a_column_for_each_alternative():
    options = {"model": "race", "rule": "relative", "alternatives": "no,yes", "target": "truth"}
    named = simulate(20_000, CDM | {"threshold": 0.5}, **options)
    accuracy = special.expit(2.0)  # of a difference with drift 2 and variance 2, between -1 and 1
    assert (named.response == named.truth).mean() == pytest.approx(accuracy, abs=0.007)
    marks = simulate(20_000, CDM | {"threshold": 0.5}, response="a,b", **options)
    assert (marks.b == (named.response == "yes")).all()
    assert (marks.a + marks.b == 1).all()


@pytest.mark.parametrize(
    ("design", "changes", "options", "message"),
    [
        (10, {}, {"model": "gsr"}, "Give a value for width"),
        (10, {"treshold": 1}, {}, "Did you mean 'threshold'"),
        (10, {"threshold": -1}, {}, "threshold must be positive"),
        (10, {"lapse": "often"}, {}, "a number, or a column"),
        (10, {"drift": "1,5"}, {}, "takes one number"),
        (10, {"ndt": 300}, {}, "looks like milliseconds. Parameters are in seconds"),
        (10, {}, {"perod": 360}, "There is no option 'perod'. Did you mean 'period'"),
        (10, {"swap": 0.1}, {}, "Give --swap"),
        (10, {}, {"fix": {"ndt": 0.2}}, "set or fixed"),
        (10, {}, {"participant": "id"}, "no column 'id'"),
        (10, {}, {"target": "response"}, "part of the design"),
        (10, {}, {"response": "RT"}, "a column of their own"),
        (0, {}, {}, "from 1 to 20000000"),
        ({"a": [1, 2]}, {}, {"repeats": 20_000_000}, "40,000,000 rows"),
        ({"a": [1, None]}, {}, {"target": "a"}, "In 1 of the design's rows, a is missing"),
        ({"a": [1, 2]}, {}, {"target": "hue", "draw": "heu"}, "Did you mean 'hue'"),
        ({"a": [1, 2]}, {}, {"formulas": "drift ~ C(a)"}, r"each of: Intercept, C\(a\)\[2\]"),
    ],
)
def test_mistakes_are_refused_with_their_remedy(design, changes, options, message):
    design = pd.DataFrame(design) if isinstance(design, dict) else design
    with pytest.raises(ValueError, match=message):
        simulate(design, CDM | changes, **{"model": "cdm"} | options)


def test_an_earlier_table_survives_failure_and_is_never_its_own_design(tmp_path, monkeypatch):
    out = tmp_path / "t.csv"
    out.write_text("a\n1\n")
    command = ["simulate", "--model=cdm", *SETTINGS, f"--out={out}"]
    assert cli.main([*command, str(out)]) == 2
    assert cli.main([*command, "--trials=10", "--set=sigma=-1"]) == 2

    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(writing.Path, "write_bytes", interrupted)
    assert cli.main([*command, "--trials=10"]) == 130
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a\n1\n"]
