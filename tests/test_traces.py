"""Traces kept on disk: a later process reads them, and never one that is out of date."""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pytest

import gsrjax as gj
from gsrjax import _startup, _traces

X = np.arange(3, dtype=np.float32)
one_cpu = jax.default_backend() == "cpu" and jax.local_device_count() == 1
pytestmark = pytest.mark.skipif(not one_cpu, reason="traces are kept for one CPU device only")


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Call a function as a new process would. Gives the result, and whether it was traced."""
    monkeypatch.setattr(_traces, "_folder", tmp_path)
    monkeypatch.setattr(_startup, "BEGAN", time.time() + 10)

    def call(form, values=X):
        traced = []

        @partial(jax.jit, static_argnums=0)
        def apply(form, values):
            traced.append(True)
            return form(values) if callable(form) else values * form

        return _traces.program(apply, form, values)(values).tolist(), bool(traced)

    return call


def test_a_trace_serves_only_the_same_form_types_and_settings(command):
    assert command(2) == ([0, 2, 4], True)
    assert command(2, X + 1) == ([2, 4, 6], False)
    assert command(3) == ([0, 3, 6], True)
    assert command(2, X[:2]) == ([0, 2], True)
    assert command(2, X.astype(np.int32)) == ([0, 2, 4], True)
    with jax.default_matmul_precision("highest"):
        assert command(2) == ([0, 2, 4], True)
    assert command(2) == ([0, 2, 4], False)


def test_a_damaged_trace_is_made_again(command, tmp_path):
    command(2)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert [command(2), command(2)] == [([0, 2, 4], True), ([0, 2, 4], False)]


def negative(values):
    return -values


def test_a_users_own_function_is_always_traced(command, tmp_path):
    for form in negative, partial(negative), jax.tree_util.Partial(negative), jax.jit(negative):
        assert _traces._name(form) is None
    assert [command(negative), command(negative)] == [([0, -1, -2], True)] * 2
    assert not list(tmp_path.iterdir())
    assert _traces._name(jax.tree.structure(jax.tree_util.Partial(negative))) is None
    assert _traces._name(gj.cdm, jax.tree.structure(gj.spaces.ring(0.5, 4))) is not None


def test_what_cannot_be_kept_still_runs(command, tmp_path, monkeypatch):
    assert command(lambda values: -values) == ([0, -1, -2], True)
    monkeypatch.setattr(_startup, "BEGAN", 0)  # the code changed after the process began
    assert command(2) == ([0, 2, 4], True)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(_startup, "BEGAN", time.time() + 10)
    monkeypatch.setattr(_traces, "_folder", tmp_path / "removed")
    assert command(2) == ([0, 2, 4], True)


@pytest.mark.slow
@pytest.mark.ci
def test_a_second_command_traces_nothing_unless_the_code_has_changed(tmp_path):
    shutil.copytree(Path(gj.__file__).parent, tmp_path / "gsrjax")
    values = {"drift": 2.0, "threshold": 1.5, "ndt": 0.3}
    gj.simulate(200, values, model="cdm").to_csv(tmp_path / "t.csv", index=False)
    environment = {name: v for name, v in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    environment |= {"MPLCONFIGDIR": matplotlib.get_cachedir()}
    program = """
import sys, gsrjax._traces, gsrjax.cli
gsrjax._traces._COARSEST_CLOCK = 0  # the copy is new
assert gsrjax.cli.main() == 0
print("optax" in sys.modules)
"""
    options = "fit t.csv --model cdm --response response --rt rt --fix lapse=0 --out out"

    def run():
        command = [sys.executable, "-W", "error", "-c", program, *options.split()]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        files = [(tmp_path / "out" / name).read_text() for name in ("fits.csv", "report.html")]
        return output.split()[-1] == "True", files

    traced, files = run()
    assert traced
    assert run() == (False, files)
    with (tmp_path / "gsrjax" / "special" / "exit_time.py").open("a") as file:
        file.write("# any edit\n")
    assert run() == (True, files)
