"""Simulated likelihoods against exact ones: values, gradients, and what they refuse."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import race_references

import gsrjax as gj
from gsrjax import SimulatedLikelihood, spaces

KEY, DATA_KEY = jax.random.split(jax.random.key(0))
TRIALS = 2000
RACERS = spaces.orthogonal(3)
VALUES = np.random.default_rng(0).uniform(size=(TRIALS, 3))
RING = spaces.ring(0.5, 6)


def observed(model):
    return model.sample(DATA_KEY, () if model.batch_shape else TRIALS)[:2]


def compare(build, point, anchor=None, **options):
    """The mean error a trial, and the gradient's error as a move in standard errors."""
    point = jnp.asarray(point)
    response, rt = observed(build(point))
    likelihood = SimulatedLikelihood(build(point if anchor is None else anchor), KEY, **options)

    def both(function):
        return jax.jit(jax.jacfwd(lambda p: (function(build(p)),) * 2, has_aux=True))(point)

    scores, exact = both(lambda model: model.log_prob(response, rt))
    ours, values = both(lambda model: likelihood.log_prob(model, response, rt))
    covariance = np.linalg.inv(np.asarray(scores.T @ scores, float))
    moves = covariance @ np.sum(ours - scores, 0) / np.sqrt(np.diag(covariance))
    return np.abs(values - exact).mean(), np.abs(moves).max()


def race(p):
    return gj.race(RACERS, p[:3], p[3], ndt=p[4])


def race_by_values(p):
    return gj.race(RACERS, p[0] + p[1] * VALUES, p[2], ndt=p[3])


def two_sources(p):
    return gj.gsr(RING, p[0] * RING.embed(1.0) + p[1] * RING.embed(-2.2), p[2], ndt=p[3])


def moving_target(p):
    return gj.cdm(p[0] * race_references.directions(360 * VALUES[:, 0]), p[1], ndt=p[2])


def moving_and_variable(p):
    drift = p[0] * race_references.directions(360 * VALUES[:, 0])
    return gj.cdm(drift, p[1], ndt=p[2], drift_sd=p[3])


def variable(p):
    return gj.cdm(p[:2], 1.5, sigma=p[2], drift_sd=p[3], ndt=0.2, ndt_range=p[4])


@pytest.mark.parametrize(
    ("build", "point"),
    [
        (race, [2.0, 1.0, 0.5, 1.5, 0.3]),
        (race_by_values, [0.5, 2.0, 1.5, 0.3]),
        pytest.param(moving_target, [2.0, 1.5, 0.3], marks=pytest.mark.slow),
        pytest.param(moving_and_variable, [2.0, 1.5, 0.3, 0.8], marks=pytest.mark.slow),
        pytest.param(variable, [2.0, 1.0, 1.1, 0.8, 0.2], marks=pytest.mark.slow),
    ],
)
def test_values_and_gradients_match_the_exact_ones(build, point):
    error, move = compare(build, point, anchor=1.05 * jnp.array(point), per_trial=False)
    assert error < 0.03
    assert move < 0.5


def test_the_gradient_sees_mass_move_between_two_distant_sources():
    truth = jnp.array([1.5, 1.2, 2.0, 0.3])
    response, rt = observed(two_sources(truth))
    likelihood = SimulatedLikelihood(two_sources(truth), KEY, per_trial=False)

    def slope(log_prob):
        def total(shift):
            return log_prob(two_sources(truth + shift * jnp.array([1, -1, 0, 0]))).mean()

        return float(jax.jit(jax.grad(total))(0.3))

    exact = slope(lambda model: model.log_prob(response, rt))
    assert exact < -0.2
    assert slope(lambda model: likelihood.log_prob(model, response, rt)) == pytest.approx(
        exact, rel=0.05
    )


def test_trials_that_never_end_keep_their_share():
    def build(shift):
        return gj.race(RACERS, np.array([-0.8, -1.0, -0.9]) + shift, 1.0)

    likelihood = SimulatedLikelihood(build(0.0), KEY, per_trial=False)
    times = np.geomspace(0.3, 2, 12)[:, None]
    for shift in (-0.15, 0.15):
        ours = likelihood.log_prob(build(shift), np.arange(3), times)
        assert abs(np.mean(ours - build(shift).log_prob(np.arange(3), times))) < 0.02


@pytest.fixture(scope="module")
def anchored():
    model = race(jnp.array([2.0, 1.0, 0.5, 1.5, 0.3]))
    return model, SimulatedLikelihood(model, KEY), *observed(model)


def test_one_key_gives_one_likelihood(anchored):
    model, likelihood, response, rt = anchored
    values = likelihood.log_prob(model, response, rt)
    assert (SimulatedLikelihood(model, KEY).log_prob(model, response, rt) == values).all()
    assert (SimulatedLikelihood(model, DATA_KEY).log_prob(model, response, rt) != values).any()


