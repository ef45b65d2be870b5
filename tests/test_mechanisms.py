"""Variability, biased starts, collapse, projections, mixtures and deadlines, alone and together."""

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pytest
from scipy import integrate, special, stats

import gsrjax as gj
from gsrjax import collapse, spaces

pytestmark = pytest.mark.usefixtures("x64")
KEY = jax.random.key(0)


def sigmoid_fall(time, middle):
    return 0.3 + jax.nn.sigmoid(4 * (middle - time))


# Each takes its size, where 0 is the plain model, and the number of dimensions.
OPTIONS = {
    "drift_sd": lambda size, dim: {"drift_sd": 0.8 * size},
    "radial": lambda size, dim: {"radial_sd": size, "tangential_sd": 0.3 * size},
    "covariance": lambda size, dim: {"drift_cov": size * 0.4 * (np.eye(dim) + 1)},
    "ndt_range": lambda size, dim: {"ndt_range": 0.2 * size},
    "threshold_range": lambda size, dim: {"threshold_range": 0.6 * size},
    "start": lambda size, dim: {"start": size * np.array([-0.3, 0.5, 0.2, 0.1])[:dim]},
    "start_range": lambda size, dim: {"start_range": 0.35 * size},
    "linear": lambda size, dim: {"collapse": collapse.Linear(0.4 * size)},
    "exponential": lambda size, dim: {"collapse": collapse.Exponential(0.9 * size)},
    "hyperbolic": lambda size, dim: {"collapse": collapse.Hyperbolic(1.5 * size)},
    "own collapse": lambda size, dim: {
        "collapse": collapse.Custom(lambda t, s: sigmoid_fall(s * t, 0.5), size)
    },
}


def build(names, dim, values):
    """`values` are the threshold, the drift's strength, then the size of each option."""
    space = spaces.Circle() if dim == 2 else spaces.ring(0.6, dim)
    options = {}
    for name, size in zip(names, values[2:], strict=True):
        options |= OPTIONS[name](size, dim)
    drift = values[1] * (space.embed(0.5) + 0.6 * space.embed(-2.0))
    return gj.gsr(space, drift, values[0], sigma=1.1, ndt=0.2, **options)


def combinations(seed, count, most):
    random, names = np.random.default_rng(seed), list(OPTIONS)
    for _ in range(count):
        spreads = random.choice(names[:7], random.integers(1, most + 1), replace=False)
        yield tuple(map(str, [*spreads, *random.choice(names[7:], random.integers(2))]))


def cases():
    chosen = {
        (2, ("start", "radial", "hyperbolic")): [pytest.mark.slow, pytest.mark.ci],
        (2, ("drift_sd", "ndt_range", "own collapse")): [],
        (4, ("start", "drift_sd")): [],
    }
    drawn = [(2, names) for names in combinations(0, 8, 3)] + [
        (4, n) for n in combinations(1, 5, 2)
    ]
    drawn += [(2, (name,)) for name in ("start_range", "hyperbolic")] + [
        (4, ("exponential", "start"))
    ]
    for dim, names in dict.fromkeys([*chosen, *drawn]):
        marks = chosen.get((dim, names), [pytest.mark.slow])
        yield pytest.param(dim, names, marks=marks, id=f"{dim}-{'+'.join(names)}")


