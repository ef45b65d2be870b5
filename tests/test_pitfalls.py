"""Faults that users of similar libraries have met, where no test of one feature covers them."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pandas as pd
import pytest
from scipy import special
from test_table_fits import fit

import gsrjax as gj
from gsrjax import _progress, collapse, spaces
from gsrjax.study.simulating import simulate

KEY = jax.random.key(0)
VALUES = {"drift": 2.0, "threshold": 1.5, "ndt": 0.3}
DEGREES = {"model": "cdm", "period": 360, "rt_unit": "ms", "target": "hue"}


@pytest.fixture(scope="module")
def whole_numbers():
    return simulate(300, VALUES, **DEGREES).round().astype(int)


def test_precision_and_integer_columns_change_no_estimate(whole_numbers):
    single = fit(whole_numbers, starts=1, **DEGREES).estimates
    assert (single.estimate[:3] / list(VALUES.values())).between(0.8, 1.2).all()
    with jax.enable_x64(True):
        for dtype in ("float64", "float32", "uint16", "Int64"):
            double = fit(whole_numbers.astype(dtype), starts=1, **DEGREES).estimates
            np.testing.assert_allclose(double.estimate, single.estimate, rtol=1e-9)


def test_a_seed_gives_one_result_and_global_state_is_untouched(whole_numbers):
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), dict(jax.config.values)

    def run():
        trials = simulate(300, VALUES | {"drift_sd": 1.0}, seed=7, **DEGREES)
        result = fit(whole_numbers, seed=7, **DEGREES)
        return trials.to_numpy(), result.estimates.estimate, *result.predict(seed=7)

    before, place = state(), np.random.get_state()[2]
    np.testing.assert_equal(*([np.asarray(part) for part in run()] for _ in range(2)))
    assert (state(), np.random.get_state()[2]) == (before, place)


def test_progress_is_shown_on_long_work_only_if_wanted(whole_numbers, monkeypatch, capsys):
    bar = _progress.tqdm
    monkeypatch.setattr(_progress, "tqdm", lambda *a, **o: bar(*a, **o | {"delay": 0}))
    fit(whole_numbers, **DEGREES)
    assert capsys.readouterr() == ("", "")
    gj.fit(whole_numbers, response="response", rt="rt", **DEGREES)
    assert "Fitting" in capsys.readouterr().err


def test_an_unchosen_option_can_be_declared_and_coding_changes_nothing():
    drawn = gj.race(spaces.orthogonal(4), [1.5, -9.0, 1.0, 2.0], 1.2, ndt=0.3).sample(KEY, 300)
    assert set(drawn.response.tolist()) == {0, 2, 3}
    found = []
    for names in ([0, 1, 2, 3], [1, 2, 3, 4], ["red", "none", "blue", "green"]):
        table = pd.DataFrame({"response": np.take(names, drawn.response), "rt": drawn.rt})
        found.append(fit(table, model="race", alternatives=names, starts=1))
    for other in found[1:]:
        np.testing.assert_allclose(other.estimates.estimate, found[0].estimates.estimate, atol=1e-4)
    shares = np.bincount(found[0].predict(30)[0].astype(int).ravel(), minlength=4) / 9000
    np.testing.assert_allclose(shares, np.bincount(drawn.response) / 300, atol=0.03)


def toward(stimulus=0.0, **options):
    return gj.cdm(2 * spaces.Circle().embed(stimulus), 1.5, **{"ndt": 0.2} | options)


def switched_on(name, make, *, quick=False):
    return pytest.param(make, id=name, marks=[] if quick else [pytest.mark.slow, pytest.mark.ci])


def option(name, value, **marks):
    return switched_on(name, functools.partial(toward, **{name: value}), **marks)


@pytest.mark.parametrize(
    "make",
    [
        option("sigma", 1.3, quick=True),
        option("ndt", 0.3, quick=True),
        option("ndt_range", 0.3, quick=True),
        option("drift_sd", 1.5, quick=True),
        option("radial_sd", 2.0),
        option("tangential_sd", 2.0),
        option("drift_cov", [[2.0, 1.0], [1.0, 2.0]]),
        option("start", [0.0, 0.7]),
        option("start_range", 1.0),
        option("threshold_range", 1.0),
        switched_on("linear", lambda: toward(collapse=collapse.Linear(0.6))),
        switched_on("exponential", lambda: toward(collapse=collapse.Exponential(0.8))),
        switched_on("hyperbolic", lambda: toward(collapse=collapse.Hyperbolic(1.0))),
        switched_on("lapse", lambda: gj.with_lapses(toward(), 0.3, 3.0)),
        switched_on("guess", lambda: gj.with_guesses(toward(), 0.4)),
        switched_on("swap", lambda: gj.with_swaps(toward, 0.0, [2.5], 0.3)),
        switched_on("truncation", lambda: gj.truncated(toward(), 0.5, 1.2)),
    ],
)
def test_each_option_moves_the_simulator_and_the_density_alike(make):
    """With densities p and q, the mean of q / (p + q) under p is that of p / (p + q) under q.

    It is one half only if the two models are the same.
    """
    models, overlaps = (toward(), make()), []
    for own, other in (models, models[::-1]):
        trials = own.sample(KEY, 20_000)[:2]
        overlaps.append(
            special.expit(np.array(other.log_prob(*trials) - own.log_prob(*trials))).mean()
        )
    assert max(overlaps) < 0.48
    assert overlaps[0] == pytest.approx(overlaps[1], abs=0.006)


def test_gradients_of_projected_and_wrapped_densities_match_differences(x64):
    rt = np.array([0.5, 0.8, 1.3])

    def totals(values):
        drift, threshold, ndt, first, second = values

        def sphere(space, place):
            return gj.gsr(space, drift * space.embed(place), threshold, ndt=ndt)

        circle = functools.partial(sphere, spaces.Circle())
        swaps = gj.with_swaps(circle, 0.2, np.array([2.0, np.nan, -1.0]), first)
        models = (
            sphere(spaces.projected(0, 4), 3 * first),
            gj.censored(circle(first), 1.0),
            gj.truncated(circle(first), 0.4, 1.5),
            gj.with_guesses(swaps, second),
            gj.rounded(sphere(spaces.interval(0, 4, 1.5, 2, resolution=1), 3 * first)),
        )
        return jax.numpy.stack([model.log_prob([1.0, 2.0, 3.0], rt).sum() for model in models])

    @jax.jit
    def with_gradient(values, weights):
        return jax.value_and_grad(lambda own: totals(own) @ weights)(values)

    values = np.array([1.7, 1.3, 0.25, 0.3, 0.2])
    for pick in np.eye(5):
        expected = oracles.differences(lambda v, pick=pick: with_gradient(v, pick)[0], values)
        assert np.all(np.abs(expected[:4]) > 1e-3)
        np.testing.assert_allclose(with_gradient(values, pick)[1], expected, rtol=1e-5, atol=1e-7)


def test_the_installed_jax_sums_products_of_many_rows(x64):
    """JAX 0.10.2 did not, past 16,384 rows."""
    rows = np.random.default_rng(0).normal(size=(16_385, 3))
    squares = jax.jit(jax.vmap(lambda row: jnp.sum((jnp.eye(3) @ row) ** 2)))(rows)
    np.testing.assert_allclose(squares, (rows**2).sum(1), rtol=1e-12)
