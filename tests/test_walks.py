"""Laws of directions, random walks, the lattice chain and ballistic accumulation."""

import jax
import numpy as np
import pytest
import race_references as known
from scipy import integrate, special, stats

import gsrjax as gj
from gsrjax import boundaries, dynamics, spaces

KEY = jax.random.key(0)


def uniform_directions(count, dim):
    draws = np.random.default_rng(0).normal(size=(count, dim))
    return draws / np.linalg.norm(draws, axis=-1, keepdims=True)


def test_von_mises_and_fisher_densities_match_scipy():
    angles = np.linspace(0, 360, 7)
    found = dynamics.von_mises(80.0, 3.0, period=360).log_prob(known.directions(angles))
    np.testing.assert_allclose(found, stats.vonmises.logpdf(np.radians(angles - 80), 3), atol=1e-5)
    points, mean = uniform_directions(7, 6), np.arange(6.0)
    exact = stats.vonmises_fisher(mean / np.linalg.norm(mean), 9.0).logpdf(points)
    np.testing.assert_allclose(
        dynamics.VonMisesFisher(mean, 9.0).log_prob(points), exact, atol=1e-4
    )


def test_kent_normaliser_matches_its_series():
    kappa, beta = np.array([0.1, 4.0, 10.0, 60.0, 200.0]), np.array([0.05, 0.0, 4.0, 30.0, 50.0])
    j = np.arange(60)[:, None]
    terms = (
        special.poch(j + 1, -0.5) * (2 * beta / kappa) ** (2 * j) * special.ive(2 * j + 0.5, kappa)
    )
    with jax.enable_x64(True):
        law = dynamics.Kent(np.eye(3), kappa, beta[:, None] * [1, -1])
        found = law.log_prob([1.0, 0.0, 0.0])
    exact = -np.log(2 * np.pi * np.sqrt(2 / kappa) * terms.sum(0))
    np.testing.assert_allclose(found, exact, atol=1e-6)


