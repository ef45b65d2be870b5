"""The command line, the report and the plots."""

import base64
import re
import shlex
from functools import partial

import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import gsrjax as gj
from gsrjax import _version, cli
from gsrjax.report import page
from gsrjax.study.writing import csv_text

LABELS = ["<script>alert(1)</script>", "=1+1", "$\\frac 色$"]


@pytest.fixture
def command(tmp_path):
    drawn = gj.cdm([2.0, 0.0], 1.5, ndt=0.3).sample(jax.random.key(0), 600)
    columns = {
        "error": drawn.response,
        "rt": drawn.rt,
        "who": np.repeat(LABELS, 200),
        "kind": LABELS * 200,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    options = "--model cdm --response error --rt rt --participant who --formula drift~kind"
    return ["fit", str(tmp_path / "t.csv"), *options.split(), "--out", str(tmp_path / "out")]


def test_fit_writes_its_files_and_labels_stay_text(command, tmp_path):
    assert cli.main(command) == 0
    fits = pd.read_csv(tmp_path / "out" / "fits.csv")
    assert fits.columns.tolist() == [
        "participant",
        "trials",
        "log_likelihood",
        "aic",
        "bic",
        "converged",
    ]
    assert fits.participant.tolist() == [LABELS[0], "'=1+1", LABELS[2]]
    np.testing.assert_allclose(fits.bic, 6 * np.log(200) - 2 * fits.log_likelihood)
    html = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "<script" not in html
    assert "kind=&lt;script&gt;" in html
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)"', html))
    images = "".join(
        base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]*)"', html)
    )
    assert "kind=$\\frac 色$" in images
    assert "<script" not in images


def test_a_failed_run_keeps_the_earlier_result(command, tmp_path, monkeypatch, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "fits.csv").write_text("earlier")

    def interrupt(*arguments):
        raise KeyboardInterrupt

    assert cli.main([*command, "--target", "nowhere"]) == 2
    assert "no column 'nowhere'" in capsys.readouterr().err
    monkeypatch.setattr(page, "render", interrupt)
    assert cli.main(command) == 130
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_each_commands_help_has_an_example_that_parses(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main([name, "--help"])
    example = capsys.readouterr().out.partition("example:\n")[2].replace("\\\n", "")
    words = shlex.split(example.splitlines()[0])
    assert words[:2] == ["gsrjax", name]
    cli._parser().parse_args(words[1:])


def test_the_version_needs_no_installation(monkeypatch, capsys):
    installed = _version.metadata.version
    monkeypatch.setattr(_version.metadata, "version", lambda name: installed("not installed"))
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert "not installed" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.ci
def test_demo_prefers_the_gsr(tmp_path, capsys):
    assert cli.main(["demo", "--out", str(tmp_path)]) == 0
    assert "GSR, 4 dimensions fits best" in capsys.readouterr().out
    assert (
        "at a mean distance from the target of 30, 90, 150"
        in (tmp_path / "report.html").read_text()
    )


def test_a_matrix_file_gives_a_finite_set(tmp_path):
    names = ["p", "b", "t", "d"]
    counts = pd.DataFrame(
        [[60, 20, 15, 5], [25, 55, 4, 16], [12, 6, 70, 12], [3, 14, 18, 65]], names, names
    )
    counts.to_excel(tmp_path / "m.xlsx", startrow=1, startcol=1)
    space, heard = gj.spaces.from_matrix(counts, "confusion"), np.arange(800) % 4
    drawn = gj.gsr(space, 1.5 * space.embed(heard), 1.5, ndt=0.3).sample(jax.random.key(0))
    columns = {
        "heard": np.take(names, heard),
        "said": np.take(names, drawn.response),
        "rt": drawn.rt,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv")
    options = (
        "--model gsr --response said --target heard --rt rt --matrix-kind confusion --starts 1"
    )
    files = [f"{tmp_path}/t.csv", f"--matrix={tmp_path}/m.xlsx", f"--out={tmp_path}"]
    assert cli.main(["fit", *files, *options.split()]) == 0
    estimates = pd.read_csv(tmp_path / "estimates.csv", index_col="parameter").estimate
    np.testing.assert_allclose(estimates[["drift", "threshold"]], 1.5, atol=0.15)


def test_plots_draw_what_they_say(command):
    result = gj.fit(
        command[1],
        model="cdm",
        response="error",
        rt="rt",
        participant="who",
        formulas="drift~kind",
        progress=False,
    )
    ax = gj.plots.responses(result, participant="=1+1", where={"kind": LABELS[:2]})
    table = pd.read_csv(command[1]).query("who == '=1+1' and kind in @LABELS[:2]")
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(heights, np.histogram(table.error, edges, density=True)[0])
    assert ax.lines[0].get_ydata() @ np.diff(edges) == pytest.approx(1)
    ring = gj.spaces.ring(0.5, 4)
    x, density = gj.plots.response_density(gj.gsr(ring, ring.embed(1.0), 2.0)).lines[0].get_data()
    assert x[density.argmax()] == pytest.approx(1, abs=0.01)
    assert gj.plots.support(ring, ring.embed(0.0)).lines[0].get_ydata().max() == pytest.approx(1)
    assert len(gj.plots.embedding(gj.spaces.plane((0, 0), (1, 1), 0.3), (0, 1, 2)).lines) == 18
    pyplot.close("all")


def test_rows_that_share_a_figure_look_as_they_do_alone():
    values = {"drift": 2.0, "threshold": 1.5, "ndt": 0.3}
    trials = gj.simulate(200, values, model="cdm")
    fit = gj.fit(trials, model="cdm", response="response", rt="rt", starts=1, progress=False)
    slow, plots = fit.dataset.rt > 1, (gj.plots.responses, gj.plots.time_quantiles)
    rows = [[partial(plot, fit, where=own) for plot in plots] for own in (slow, ~slow)]
    with matplotlib.rc_context(page._STYLE):
        assert list(page._images(rows)) == [page._image(row) for row in rows]


def test_written_numbers_read_back_exactly():
    numbers = [0.1 + 0.2, -1e-7, 3.0, 1e300, -np.inf, np.nan]
    table = pd.DataFrame({"x": numbers, "n": range(6), "label": "-a"}, index=[5, 3, 3, 2, 1, 0])
    text = csv_text(table)
    assert text.endswith("\n,5,'-a\n")
    np.testing.assert_array_equal(
        [float(row.split(",")[0] or "nan") for row in text.split()[1:]], numbers
    )
