"""The GSR's density on every space, against SciPy's draws decoded by exhaustive search."""

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pytest

import gsrjax as gj
from gsrjax import spaces
from gsrjax.special import exponential

pytestmark = pytest.mark.usefixtures("x64")
KEY, DRAWS = jax.random.key(0), 400_000


def cases(names, slow):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in names]


def aimed(space, sources, kappa):
    drift = space.embed_sources(sources, [1.0, 0.85][: len(sources)])
    return gj.gsr(space, kappa * drift / np.linalg.norm(drift), 1.0)


def measured(positions, **options):
    """A space from simulated ratings: a kernel on unevenly sensed positions."""
    places = np.asarray(positions, float).reshape(len(positions), -1)
    sensed = (
        np.sin(places * 1.2)
        if options.get("period") is None
        else np.c_[np.cos(places), np.sin(places) / 2] / 2
    )
    similarity = np.exp(-np.sum((sensed[:, None] - sensed) ** 2, -1) / 0.3**2)
    return spaces.from_matrix(similarity, "similarity", positions=positions, **options)


def against_brute_force(model, fine, bins):
    """The exact and the simulated probability of each bin; an end's half step is a bin too."""
    space, lines, groups = model.space, [], []
    for axis in space.axes:
        lines.append(axis.low + axis.span * (np.arange(fine) + 0.5) / fine)
        end = 0 if axis.periodic else axis.resolution / 2
        groups.append(
            np.digitize(lines[-1], np.linspace(axis.low + end, axis.high - end, bins + 1))
        )
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, *space.response_shape)
    group = np.ravel_multi_index(
        np.meshgrid(*groups, indexing="ij"), [bins + 2] * len(lines)
    ).ravel()
    exact = np.exp(model.response_log_prob(grid) + space.log_volume) / len(grid)
    winners = oracles.nearest(space.embed(grid), oracles.exits(model.dynamics.drift, DRAWS))
    return np.bincount(group, exact), np.bincount(group[winners], minlength=group.max() + 1) / DRAWS


@pytest.mark.parametrize("dim", [3, 4, 5, 6, 10])
def test_ring_is_within_two_hundredths_of_a_nat_up_to_kappa_25(dim):
    for width, sources, kappa in [(0.5, [1.0, -2.2], 6), (0.3, [1.0, 2.1], 25), (1.0, [0.4], 25)]:
        exact, simulated = against_brute_force(
            aimed(spaces.ring(width, dim), sources, kappa), 720, 60
        )
        seen = simulated > 0
        assert exact.sum() == pytest.approx(1, abs=0.01)
        assert simulated[seen] @ np.abs(np.log(exact[seen] / simulated[seen])) < 0.02


WARP = (0, 0.5, 1)
SQUARE = np.stack(np.meshgrid(*[np.linspace(0, 1, 6)] * 2), -1).reshape(-1, 2)
CURVES = {
    "arc in 2 dimensions": (lambda: spaces.interval(-90, 90, 40.0, 2), [-80, 30]),
    "interval": (lambda: spaces.interval(0, 100, 15.0, 4, 5), [3, 60]),
    "interval in 10 dimensions": (lambda: spaces.interval(0, 1, 0.12, 10), [0.05, 0.6]),
    "exponential": (lambda: spaces.interval(0, 1, 0.3, 5, kernel="exponential"), [0.3, 1.0]),
    "own kernel": (lambda: spaces.ring(0.6, 6, kernel=lambda x: 1 / (1 + x**2) ** 2), [1.0, 3.0]),
    "cyclical power": (
        lambda: spaces.interval(0, 1, 0.2, warp=spaces.cyclical_power(0.6, WARP)),
        [0.1, 0.55],
    ),
    "logarithm": (lambda: spaces.interval(1, 20, 4.0, warp=jnp.log), [2, 12]),
    "stress": (lambda: spaces.ring(0.5, 5, scaling="stress"), [1.0, -2.2]),
    "measured scale": (lambda: measured([0, 0.1, 0.25, 0.3, 0.5, 0.65, 0.9, 1]), [0.1, 0.7]),
    "measured ring": (lambda: measured(np.arange(12) * np.pi / 6, period=2 * np.pi), [0.5, 3.0]),
}
SURFACES = {
    "plane": (
        lambda: spaces.plane((0, 0), (1, 1), 0.25, resolution=1 / 30),
        [[0.1, 0.15], [0.7, 0.6]],
    ),
    "torus": (
        lambda: spaces.product(spaces.ring(1.0), spaces.ring(50.0, period=360)),
        [[1, 20], [-2, 150]],
    ),
    "cylinder": (
        lambda: spaces.product(spaces.ring(1.0), spaces.interval(0, 1, 0.3, 4, 1 / 30), 6),
        [[1, 0.1], [3, 0.7]],
    ),
    "measured plane": (
        lambda: measured(SQUARE, dim=5, resolution=1 / 30),
        [[0.1, 0.15], [0.7, 0.6]],
    ),
}