@pytest.mark.parametrize("dim", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_kent_draws_and_density_agree_with_weighted_uniform_draws(dim):
    kappa = np.array([0.5, 6.0 if dim == 3 else 9.0])
    axes, beta = stats.ortho_group.rvs(dim, random_state=0), np.linspace(0.5, -0.5, dim - 1)
    law, points = (
        dynamics.Kent(axes, kappa, kappa[:, None] * beta),
        uniform_directions(200_000, dim),
    )
    log_area = np.log(2) + dim / 2 * np.log(np.pi) - special.gammaln(dim / 2)
    weights = np.exp(np.asarray(law.log_prob(points[:, None]), float) + log_area)
    np.testing.assert_allclose(weights.mean(0), 1, atol=0.03)
    draws, own = np.asarray(law.sample(KEY, 30_000), float) @ axes.T, points @ axes.T
    for power in (1, 2):
        exact = weights.T @ own**power / weights.sum(0)[:, None]
        np.testing.assert_allclose((draws**power).mean(0), exact, atol=0.03 / dim**0.5 / power)


def test_a_mixture_has_masses_at_its_categories_and_a_density_elsewhere():
    spikes = dynamics.Categorical(known.directions(36 * np.arange(10)), np.arange(10) / 45)
    law = dynamics.DirectionMixture([spikes, dynamics.von_mises(1.0, 2.0)], [0.3, 0.7])
    found = np.exp(law.log_prob(known.directions([72, 50])))
    exact = [0.3 * 2 / 45, 0.7 * stats.vonmises.pdf(np.radians(50) - 1, 2)]
    np.testing.assert_allclose(found, exact, rtol=1e-4)
    hits = np.exp(spikes.log_prob(law.sample(KEY, 100_000))) * 45
    shares = np.bincount(np.round(hits).astype(int))[1:] / 100_000
    np.testing.assert_allclose(shares, 0.3 * np.arange(1, 10) / 45, atol=0.003)


@pytest.mark.slow
def test_a_walk_obeys_walds_identity():
    axes, kappa = np.eye(3)[[2, 0, 1]], np.array([1.0, 3.0])
    parts = [dynamics.VonMisesFisher([1, 0, 0], kappa), dynamics.Kent(axes, 2.0, [0.0, 0.0])]
    walk = dynamics.RandomWalk(
        dynamics.DirectionMixture(parts, [0.6, 0.4]), 0.5, 0.02, start=[0, 0.4, 0]
    )
    exits = gj.Model(spaces.simplex(4), walk, boundaries.Relative(2.0)).sample_exits(KEY, 20_000)

    def length(kappa):
        return 1 / np.tanh(kappa) - 1 / kappa

    step = 0.5 * (0.6 * length(kappa)[:, None] * [1, 0, 0] + 0.4 * length(2.0) * axes[0])
    moved = np.asarray(exits.state).mean(0) - [0, 0.4, 0]
    np.testing.assert_allclose(moved, step * np.mean(exits.time, 0)[:, None] / 0.02, atol=0.035)


def test_the_lattice_at_two_steps_has_31_states_and_15_absorb():
    chain = gj.LatticeChain([0.5, 0.3, 0.2], 2)
    assert (len(chain.states), chain.absorbing.sum()) == (31, 15)
    matrix = np.asarray(chain.transition_matrix(), float)
    np.testing.assert_allclose(matrix.sum(1), 1, rtol=1e-6)
    final = np.linalg.matrix_power(matrix, 400)[0]
    shares = np.bincount(chain.states.argmax(1), final)
    np.testing.assert_allclose(chain.choice_probabilities(), shares, atol=1e-5)


@pytest.mark.parametrize("method", ["lattice", "stepping"])
@pytest.mark.parametrize("timing", ["fixed", "exponential"])
def test_the_lattice_agrees_with_the_simulated_walk(timing, method):
    model = gj.lattice([0.5, 0.3, 0.2], 2, 0.1, timing, ndt=0.2)
    model = model.with_stepping() if method == "stepping" else model
    assert model.sampling_method == method
    chain, trials = gj.LatticeChain([0.5, 0.3, 0.2], 2), model.sample(KEY, 300_000)
    known.assert_agrees(trials, chain.choice_probabilities(), 0.2 + 0.1 * chain.mean_steps())
    edges = 0.25 + 0.1 * np.arange(21)
    counts = np.histogram2d(trials.rt, trials.response, [edges, np.arange(4)])[0] / 300_000
    if timing == "fixed":
        assert model.likelihood_method is None
        exact = np.exp(chain.step_log_probs(20))
    else:
        times = (edges[:-1, None] + 0.005 + 0.01 * np.arange(10))[..., None]
        exact = 0.1 * np.exp(model.log_prob(np.arange(3), times)).mean(1)
    np.testing.assert_allclose(counts, exact, atol=0.002)


@pytest.mark.slow
def test_a_long_lattice_walk_lands_on_its_threshold_despite_rounding():
    shares = [0.34, 0.33, 0.33]
    chain, model = gj.LatticeChain(shares, 9.5), gj.lattice(shares, 9.5)
    for trials in (model.with_stepping().sample(KEY, 200_000), model.sample(KEY, 200_000)):
        known.assert_agrees(trials, chain.choice_probabilities(), 0.01 * chain.mean_steps())


def test_orthogonal_ballistic_accumulation_is_the_linear_ballistic_accumulator():
    drift, sd = np.array([1.0, 0.6, 0.2]), np.array([0.9, 1.0, 0.7])
    rays = dynamics.Ballistic(drift, sd, start_range=0.6)
    model = gj.Model(spaces.orthogonal(3), rays, boundaries.Absolute(1.0))
    assert model.sampling_method == "ballistic"
    trials = model.sample(KEY, 500_001)
    joint = known.linear_ballistic(drift, sd, 0.6, 1.0)
    cdf = integrate.cumulative_trapezoid(joint, known.TIMES, axis=0, initial=0)
    for choice in range(3):
        own = np.sort(trials.rt[trials.response == choice])
        assert np.abs(np.searchsorted(own, known.TIMES) / 500_001 - cdf[:, choice]).max() < 0.003
    assert abs(np.mean(~trials.finished) - stats.norm.cdf(-drift / sd).prod()) < 0.001


@pytest.mark.slow
def test_ballistic_paths_end_on_the_sphere():
    rays = dynamics.Ballistic([1.0, 0.5], 0.5, start_range=[0.5, 0.2])
    paths = gj.Model(spaces.Circle(), rays, boundaries.Sphere(2.0)).sample_paths(KEY, 300, 2)
    x, y = np.asarray(paths.states[:, 1]).T
    np.testing.assert_allclose(np.hypot(x, y), 2, rtol=1e-4)
    np.testing.assert_allclose(np.arctan2(y, x), paths.trials.response, atol=1e-5)
    assert paths.complete.all()
    np.testing.assert_array_equal(paths.times[:, 1], paths.trials.rt)


def test_a_ballistic_ranking_orders_the_rates():
    drift = np.random.default_rng(0).normal(size=(200, 5))
    space, rays = spaces.rankings(spaces.orthogonal(5)), dynamics.Ballistic(drift, 0.0)
    trials = gj.Model(space, rays, boundaries.AcceptReject(1.0)).sample(KEY)
    np.testing.assert_array_equal(trials.response, np.argsort(-drift))
    np.testing.assert_allclose(trials.rt, 1 / np.sort(np.abs(drift))[:, 1], rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: dynamics.Categorical(np.eye(2), [0.5, 0.6]), "sum of probabilities"),
        (lambda: dynamics.VonMisesFisher([0, 0, 0], 1.0), "length of each vector"),
        (lambda: dynamics.Kent(np.ones((3, 3)), 2.0, [1, -1]), "right angles"),
        (lambda: dynamics.Kent(np.eye(3), 2.0, [1, 1]), "sum to 0"),
        (lambda: dynamics.Kent(np.eye(3), 1.0, [1, -1]), "half the concentration"),
        (lambda: dynamics.Ballistic([1, 1], [1, 1, 1]), "runs over dimensions"),
        (lambda: gj.lattice([0.5, 0.3, 0.2], 40), "up to 12"),
        (
            lambda: gj.Model(
                spaces.simplex(3), dynamics.Ballistic([1, 1], 1, [0.1, 1.2]), boundaries.Absolute(1)
            ),
            "wherever a trial may start",
        ),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