@pytest.mark.parametrize(("dim", "names"), list(cases()))
def test_combination_integrates_to_one_matches_stepping_and_has_true_gradients(dim, names):
    values = np.r_[1.6, 1.5, np.ones(len(names))]
    model = build(names, dim, values)
    cuts, (nodes, weights) = (
        np.array([0.2, 0.3, 0.42, 0.6, 0.9, 1.4, 2.7, 12]),
        special.roots_legendre(6),
    )
    times = cuts[:-1, None] + np.diff(cuts)[:, None] * (nodes + 1) / 2
    angles = (np.arange(32) + 0.5) / 16 * np.pi - np.pi
    joint = (
        np.exp(model.log_prob(angles[:, None, None], times)) @ weights * np.diff(cuts) * np.pi / 32
    )
    assert joint.sum() == pytest.approx(1, abs=2e-3)
    np.testing.assert_allclose(model.time_cdf(cuts[2:5]), np.cumsum(joint.sum(0))[1:4], atol=2e-3)

    trials = model.with_stepping().sample(KEY, 200_000)
    counts = np.histogram2d(trials.response, trials.rt, [np.linspace(-np.pi, np.pi, 9), cuts])[0]
    assert np.abs(counts / 200_000 - joint.reshape(8, 4, -1).sum(1)).sum() / 2 < 0.01

    both = jax.jit(
        jax.value_and_grad(
            lambda v: build(names, dim, v).log_prob(trials.response[:8], trials.rt[:8]).sum()
        )
    )
    np.testing.assert_allclose(
        both(values)[1], oracles.differences(lambda v: both(v)[0], values), rtol=1e-4, atol=1e-4
    )
    zero = np.r_[values[:2], np.zeros(len(names))]
    plain = build((), dim, values[:2]).log_prob(trials.response[:8], trials.rt[:8]).sum()
    assert both(zero)[0] == pytest.approx(float(plain), abs=1e-4)
    assert np.isfinite(both(zero)[1]).all()


def test_options_not_asked_for_cost_nothing():
    off = dict.fromkeys(
        ("drift_sd", "radial_sd", "tangential_sd", "ndt_range", "threshold_range", "start_range"), 0
    )
    assert jax.tree.structure(gj.cdm([1, 0], 1.0, **off)) == jax.tree.structure(gj.cdm([1, 0], 1.0))


