"""Several devices and several processes, each against one device."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

pytestmark = [pytest.mark.slow, pytest.mark.ci]


def launch(folders, devices):
    """A process for each folder, with so many devices each; and their results."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    cache = {"JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir or ""}
    script, running = Path(__file__).with_name("device_jobs.py"), []
    try:
        for index, folder in enumerate(folders):
            cluster = [port, index] if len(folders) > 1 else []
            command = map(str, [sys.executable, script, folder, devices, *cluster])
            running.append(subprocess.Popen(list(command), env=os.environ | cache))
        assert [process.wait(900) for process in running] == [0] * len(folders)
    finally:
        for process in running:
            process.kill()
            process.wait()
    results = []
    for folder in folders:
        with np.load(folder / "results.npz") as file:
            results.append(dict(file))
    return results


def test_devices_and_processes_give_the_results_of_one_device(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("process") for _ in range(4)]
    (one,), (four,), pair = launch(folders[:1], 1), launch(folders[1:2], 4), launch(folders[2:], 2)
    for many in (four, *pair):
        np.testing.assert_allclose(many["exact"], one["exact"], atol=1e-5)
        for name in ("fits", "study", "chains"):
            np.testing.assert_allclose(many[name], one[name], atol=1e-5, err_msg=name)
        np.testing.assert_allclose(many["resumed"], one["study"], atol=1e-5)
        np.testing.assert_array_equal(many["stepped"], four["stepped"])
    np.testing.assert_allclose(one["chains as on a GPU"], one["chains"], atol=1e-5)
    assert np.ptp(one["chains"], 1).min() > 0.05

    # Each device steps with a key of its own, so those draws agree in law.
    response, time = four["stepped"]
    assert len(np.unique(time)) > 0.99 * len(time)
    assert stats.ks_2samp(time, one["stepped"][1]).pvalue > 0.001
    shares = (draws.reshape(4, -1).mean(1) for draws in (response, one["stepped"][0]))
    np.testing.assert_allclose(*shares, atol=0.05)

    assert len(list(folders[2].glob("checkpoint/*"))) == 3
    assert not (folders[3] / "checkpoint").exists()
