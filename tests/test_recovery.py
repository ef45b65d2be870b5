"""Recovery studies."""

import numpy as np
import pandas as pd
import pytest

import gsrjax as gj
from gsrjax.study import recovery
from gsrjax.study.errors import InputError

TRUTH = {"drift": (1, 4), "threshold": (1, 2.5), "ndt": 0.3}
DESIGN = pd.DataFrame({"hurry": ["no", "yes"]})
OPTIONS = {"model": "cdm", "formulas": "threshold ~ hurry", "fix": {"lapse": 0}, "repeats": 120}
OPTIONS |= {"progress": False, "starts": 1}


def test_a_design_s_parameters_are_recovered_and_an_interrupted_study_resumes(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(recovery, "_BATCH", 20)
    study = gj.recover(DESIGN, TRUTH, people=40, **OPTIONS)
    summary = study.summary().set_index("parameter")
    assert summary.correlation[["drift", "threshold"]].min() > 0.95
    assert summary.coverage.between(0.85, 1).all()
    assert abs(summary.bias.ndt) < 0.01
    assert study.estimates.query("parameter == 'threshold'").true.nunique() == 80
    assert gj.plots.recovery(study, "drift").get_xlabel() == "true drift"

    batch, calls = recovery._Study.batch, []

    def interrupted_once(self, people):
        calls.append(people[0])
        if calls == [0, 20]:
            raise KeyboardInterrupt
        return batch(self, people)

    monkeypatch.setattr(recovery._Study, "batch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        gj.recover(DESIGN, TRUTH, people=40, checkpoint=tmp_path, **OPTIONS)
    resumed = gj.recover(DESIGN, TRUTH, people=40, checkpoint=tmp_path, **OPTIONS)
    assert calls == [0, 20, 20]
    pd.testing.assert_frame_equal(resumed.estimates, study.estimates)
    with pytest.raises(InputError, match="holds another study"):
        gj.recover(DESIGN, TRUTH | {"ndt": 0.2}, people=40, checkpoint=tmp_path, **OPTIONS)


def test_covariates_within_and_between_people_are_recovered():
    x = np.random.default_rng(0).normal(size=360)
    design = pd.DataFrame({"id": np.arange(360) // 24, "x": x}).eval("age = 20 + 4 * id")
    truth = {"drift": [(2, 3), 0.5], "threshold": [-0.5, 0.02], "ndt": 0.3}
    options = OPTIONS | {"formulas": ["drift ~ x", "threshold ~ age"], "repeats": 10}
    study = gj.recover(design, truth, people=17, participant="id", **options)
    summary = study.summary().set_index("parameter")
    assert summary.coverage[["drift", "threshold"]].min() > 0.8
    assert summary.correlation.threshold > 0.95
    assert set(study.estimates.query("parameter == 'threshold'").condition) == {"own age"}


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({"drift": 2}, "for ndt, threshold"),
        (TRUTH | {"drift": "fast"}, "a number, or a range"),
        (TRUTH | {"threshold": [0.3]}, "these coefficients"),
        (TRUTH | {"threshold": (-2, -1)}, "cannot take"),
        (TRUTH | {"drfit": 1}, "Did you mean 'drift'"),
    ],
)
def test_a_bad_truth_is_refused(truth, message):
    with pytest.raises(InputError, match=message):
        gj.recover(DESIGN, truth, **OPTIONS)


def test_a_checkpoint_tells_one_space_from_another():
    def mark(**keywords):
        options = recovery.simulating.options_with_columns({"model": "gsr", **keywords})
        return recovery._Study(5, TRUTH | {"width": 1}, options, 1, ()).mark(1, 1)

    rings = [mark(space=gj.spaces.ring(width, 4)) for width in (0.5, 0.8, 0.5)]
    assert rings[0] == rings[2] != rings[1]
    kernels = [lambda distance: 1 / (1 + distance**2) for _ in range(2)]
    assert mark(kernel=kernels[0]) == mark(kernel=kernels[1]) != mark()