@pytest.mark.parametrize("dim", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_a_start_with_a_curved_collapse_is_normalised_under_any_drift(dim):
    """Drift only reweights the density, so each drift checks it on other exits and times."""
    drift = np.array([[0, 0], [3, 0], [-3, 0], [0, 4.0]]) @ np.eye(2, dim)
    falls = collapse.Exponential(np.array([[0.3], [1.5]]))
    model = gj.hsdm(drift, 2.0, start=1.4 * np.eye(dim)[0], collapse=falls)
    times = np.geomspace(2e-3, 12, 60)[:, None, None]
    totals = np.trapezoid(np.exp(model.time_log_prob(times)) * times, np.log(times), axis=0)
    np.testing.assert_allclose(totals, 1, atol=2e-3)


@pytest.mark.parametrize(
    ("dim", "radius", "shortest"),
    [
        (2, 0.8, 0.05),
        *(
            pytest.param(*c, marks=pytest.mark.slow)
            for c in [(2, 0.77, 0.02), (3, 0.3, 0.03), (5, 0.6, 0.02), (10, 0.8, 0.03)]
        ),
    ],
)
def test_biased_start_matches_mpmath(dim, radius, shortest):
    angles, taus = (
        np.array([0, 0.3, 0.8, 1.5, 2.2, 3.0]),
        (shortest, 0.06, 0.09, 0.15, 0.4, 2.0, 20.0),
    )
    exits = np.zeros((6, 1, dim))
    exits[:, 0, :2] = np.c_[np.cos(angles), np.sin(angles)]
    model = gj.hsdm(np.zeros(dim), 1.0, start=radius * np.eye(dim)[0])
    expected = oracles.log_biased_density(dim, radius, angles, taus)
    np.testing.assert_allclose(model.log_prob(exits, np.array(taus)), expected, atol=1e-3)
    assert np.isfinite(model.log_prob(exits, np.geomspace(1e-9, 1e5, 7))).all()


def test_biased_start_gives_the_poisson_kernel_and_two_choice_diffusion():
    angles = np.linspace(0, 3, 7)
    found = np.exp(gj.cdm([0, 0], 2.0, start=[1.4, 0]).response_log_prob(angles))
    np.testing.assert_allclose(found, 0.51 / (1.49 - 1.4 * np.cos(angles)) / (2 * np.pi), rtol=2e-4)
    upper = np.exp(gj.hsdm([0.8], 1.5, start=[-0.9]).response_log_prob([1.0]))
    assert upper == pytest.approx(np.expm1(-1.6 * 0.6) / np.expm1(-1.6 * 3), rel=2e-4)
    with pytest.raises(ValueError, match="0.9 of the threshold"):
        gj.cdm([0, 0], 2.0, start=[1.9, 0]).log_prob(0.0, 1.0)


def test_full_covariance_is_the_average_over_drifts():
    nodes, weights = np.polynomial.hermite_e.hermegauss(50)
    root = np.array([[0.9, 0], [0.5, 0.3]])
    drifts = np.stack(np.meshgrid(nodes, nodes), -1) @ root.T + [1.0, -0.5]
    each = np.exp(gj.cdm(drifts, 1.4, sigma=0.9).log_prob(0.3, 0.8))
    found = gj.cdm([1.0, -0.5], 1.4, sigma=0.9, drift_cov=root @ root.T).log_prob(0.3, 0.8)
    assert np.exp(found) == pytest.approx(weights @ each @ weights / (2 * np.pi))


@pytest.mark.parametrize("least", [0.2, 0.0, -1e-7])
def test_the_drifts_root_gives_back_its_covariance_with_no_lapack(least):
    turn = stats.ortho_group.rvs(3, random_state=0)
    given, drift = turn * [least, 0.5, 1.0] @ turn.T, np.array([[0, 3.0, 4.0], [2.0, 0, 0]])

    def root(radial_sd):
        return gj.hsdm(drift, 1.0, drift_cov=given, radial_sd=radial_sd).dynamics.drift_root

    units = drift / np.linalg.norm(drift, axis=1, keepdims=True)
    for size in (0.0, 0.7):
        found = root(np.array(size))
        wanted = given + size**2 * units[:, None] * units[..., None]
        np.testing.assert_allclose(found @ found.mT, wanted, atol=1e-5 if least < 0 else 1e-10)
    assert "lapack" not in jax.jit(root).lower(0.7).as_text()


def test_collapse_matches_the_integral_equation():
    """In one dimension, by the trapezoid rule for Buonocore, Nobile and Ricciardi's equation."""
    times = np.arange(1, 1501) / 1000
    radius = 1.5 * np.exp(-0.8 * times)

    def flux(now, start, elapsed):
        slope, gaps = -0.8 * radius[now], np.array([radius[now] - start, radius[now] + start])
        return np.sum(stats.norm.pdf(gaps, 0, np.sqrt(elapsed)) * (gaps / elapsed - slope), 0)

    density = np.zeros(1500)
    for now, time in enumerate(times):
        density[now] = (
            flux(now, 0, time) - density[:now] @ flux(now, radius[:now], time - times[:now]) / 1000
        )
    found = gj.hsdm([0.0], 1.5, collapse=collapse.Exponential(0.8)).time_log_prob(times[50::100])
    np.testing.assert_allclose(found, np.log(density[50::100]), atol=1e-3)
    closing = gj.cdm([1, 0], 2.0, collapse=collapse.Linear(0.5))
    assert np.isneginf(closing.log_prob(0.0, [2.0, 3.0])).all()
    assert closing.time_cdf(2.5) == pytest.approx(1)


@pytest.mark.parametrize(("low", "high", "aim"), [(0, 100, 30.0), ((0, -1), (2, 1), [0.6, 0.3])])
def test_projected_models_are_normalised_and_match_their_draws(low, high, aim):
    space = spaces.projected(low, high)
    np.testing.assert_allclose(space.decode(space.embed(aim)), aim)
    model = gj.gsr(space, 1.5 * space.embed(aim), 1.5)
    lines = [a.low + a.span * (np.arange(400) + 0.5) / 400 for a in space.axes]
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), -1).squeeze()
    mass = np.exp(model.response_log_prob(grid) + space.log_volume).reshape(400, -1) / 400 ** len(
        lines
    )
    assert mass.sum() == pytest.approx(1, abs=2e-3)
    first = np.asarray(model.sample(KEY, 50_000).response).reshape(50_000, -1)[:, 0]
    edges = lines[0] + space.axes[0].span / 800
    assert stats.kstest(first, lambda x: np.interp(x, edges, mass.sum(1).cumsum())).pvalue > 0.005
    general = gj.gsr(space, 1.5 * space.embed(aim), 1.5, drift_cov=0.3 * np.eye(space.dim))
    assert general.log_prob(aim, 0.5) == pytest.approx(
        gj.gsr(space, 1.5 * space.embed(aim), 1.5, drift_sd=0.3**0.5).log_prob(aim, 0.5)
    )


