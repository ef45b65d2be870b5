"""The SCDM, against simulations of every accumulator, and the papers' discrete time."""

import jax
import numpy as np
import pytest
import race_references as known
from scipy import stats

import gsrjax as gj

KEY = jax.random.key(0)
RING = np.linspace(-np.pi, np.pi, 100, endpoint=False)
LINE = np.linspace(0, 10, 20)
PLANE = np.stack(np.meshgrid(np.arange(5.0), np.arange(4.0)), -1).reshape(-1, 2)


def kernel(locations, width, period=None, centre=True):
    points = locations.reshape(len(locations), -1)
    distance = np.linalg.norm(points[:, None] - points, axis=-1)
    shifts = [0] if period is None else period * np.arange(-9, 10)
    matrix = sum(np.exp(-((distance + shift) ** 2) / width**2) for shift in shifts)
    centring = np.eye(len(points)) - centre / len(points)
    return centring @ matrix @ centring / matrix[0, 0]


def brute_force(covariance, drift, thresholds, start, step, count):
    """The GSR paper's Eq. 4, with one number an accumulator: the winners and their steps."""
    rng = np.random.default_rng(0)
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, 0) * step)
    state, active = np.tile(start, (count, 1)), np.arange(count)
    winners, steps = np.zeros(count, int), np.zeros(count)
    while len(active):
        state = state + drift * step + rng.standard_normal(state.shape) @ root.T
        excess = state - state.mean(1, keepdims=True) - thresholds
        winners[active], steps[active] = excess.argmax(1), steps[active] + 1
        going = excess.max(1) < 0
        state, active = state[going], active[going]
    return winners, steps


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize(
    ("locations", "width", "period"),
    [(RING, 0.5, 2 * np.pi), (RING, 3.0, 2 * np.pi), (LINE, 2.0, None), (PLANE, 2.0, None)],
)
def test_the_noise_has_the_kernel_as_covariance_to_the_stated_error(
    locations, width, period, centre
):
    space = gj.spaces.accumulators(locations, width, period, centre=centre)
    vectors, full = np.asarray(space.vectors, float), kernel(locations, width, period, centre)
    lost = 1 - np.sum(vectors**2) / np.trace(full)
    assert lost < 1e-4
    assert space.dim < len(locations)
    assert np.abs(vectors @ vectors.T - full).max() < 4e-4 * full.max()
    assert space.variance_lost == pytest.approx(lost, abs=1e-6)


def test_a_ring_of_100_needs_22_dimensions_and_favours_no_angle():
    space = gj.spaces.accumulators(RING, 0.5, 2 * np.pi)
    assert space.dim == 22
    assert np.ptp(np.linalg.norm(space.vectors, axis=-1)) < 1e-6


def test_the_discrete_form_is_the_papers_loop():
    drift = 3 * np.exp(-((LINE - 3) ** 2)) + 4 * (np.arange(20) == 15) + 7  # rough, and off centre
    scale, start = 1 + 0.2 * np.sin(LINE), 0.3 * np.cos(LINE) + 5
    options = {"threshold_scale": scale, "start": start, "sigma": 1.3, "step_time": 0.02}
    trials = gj.scdm(LINE, 2.0, drift, 1.5, **options).sample(KEY, 100_000)
    noise = 1.3**2 * kernel(LINE, 2.0, centre=False)
    winners, steps = brute_force(noise, drift, 1.5 * scale, start, 0.02, 100_000)
    found = np.isclose(trials.response[:, None], LINE).mean(0)
    np.testing.assert_allclose(found, np.bincount(winners, minlength=20) / 100_000, atol=0.007)
    np.testing.assert_allclose(trials.rt / 0.02, np.round(trials.rt / 0.02), atol=1e-4)
    assert abs(trials.rt.mean() / (0.02 * steps.mean()) - 1) < 0.007


def test_narrow_uncentred_accumulators_are_independent_racers():
    corners, drift = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([2.0, 1.5, 1, 0.5])
    model = gj.scdm(corners, 0.1, drift, 1.5, centre=False)
    trials = model.sample(KEY, 300_000)
    assert trials.response.shape == (300_000, 2)
    index = (np.asarray(trials.response) @ [2, 1]).astype(int)
    known.assert_agrees((index, trials.rt), *known.summarise(known.racers(drift, 1.5)))
    np.testing.assert_array_equal(model.space.index(trials.response[:9] + 0.2), index[:9])
    assert np.exp(model.space.log_volume) == pytest.approx(4)


