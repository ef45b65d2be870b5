"""The exact likelihoods of two choices, independent racers, ballistic racers and the lattice."""

import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import race_references as known
from scipy import linalg, stats

import gsrjax as gj
from gsrjax import spaces
from gsrjax.special import logspace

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


def test_the_vectorised_logarithm_is_numpys(x64):
    values = np.r_[np.geomspace(1e-300, 1e300, 5001), 1 + np.linspace(-0.4, 0.5, 1001), np.nan]
    np.testing.assert_allclose(jax.jit(logspace.log)(values), np.log(values), rtol=5e-16)
    np.testing.assert_array_equal(logspace.log(jnp.array([0.0, -1.0])), [-np.inf, np.nan])


def in_both_precisions(build, cases, exact):
    """Check each row of `cases`, which ends in a time, with two racers that are alike."""
    with mpmath.workdps(120):
        logs = [float(mpmath.log(exact(*map(mpmath.mpf, case)))) for case in cases.tolist()]

    def both(*parameters):
        def total(*given):
            return build(*given[:-1]).log_prob(1, given[-1])

        return total(*parameters), jax.grad(lambda given: total(*given).sum())(parameters)

    for double, tolerance in ((True, 1e-10), (False, 3e-5)):
        with jax.enable_x64(double):
            found, slopes = jax.jit(both)(*cases.T)
        np.testing.assert_allclose(found, logs, rtol=tolerance, atol=tolerance)
        assert np.isfinite(slopes).all()


def test_racers_are_right_far_into_both_tails():
    def exact(rate, sd, gap, t):
        root, mirrored = mpmath.sqrt(t * (1 + sd**2 * t)), gap * (1 + 2 * sd**2 * t) + rate * t
        touched = mpmath.exp(2 * gap * (rate + gap * sd**2)) * mpmath.ncdf(-mirrored / root)
        score = (gap - rate * t) / root
        return mpmath.npdf(score) * gap / (t * root) * (mpmath.ncdf(score) - touched)

    def build(rate, sd, gap):
        return gj.race(spaces.orthogonal(2), rate[:, None] * np.ones(2), gap, drift_sd=sd)

    grid = [-6, -0.25, 0, 0.5, 8], [0, 1.5], [0.25, 4], [2**-10, 0.125, 1, 8, 4096]
    in_both_precisions(build, np.array(list(itertools.product(*grid))), exact)


def ballistic(rates, sd, start_range, threshold, **options):
    rays = gj.dynamics.Ballistic(rates, sd, start_range)
    return gj.Model(spaces.orthogonal(rays.dim), rays, gj.boundaries.Absolute(threshold), **options)


def test_ballistic_racers_are_right_far_into_both_tails():
    def exact(rate, sd, width, t):
        width, cdf, pdf = width + mpmath.mpf("1e-25"), mpmath.ncdf, mpmath.npdf
        near, far = ((1 - width) / t - rate) / sd, (1 / t - rate) / sd
        between = cdf(-near) - cdf(-far) if near > 0 else cdf(far) - cdf(near)
        survival = far * cdf(far) + pdf(far) - near * cdf(near) - pdf(near)
        return (rate * between + sd * (pdf(near) - pdf(far))) * survival * t * sd / width**2

    def build(rate, sd, width):
        return ballistic(rate[:, None] * np.ones(2), sd[:, None], width[:, None], 1.0)

    times = [2**-8, 0.125, 0.375, 0.5, 1, 3, 20, 4096]
    grid = [-3, 0, 2, 9], [0.125, 1], [0, 2**-20, 2**-6, 0.125, 0.5, 63 / 64], times
    in_both_precisions(build, np.array(list(itertools.product(*grid))), exact)


