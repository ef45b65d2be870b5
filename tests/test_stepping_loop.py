"""The loop's promises: batches, transformations, limits, paths, memory and users' own parts."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import race_references as known
from scipy import integrate, stats

import gsrjax as gj
from gsrjax import boundaries, dynamics, spaces

KEY = jax.random.key(0)


def test_every_parameter_reaches_its_own_trials():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(5, 1, 3, 4))
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    drift = vectors[..., 0, :] + rng.normal(size=(5, 7, 4)) / 4
    threshold, ndt = rng.uniform(1, 2, 7), rng.uniform(0, 1, (5, 1))
    model = gj.race(spaces.from_vectors(vectors), drift, threshold, sigma=1e-4, ndt=ndt)
    trials = model.sample(KEY, (3, 4))
    rates = np.einsum("...nd,...d->...n", vectors, drift)
    assert trials.rt.shape == (3, 4, 5, 7)
    assert (trials.response == rates.argmax(-1)).all()
    assert np.allclose(trials.rt, threshold / rates.max(-1) + ndt, rtol=2e-3)


def test_jit_and_vmap_give_the_same_trials_and_flag_bad_values():
    def simulate(key, threshold, start):
        model = gj.race(spaces.simplex(3), [1.0, 0.0], threshold, start=start * jnp.ones(2))
        return model.sample(key, 200)

    keys = jax.random.split(KEY, 4)
    thresholds, starts = jnp.array([1.0, 2.0, jnp.nan, 1.0]), jnp.array([0.0, 0.1, 0.0, 3.0])
    together = jax.jit(jax.vmap(simulate))(keys, thresholds, starts)
    alone = simulate(keys[1], 2.0, 0.1)
    np.testing.assert_allclose(together.rt[1], alone.rt, rtol=1e-3)
    np.testing.assert_array_equal(simulate(keys[1], 2.0, 0.1).rt, alone.rt)
    assert len(np.unique(alone.rt)) == 200
    np.testing.assert_array_equal(together.finished.mean(1), [1, 1, 0, 0])


def test_precision_follows_the_parameters():
    with jax.enable_x64(True):
        model = gj.race(spaces.simplex(2), [1.0], 1.0, ndt_range=0.2)
        trials = model.sample(KEY, 300_000)
        single = jax.tree.map(lambda leaf: leaf.astype("float32"), model)
        assert trials.rt.dtype == np.float64
        assert jax.eval_shape(lambda: single.sample(KEY, 5)).rt.dtype == np.float32
        shares, mean_time = known.two_choice(1.0, 1.0, 1.0)
        known.assert_agrees(trials, shares, mean_time + 0.1)


@pytest.mark.slow
def test_one_trial_and_none():
    model = gj.race(spaces.simplex(3), [1.0, 0.0], 1.0)
    one, none = model.sample(jax.random.PRNGKey(0)), model.sample(KEY, 0)
    assert one.rt.shape == ()
    assert one.finished
    assert none.rt.shape == (0,)
    assert none.response.dtype == one.response.dtype


def test_trials_past_the_time_limit_are_flagged_and_no_others():
    model = gj.race(spaces.orthogonal(2), [1.0, 0.5], 1.5, ndt=0.3)
    trials = model.with_stepping(max_time=0.7).sample(KEY, 200_000)
    late = np.prod([stats.invgauss(1 / (1.5 * v), scale=2.25).sf(0.7) for v in (1.0, 0.5)])
    assert abs(np.mean(~trials.finished) - late) < 0.004
    assert trials.rt[trials.finished].max() <= 1.0 + 1e-5
    assert (trials.rt[~trials.finished] == np.inf).all()
    assert (trials.response[~trials.finished] == -1).all()


@pytest.mark.slow
def test_racers_that_drift_away_end_by_default():
    trials = gj.race(spaces.orthogonal(2), [-0.5, -1.0], 1.0).sample(KEY, 200_000)
    assert abs(np.mean(~trials.finished) - (1 - np.exp(-1)) * (1 - np.exp(-2))) < 0.004


def test_paths_run_from_the_start_to_the_exit():
    triangle = spaces.simplex(3)
    model = gj.race(triangle, [1.0, 0.5], 1.0, sigma=0.8, start=[0.1, -0.2], ndt=0.25)
    paths = model.with_stepping(step=0.01).sample_paths(KEY, 500, length=120)
    times, states, complete = (np.asarray(x) for x in paths[1:])
    assert 0.5 < complete.mean() < 1
    np.testing.assert_array_equal(complete, paths.trials.rt - 0.25 <= 1.19)
    assert np.allclose(states[:, 0], [0.1, -0.2])
    assert not np.isnan(times[~complete]).any()
    rows, last = np.flatnonzero(complete), (~np.isnan(times[complete])).sum(1) - 1
    np.testing.assert_allclose(times[rows, last] + 0.25, paths.trials.rt[rows], atol=1e-5)
    support = np.asarray(triangle.support(states))
    np.testing.assert_array_equal(support[rows, last].argmax(-1), paths.trials.response[rows])
    np.testing.assert_allclose(np.nanmax(support[rows], (1, 2)), 1, atol=1e-5)
    assert np.allclose(np.diff(times[:, :4]), 0.01, atol=1e-6)
    assert abs(np.diff(states[:, :4], axis=1).std() / 0.08 - 1) < 0.05


@pytest.mark.parametrize("kind", ["race", "ballistic"])
def test_memory_is_the_results_and_a_fixed_workspace(kind):
    def workspace(size):
        drift = jax.ShapeDtypeStruct((size, 4), "float32")

        def simulate(drift):
            motion = dynamics.Diffusion if kind == "race" else dynamics.Ballistic
            parts = spaces.orthogonal(4), motion(drift, drift_sd=0.5), boundaries.Absolute(1.0)
            return gj.Model(*parts, ndt_range=0.1).sample(KEY)

        return jax.jit(simulate).lower(drift).compile().memory_analysis().temp_size_in_bytes

    if jax.default_backend() != "cpu":
        pytest.skip("other devices have a larger workspace")
    assert workspace(1_000_000) < 1_000_000  # less than a byte a trial


class Leaky(dynamics.AbstractDiffusion):
    drift: jax.Array
    leak: jax.Array
    sigma: jax.Array
    start: None = None
    dim: int = eqx.field(static=True, default=1)
    ranks: ClassVar = {"drift": 1}

    def velocity(self, state, time):
        return self.drift - self.leak * state


def test_users_can_add_dynamics():
    leaky = Leaky(jnp.array([0.8]), jnp.array([1.0, -1.0]), jnp.array(1.0))
    trials = gj.Model(spaces.simplex(2), leaky, boundaries.Absolute(1.0)).sample(KEY, 200_000)
    for case, leak in enumerate([1.0, -1.0]):
        x = np.linspace(-1, 1, 2001)
        scale = integrate.cumulative_trapezoid(np.exp(leak * x**2 - 1.6 * x), x, initial=0)
        assert abs(np.mean(trials.response[:, case] == 0) - scale[1000] / scale[-1]) < 0.005


class Closing(boundaries.AbstractSurface):
    """A wall that starts between 1 and 2 away, and comes nearer."""

    height: jax.Array
    speed: jax.Array

    def drawn(self, key, lanes):
        return Closing(self.height + jax.random.uniform(key, (lanes,)), self.speed)

    def gaps(self, state, time):
        return (self.height - self.speed * time - state[0])[None]


def test_users_can_add_a_boundary_that_moves_and_varies_across_trials():
    wall = Closing(jnp.array(1.0), jnp.array(1.5))
    exits = gj.Model(spaces.Circle(), dynamics.Diffusion([0.5, 0.0]), wall).sample_exits(
        KEY, 300_000
    )
    known.assert_agrees(exits, None, 1.5 / 2)
    heights = np.asarray(exits.state[:, 0] + 1.5 * exits.time, float)
    assert stats.kstest(heights, "uniform", (1, 1)).pvalue > 0.001


RING, TRIANGLE = spaces.Circle(), spaces.simplex(3)
STILL, RAYS = dynamics.Diffusion([0.0, 0.0]), dynamics.Ballistic([1.0, 0.0])


@pytest.mark.parametrize(
    ("space", "motion", "boundary", "names"),
    [
        (RING, STILL, boundaries.Absolute(1.0), "Absolute.*Circle"),
        (RING, STILL, boundaries.AcceptReject(1.0), "AcceptReject.*Circle"),
        (spaces.rankings(TRIANGLE), STILL, boundaries.Relative(1.0), "Relative.*Orders"),
        (spaces.best_worst(TRIANGLE), STILL, boundaries.Sphere(1.0), "Sphere.*Orders"),
        (TRIANGLE, RAYS, boundaries.Posterior(0.9, 1.0), "Posterior.*Ballistic"),
        (TRIANGLE, RAYS, Closing(1.0, 1.0), "Ballistic.*Closing"),
        (TRIANGLE, STILL, boundaries.Lattice(2), "Lattice.*RandomWalk"),
    ],
)
def test_parts_that_do_not_fit_are_refused_by_name(space, motion, boundary, names):
    with pytest.raises(TypeError, match=names):
        gj.Model(space, motion, boundary)


def race(*arguments, **options):
    return gj.race(TRIANGLE, [1.0, 0.0], *arguments, **options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: race(1.0, "best"), "rule must be one of"),
        (lambda: race(1.0, gain=2.0), "gain belongs to rule='posterior'"),
        (lambda: race(0.9, "posterior"), "needs a gain"),
        (lambda: race(0.3, "posterior", gain=1.0), "above chance"),
        (lambda: race(2.0, "posterior", gain=1.0), "below 1"),
        (lambda: race(1.0, "relative", subtract="max"), "'mean' or 'sum'"),
        (lambda: race(1.0, threshold_scale=[1.0, 2.0]), "each of the 3 alternatives"),
        (lambda: race(1.0, start=[1.0, 0.0]), "distance from start"),
        (lambda: gj.cdm([1.0, 0.0], 1.0, start=[0.8, 0.8]), "distance from start"),
        (lambda: race(1.0, start=[0.0]), "start must be a point"),
        (lambda: race(1.0, timing="exponential"), "needs a step_time"),
        (lambda: race(1.0, step_time=0.01, timing="gamma"), "'fixed' or 'exponential'"),
        (lambda: race(1.0, step_time=0.01).with_stepping(step=0.1), "step_time"),
        (lambda: race(1.0).with_stepping(step=0), "step must be"),
        (lambda: race(1.0).with_stepping(step=1e-12), "max_time must be"),
        (lambda: race(1.0).sample_paths(KEY, 10**6), "too much memory"),
        (lambda: race(1.0).sample(KEY, 2**30 + 1), "At most"),
        (lambda: gj.race(TRIANGLE, [1.0, 0.0, 0.0], 1.0), "space has 2 dimensions"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_log_prob_without_a_closed_form_names_the_remedy():
    assert race(1.0).likelihood_method is None
    with pytest.raises(NotImplementedError, match="SimulatedLikelihood"):
        race(1.0).log_prob(0, 0.5)