def test_impossible_trials_have_no_density_and_no_nan_gradient(anchored):
    likelihood, rt = anchored[1], jnp.array([0.2, 0.3, 0.300001, 0.8, 30.0, jnp.inf])

    def total(p):
        each = likelihood.log_prob(race(p), 2, rt)
        return jnp.logaddexp(each, -5.0).sum(), each

    gradient, each = jax.jit(jax.grad(total, has_aux=True))(jnp.array([2.0, 1.0, 0.5, 1.5, 0.3]))
    assert np.isfinite(gradient).all()
    assert np.isfinite(each).tolist() == [False, False, True, True, True, False]


def test_a_shape_that_no_bank_covers_is_never_ignored(anchored):
    _, likelihood, response, rt = anchored

    def log_prob(lean):
        space = spaces.from_vectors(jnp.eye(3).at[0, 1].set(lean))
        return likelihood.log_prob(
            gj.race(space, [2.0, 1.0, 0.5], 1.5, ndt=0.3), response, rt
        ).sum()

    with pytest.raises(ValueError, match=r"do not cover this model's space\.vectors"):
        log_prob(0.01)
    with pytest.raises(ValueError, match=r"gradient was asked for through space\.vectors"):
        jax.grad(jax.jit(log_prob))(0.0)
    assert np.isnan(jax.jit(log_prob)(0.01))


def test_an_entry_that_no_pair_moves_is_never_ignored():
    def build(p):
        start = p[0] * jnp.array([0, 1.0, 0]) + p[1] * jnp.array([0, 0, 1.0])
        return gj.race(RACERS, [2.0, 1.0, 0.5], 1.5, start=start, ndt=0.3)

    around = [(build([0.15, 0.1]), build([0.45, 0.1]))]
    likelihood = SimulatedLikelihood(build([0.3, 0.1]), KEY, around=around, per_trial=False)
    times = np.linspace(0.55, 1.0, 10)

    def total(p):
        return likelihood.log_prob(build(p), 1, times).mean()

    covered, still = jax.jit(jax.grad(total))(jnp.array([0.3, 0.1]))
    exact = jax.jit(jax.grad(lambda p: build([p, 0.1]).log_prob(1, times).mean()))(0.3)
    assert float(covered) == pytest.approx(float(exact), rel=0.2)
    assert abs(still) > 1e15
    with pytest.raises(ValueError, match=r"do not cover this model's dynamics\.start"):
        total([0.45, 0.11])


def test_a_drift_for_each_trial_keeps_the_density_whole(anchored):
    likelihood, times = anchored[1], np.geomspace(0.02, 25, 130)[:, None, None]

    def total(slope):
        model = gj.race(RACERS, np.array([2.0, 1.0, 0.5]) + slope * (VALUES[:8] - 0.5), 1.5)
        density = jnp.exp(likelihood.log_prob(model, np.arange(3)[:, None], times)) * times
        return density.sum((0, 1)) * np.log(times[1] / times[0]).item()

    totals, slopes = jax.jit(lambda slope: jax.jvp(total, (slope,), (1.0,)))(0.5)
    np.testing.assert_allclose(totals, 1, atol=1e-3)
    np.testing.assert_allclose(slopes, 0, atol=3e-3)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (gj.race(RACERS, [1, 1, 1], 1.5, "relative"), ValueError, "in its boundary"),
        (gj.race(RACERS, [1, 1, 1], 1.5, start=[0.1, 0, 0]), ValueError, "in its options"),
        (gj.race(spaces.orthogonal(4), [1, 1, 1, 1], 1.5), ValueError, "in its responses"),
        (gj.race(RACERS, [1, 1, 1], 1.5, start=VALUES), NotImplementedError, "same on every trial"),
        (gj.with_lapses(gj.race(RACERS, [1, 1, 1], 1.5), 0.1, 3), TypeError, "of one Model"),
    ],
)
def test_a_model_of_another_form_is_refused(anchored, model, error, message):
    with pytest.raises(error, match=message):
        anchored[1].log_prob(model, *anchored[2:])


def test_a_far_model_is_warned_of(anchored):
    with pytest.warns(UserWarning, match="of the bank counts"):
        anchored[1].log_prob(race(jnp.array([-3.0, 1.0, 9.0, 1.5, 0.3])), *anchored[2:])


@pytest.mark.slow
def test_a_pair_of_banks_gives_the_gradient_in_a_start():
    def build(p):
        return gj.race(RACERS, [2.0, 1.0, 0.5], p[0], start=p[1] * jnp.array([0, 1.0, 0]), ndt=0.3)

    around = [(build([1.5, 0.15]), build([1.5, 0.45]))]
    error, move = compare(build, [1.5, 0.33], [1.5, 0.3], around=around, per_trial=False)
    assert error < 0.03
    assert move < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("per_trial", [pytest.param(False, marks=pytest.mark.ci), True])