def test_ballistic_tails_and_shares_sum_to_the_chance_of_finishing(x64):
    rates = np.array([[1.0, 0.6, -0.2], [6.0, 5.0, 1.0], [-1.0, -2.0, 0.0]])
    sd, times = np.array([0.9, 0.5, 0.7]), np.array([0.1, 0.3, 1.0, 30.0])
    model = ballistic(rates, sd, 0.6, 1.0)
    assert model.likelihood_method == "ballistic"
    never = stats.norm.cdf(-rates / sd).prod(1)
    shares = np.exp(model.response_log_prob(np.arange(3)[:, None]))
    np.testing.assert_allclose(shares.sum(0), 1 - never, rtol=1e-8)
    nodes, weights = np.polynomial.legendre.leggauss(60)
    needed = (0.7 + 0.3 * nodes) / times[:, None, None, None]
    survival = (stats.norm.cdf(needed, rates[..., None], sd[:, None]) @ weights / 2).prod(-1)
    found = model.time_log_survival(np.append(times, np.inf)[:, None])
    np.testing.assert_allclose(found, np.log([*survival, never]), rtol=1e-6, atol=1e-12)


def test_ballistic_racers_with_fixed_rates_finish_as_their_starts_say():
    model = ballistic([2.0, 0.1], 0.0, 0.5, 1.0)
    np.testing.assert_allclose(np.exp(model.log_prob(0, [0.2, 0.3, 0.45, 0.6])), [0, 4, 4, 0], 1e-5)
    assert model.mean_time() == pytest.approx(0.375, rel=1e-4)


def test_ballistic_racers_that_share_coordinates_have_no_closed_form():

    def turned(level):
        space = spaces.from_vectors(known.directions([45, 135]))
        racers = gj.dynamics.Ballistic([1.0, 1.0], 1.0, 0.3)
        return gj.Model(space, racers, gj.boundaries.Absolute(level))

    model = turned(1.0)
    assert jax.eval_shape(turned, 1.0).likelihood_method is None  # as a fit builds it
    assert model.likelihood_method is None
    with pytest.raises(NotImplementedError, match="SimulatedLikelihood"):
        model.log_prob(0, 1.0)


@pytest.mark.parametrize(
    ("build", "points"),
    [
        # The second ballistic point has edges too sharp for the table.
        (lambda x: ballistic([x[0], 1, 2], x[1], 0.5, 1.0, ndt=x[2]), [[2, 0.6], [2, 0.003]]),
        (lambda x: gj.lattice([x[0], x[1], 1 - x[0] - x[1]], 3, x[2]), [[0.5, 0.3], [0.5, 0.0]]),
    ],
)
def test_many_trials_get_the_densities_and_slopes_of_few(x64, build, points):
    rng = np.random.default_rng(0)
    response, rt = rng.choice([0, 2], 3000), 0.1 + rng.lognormal(-0.8, 0.6, 3000)

    def total(x, size):
        logs = build(x).log_prob(response[:size], rt[:size])[:50]
        return logs.sum(), logs

    many = jax.jit(jax.grad(lambda x: total(x, 3000), has_aux=True))
    few = jax.jit(lambda x: total(x, 50))
    for point in np.c_[points, [0.1, 0.1]]:
        slopes, logs = many(point)
        np.testing.assert_allclose(logs, few(point)[1], rtol=1e-7, atol=1e-7)
        steps = [few(point + h)[0] - few(point - h)[0] for h in 1e-7 * np.diag(point > 0)]
        np.testing.assert_allclose(slopes[point > 0], np.array(steps)[point > 0] / 2e-7, rtol=1e-4)
        assert np.isfinite(slopes).all()


@pytest.mark.parametrize("threshold", [0.5, 1.5, 7.5])
def test_the_lattice_density_is_its_chains_mixture_of_gamma_laws(threshold):
    shares, times = np.array([0.45, 0.35, 0.2]), np.geomspace(1e-3, 10, 12) * threshold**2
    with jax.enable_x64(True):
        table = np.exp(gj.LatticeChain(shares, threshold).step_log_probs(900))
    exact = stats.gamma.pdf(times[:, None], np.arange(1, 901)) @ table
    found = gj.lattice(shares, threshold, 1.0).log_prob(np.arange(3), times[:, None])
    np.testing.assert_allclose(found, np.log(exact), rtol=2e-5, atol=3e-5)
