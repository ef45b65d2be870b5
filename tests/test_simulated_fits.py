"""Fits by simulation against exact fits, and against the values that made the data."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import race_references

import gsrjax as gj
from gsrjax import Parameter, spaces
from gsrjax.inference import anchoring, draws, lbfgs

KEY = jax.random.key(0)
TIMING = {"threshold": Parameter(1.0, "log"), "ndt": Parameter(0.15, "log")}


def fitted(build, parameters, trials, **options):
    return gj.maximize_likelihood(
        build, parameters, *trials[:2], starts=1, progress=False, **options
    )


def assert_recovered(fit, truth):
    assert fit.converged
    for name, value in truth.items():
        assert np.all(np.abs(fit.estimates[name] - value) < 3 * fit.std_errors[name]), fit


@pytest.fixture(scope="module")
def circular():
    trials = gj.cdm([2.0, 1.0], 1.5, ndt=0.3).sample(KEY, 2000)
    return gj.cdm, {"drift": Parameter([0.5, -0.5])} | TIMING, trials


def test_a_fit_from_far_away_lands_by_the_exact_one(circular):
    exact, ours = fitted(*circular), fitted(*circular, simulate=True)
    assert exact.simulation is None
    assert ours.converged
    assert ours.simulation.anchors > 2
    for name, error in exact.std_errors.items():
        assert np.all(np.abs(ours.estimates[name] - exact.estimates[name]) < 0.5 * error)
        np.testing.assert_allclose(ours.std_errors[name], error, rtol=0.15)
        assert np.all(
            (0.02 * error < ours.simulation_errors[name])
            & (ours.simulation_errors[name] < 0.5 * error)
        )
    assert "from simulation" in repr(ours)


def test_a_problem_is_anchored_again_without_climbing(circular):
    fit = fitted(*circular, simulate=True)
    with jax.enable_x64(True):
        again = [anchoring.anchored_at(fit.problem, fit.vector, seed) for seed in (1, 1, 2)]
        losses = [float(lbfgs.descent(problem)(fit.vector, 0).loss) for problem in again]
    assert losses[0] == losses[1] != losses[2]
    np.testing.assert_allclose(losses, -fit.log_likelihood, atol=8)


def test_a_fit_that_ends_far_from_its_bank_is_not_converged(circular, monkeypatch):
    monkeypatch.setattr(anchoring, "_SCOUTING_ROUNDS", 1)
    monkeypatch.setattr(anchoring, "_FULL_ROUNDS", 1)
    build, parameters, trials = circular
    fit = fitted(
        build,
        parameters | {"drift": Parameter([-8.0, -8.0])},
        trials,
        simulate=True,
        bank_size=100_000,
    )
    assert not fit.converged
    assert "kept moving" in fit.simulation.fault
    assert "NOT CONVERGED" in repr(fit)


def test_a_degenerate_bank_is_not_converged(circular, monkeypatch):
    drifts = draws.spread_drifts
    monkeypatch.setattr(draws, "spread_drifts", lambda drift: drifts(drift) - 4)
    fit = fitted(*circular, simulate=True, bank_size=100_000)
    assert not fit.converged
    assert "degenerate" in fit.simulation.fault


@pytest.mark.slow
def test_a_parameter_is_not_left_where_its_link_is_flat():
    def build(drift, lapse):
        return gj.with_lapses(gj.cdm(drift, 1.5, ndt=0.3), lapse, 3.0)

    trials = build([2.0, 1.0], 0.0).sample(KEY, 300)
    trials = trials._replace(rt=trials.rt.at[:10].set(np.linspace(2.4, 2.9, 10)))
    parameters = {"drift": Parameter([0.0, 0.0]), "lapse": Parameter(1e-15, gj.links.bounded(0, 1))}
    assert fitted(build, parameters, trials, simulate=True).estimates["lapse"] > 0.01


@pytest.mark.slow
def test_the_reported_error_is_the_spread_over_banks(circular):
    fits = [fitted(*circular, simulate=True, bank_size=20_000, seed=seed) for seed in range(16)]
    for name in TIMING:
        reported = np.sqrt(np.mean([fit.simulation_errors[name] ** 2 for fit in fits]))
        assert 0.6 < np.std([fit.estimates[name] for fit in fits]) / reported < 1.6


@pytest.mark.slow
def test_a_noisy_bank_grows(circular, monkeypatch):
    monkeypatch.setattr(anchoring, "_DRAWS_A_TRIAL", 1)
    monkeypatch.setattr(anchoring, "_LEAST_DRAWS", 4096)
    assert fitted(*circular, simulate=True).simulation.bank_size > 4096


@pytest.mark.slow
def test_the_triangle_lands_by_the_fit_of_the_images():
    def build(drift, threshold, ndt):
        return gj.race(spaces.simplex(3), drift, threshold, ndt=ndt)

    trials = build([1.0, 0.5], 1.0, 0.3).sample(KEY, 2000)
    fit = fitted(build, {"drift": Parameter([0.0, 0.0])} | TIMING, trials)
    ours, errors = (
        np.hstack([x[n] for n in ("drift", *TIMING)]) for x in (fit.estimates, fit.std_errors)
    )
    exact = race_references.triangle_fit(*trials[:2], ours)
    assert fit.converged
    assert np.all(np.abs(ours - exact) < 0.5 * errors)


@pytest.mark.slow
@pytest.mark.parametrize("period", [None, 24.0])
def test_the_scdm_is_recovered_with_its_width(period):
    locations = np.arange(24.0)
    bump = np.exp(-(((locations - 11) / 4) ** 2))

    def build(drift, width, threshold, ndt):
        return gj.scdm(locations, width, drift * bump, threshold, period, ndt=ndt)

    truth = {"drift": 2.0, "width": 3.5, "threshold": 1.5, "ndt": 0.3}
    parameters = {"drift": Parameter(1.0), "width": Parameter(2.5, "log")} | TIMING
    fit = fitted(build, parameters, build(**truth).sample(KEY, 1000), simulate=True)
    assert_recovered(fit, truth)
    assert fit.std_errors["width"] < 0.4


def angled(angle, drift, threshold, ndt):
    angles = jnp.array([0.0, angle, 4.0])
    space = spaces.from_vectors(jnp.stack([jnp.cos(angles), jnp.sin(angles)], -1))
    return gj.race(space, jnp.array([drift, 0.0]), threshold, ndt=ndt)


def walk(concentration, step_time, ndt):
    steps = gj.dynamics.RandomWalk(
        gj.dynamics.von_mises(0.5, concentration), 0.2, step_time, "exponential"
    )
    return gj.Model(spaces.simplex(3), steps, gj.boundaries.Absolute(1.0), ndt)


def ballistic(first, threshold, ndt):
    rates = gj.dynamics.Ballistic(jnp.array([first, 2.5, 2.0]), 1.0, 0.5)
    return gj.Model(spaces.orthogonal(3), rates, gj.boundaries.Absolute(threshold), ndt)


def best_and_worst(drift, threshold, ndt):
    space = spaces.best_worst(spaces.simplex(3))
    return gj.race(space, jnp.array([drift, 0.3]), threshold, "accept_reject", ndt=ndt)


def posterior(drift, threshold, ndt):
    return gj.race(
        spaces.simplex(3), jnp.array([drift, 0.0]), threshold, "posterior", gain=1.5, ndt=ndt
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "truth"),
    [
        (angled, {"angle": 1.4, "drift": 1.0, "threshold": 1.0}),
        (walk, {"concentration": 0.5, "step_time": 0.02}),
        (ballistic, {"first": 3.0, "threshold": 1.5}),
        (best_and_worst, {"drift": 1.0, "threshold": 1.0}),
        (posterior, {"drift": 1.5, "threshold": 0.8}),
    ],
)
def test_parameters_that_reshape_the_problem_are_recovered(build, truth):
    truth = truth | {"ndt": 0.3}
    parameters = {name: Parameter(0.8 * value, "log") for name, value in truth.items()}
    fit = fitted(build, parameters, build(**truth).sample(KEY, 1000))
    assert_recovered(fit, truth)
    assert all(fit.std_errors[name] < 0.2 * value for name, value in truth.items())


def test_a_shape_that_differs_by_trial_is_refused():
    def build(threshold, ndt):
        return gj.race(spaces.simplex(3), [1.0, 0.0], threshold, "posterior", gain=1.0, ndt=ndt)

    design = np.c_[np.ones(32), np.arange(32) % 2]
    threshold = dataclasses.replace(TIMING["threshold"], start=0.8, design=design)
    with pytest.raises(NotImplementedError, match="same on every trial"):
        fitted(build, TIMING | {"threshold": threshold}, (np.zeros(32), np.ones(32)))