def test_many_trials_read_as_few_do_in_bounded_memory(x64, per_trial):
    def build(p, gain=1.0):
        drift = p[0] * jnp.stack([gain, gain / 2], -1)
        return gj.cdm(drift, 1.5, ndt=p[1], ndt_range=0.1, start=p[2] * np.eye(2)[0])

    point, step, copies = np.array([2.0, 0.3, 0.4]), np.array([0, 0, 0.1]), 301
    pairs = [(build(point - step), build(point + step))]
    likelihood = SimulatedLikelihood(build(point), KEY, 8192, around=pairs, per_trial=per_trial)
    trials = (*build(point).sample(DATA_KEY, 100)[:2], 1 + VALUES[:100, 0] / 5)[: 2 + per_trial]

    def mean(p, likelihood, response, rt, *gain):
        reading = likelihood.read(build(p, *gain), response, rt)
        return reading.log_prob.mean(), (reading.log_prob, reading.slopes, reading.effective_share)

    both = jax.jit(jax.grad(mean, has_aux=True))
    slope, (logs, slopes, share) = both(point + step / 3, likelihood, *trials)
    given = point + step / 3, likelihood, *(np.tile(part, copies) for part in trials)
    found, (many_logs, many_slopes, many_share) = both(*given)
    np.testing.assert_allclose(many_logs, np.tile(logs, copies), atol=1e-10)
    np.testing.assert_allclose(many_slopes, np.tile(slopes, copies), atol=1e-10)
    np.testing.assert_allclose(found, slope, atol=1e-9)
    np.testing.assert_allclose(many_share, share, rtol=1e-3)
    millions = [jax.ShapeDtypeStruct((4 * 10**6,), float)] * len(trials)
    used = both.lower(*given[:2], *millions).compile().memory_analysis()
    assert used.temp_size_in_bytes < 3 * 16 * 8 * 4e6 / 2  # half an array of every bank and node


@pytest.mark.slow
def test_the_gradient_in_an_angle_is_that_of_fresh_simulations():
    def build(degrees):
        angles = jnp.radians(jnp.array([0.0, degrees, 230.0]))
        space = spaces.from_vectors(jnp.stack([jnp.cos(angles), jnp.sin(angles)], -1))
        return gj.race(space, [1.0, 0.3], 1.0)

    likelihood = SimulatedLikelihood(build(80.0), KEY, around=[(build(70.0), build(90.0))])
    times = jnp.geomspace(0.01, 12, 400)

    def share(degrees):
        return jnp.trapezoid(jnp.exp(likelihood.log_prob(build(degrees), 1, times)), times)

    low, high = (np.mean(build(d).sample(DATA_KEY, 400_000).response == 1) for d in (72.0, 88.0))
    assert float(jax.grad(share)(80.0)) == pytest.approx(float(high - low) / 16, rel=0.1)


@pytest.mark.slow
def test_the_triangle_matches_the_method_of_images():
    model = gj.race(spaces.simplex(3), [1.0, 0.5], 1.0)
    response, rt = observed(model)
    exact = race_references.triangle_log_prob([1.0, 0.5], 1.0, response, rt)
    ours = SimulatedLikelihood(model, KEY).log_prob(model, response, rt)
    assert np.abs(ours - exact).mean() < 0.03


def test_accumulators_have_the_true_gradient_in_their_width(x64):
    locations = np.arange(12) * np.pi / 6

    def covariance(width):
        vectors = spaces.accumulators(locations, width, 2 * np.pi, tolerance=0).vectors
        return vectors @ vectors.T

    expected = (covariance(0.8001) - covariance(0.7999)) / 2e-4
    np.testing.assert_allclose(jax.jit(jax.jacfwd(covariance))(0.8), expected, atol=1e-5)


@pytest.mark.slow
def test_the_scdm_follows_its_width_and_drift_as_fresh_simulations_do():
    locations = np.arange(24) * np.pi / 12
    bump, times = np.exp(2 * (np.cos(locations) - 1)), jnp.geomspace(0.01, 10, 300)

    def build(p):
        return gj.scdm(locations, p[0], p[1] * bump, 1.5, 2 * np.pi)

    def mean_time(p):
        density = jnp.exp(likelihood.log_prob(build(p), locations[:, None], times)) * np.pi / 12
        return jnp.trapezoid(density.sum(0) * times, times)

    point = np.array([0.8, 2.0])
    likelihood = SimulatedLikelihood(build(point), KEY, per_trial=False)
    value, gradient = jax.jit(jax.value_and_grad(mean_time))(point)
    fresh = [
        [build(point + side * step).sample(DATA_KEY, 200_000).rt.mean() for side in (-1, 1)]
        for step in np.diag([0.15, 0.3])
    ]
    assert float(value) == pytest.approx(np.mean(fresh), rel=0.01)
    np.testing.assert_allclose(gradient, np.diff(fresh)[:, 0] / [0.3, 0.6], rtol=0.1)