def toward(stimulus):
    return gj.cdm(2.5 * spaces.Circle().embed(stimulus), 1.5, ndt=0.2)


def test_swaps_and_guesses_are_their_weighted_sum_and_padding_changes_nothing():
    others = np.array([[2.0, np.nan, -1.5], [np.nan] * 3])
    model = gj.with_guesses(gj.with_swaps(toward, [0.3, 0.3], others, 0.2, [3, np.nan, 1]), 0.1)
    each = [
        np.exp(m.log_prob(1.0, 0.7))
        for m in (*map(toward, (0.3, 2.0, -1.5)), gj.cdm([0, 0], 1.5, ndt=0.2))
    ]
    np.testing.assert_allclose(
        np.exp(model.log_prob(1.0, 0.7)),
        np.array([[0.72, 0.135, 0.045, 0.1], [0.9, 0, 0, 0.1]]) @ each,
    )
    drawn, angles = (
        model.sample(KEY, 100_000).response,
        np.linspace(-np.pi, np.pi, 64, endpoint=False),
    )
    expected = np.sin(angles) @ np.exp(model.response_log_prob(angles[:, None])) * np.pi / 32
    np.testing.assert_allclose(np.sin(drawn).mean(0), expected, atol=0.007)


def test_censoring_keeps_the_survivors_and_truncation_renormalises():
    core = gj.with_lapses(toward(0.0), 0.05, 3.0)
    censored, truncated = gj.censored(core, 0.9), gj.truncated(core, 0.5, 0.9)
    survival, window = 1 - core.time_cdf(0.9), core.time_cdf(0.9) - core.time_cdf(0.5)
    np.testing.assert_allclose(
        np.exp(censored.log_prob([np.nan, 1, 1], [np.inf, 0.9, 0.6])),
        [survival, survival, np.exp(core.log_prob(1, 0.6))],
    )
    np.testing.assert_allclose(
        np.exp(truncated.log_prob(1, [0.4, 0.6, 1])), [0, np.exp(core.log_prob(1, 0.6)) / window, 0]
    )
    trials = censored.sample(KEY, 50_000)
    assert np.mean(~trials.finished) == pytest.approx(float(survival), abs=0.006)
    assert np.isfinite(censored.log_prob(trials.response, trials.rt)).all()
    kept = np.asarray(truncated.sample(KEY, 20_000).rt)
    assert stats.kstest(kept, lambda t: np.asarray(truncated.time_cdf(t))).pvalue > 0.005
    assert truncated.mean_time() == pytest.approx(kept.mean(), abs=0.003)
    angles = jnp.linspace(-np.pi, np.pi, 65)
    assert integrate.trapezoid(
        np.exp(truncated.response_log_prob(angles)), angles
    ) == pytest.approx(1)


def test_abrupt_collapses_are_accurate_or_refused():
    def weibull(scale, power):
        fall = collapse.Custom(
            lambda t, scale, power: jnp.exp(-((t / scale) ** power)), scale, power
        )
        return gj.cdm([1.0, 0], 2.0, collapse=fall)

    times = np.geomspace(1e-2, 10, 400)[:, None]
    density = np.exp(weibull(1.0, np.array([1.5, 3])).time_log_prob(times))
    np.testing.assert_allclose(np.trapezoid(density * times, np.log(times), axis=0), 1, atol=2e-3)
    assert np.isfinite(jax.jit(jax.grad(lambda scale: weibull(scale, 1.5).log_prob(0.1, 0.6)))(1.0))
    with pytest.raises(ValueError, match="too abrupt"):
        gj.cdm([1.0, 0], 5.0, collapse=collapse.Hyperbolic(6.0)).log_prob(0.0, 0.2)


def test_misleading_wrappers_are_refused():
    with pytest.raises(ValueError, match="one more axis"):
        gj.with_swaps(toward, np.zeros(3), np.ones(3), 0.3)
    with pytest.raises(TypeError, match="censor last"):
        gj.with_lapses(gj.censored(toward(0.0), 1.0), 0.1, 3.0)
