"""The exact likelihoods of two choices, independent racers and the lattice."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import race_references as known
from scipy import linalg, stats

import gsrjax as gj
from gsrjax import spaces

TIMES = np.geomspace(0.02, 6, 25)


def over_drifts(density, mean, sd):
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    return sum(
        w * density(mean + sd * x) for x, w in zip(nodes, weights / weights.sum(), strict=True)
    )


def test_two_choices_with_a_start_and_drift_variability(x64):
    options = {"sigma": 2.0, "start": [0.4], "drift_sd": 1.0, "threshold_scale": [1.5, 1.0]}
    model = gj.race(spaces.simplex(2), [1.6], 2.0, ndt=0.1, **options)
    assert model.likelihood_method == "two-choice"
    exact = over_drifts(lambda v: known.two_choice_densities(v, 1.3, 1.2, TIMES), 0.8, 0.5)
    found = model.log_prob(np.arange(2), TIMES[:, None] + 0.1)
    np.testing.assert_allclose(found, np.log(exact), atol=1e-8)


@pytest.mark.slow
def test_any_two_alternatives_under_the_posterior_rule_are_two_choice_diffusion():
    space = spaces.from_vectors(known.directions([0, 60]))  # their vectors are 1 apart
    model = gj.race(space, 2.0 * space.embed(0), 0.9, "posterior", gain=2.0)
    shares, mean_time = known.two_choice(1.0, np.log(9) / 2, np.log(9) / 2)
    np.testing.assert_allclose(np.exp(model.response_log_prob([0, 1])), [0.9, 0.1], rtol=1e-4)
    assert shares[0] == pytest.approx(0.9)
    assert model.mean_time() == pytest.approx(mean_time, rel=1e-4)


def test_independent_racers(x64):
    drift, scale = (
        np.array([[2.0, 1.0, 0.3], [12, 0.1, 9], [0.2, 0.2, 0.2]]),
        np.array([1, 0.7, 1.4]),
    )
    model = gj.race(spaces.from_vectors(np.eye(3)), drift[:, None], 1.5, threshold_scale=scale)
    assert model.likelihood_method == "racers"
    found = model.log_prob(np.arange(3), TIMES[:, None, None])
    shares, mean_times = np.exp(model.response_log_prob(np.arange(3))), model.mean_time()
    for case in range(3):
        exact = known.racers(drift[case], 1.5 * scale, TIMES[:-3])
        np.testing.assert_allclose(found[:-3, case], np.log(exact), atol=1e-7)
        expected = known.summarise(known.racers(drift[case], 1.5 * scale))
        np.testing.assert_allclose(shares[case], expected[0], atol=1e-6)
        np.testing.assert_allclose(mean_times[case], expected[1], rtol=1e-5)


@pytest.mark.slow
def test_racers_that_may_never_finish_agree_with_simulation():
    model = gj.race(spaces.orthogonal(2), [0.5, -0.3], 1.0, drift_sd=0.8, ndt=0.2, ndt_range=0.2)
    trials = model.sample(jax.random.key(0), 300_000)
    times = np.array([0.1, 0.35, 0.6, 2.0, 10.0, np.inf])
    exact = [np.mean(trials.finished & (trials.rt <= time)) for time in times]
    np.testing.assert_allclose(model.time_cdf(times), exact, atol=0.003)
    assert exact[-1] < 0.95
    assert model.mean_time() == np.inf


@pytest.mark.parametrize("space", [spaces.simplex(2), spaces.orthogonal(3)])
def test_gradients_are_finite_and_match_differences(space):
    def total(x, rt):
        model = gj.race(space, x[0] * jnp.ones(space.dim), x[1], drift_sd=x[2], ndt=x[3])
        logs = model.log_prob(0, rt)
        return jnp.where(rt > 0.1, logs, 0).sum()

    both = jax.jit(jax.value_and_grad(total))
    extreme = jnp.array([0.05, 0.1, 0.1001, 30.0, 3000.0])
    for point in ([0.0, 1.0, 0.0, 0.1], [8.0, 5.0, 1e-8, 0.1], [-3.0, 0.2, 2.0, 0.1]):
        value, gradient = both(jnp.array(point), extreme)
        assert np.isfinite(value)
        assert np.isfinite(gradient).all()
    point, usual = np.array([0.7, 1.2, 0.5, 0.1]), jnp.array([0.4, 0.6, 0.9, 1.5, 3.0])
    steps = [both(point + h, usual)[0] - both(point - h, usual)[0] for h in 3e-3 * np.eye(4)]
    np.testing.assert_allclose(both(point, usual)[1], np.array(steps) / 6e-3, rtol=5e-3, atol=2e-3)


def test_the_lattice_density_is_the_matrix_exponential(x64):
    shares = np.array([[1 / 3, 1 / 3, 1 / 3], [0.7, 0.3, 0.0], [1.0, 0.0, 0.0]])
    model, chain = gj.lattice(shares[:, None], 2, 0.1), gj.LatticeChain(shares, 2)
    assert model.likelihood_method == "lattice"
    times = np.array([0.01, 0.3, 1.0, 5.0, 14.0])
    found = np.exp(model.log_prob(np.arange(3), times[:, None, None]))
    for case, matrix in enumerate(np.asarray(chain.transition_matrix())):
        exits = matrix[:16, 16:] @ (chain.states[16:] >= 2)
        exact = [
            10 * linalg.expm(10 * t * (matrix[:16, :16] - np.eye(16)))[0] @ exits for t in times
        ]
        np.testing.assert_allclose(found[:, case], exact, rtol=1e-6, atol=1e-300)
    cdf = model.time_cdf(times[:, None, None])[:, 2, 0]
    np.testing.assert_allclose(cdf, stats.gamma.cdf(times, 2, scale=0.1), rtol=1e-5)