@pytest.mark.parametrize("name", cases(CURVES | SURFACES, slow=("torus", "measured plane")))
def test_space_integrates_to_one_matches_brute_force_and_decodes(name):
    make, sources = (CURVES | SURFACES)[name]
    space = make()
    model = aimed(space, sources, 6)
    exact, simulated = against_brute_force(model, *((800, 40) if name in CURVES else (60, 6)))
    assert exact.sum() == pytest.approx(1, abs=0.008)
    assert np.abs(exact - simulated).sum() / 2 < 0.012

    responses = np.array(space.uniform(KEY, (500,)))
    bounded = [not axis.periodic for axis in space.axes]
    for row, end in enumerate(("low", "high")):
        responses[row] = np.where(
            bounded, [getattr(a, end) for a in space.axes], responses[row]
        ).squeeze()
    vectors, spans = space.embed(responses), np.squeeze([axis.span for axis in space.axes])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-1), 1)
    np.testing.assert_allclose(space.decode(3 * vectors) / spans, responses / spans, atol=1e-5)
    states = oracles.exits(model.dynamics.drift, 500)
    best = np.sum(space.embed(space.decode(states)) * states, -1)
    assert np.all(best > np.max(states @ vectors.T, 1) - (1e-3 if name in CURVES else 1e-2))
    assert 0.4 < space.similarity_kept() <= 1


@pytest.mark.parametrize(("count", "dim"), [(2, 1), (5, 2), (6, 3), (12, 7)])
def test_finite_set_in_a_sphere(count, dim):
    random = np.random.default_rng(dim)
    rows = random.normal(size=(count, dim)) + 0.7 if dim > 1 else [[1.0], [-2.0]]
    space = spaces.from_vectors(rows)
    model = gj.gsr(space, 3 * space.embed(0) + 2 * space.embed(1), 1.0)
    exact = np.exp(model.response_log_prob(np.arange(count)))
    drawn = np.bincount(model.sample(KEY, 100_000).response, minlength=count) / 100_000
    simulated = [1, np.exp(-2)] / (1 + np.exp(-2))
    if dim > 1:
        winners = oracles.nearest(space.vectors, oracles.exits(model.dynamics.drift, DRAWS))
        simulated = np.bincount(winners, minlength=count) / DRAWS
    assert exact.sum() == pytest.approx(1, abs=0.005)
    assert np.abs(exact - simulated).sum() / 2 < 0.005
    assert np.abs(drawn - simulated).sum() / 2 < 0.008
    np.testing.assert_array_equal(space.decode(space.embed(np.arange(count))), np.arange(count))


def test_two_dimensions_give_the_cdm():
    angles, ring = np.linspace(-200, 200, 300), spaces.ring(33.0, 2, period=180)
    options = {"drift": [1.0, -2.0], "threshold": 1.3, "ndt": 0.2}
    cdm, gsr = gj.cdm(**options, period=180), gj.gsr(ring, **options)
    np.testing.assert_allclose(gsr.log_prob(angles, 0.7), cdm.log_prob(angles, 0.7), atol=1e-7)
    np.testing.assert_allclose(
        gsr.sample(KEY, 99).response, cdm.sample(KEY, 99).response, atol=1e-6
    )