def agrees_with_the_full_model(locations, width, drift, period, step, count):
    model = gj.scdm(locations, width, drift, 1.0, period)
    full = gj.scdm(locations, width, drift, 1.0, period, rank=len(locations) - 1)
    assert model.space.dim < full.space.dim
    fine = full.with_stepping(step=step).sample(KEY, count)
    coarse = model.sample(jax.random.key(1), 2 * count)
    edges = np.quantile(locations, np.arange(1, 8) / 8) + 1e-4
    shares = np.bincount(np.digitize(fine.response, edges), minlength=8) / count
    grouped = np.digitize(coarse.response, edges), coarse.rt
    known.assert_agrees(grouped, shares, np.mean(fine.rt, dtype=float))


@pytest.mark.slow
def test_the_default_agrees_with_the_full_model_at_a_small_step():
    drift = 3 * np.exp(-((LINE - 3) ** 2) / 2) + 2 * np.exp(-((LINE - 8) ** 2) / 2)
    agrees_with_the_full_model(LINE, 2.0, drift, None, 1e-3, 150_000)


@pytest.mark.slow
@pytest.mark.parametrize("strength", [0.0, 3.0])
def test_100_accumulators_agree_with_the_full_model_at_a_very_small_step(strength):
    drift = strength * (np.exp(-4 * (RING - 1) ** 2) + 0.8 * np.exp(-4 * (RING + 2) ** 2))
    agrees_with_the_full_model(RING, 0.5, drift, 2 * np.pi, 2e-4, 100_000)


@pytest.mark.slow
def test_a_traced_width_and_a_width_for_each_condition_give_the_same_model():
    degrees, widths = np.arange(0.0, 360, 30), np.array([40.0, 90.0])
    drift = 2 * np.cos(np.radians(degrees - 300))

    def simulate(width):
        return gj.scdm(degrees, width, drift, 1.0, 360).sample(KEY, 60_000)

    traced, batched = jax.jit(simulate)(90.0), simulate(widths)
    assert abs(traced.rt.mean() / batched.rt[:, 1].mean() - 1) < 0.012
    assert batched.rt[:, 0].mean() < 0.9 * traced.rt.mean()
    assert stats.mode(np.asarray(traced.response)).mode == -60


@pytest.mark.slow
def test_exponential_timing_makes_the_time_gamma_given_the_steps():
    def times(timing):
        model = gj.cdm([5.0, 0.0], 2.0, sigma=2.0, step_time=0.01, timing=timing)
        return np.asarray(model.sample(KEY, 200_000).rt, float)

    fixed, waits = times("fixed"), times("exponential")
    assert abs(waits.mean() / fixed.mean() - 1) < 0.006
    assert abs(waits.var() / (fixed.var() + 0.01 * fixed.mean()) - 1) < 0.025
    # Checking only after each step acts as a threshold raised by the mean overshoot, which is
    # 0.5826 of a step's noise and a quarter of its drift.
    raised = known.sphere_mean_time(5 / 2, (2 + 0.5826 * 0.2 + 0.05 / 4) / 2, 2)
    assert abs(fixed.mean() / raised - 1) < 0.005


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"drift": np.ones(19)}, "each of the 20 accumulators"),
        ({"start": np.arange(20.0)}, "support at the start"),
        ({"period": 10.0}, "leave out the end"),
        ({"locations": PLANE, "period": 6.0}, "one angle"),
        ({"locations": np.arange(3000.0)}, "number of accumulators"),
        ({"locations": np.ones((20, 3))}, r"\(x, y\) pairs"),
        ({"width": 0.0}, "width must be positive"),
        ({"width": 30.0, "period": 11.0}, "width must be at most 11"),
        ({"width": np.ones(10**6)}, "too much memory"),
        ({"rank": 20}, "rank must be"),
        ({"tolerance": 1.0}, "tolerance must be"),
    ],
)
def test_bad_input_is_refused(change, cause):
    arguments = {"locations": LINE, "width": 1.0, "drift": np.zeros(20), "threshold": 1.0}
    with pytest.raises(ValueError, match=cause):
        gj.scdm(**arguments | change)


def test_a_guess_keeps_no_drift_from_outside_the_noise_s_dimensions():
    locations, peak = np.arange(24.0), 3.0 * (np.arange(24) == 0)
    guesses = gj.with_guesses(gj.scdm(locations, 4.0, peak, 1.0, period=24), 1.0)
    winners = np.asarray(guesses.sample(KEY, 4000).response).round().astype(int) % 24
    assert stats.chisquare(np.bincount(winners, minlength=24)).pvalue > 0.01
