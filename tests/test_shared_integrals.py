"""Trials that share integrals get the values and derivatives that they would get alone."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pytest
from scipy import special

import gsrjax as gj
from gsrjax import _batching
from gsrjax.likelihoods import ellipse, repeats, timetables
from gsrjax.special import logspace

pytestmark = pytest.mark.usefixtures("x64")
SLOW = pytest.mark.slow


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


def grid_of_trials(last, angles=96, nodes=80):
    """Responses and times, and the weights that integrate over both."""
    places, weights = special.roots_sh_legendre(nodes)
    rt, turn = last * places**3, np.arange(angles) * 2 * np.pi / angles
    weights = 3 * last * places**2 * weights * 2 * np.pi / angles
    return [part.ravel() for part in np.broadcast_arrays(turn[:, None], rt, weights)]


@pytest.mark.parametrize(
    ("dim", "options", "tolerance"),
    [
        (4, lambda size: {"drift_sd": size}, 1e-7),
        (4, lambda size: {"start": size * np.array([0.3, -1.3, 0.4, 0.6]), "radial_sd": 0.5}, 1e-4),
        pytest.param(4, lambda size: {"radial_sd": size, "tangential_sd": 0.4}, 1e-6, marks=SLOW),
        pytest.param(
            5, lambda size: {"start": size * np.eye(5)[1], "radial_sd": 0.5}, 2e-3, marks=SLOW
        ),
    ],
)
def test_a_table_over_time_sums_to_one_whatever_the_parameters(dim, options, tolerance):
    response, rt, weights = grid_of_trials(30.0)

    def total(point):
        ring = gj.spaces.ring(point[0], dim)
        model = gj.gsr(ring, point[1] * ring.embed(1.0), 2.2, **options(point[2]))
        return jnp.exp(model.log_prob(response, rt)) @ weights

    value, slopes = jax.jit(jax.value_and_grad(total))(jnp.array([0.6, 3.0, 1.0]))
    assert value == pytest.approx(1, abs=tolerance)
    np.testing.assert_allclose(slopes, 0, atol=10 * tolerance)


def test_times_that_share_their_exits_sum_to_one_under_any_drift():
    """Drift only reweights the density, so each drift checks it on other exits and times."""
    ring, (response, rt, weights) = gj.spaces.ring(0.6, 5), grid_of_trials(30.0)
    for strength, aim in [(0.0, 0.0), (2.0, 2.5), (6.0, 0.0)]:
        model = gj.gsr(ring, strength * ring.embed(aim), 2.2, start=1.2 * ring.embed(0.5))
        assert np.exp(model.log_prob(response, rt)) @ weights == pytest.approx(1, abs=3e-3)


@pytest.mark.parametrize(("strength", "reach"), [(2.0, 0.6), (40.0, 0.3), (2.0, 1.7)])
def test_a_weighted_ellipse_agrees_with_the_cones_of_a_width_for_each_trial(strength, reach):
    def each(width):
        ring = gj.spaces.ring(width, 4)
        start = reach * ring.embed(0.5)
        return gj.gsr(ring, strength * ring.embed(1.0), 2.0, start=start, radial_sd=1.0)

    response = np.array([0.5, 0.7, 0.9, 1.0, 1.1])
    rt = (2 - reach) / (strength + 2) * np.array([0.5, 0.7, 1.0, 1.2, 2.0])
    found, wanted = (each(width).log_prob(response, rt) for width in (0.6, np.full(5, 0.6)))
    np.testing.assert_allclose(found, wanted, atol=2e-3)


@pytest.mark.parametrize(
    ("strength", "spread"), [(2.0, 0.2), (0.0, 1.0), (25.0, 0.3), (2.0, 1e-3), (2.0, 0.0)]
)
def test_a_table_of_delays_is_the_mean_over_the_non_decision_time(strength, spread):
    def each(point, rt):
        return gj.cdm(point[0] * jnp.eye(2)[0], 1.5, ndt=point[1], ndt_range=point[2]).log_prob(
            0.3, rt
        )

    def brute(point, rt):
        shares, weights = special.roots_sh_legendre(300)
        model = gj.cdm(point[0] * jnp.eye(2)[0], 1.5, ndt=point[1] + point[2] * shares[:, None])
        return jax.nn.logsumexp(model.log_prob(0.3, rt), 0, weights[:, None])

    point, rt = jnp.array([strength, 0.2, spread]), 0.2 + np.geomspace(0.04, 2, 1000)
    found, wanted = (
        np.array(jax.jit(partial(jax.jvp, way))((point, rt), (jnp.ones(3), 0 * rt)))
        for way in (each, brute)
    )
    likely = wanted[0] > -25
    np.testing.assert_allclose(found[0, likely], wanted[0, likely], atol=1e-6)
    np.testing.assert_allclose(found[1, likely], wanted[1, likely], rtol=1e-4, atol=1e-4)
    with jax.enable_x64(False):
        single = each(np.float32(point), np.float32(rt))
    np.testing.assert_allclose(np.array(single)[likely], wanted[0, likely], atol=2e-3)


@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (2, {"ndt_range": 0.1}),
        (2, {"start": [0.3, 0.4]}),
        pytest.param(4, {"start": [0.3, 0.4, 0, 0], "radial_sd": 1}, marks=SLOW),
    ],
)
def test_tables_keep_impossible_trials_out_of_the_gradient_in_single_precision(dim, options):
    rt = np.r_[0.1, 0.25, np.inf, 0.2501, 1e4, np.linspace(0.4, 2, 1100)]

    def total(point):
        ring = gj.spaces.ring(0.6, dim) if dim > 2 else gj.spaces.Circle()
        model = gj.gsr(ring, point[0] * ring.embed(0.0), point[1], ndt=point[2], **options)
        logs = model.log_prob(np.sin(np.arange(len(rt))), rt)
        return jnp.where(logs > -50, logs, 0).sum(), logs

    point = np.array([2.0, 1.8, 0.25])
    with jax.enable_x64(False):
        both = jax.jit(jax.vmap(jax.grad(total, has_aux=True)))
        slopes, logs = (np.array(part)[0] for part in both(np.float32([point, point])))
    assert np.isneginf(logs[:3]).all()
    assert np.all(np.isfinite(logs[3:5]) & (logs[3:5] < -1000))
    double = jax.jit(total)
    np.testing.assert_allclose(logs[5:], double(point)[1][5:], atol=1e-3)
    np.testing.assert_allclose(
        slopes, oracles.differences(lambda p: double(p)[0], point), rtol=2e-3
    )


def test_slices_share_their_table_and_keep_every_derivative():
    rng, built = np.random.default_rng(4), []
    size = 5 * 2048 + 7  # the last slice is padded

    def whole(shape, scale, vectors, rt):
        table = jnp.sin(scale * jnp.arange(3.0))
        jax.debug.callback(lambda _: built.append(shape), table)
        return (vectors @ table) * rt

    def sliced(shape, *arguments):
        return _batching.map_slices(whole, arguments, (0, 1, 0), shape, 2048)

    given = jnp.array(0.7), jnp.array(rng.normal(size=(size, 1, 3))), jnp.array([1.0, 2.0])
    found, wanted = (
        jax.jit(jax.value_and_grad(lambda x, way=way: jnp.sum(way((size, 2), *x) ** 3)))(given)
        for way in (sliced, whole)
    )
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-9), found, wanted)
    jax.effects_barrier()
    assert len(built) == len(set(built)) == 2  # once in slices, and once whole


def test_a_short_sum_of_logs_has_slopes_where_terms_are_impossible():
    logs = np.array([[-900, 2, -np.inf, -np.inf], [-901, 2, 750, -np.inf], [-905, 2, 0, -np.inf]])
    total, pull_back = jax.vjp(lambda logs: logspace.log_sum(list(logs)), logs)
    (slopes,) = pull_back(np.ones(4))
    np.testing.assert_allclose(total, special.logsumexp(logs, 0), rtol=1e-14)
    np.testing.assert_allclose(slopes[:, :3], special.softmax(logs[:, :3], 0), rtol=1e-12)
    assert np.all(slopes[:, 3] == 0)


def test_many_trials_score_as_few_do_in_bounded_memory():
    rng = np.random.default_rng(5)
    response, rt = rng.uniform(-3, 3, 400_000), rng.uniform(0.3, 2, 400_000)

    def each(drift, threshold, response, rt):
        return gj.cdm(drift, threshold, ndt=0.2, ndt_range=0.1, drift_sd=0.5).log_prob(response, rt)

    drift = rng.normal(size=(400_000, 2))
    few = each(drift[::4001], 1.5, response[::4001], rt[::4001])
    np.testing.assert_allclose(each(drift, 1.5, response, rt)[::4001], few, atol=1e-11)
    slope = jax.jit(jax.grad(lambda *given: each(*given).sum(), 1))
    used = slope.lower(drift, 1.5, response, rt).compile().memory_analysis()
    assert used.temp_size_in_bytes < 24 * 8 * len(rt)  # less than one array of every node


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
    ring = gj.spaces.ring(np.tile(np.array([0.9, 0.4, 1.7])[group], 50), 4)
    turn = np.arange(50) * 2 * np.pi / 50
    density = np.exp(gj.gsr(ring, 3 * ring.embed(0.5), 2.0).response_log_prob(turn))
    np.testing.assert_allclose(2 * np.pi * density.mean(1), 1, atol=1e-7)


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
