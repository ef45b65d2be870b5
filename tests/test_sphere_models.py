"""The CDM and the hyperspherical model, against mpmath and closed forms."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pytest
from scipy import integrate, special, stats

import gsrjax as gj
from gsrjax.special import exit_time, quantiles, trigonometry, von_mises_fisher

KEY = jax.random.key(0)
TAUS = np.geomspace(0.004, 50, 25)


@pytest.mark.parametrize("dim", [1, 2, 3, 5, 10, 17, 32])
def test_log_density_matches_mpmath_in_both_precisions(dim):
    random = np.random.default_rng(dim)
    drift, threshold, sigma = random.normal(size=dim), 1.7, 1.3
    exits = oracles.exits(np.zeros(dim), len(TAUS)) if dim > 1 else np.ones((len(TAUS), 1))
    kappa, clock = threshold * drift / sigma**2, (sigma / threshold) ** 2
    area = 2 * np.pi ** (dim / 2) / special.gamma(dim / 2)
    expected = np.array([oracles.log_exit_density(dim, tau) for tau in TAUS])
    expected += exits @ kappa - kappa @ kappa * TAUS / 2 + np.log(clock / area)
    with jax.enable_x64(True):
        double = np.array(gj.hsdm(drift, threshold, sigma=sigma).log_prob(exits, TAUS / clock))
    single = gj.hsdm(drift, threshold, sigma=sigma).log_prob(exits, TAUS / clock)
    assert single.dtype == np.float32
    np.testing.assert_allclose(double, expected, rtol=0, atol=1e-8)
    assert np.all(np.abs(single - expected) < 1e-4 * np.maximum(np.abs(expected), 1))


@pytest.mark.slow
def test_every_dimension_matches_mpmath(x64):
    for dim in range(1, 33):
        expected = [oracles.log_exit_density(dim, tau) for tau in TAUS]
        found = exit_time.log_exit_density(dim, jnp.array(TAUS))
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


def test_polynomial_cosine_and_sine(x64):
    turns = np.random.default_rng(0).uniform(-3, 3, 1000)
    expected = np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)
    np.testing.assert_allclose(trigonometry.cos_sin(jnp.array(turns)), expected, atol=1e-14)


@pytest.mark.parametrize(("dim", "kappa"), [(1, 0.7), (2, 0.0), (2, 4.0), (5, 25.0), (32, 300.0)])
def test_exact_draws_pass_kolmogorov_smirnov(dim, kappa):
    mean = oracles.exits(np.zeros(dim), 1)[0] if dim > 1 else np.ones(1)
    model = gj.hsdm(kappa * mean, 1.0, ndt=0.2)
    trials = jax.tree.map(np.asarray, model.sample(jax.random.key(dim), 200_000))
    assert trials.finished.all()
    grid = np.geomspace(0.3 * (trials.rt.min() - 0.2), 3 * trials.rt.max(), 20_000)
    mass = integrate.cumulative_trapezoid(np.exp(model.time_log_prob(grid + 0.2)), grid, initial=0)
    assert stats.kstest(trials.rt - 0.2, lambda t: np.interp(t, grid, mass)).pvalue > 0.005
    if dim == 1:
        assert trials.response.mean() == pytest.approx(np.tanh(kappa), abs=0.006)
        return
    others = oracles.exits(kappa * mean, 200_000)
    for direction in (mean, np.eye(dim)[0]):
        assert stats.ks_2samp(trials.response @ direction, others @ direction).pvalue > 0.005
    assert abs(stats.spearmanr(trials.response @ mean, trials.rt).statistic) < 0.008


def test_draws_with_parameters_that_differ_on_every_trial():
    random = np.random.default_rng(1)
    drift, threshold = 3 * random.normal(size=(200_000, 2)), random.uniform(0.5, 3, 200_000)
    model = gj.cdm(drift, threshold, ndt=random.uniform(0.1, 0.5, 200_000))
    trials = model.sample(KEY)
    error = (trials.response - np.arctan2(drift[:, 1], drift[:, 0]) + np.pi) % (2 * np.pi) - np.pi
    turned = stats.vonmises.cdf(np.asarray(error, float), threshold * np.linalg.norm(drift, axis=1))
    for ranks in (model.time_cdf(trials.rt), turned):
        assert stats.kstest(np.asarray(ranks), "uniform").pvalue > 0.005


@pytest.mark.parametrize("dim", [2, 9])
def test_quantile_tables_are_within_a_millionth_in_probability(x64, dim):
    scores = np.linspace(-4, 4, 17) + 0.01
    for kappa in (0.0, 0.4, 3.0, 70.0):
        root = np.sqrt(dim / (dim + kappa))
        logs = quantiles.at_score(
            von_mises_fisher._angle_table(dim), jnp.array(root), jnp.array(scores)
        )
        edges = np.r_[0, 2 * np.arctan(root * np.exp(logs)), np.pi]
        pieces = [
            integrate.quad(
                lambda a, k=kappa: np.sin(a) ** (dim - 2) * np.exp(k * np.cos(a) - k),
                *span,
                epsabs=0,
            )[0]
            for span in zip(edges, edges[1:], strict=False)
        ]
        np.testing.assert_allclose(
            np.cumsum(pieces)[:-1] / sum(pieces), special.ndtr(scores), atol=1e-6
        )


def test_marginals_and_mean_time_match_closed_forms(x64):
    angles = np.linspace(-400, 400, 9)
    model = gj.cdm([1.2, -0.9], 1.6, period=360, sigma=0.8, ndt=0.3, ndt_range=0.2)
    kappa = 1.5 * 1.6 / 0.64
    expected = stats.vonmises.logpdf(np.radians(angles), kappa, np.arctan2(-0.9, 1.2))
    np.testing.assert_allclose(model.response_log_prob(angles), expected + np.log(np.pi / 180))
    assert model.mean_time() == pytest.approx(
        0.4 + 1.6 / 1.5 * special.i1(kappa) / special.i0(kappa)
    )
    assert gj.hsdm(np.zeros(7), 2.0).mean_time() == pytest.approx(4 / 7)
    assert gj.hsdm([1.3], 2.0).mean_time() == pytest.approx(2 / 1.3 * np.tanh(2.6))


@pytest.mark.parametrize(("dim", "kappa"), [(2, 0.0), (2, 12.0), (10, 3.0)])
def test_both_tails_of_the_time_match_mpmath(x64, dim, kappa):
    model, taus = gj.hsdm(kappa * np.eye(dim)[0], 1.0), np.geomspace(0.006, 30, 14)
    survival, cdf = np.array([oracles.log_survival(dim, kappa, tau) for tau in taus]).T
    np.testing.assert_allclose(model.time_log_survival(taus), survival, atol=1e-8)
    np.testing.assert_allclose(model.time_log_cdf(taus), cdf, atol=1e-8)


def test_fast_tail_keeps_its_logarithm_and_the_cdf_is_monotone():
    model = gj.cdm([1.0, 0.0], 4.0)
    assert -410 < model.log_prob(0.0, 0.02) < -380
    assert -410 < model.time_log_cdf(0.02) < -380
    cdf = model.time_cdf(np.r_[-1, 0, np.geomspace(0.02, 200, 600), np.inf])
    assert np.all(np.diff(cdf) >= 0)
    assert (cdf[0], cdf[-1]) == (0, 1)


@pytest.mark.parametrize("options", [{}, {"ndt_range": 0.3}, {"drift_sd": 1.5, "ndt_range": 0.1}])
def test_total_probability_is_one_and_options_move_draws_alike(x64, options):
    model = gj.cdm([8.0, 0.0], 5.0, ndt=0.2, **options)
    angles, times = np.linspace(-np.pi, np.pi, 120, endpoint=False), np.geomspace(0.25, 40, 700)
    joint = np.exp(model.log_prob(angles[:, None], times))
    over_time = joint.mean(0) * 2 * np.pi
    assert integrate.simpson(over_time, x=times) == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(np.exp(model.time_log_prob(times)), over_time, atol=1e-8)
    np.testing.assert_allclose(
        np.exp(model.response_log_prob(angles)), integrate.simpson(joint, x=times), atol=1e-5
    )
    cumulative = integrate.cumulative_simpson(over_time, x=times, initial=0)
    np.testing.assert_allclose(model.time_cdf(times), cumulative, atol=1e-5)
    assert model.mean_time() == pytest.approx(
        integrate.simpson(over_time * times, x=times), abs=1e-5
    )
    trials = model.sample(KEY, 100_000)
    assert (
        stats.kstest(np.asarray(trials.rt), lambda t: np.interp(t, times, cumulative)).pvalue
        > 0.005
    )
    spread = np.exp(model.response_log_prob(angles)) @ angles**2 * 2 * np.pi / 120
    assert np.mean(trials.response**2) == pytest.approx(spread, rel=0.02)


def test_drift_variability_is_the_average_over_drifts(x64):
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    drifts = np.stack(np.meshgrid(1.0 + 0.7 * nodes, -0.5 + 0.7 * nodes), -1)
    each = np.exp(gj.cdm(drifts, 1.4, sigma=0.9).log_prob(0.3, 0.8))
    found = gj.cdm([1.0, -0.5], 1.4, sigma=0.9, drift_sd=0.7).log_prob(0.3, 0.8)
    assert np.exp(found) == pytest.approx(weights @ each @ weights / (2 * np.pi))


def test_a_time_inside_the_range_of_ndt_is_possible(x64):
    plain = gj.cdm([1.0, 0.0], 0.7)
    expected = integrate.quad(lambda t: np.exp(plain.log_prob(0.1, t)), 0, 0.08)[0] / 0.2
    found = gj.cdm([1.0, 0.0], 0.7, ndt=0.2, ndt_range=0.2).log_prob(0.1, 0.28)
    assert np.exp(found) == pytest.approx(expected)


def build(values):
    options = dict(zip(("sigma", "ndt", "drift_sd", "ndt_range"), values[3:7], strict=True))
    return gj.with_lapses(gj.cdm(values[:2], values[2], **options), values[7], 3.0)


def test_first_and_second_derivatives_match_differences(x64):
    values = np.array([1.1, -0.4, 1.3, 0.9, 0.25, 0.5, 0.15, 0.04])
    response, rt, _ = build(values).sample(KEY, 40)
    total = jax.jit(lambda v: build(v).log_prob(response, rt).sum())
    gradient = jax.jit(jax.grad(total))
    np.testing.assert_allclose(
        gradient(values), oracles.differences(total, values, 1e-6), rtol=1e-6
    )
    np.testing.assert_allclose(
        jax.jit(jax.hessian(total))(values),
        oracles.differences(gradient, values, 1e-6),
        rtol=1e-5,
        atol=1e-5,
    )


@pytest.mark.parametrize("double", [False, True])
def test_no_gradient_is_nan(double):
    with jax.enable_x64(double):
        rt = 0.25 + jnp.array([-0.1, 0, 1e-6, 0.5, 30, jnp.inf])

        @jax.jit
        def slopes(values):
            plain = gj.cdm(values[:2], values[2], ndt=values[4], drift_sd=values[5])
            both = jax.jacrev(lambda v: build(v).log_prob(0.3, rt))(values)
            return plain.log_prob(0.3, rt), build(values).log_prob(0.3, rt), both

        found = [slopes(jnp.array([0, 0, 1, 1, 0.25, small, small, 0])) for small in (0.0, 1e-8)]
        for plain, mixed, gradients in found:
            assert np.isneginf(plain).tolist() == [True, True, False, False, False, True]
            assert not np.isnan(gradients).any()
            np.testing.assert_allclose(
                mixed[3:5], gj.cdm([0, 0], 1, ndt=0.25).log_prob(0.3, rt[3:5]), rtol=1e-5
            )


def test_half_circle_wraps_and_is_in_degrees(x64):
    def aimed(target):
        return gj.cdm(2 * gj.spaces.Circle(180).embed(target), 1.5, period=180)

    radians = gj.cdm([2, 0], 1.5).log_prob(np.radians(4), 0.7)
    assert aimed(179).log_prob(1, 0.7) == pytest.approx(radians + np.log(2 * np.pi / 180))
    drawn = aimed(179).sample(KEY, 5000).response
    assert np.abs(drawn).max() <= 90
    assert np.median(drawn) == pytest.approx(-1, abs=1)


def test_lapses_are_uniform_and_integrate_to_one(x64):
    core = gj.cdm([2.0, 0.0], 1.2, period=360, ndt=0.3)
    model = gj.with_lapses(core, 0.2, max_rt=2.5)
    assert np.exp(model.log_prob(10, 0.1)) == pytest.approx(0.2 / 360 / 2.5)
    assert np.exp(model.log_prob(10, 3.0)) == pytest.approx(0.8 * np.exp(core.log_prob(10, 3.0)))
    assert model.time_cdf(1.0) == pytest.approx(0.8 * core.time_cdf(1.0) + 0.2 * 0.4)
    assert model.mean_time() == pytest.approx(0.8 * core.mean_time() + 0.25)
    assert np.exp(model.response_log_prob(np.arange(360))).sum() == pytest.approx(1)
    trials = model.sample(KEY, 50_000)
    assert (
        stats.kstest(np.asarray(trials.rt), lambda t: np.asarray(model.time_cdf(t))).pvalue > 0.005
    )


def test_shapes_seeds_and_precision():
    model = gj.cdm(np.ones((3, 1, 2)), np.array([1, 2, 3, 4]), drift_sd=0.5)
    first, second = model.sample(KEY, (5,)), model.sample(KEY, (5,))
    assert first.rt.shape == first.response.shape == model.log_prob(*first[:2]).shape == (5, 3, 4)
    np.testing.assert_array_equal(first.rt, second.rt)
    assert (model.likelihood_method, model.sampling_method) == ("sphere", "exact")
    with jax.enable_x64(True):
        single = gj.cdm(np.ones(2, np.float32), 1, ndt=0.1)
        assert single.log_prob(np.float32(0), np.float32(1)).dtype == np.float32
        assert single.sample(KEY, 2).rt.dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gj.cdm([1, 0], -1), "threshold must be positive"),
        (lambda: gj.cdm([1, 0], [1, 0, 2]), r"threshold .* at index \[1\]"),
        (lambda: gj.cdm([1, np.nan], 1), "drift must be finite"),
        (lambda: gj.cdm(1.0, 1), "drift must be a vector"),
        (lambda: gj.cdm([1, 0, 0], 1), "3 entries"),
        (lambda: gj.cdm([1, 0], 1, ndt=-0.1), "ndt must be zero or more"),
        (lambda: gj.cdm([1, 0], 1, period=0), "period"),
        (lambda: gj.cdm(np.ones((3, 2)), np.ones(4)), "do not broadcast"),
        (lambda: gj.hsdm(np.ones(33), 1), "1 to 32"),
        (lambda: gj.hsdm([1, 0, 0], 1).log_prob([1, 1, 0], 1), "length 1"),
        (lambda: gj.cdm([1, 0], 1).log_prob(np.nan, 1), "response must be finite"),
        (lambda: gj.cdm([1, 0], 1).log_prob(0, np.nan), "rt must be a number"),
        (lambda: gj.with_lapses(gj.cdm([1, 0], 1), 1.5, 2), "lapse must be between"),
        (lambda: gj.spaces.ring(0.5, 17), "2 to 16"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_importing_is_light_and_changes_no_setting():
    code = (
        "import sys, jax; before = dict(jax.config.values); import gsrjax;"
        "assert all(jax.config.values[name] == value for name, value in before.items());"
        "heavy = 'pandas polars pyarrow xarray matplotlib optax numpyro arviz_base arviz_stats "
        "sklearn'; print(*set(heavy.split()) & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
