"""Saving and loading. The files in `saved/` are of simulated trials, in version 1 of the format."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats

import gsrjax as gj
from gsrjax.cli import main
from gsrjax.study import plain, saving
from gsrjax.study.errors import InputError

SAVED = Path(__file__).parent / "saved"
OPTIONS = {"model": "cdm", "response": "response", "rt": "rt", "target": "hue", "period": 360}


@pytest.fixture(scope="module")
def fits():
    design = pd.DataFrame({"id": np.repeat(["007", "=b", "é"], 2), "load": ["x", "y"] * 3})
    values = {"drift": 2.0, "threshold": 1.5, "ndt": 0.3}
    table = gj.simulate(design, values, repeats=40, draw="hue", **OPTIONS)
    table.index = [f"t{index}" for index in table.index]
    options = OPTIONS | {"participant": "id", "formulas": "drift ~ load", "progress": False}
    return {
        "mle": gj.fit(table, **options),
        "vi": gj.fit(table, **options, method="vi", draws=200, priors={"ndt": "Normal(-1, 0.4)"}),
    }


@pytest.mark.slow
@pytest.mark.ci
def test_a_new_process_gives_the_same_summary_and_predictions(fits, tmp_path):
    script = (
        "import sys, numpy as np, gsrjax as gj\n"
        "for path in sys.argv[1:]:\n"
        "    fit = gj.load(path)\n"
        "    np.savez(path, *fit.predict(3, seed=5), repr(fit), fit.estimates.to_csv())"
    )
    paths = [str(fit.save(tmp_path / name)) for name, fit in fits.items()]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
    for path, fit in zip(paths, fits.values(), strict=True):
        with np.load(f"{path}.npz") as found:
            response, rt, printed, estimates = found.values()
        assert (printed, estimates) == (repr(fit), fit.estimates.to_csv())
        np.testing.assert_allclose([response, rt], fit.predict(3, seed=5), atol=1e-9)


def r_hats_within_rounding(fit, name, monkeypatch):
    """A table's R-hats, with the draws' last bits changed in many ways.

    R-hat ranks distances from the median. The two middle draws are equally far from it, so their
    last bits order them, and those differ between processors and releases of JAX.
    """
    rhat, random = array_stats.rhat, np.random.default_rng(0)

    def nudged(draws, *axes):
        return rhat(draws + np.spacing(draws) * random.integers(-2, 3, draws.shape), *axes)

    with monkeypatch.context() as patch:
        patch.setattr(array_stats, "rhat", nudged)
        return np.array([getattr(type(fit), name).func(fit).r_hat for _ in range(30)])


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.gsrjax")), ids=lambda path: path.stem)
def test_files_of_every_version_open_whole(path, monkeypatch):
    fit = gj.load(path)
    for name, text in json.loads(path.with_suffix(".json").read_text("utf-8")).items():
        expected = pd.read_csv(io.StringIO(text))
        found = pd.read_csv(io.StringIO(getattr(fit, name).to_csv(index=False)))
        if "r_hat" in found:
            options = np.vstack([found.r_hat, r_hats_within_rounding(fit, name, monkeypatch)])
            nearest = np.abs(options - expected.r_hat.to_numpy()).argmin(0)
            found["r_hat"] = options[nearest, found.index]
        pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
    stored = fit.trials
    del vars(fit)["trials"]  # so that the model, as assembled today, scores them
    np.testing.assert_allclose(fit.trials.log_likelihood, stored.log_likelihood, atol=0.02)


def test_there_is_a_file_for_each_version():
    assert {path.stem.split("-")[0] for path in SAVED.glob("*.gsrjax")} == {
        f"v{version + 1}" for version in range(saving.VERSION)
    }


def _rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_loading_runs_nothing_that_the_file_names(fits, tmp_path):
    path, witness = fits["mle"].save(tmp_path / "fit"), tmp_path / "ran"

    class Trap:
        def __reduce__(self):
            return Path.touch, (witness,)

    pickled = io.BytesIO()
    np.save(pickled, np.array([Trap()]), allow_pickle=True)
    call = json.dumps(f"drift ~ open('{witness}', 'w')").encode()
    changes = {
        "damaged": lambda name, data: pickled.getvalue() if name == "0.npy" else data,
        "but not open": lambda name, data: data.replace(b'"drift ~ load"', call),
        "KeyError: 'Popen'": lambda name, data: data.replace(
            b'["space", null]', b'["space", {"part": ["Popen", {"dict": []}]}]'
        ),
        "Upgrade gsrjax": lambda name, data: data.replace(b'"version": 1', b'"version": 99'),
    }
    for message, change in changes.items():
        with pytest.raises(InputError, match=message):
            gj.load(_rewritten(path, tmp_path / "changed", change))
    assert not witness.exists()
    (tmp_path / "cut").write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="not a saved fit, or is damaged"):
        gj.load(tmp_path / "cut")


def test_a_failed_save_leaves_the_earlier_file(fits, tmp_path, monkeypatch):
    before = fits["mle"].save(tmp_path).read_bytes()

    write = Path.write_bytes

    def fail_midway(path, data):
        if tmp_path not in path.parents:  # such as JAX's cache
            return write(path, data)
        with open(path, "wb") as file:
            file.write(data[:10])
        raise OSError("disk full")

    monkeypatch.setattr(Path, "write_bytes", fail_midway)
    with pytest.raises(OSError, match="disk full"):
        fits["vi"].save(tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_spaces_survive_as_plain_data():
    places = np.linspace(0, 1, 7)
    similarity = np.exp(-((places - places[:, None]) ** 2) / 0.2)
    scale = gj.spaces.interval(0, 1, 0.4, 3, warp=gj.spaces.cyclical_power(0.7, (0, 0.5, 1)))
    for space, response in [
        (scale, 0.3),
        (gj.spaces.product(gj.spaces.ring(1.0, 4), scale, 5), [1.0, 0.3]),
        (gj.spaces.from_matrix(similarity, "similarity", 3), 2),
        (gj.spaces.from_matrix(similarity, "similarity", 3, positions=places), 0.3),
    ]:
        arrays = []
        text = json.dumps(plain.encode(space, arrays))
        again = plain.decode(json.loads(text), {str(i): a for i, a in enumerate(arrays)})
        np.testing.assert_array_equal(again.embed(response), space.embed(response))


def test_a_user_s_own_kernel_is_asked_for_again(tmp_path):
    def kernel(distance):
        return 1 / (1 + distance**2)

    table = pd.DataFrame({"response": [0.1, -0.3, 0.2], "rt": [0.6, 0.7, 0.9]})
    fit = gj.fit(table, model="gsr", response="response", rt="rt", kernel=kernel, method="prior")
    with pytest.raises(InputError, match=r"gsrjax.load\(path, kernel=...\)"):
        gj.load(fit.save(tmp_path))
    assert gj.load(tmp_path, kernel=kernel).options.kernel is kernel


def test_a_report_leaves_no_table_of_an_earlier_one(fits, tmp_path):
    ranking = gj.compare({"a": fits["vi"], "b": fits["vi"]})
    gj.write_report(fits["vi"], tmp_path, comparison=ranking)
    gj.write_report(fits["mle"], tmp_path)
    kept = {"estimates.csv", "coefficients.csv", "fits.csv", "report.html", "fit.gsrjax"}
    assert {path.name for path in tmp_path.iterdir()} == kept
    (tmp_path / "comparison.csv").write_text("my,own\n")
    gj.write_report(fits["mle"], tmp_path)
    assert (tmp_path / "comparison.csv").read_text() == "my,own\n"


def test_the_command_line_compares_saved_fits(fits, tmp_path, capsys):
    first, second, bayesian = (str(tmp_path / name) for name in "abc")
    for path, kind in ((first, "mle"), (second, "mle"), (bayesian, "vi")):
        fits[kind].save(path)
    assert main(["compare", first, second, "--by", "bic"]) == 0
    assert f"{fits['mle'].fits.bic.sum():.1f}" in capsys.readouterr().out
    assert main(["compare", first, bayesian]) == 2
    assert "does not compare" in capsys.readouterr().err
