import os
from pathlib import Path

import jax
import matplotlib
import pytest

matplotlib.use("agg")


def pytest_configure(config):
    # Workers inherit this. Their matrices are small, and idle BLAS threads waste a core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most of the suite's time is compiling, so workers and later runs share what is compiled.
    if hasattr(config, "cache") and not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("jax")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is kept beside the repository and not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the repository")
    return folder
