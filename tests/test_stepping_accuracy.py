"""At the default step, the stepping simulator agrees with exact answers."""

import jax
import numpy as np
import pytest
import race_references as known
from race_references import assert_agrees
from scipy import integrate, stats

import gsrjax as gj
from gsrjax.simulation import bridge
from gsrjax.special import noise

KEY = jax.random.key(0)


def test_two_choice_diffusion():
    drift, start = np.array([0.0, 1.0, -5.0, 0.5]), np.array([0.0, 0.3, 0.0, -0.9])
    model = gj.race(
        gj.spaces.simplex(2), drift[:, None], 1.0, threshold_scale=[1.5, 1], start=start[:, None]
    )
    trials = model.sample(KEY, 1_000_000)
    for case in range(4):
        exact = known.two_choice(drift[case], 1.5 - start[case], 1 + start[case])
        assert_agrees(trials, *exact, case)


@pytest.mark.parametrize("size", [3, pytest.param(8, marks=pytest.mark.slow)])
def test_independent_racers(size):
    drift = np.stack([np.linspace(a, b, size) for a, b in ((1.5, 0.5), (0.6, 0.6), (8, 7))])
    scale = np.linspace(1.1, 0.9, size)
    model = gj.race(gj.spaces.orthogonal(size), 0.3 * drift, 0.45, sigma=0.3, threshold_scale=scale)
    trials = model.sample(KEY, 400_000)
    for case in range(3):
        joint = known.racers(drift[case], 1.5 * scale)
        assert_agrees(trials, *known.summarise(joint), case)
        cdf = integrate.cumulative_trapezoid(joint.sum(1), known.TIMES, initial=0)
        found = np.searchsorted(np.sort(trials.rt[:, case]), known.TIMES) / 400_000
        assert np.abs(found - cdf).max() < 0.005


def test_triangle_by_images():
    drift = np.array([[0.0, 0.0], [1.0, 0.5], [-3.0, 0.3]])
    start = np.array([[0.0, 0.0], [-0.6, 0.4], [0.0, 0.0]])
    trials = gj.race(gj.spaces.simplex(3), drift, 1.0, start=start).sample(KEY, 400_000)
    for case in range(3):
        assert_agrees(trials, *known.triangle(drift[case], 1.0, start[case]), case)


SPEEDS = np.array([0.0, 2.0, 8.0])


@pytest.mark.slow
def test_a_64_gon_is_the_cdm():
    sides = gj.spaces.from_vectors(known.directions((np.arange(64) + 0.5) * 360 / 64 - 180))
    trials = gj.race(sides, SPEEDS[:, None] * [1, 0], 1.0).sample(KEY, 500_000)
    octants = trials._replace(response=trials.response // 8)
    for case, speed in enumerate(SPEEDS):
        shares = np.diff(stats.vonmises.cdf(np.linspace(-np.pi, np.pi, 9), speed + 1e-9))
        assert_agrees(octants, shares, known.sphere_mean_time(speed, 1.0, 2), case)


def test_the_stepped_sphere_is_the_cdm():
    model = gj.cdm(SPEEDS[:, None] * [1, 0], 1.0, period=360).with_stepping()
    assert model.sampling_method == "stepping"
    trials = model.sample(KEY, 500_000)
    octants = trials._replace(response=np.digitize(trials.response, np.arange(-135, 180, 45)))
    for case, speed in enumerate(SPEEDS):
        shares = np.diff(stats.vonmises.cdf(np.linspace(-np.pi, np.pi, 9), speed + 1e-9))
        assert_agrees(octants, shares, known.sphere_mean_time(speed, 1.0, 2), case)


@pytest.mark.slow
def test_a_sphere_with_a_start_gives_the_poisson_kernel():
    model = gj.hsdm(np.zeros(5), 2.0, start=[1.2, 0, 0, 0, 0])
    assert (model.sampling_method, model.likelihood_method) == ("stepping", "general sphere")
    exits = model.sample_exits(KEY, 400_000)
    assert_agrees(exits, None, (4 - 1.2**2) / 5)
    np.testing.assert_allclose(np.linalg.norm(exits.state, axis=-1), 2, rtol=1e-5)
    # Harmonic functions keep their mean: the coordinates, and x**2 - y**2.
    np.testing.assert_allclose(exits.state.mean(0), [1.2, 0, 0, 0, 0], atol=0.006)
    assert abs(np.mean(exits.state[:, 0] ** 2 - exits.state[:, 1] ** 2) - 1.2**2) < 0.015


@pytest.mark.slow
def test_drift_variability_matches_the_exact_draws():
    model = gj.gsr(gj.spaces.simplex(4), [1.0, 0.5, 0.0], 1.5, drift_sd=1.2, ndt=0.2, ndt_range=0.3)
    exact = model.sample(KEY, 500_000)
    stepped = model.with_stepping().sample(KEY, 500_000)
    assert_agrees(stepped, known.shares_of(exact, 4), np.mean(exact.rt, dtype=float))
    assert abs(stepped.rt.std() / exact.rt.std() - 1) < 0.01


@pytest.mark.slow
def test_exit_states_let_a_bank_be_reweighted_to_another_drift():
    drift, other = np.array([0.5, 0.0]), np.array([0.9, 0.6])
    bank = gj.race(gj.spaces.simplex(3), drift, 1.0, ndt=5.0).sample_exits(KEY, 400_000)
    state, time = np.asarray(bank.state, float), np.asarray(bank.time, float)
    np.testing.assert_allclose(gj.spaces.simplex(3).support(bank.state).max(-1), 1, atol=1e-4)
    weights = np.exp(state @ (other - drift) - (other @ other - drift @ drift) * time / 2)
    shares, mean_time = known.triangle(other, 1.0)
    np.testing.assert_allclose(np.bincount(bank.response, weights) / len(time), shares, atol=0.005)
    assert abs(np.mean(weights * time) / mean_time - 1) < 0.005


@pytest.mark.parametrize("after", [-0.7, 0.2])
def test_the_crossing_time_within_a_step_is_inverse_gaussian(after):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=50_000), rng.uniform(size=50_000)
    share = np.asarray(bridge.crossing_fraction(0.4, after, 0.3, *map(np.float32, draws)), float)
    mean, shape = 0.4 / abs(after), 0.4**2 / 0.3
    law = stats.invgauss(mean / shape, scale=shape)
    assert stats.kstest(share / (1 - share), law.cdf).pvalue > 0.01


def test_the_noise_is_jax_own_stream():
    np.testing.assert_array_equal(noise.bits(KEY, (3, 50)), jax.random.bits(KEY, (3, 50), "uint32"))
    draws = jax.jit(noise.normal, static_argnums=1)(KEY, (100_000,))
    assert stats.kstest(np.asarray(draws, float), "norm").pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_random_races_agree_with_a_small_step(seed):
    rng = np.random.default_rng(seed)
    size, dim = rng.integers(3, 10), rng.integers(2, 6)
    space = gj.spaces.from_vectors(rng.normal(size=(size, dim)))
    drift = rng.uniform(1, 3) * space.embed(0)
    model = gj.race(space, drift, 1.0, ["absolute", "relative"][seed % 2])
    fine = model.with_stepping(step=5e-4).sample(KEY, 300_000)
    coarse = model.sample(jax.random.key(1), 1_000_000)
    assert_agrees(coarse, known.shares_of(fine, size), np.mean(fine.rt, dtype=float))