def test_ends_hold_the_mass_that_draws_put_there():
    space = spaces.interval(0, 100, 20.0, 4, resolution=1e-3)
    model = gj.gsr(space, 2 * space.embed(95.0), 1.5)
    drawn = np.asarray(model.sample(KEY, 200_000).response)
    masses = np.exp(model.response_log_prob([0, 100])) * 5e-4
    assert masses[1] > 0.2
    np.testing.assert_allclose(masses, [(drawn == 0).mean(), (drawn == 100).mean()], atol=0.003)
    with pytest.raises(ValueError, match=r"from 0 to 100; got 100.5 at index \[1\]"):
        model.log_prob([50, 100.5], 1.0)


SMOOTH = {
    "ring": (lambda v: spaces.ring(v[0], 4), [1.0, -2.0]),
    "ring in 6 dimensions": (lambda v: spaces.ring(v[0], 6), [1.0, -2.0]),
    "warped scale": (
        lambda v: spaces.interval(0, 2, v[0], 5, warp=spaces.cyclical_power(v[5], (0, 2))),
        [0.1, 1.3],
    ),
    "plane": (lambda v: spaces.plane((0, 0), (2, 1.5), v[0], 6), [[0.1, 0.2], [1.5, 1.0]]),
}
VALUES = np.array([0.55, 2.0, 1.4, 1.5, 0.2, 0.7])


def family(name):
    make, sources = SMOOTH[name]
    return lambda v: gj.gsr(make(v), make(v).embed_sources(sources, v[1:3]), v[3], ndt=v[4])


@pytest.mark.parametrize("name", cases(SMOOTH, slow=("plane",)))
def test_gradient_matches_differences(name):
    build = family(name)
    response, rt, _ = jax.jit(lambda v: build(v).sample(KEY, 40))(VALUES)
    both = jax.jit(jax.value_and_grad(lambda v: build(v).log_prob(response, rt).sum()))
    expected = oracles.differences(lambda v: both(v)[0], VALUES, 2e-5)
    np.testing.assert_allclose(both(VALUES)[1], expected, rtol=2e-3, atol=2e-3)


def test_second_derivatives_match_differences():
    build = family("ring")
    response, rt, _ = build(VALUES).sample(KEY, 300)
    gradient = jax.jit(jax.grad(lambda v: build(v).log_prob(response, rt).sum()))
    hessian = jax.jit(jax.jacfwd(gradient))(VALUES)
    np.testing.assert_allclose(hessian, oracles.differences(gradient, VALUES), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "make", [lambda w: spaces.ring(w, 6), lambda w: spaces.interval(-3, 3, w, 5)]
)
def test_parameters_may_differ_on_every_trial(make):
    random = np.random.default_rng(0)
    widths, targets = np.array([0.4, 0.9, 1.5]), np.array([-2.9, 0.5, 2.0])
    which = random.integers(3, size=700)

    def model(width, target):
        return gj.gsr(make(width), 3 * make(width).embed(target), 1.5)

    each = model(widths[which], targets[which])
    response, rt, _ = each.sample(KEY)
    shared = model(widths, targets).log_prob(response[:, None], rt[:, None])  # by a table
    difference = each.log_prob(response, rt) - shared[np.arange(700), which]
    assert np.abs(difference).mean() < 0.003


@pytest.mark.parametrize(
    "make", [lambda: spaces.ring(0.5, 10), lambda: spaces.interval(-3, 3, 1.0, 6)]
)
def test_single_precision_agrees_and_survives_extremes(make):
    @jax.jit
    def scores(strength):
        response = jnp.linspace(-3, 3, 41)

        def each(s):
            return gj.gsr(make(), s * make().embed_sources([1.0, -2.0]), 2.0).log_prob(
                response, 0.6
            )

        return each(strength), jax.grad(lambda s: each(s).sum())(strength)

    double = np.array(scores(3.0)[0])
    with jax.enable_x64(False):
        np.testing.assert_allclose(scores(3.0)[0], double, atol=2e-3)
        for strength in (0.0, 500.0):
            assert all(np.isfinite(part).all() for part in scores(strength))


