"""Maximum likelihood on arrays: optima, standard errors, links and flags."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

import gsrjax as gj
from gsrjax import Parameter

TRUTH = np.array([1.5, -0.6, 1.4, 0.3])
FREE = {
    "drift": Parameter([1.0, 0.0]),
    "threshold": Parameter(1.0, "log"),
    "ndt": Parameter(0.1, "log"),
}


def simulate(count, seed=0):
    trials = gj.cdm(TRUTH[:2], TRUTH[2], ndt=TRUTH[3]).sample(jax.random.key(seed), count)
    return np.array(trials.response, float), np.array(trials.rt, float)


def fit(parameters, response, rt, build=gj.cdm, **options):
    return gj.maximize_likelihood(build, parameters, response, rt, progress=False, **options)


def flat(values):
    return np.r_[values["drift"], values["threshold"], values["ndt"]]


def test_optimum_and_errors_match_scipy_and_the_exact_hessian():
    response, rt = simulate(400)
    single = fit(FREE, response, rt)
    with jax.enable_x64(True):
        loss = jax.jit(lambda v: -gj.cdm(v[:2], v[2], ndt=v[3]).log_prob(response, rt).sum())
        best = optimize.minimize(loss, TRUTH, method="Nelder-Mead", options={"xatol": 1e-8})
        errors = np.sqrt(np.diag(np.linalg.inv(jax.jit(jax.hessian(loss))(best.x))))
        double = fit(FREE, response, rt)
    assert single.converged
    assert not single.flags
    assert single.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert single.aic == pytest.approx(8 + 2 * best.fun)
    np.testing.assert_allclose(flat(single.estimates), best.x, atol=1e-5)
    np.testing.assert_allclose(flat(single.std_errors), errors, rtol=2e-3)
    np.testing.assert_array_equal(flat(single.estimates), flat(double.estimates))


def test_intervals_cover():
    fits = fit(FREE, *simulate(400 * 200), participant=np.arange(400 * 200) // 400, starts=1)
    ends = [
        [flat({n: getattr(f.estimate(n), end) for n in FREE}) for f in fits.values()]
        for end in ("lower", "upper")
    ]
    np.testing.assert_allclose(np.mean((ends[0] < TRUTH) & (ends[1] > TRUTH), 0), 0.95, atol=0.04)


def test_unequal_participants_share_one_compilation_and_order_changes_nothing():
    traces = []

    def build(**values):
        traces.append(1)
        return gj.cdm(**values)

    response, rt = simulate(400)
    people = np.repeat(["few", "slow", "many"], [3, 97, 300])
    rt = rt + 0.4 * (people == "slow")
    fits = fit(FREE, response, rt, build, participant=people)
    assert len(traces) == 1
    backward = fit(FREE, response[::-1], rt[::-1], build, participant=people[::-1])
    assert len(traces) == 1
    assert [f.trials for f in fits.values()] == [3, 97, 300]
    alone = fit(FREE, response[3:100], rt[3:100])
    for other in (backward["slow"], alone):
        np.testing.assert_allclose(flat(fits["slow"].estimates), flat(other.estimates), atol=1e-5)


def test_rotating_the_data_rotates_a_circular_estimate():
    def build(angle, strength, **rest):
        return gj.cdm(strength * jnp.array([jnp.cos(angle), jnp.sin(angle)]), **rest)

    free = {
        "angle": Parameter(0.0, gj.links.circular()),
        "strength": Parameter(1.0, "log"),
        "threshold": 1.4,
        "ndt": 0.3,
    }
    response, rt = simulate(400)
    first = fit(free, response, rt, build).estimates["angle"]
    for wanted in (np.pi - 0.01, 0.01 - np.pi):
        turned = fit(free, response - first + wanted, rt, build)
        assert turned.estimates["angle"] == pytest.approx(wanted, abs=1e-5)


def test_ridges_bounds_and_early_stops_are_flagged():
    response, rt = simulate(400)
    ridge = fit(FREE | {"sigma": Parameter(1.0, "log")}, response, rt)
    assert set(ridge.flags) == {"drift", "threshold", "sigma"}
    assert np.isnan(ridge.std_errors["sigma"])
    assert ridge.std_errors["ndt"] < 0.05
    pinned = fit(FREE | {"threshold": Parameter(0.7, gj.links.bounded(0.5, 1))}, response, rt)
    assert pinned.flags == {"threshold": "at bound"}
    assert pinned.converged
    far = FREE | {"threshold": Parameter(300.0, "log")}
    assert not fit(far, response, rt, starts=1, max_steps=1).converged
    assert fit(far, response, rt, starts=1).converged


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        (FREE | {"ndt": 0.6}, {}, "trials are impossible"),
        (FREE | {"ndt": Parameter(-1.0, "log")}, {}, "start of ndt"),
        ({"drift": [1, 0], "threshold": 1.0}, {}, "Nothing to fit"),
        (FREE, {"covariates": {"sigma": np.ones(3)}}, "sigma must have 400 rows"),
    ],
)
def test_bad_input_is_named(parameters, options, message):
    with pytest.raises(ValueError, match=message):
        fit(parameters, *simulate(400), **options)


def test_a_deadlines_own_draws_can_be_fitted():
    def build(threshold):
        return gj.censored(gj.cdm(jnp.array([1.5, 0.0]), threshold, ndt=0.3), 1.0)

    response, rt, finished = build(1.4).sample(jax.random.key(0), 1000)
    assert np.isnan(response[~finished]).all()
    assert 0.1 < np.mean(~finished) < 0.5
    result = fit({"threshold": Parameter(1.0, "log")}, response, rt, build)
    assert abs(result.estimates["threshold"] - 1.4) < 3 * result.std_errors["threshold"] < 0.1
