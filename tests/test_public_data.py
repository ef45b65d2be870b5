"""Fits to public data: Kvam (2019), and Zhu, Sanborn and Chater (2020)."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import signal

import gsrjax as gj
from gsrjax import cli

KVAM = {
    "response": "response",
    "rt": "RT",
    "target": "targetOrientation",
    "period": "pi",
    "participant": "Participant",
}


def test_one_participants_uncued_trials(public_data):
    result = gj.fit(
        public_data / "kvam2019.csv",
        model="cdm",
        where={"isCued": 0, "Participant": 100},
        formulas=["threshold ~ C(isSpeed)", "drift ~ C(jitter)"],
        fix={"lapse": 0},
        **KVAM,
    )
    estimates = result.estimates.set_index("parameter").estimate
    assert result.fits.log_likelihood[0] == pytest.approx(68.41, abs=0.005)
    np.testing.assert_allclose(estimates[["threshold", "ndt"]], [1.586, 1.003, 0.397], atol=5e-4)


@pytest.mark.slow
@pytest.mark.ci
def test_the_gsr_beats_the_cdm_for_everybody_on_cued_trials(public_data, tmp_path, monkeypatch):
    results, fit = [], gj.fit
    monkeypatch.setattr(
        "gsrjax.cli.fit.fit", lambda *a, **k: results.append(fit(*a, **k)) or results[-1]
    )
    options = [f"--{name}={value}" for name, value in KVAM.items()]
    options += ["--where=isCued=1", "--where=isSpeed=0", "--source=cueOrientation"]
    command = ["fit", str(public_data / "kvam2019.csv"), *options, "--formula=drift~C(jitter)"]
    for model in ("cdm", "gsr"):
        assert cli.main([*command, f"--model={model}", f"--out={tmp_path / model}"]) == 0
    cdm, gsr = (pd.read_csv(tmp_path / model / "fits.csv") for model in ("cdm", "gsr"))
    gains = gsr.log_likelihood - cdm.log_likelihood
    assert (len(gains), (gains > 0).all(), gsr.converged.all()) == (12, True, True)
    assert gains.sum() > 200
    far = (
        np.abs(np.sin(results[1].dataset.sources["cueOrientation"] - results[1].dataset.target))
        > 0.9
    )
    x, density = (
        gj.plots.errors(results[1], toward="cueOrientation", where=far).lines[-1].get_data()
    )
    pyplot.close("all")
    np.testing.assert_allclose(
        x[signal.find_peaks(density, prominence=0.05)[0]], [0, 1.22], atol=0.15
    )


@pytest.mark.slow
@pytest.mark.ci
def test_probability_judgments_fit_with_their_end_points(public_data):
    options = {"response": "estimate", "rt": "RT", "participant": "ID", "progress": False}
    result = gj.fit(
        public_data / "zhu2020.csv", model="gsr", range=(0, 100), resolution=5, **options
    )
    assert (result.fits.trials.sum(), np.isin(result.dataset.response, (0, 100)).sum()) == (
        7080,
        623,
    )
    assert np.isfinite(result.trials.log_likelihood).all()
    assert result.fits.converged.mean() > 0.95
    assert np.isin(result.predictions[0], (0, 100)).mean() > 0.03
