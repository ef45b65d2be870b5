"""What compiles anew, what is kept on disk, and what shows meanwhile."""

import os
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import platformdirs
import pytest

import gsrjax as gj
from gsrjax import compilation

COMPILING = "/jax/core/compile/backend_compile_duration"
SESSION = """
import gc, jax, numpy, os
collector = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
before = dict(jax.config.values)
import gsrjax
from gsrjax.cli import main
assert all(jax.config.values[name] == value for name, value in before.items())
gsrjax.Parameter
assert (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()) == collector
jax.jit(abs)(1.0)  # a notebook may have compiled already
print(gsrjax.keep_compilations())
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
for damage in (False, False, True, False):
    for entry in gsrjax.keep_compilations().iterdir() if damage else ():
        entry.write_bytes(entry.read_bytes()[:50])
    jax.clear_caches()
    events.clear()
    assert jax.jit(jax.numpy.square)(numpy.float32(3)) == 9
    print("kept" if "/jax/compilation_cache/cache_hits" in events else "compiled")
class Last:
    def __del__(self, write=os.write):
        write(1, b"finalised")
cycle = Last()
cycle.itself = cycle
del cycle
"""


@pytest.fixture
def compiled():
    names = []

    def note(event, seconds, fun_name=None, **_):
        names.extend([fun_name] * (event == COMPILING))

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)


def test_other_numbers_of_trials_and_participants_compile_nothing(compiled):
    def fit(*counts):
        random, who = np.random.default_rng(0), np.repeat(range(len(counts)), counts)
        columns = {"id": who, "response": random.vonmises(0, 2, len(who))}
        table = pd.DataFrame(columns | {"rt": 0.4 + random.gamma(3, 0.15, len(who))})
        task = {"response": "response", "rt": "rt", "participant": "id", "progress": False}
        assert len(gj.fit(table, model="cdm", starts=1, **task).trials) == len(who)

    fit(200, 150, 90)
    assert len(compiled) <= 3  # the optimiser and the trials' scores, and a batch on a GPU
    compiled.clear()
    fit(256, 30, 30, 100)
    fit(193, 193, 3)
    assert compiled == []


def test_a_second_session_reads_what_was_kept_and_mends_a_damaged_entry(tmp_path):
    environment = {name: v for name, v in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-u", "-W", "error", "-c", SESSION]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    folder, *outcomes = done.stdout.splitlines()
    assert folder.startswith(str(tmp_path))
    assert outcomes == ["compiled", "kept", "compiled", "kept", "finalised"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"jax_compilation_cache_dir": "mine"}, "mine"),
        ({"jax_enable_compilation_cache": False}, "None"),
        ({}, "None"),
    ],
    ids=["own folder", "turned off", "unwritable"],
)
def test_no_setting_changes_where_the_cache_is_not_ours(settings, expected, tmp_path, monkeypatch):
    root = tmp_path / "cache"
    if not settings:
        root.write_text("a file in the way")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: root)
    values = jax.config.values | {"jax_compilation_cache_dir": None} | settings
    monkeypatch.setattr(type(jax.config), "values", values)
    monkeypatch.setattr(jax.config, "update", lambda *_: pytest.fail("a setting was changed"))
    assert str(gj.keep_compilations()) == expected
    assert not root.is_dir()


def test_the_oldest_programs_go_once_the_cache_is_full(tmp_path, monkeypatch):
    (folder := tmp_path / "compiled-0").mkdir()
    for age, name in enumerate(["b-cache", "c-cache", "a-cache", "notes.txt"]):
        (folder / name).write_bytes(bytes(400))
        os.utime(folder / name, (1000 - age, 1000 - age))
    monkeypatch.setattr(compilation, "MAX_BYTES", 1000)
    compilation._trim(tmp_path)
    assert sorted(path.name for path in folder.iterdir()) == ["b-cache", "c-cache", "notes.txt"]


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_compilation_is_announced_and_only_a_terminal_gets_a_clock(
    terminal, monkeypatch, capsys
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(compilation, "_PATIENCE", 0.02)
    shown = []

    def slow(x):
        while "Compiling" not in "".join(shown) and len(shown) < 3000:
            time.sleep(0.01)
            shown.append(capsys.readouterr().err)
        time.sleep(0.1)
        return x

    with compilation.announced(True):
        time.sleep(0.1)
        assert capsys.readouterr().err == ""
        jax.jit(slow)(1.0)
    written = "".join(shown) + capsys.readouterr().err
    assert ("Compiling the model [00:0" in written) == terminal
    assert terminal or written.count("Compiling the model") == 1


def test_other_work_begins_with_the_first_compilation_and_may_fail():
    calls = []
    with compilation.meanwhile(lambda: calls.append("idle")):
        pass
    with compilation.meanwhile(lambda: calls.append("busy") or 1 / 0):
        assert jax.jit(lambda x: x + 1)(1) + jax.jit(lambda x: x + 2)(1) == 5
    assert calls == ["busy"]
