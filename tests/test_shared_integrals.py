"""Trials that share integrals get the values and derivatives that they would get alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gsrjax as gj
from gsrjax.likelihoods import ellipse, repeats, timetables

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (4, {"start": np.array([0.3, -1.3, 0.4, 0.6]), "drift_sd": 0.5}),
        (4, {"radial_sd": 1.5}),
        (6, {"drift_sd": 1.0, "collapse": gj.collapse.Linear(0.4)}),
    ],
)
def test_a_table_over_time_agrees_with_each_trial_alone(dim, options):
    ring = gj.spaces.ring(0.6, dim)
    model = gj.gsr(ring, 4 * ring.embed(1.0), 2.5, **options)
    rng = np.random.default_rng(0)
    response, rt = rng.vonmises(1.0, 2.0, 2500), np.geomspace(0.08, 2.2, 2500)
    assert timetables.pays(ring, response, rt)
    assert not timetables.pays(ring, response[::50], rt[::50])
    alone = model.log_prob(response[::50], rt[::50])
    errors = np.abs(model.log_prob(response, rt)[::50] - alone)
    assert errors.mean() < 0.003
    assert np.all(errors < 0.002 * (2 + np.abs(alone)))  # some have densities of 1e-17


def test_a_width_for_each_condition_agrees_with_each_condition_alone():
    rng = np.random.default_rng(1)
    response, group = rng.uniform(-3, 3, (3, 50)), np.arange(3)[:, None]

    def total(widths, rows):
        ring = gj.spaces.ring(widths[rows], 4)
        return gj.gsr(ring, 3 * ring.embed(0.5), 2.0).response_log_prob(response).sum()

    mixed, apart = (
        jax.jit(jax.value_and_grad(lambda widths, rows=rows: total(widths, rows)))
        for rows in (np.tile(group, 50), group)
    )
    for widths in ([0.9, 0.4, 1.7], [0.6, 0.6, 0.6]):
        found, wanted = (np.hstack(way(jnp.array(widths))) for way in (mixed, apart))
        np.testing.assert_allclose(found, wanted, rtol=1e-9)


def test_equal_widths_have_second_derivatives_of_their_own():
    kappa, ratios = jnp.array([[2.0, 1.0, -1.0, 0.5], [0.3, -2.0, 1.0, 1.5]]), jnp.full(2, 0.7)

    def bend(grouped):
        slopes = jax.grad(lambda ratio: ellipse.log_integral(ratio, kappa, grouped).sum())
        return jax.jit(lambda: jax.jvp(slopes, (ratios,), (jnp.array([1.0, 0.0]),))[1])()

    np.testing.assert_allclose(bend(True), bend(False), rtol=1e-9, atol=1e-12)


def test_too_many_widths_are_noticed():
    count = ellipse.MOST_WIDTHS
    assert ellipse.levels(jnp.tile(jnp.linspace(0, 0.9, count), 3))[-1] == np.inf
    assert ellipse.levels(jnp.linspace(0, 0.9, count + 1))[-1] == 0.9


def test_repeated_trials_keep_their_own_derivatives():
    rng = np.random.default_rng(2)
    vectors, index = jnp.array(rng.normal(size=(3, 2))), jnp.array(rng.integers(3, size=30))
    kappa = jnp.array(rng.normal(size=(2, 2))[rng.integers(2, size=30)])

    def integral(vectors, kappa, index):
        return jnp.sin(vectors[index] @ kappa) * (kappa @ kappa)

    def shared(vectors, kappa):
        return repeats.once_each(integral, 4, vectors, kappa, index) @ np.arange(30.0)

    def alone(vectors, kappa):
        return jax.vmap(integral, (None, 0, 0))(vectors, kappa, index) @ np.arange(30.0)

    def everything(f):
        parts = f, jax.grad(f, 0), jax.grad(f, 1), jax.hessian(f, 1)
        return jax.jit(lambda *point: jnp.hstack([part(*point).ravel() for part in parts]))

    found, wanted = (everything(f)(vectors, kappa) for f in (shared, alone))
    np.testing.assert_allclose(found, wanted, atol=1e-10)


def test_a_finite_set_with_a_target_on_each_trial_agrees_with_each_target_alone():
    rng = np.random.default_rng(3)
    items = gj.spaces.from_vectors(rng.normal(size=(6, 4)))
    target, response = rng.integers(6, size=(2, 200))
    found = gj.gsr(items, 2 * items.embed(target), 1.5).response_log_prob(response)
    table = gj.gsr(items, 2 * items.vectors[:, None], 1.5).response_log_prob(np.arange(6))
    np.testing.assert_allclose(found, table[target, response], atol=1e-9)


@pytest.mark.parametrize("probabilities", [[0.5, 0.3, 0.2], [0.9, 0.1, 0.0]])
def test_a_lattices_table_agrees_with_its_sum(probabilities):
    def each(step_time, choice, rt):
        return gj.lattice(probabilities, 2.5, step_time).log_prob(choice, rt)

    choice, rt = np.arange(2000) % 3, np.geomspace(1e-4, 60, 2000)
    both = jax.jit(lambda *trials: jax.jvp(lambda x: each(x, *trials), (0.1,), (0.01,)))
    found, wanted = np.array(both(choice, rt))[:, ::20], np.array(both(choice[::20], rt[::20]))
    possible = np.array(probabilities)[choice[::20]] > 0
    assert np.all(found[0, ~possible] == -np.inf)
    np.testing.assert_allclose(found[:, possible], wanted[:, possible], rtol=1e-5, atol=1e-5)