def test_close_alternatives_are_told_apart_in_single_precision():
    with jax.enable_x64(False):
        model = gj.gsr(spaces.from_vectors([[1, 0], [1, 0.004], [-1, 0]]), [2.0, 0], 1.0)
        assert np.exp(model.response_log_prob([0, 1, 2])).sum() == pytest.approx(1, abs=1e-3)


def test_shared_nodes_of_four_dimensions_agree_with_each_trials_own():
    space, angles = spaces.ring(np.array([[0.1], [1.0], [3.0]]), 4), np.linspace(-3, 3, 20)
    direction = np.random.default_rng(0).normal(size=(20, 4)) / 2

    def scores(width, strength, angle, direction):
        model = gj.gsr(spaces.ring(width, 4), strength * direction, 1.0)
        return model.response_log_prob(angle)

    def with_slopes(function):
        return jax.jit(lambda *v: (function(*v), jax.grad(lambda v: function(*v).mean())(v)))

    shared = with_slopes(lambda w, s: scores(w, s, angles, direction))
    own = with_slopes(lambda w, s: scores(w + 0 * angles, s, angles, direction))
    for strength in (0.0, 5.0, 20.0):  # the last needs several panels
        found, expected = (jax.tree.leaves(f(space.width, strength)) for f in (shared, own))
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, atol=2e-5)


@pytest.mark.parametrize("double", [True, False])
def test_four_dimensions_integrate_to_one_under_a_strong_drift(double):
    with jax.enable_x64(double):
        space, angles = spaces.ring(0.6, 4), np.linspace(-0.3, 0.3, 101)
        model = gj.gsr(space, 500 * space.embed_sources([-0.5, 0.5]), 1.0)
        total = np.exp(model.response_log_prob(angles * 3)).sum() * 0.018
        assert total == pytest.approx(1, abs=2e-3)
        assert np.isfinite(
            gj.gsr(space, [1e5, 0, 1e5, 0], 1.0).response_log_prob(10 * angles)
        ).all()


def test_polynomial_exponential_matches_numpy():
    x = np.r_[np.linspace(-700, 700, 5001), np.nan]
    np.testing.assert_allclose(exponential.exp(jnp.asarray(x)), np.exp(x), rtol=1e-11)
    assert 0 <= exponential.exp(jnp.asarray(-np.inf)) < 1e-300


@pytest.mark.slow
@pytest.mark.parametrize("double", [True, False])
def test_edges_and_corners_hold_the_mass_that_draws_put_there(double):
    """By a table for each of two drifts, and by an integral for each response."""
    with jax.enable_x64(double):
        space = spaces.plane((0, 0), (1.5, 1), 0.3, 7, resolution=1e-4)
        drifts = 4 * space.embed([[0.1, 0.9], [1.2, 0.05]])
        along = (np.arange(250) + 0.5) / 250
        lines = [(0 * along, along), (1.5 * along, 0 * along), (1.5 * along, 0 * along + 1)]
        edges, corners = np.transpose(lines, (0, 2, 1)), np.array([[0, 1], [1.5, 0], [0, 0]])
        responses = np.concatenate([*edges, corners])
        tabled = gj.gsr(space, drifts, 1.0).response_log_prob(responses[:, None])
        direct = gj.gsr(space, drifts + np.zeros((753, 1, 1)), 1.0).response_log_prob(
            responses[:, None]
        )
        x, y = np.moveaxis(gj.gsr(space, drifts, 1.0).sample(KEY, 100_000).response, -1, 0)
    between = (x > 0) & (x < 1.5)
    drawn = [(x == 0) & (y > 0) & (y < 1), between & (y == 0), between & (y == 1)]
    drawn += [(x == a) & (y == b) for a, b in corners]
    for logs in (tabled, direct):
        density = np.exp(np.asarray(logs, float))
        on_edges = density[:750].reshape(3, 250, 2).mean(1) * [[1], [1.5], [1.5]] * 5e-5
        masses = np.concatenate([on_edges, density[750:] * 5e-5**2])
        np.testing.assert_allclose(masses, np.mean(drawn, 1), rtol=0.05, atol=5e-4)
