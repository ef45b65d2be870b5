"""The hierarchical density, against NumPyro's own distributions and against quadrature."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import Predictive, log_likelihood
from scipy import stats

import gsrjax as gj
from gsrjax.inference.bayes import nuts, priors, whitening
from gsrjax.inference.bayes import posterior as posteriors

CDM = {"model": "cdm", "response": "response", "rt": "rt", "progress": False}


@pytest.fixture(scope="module")
def prior_fit():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": np.repeat(["b", "a", "c"], [30, 12, 18]),
            "load": np.tile(["x", "y", "z"], 20),
            "contrast": random.uniform(2, 3, 60),
            "response": random.normal(0, 0.5, 60),
            "rt": random.uniform(0.6, 1.5, 60),
        }
    )
    given = {
        "threshold": "StudentT(4, 0.2, 0.3)",
        "threshold.sd": dist.Exponential(5.0),
        "threshold.correlation": "LKJ(1.5)",
        "drift": "Normal(2, 1)",
        "drift.contrast": "Cauchy(0, 0.5)",
        "ndt": "Normal(-1.5, 0.1)",
    }
    formulas = ["threshold ~ load + (load | id)", "drift ~ contrast + (1 | id)", "ndt ~ 1"]
    options = {"formulas": formulas, "fix": {"lapse": 0}, "priors": given, "draws": 20_000}
    return table, gj.fit(table, **CDM, **options, method="prior")


def test_the_whitened_potential_is_the_model_written_out_by_hand(prior_fit, x64):
    table, fit = prior_fit
    hierarchy, random = fit.layout.hierarchy, np.random.default_rng(1)
    roots = 3 * random.normal(size=(3, 6, 6))
    quadratics = [whitening.Quadratic(random.normal(size=6), r @ r.T) for r in roots]
    for index, problem in enumerate(fit.layout.problems.values()):  # keep ndt possible
        own = problem.blocks["ndt"].offset
        quadratics[index].curvature[own, own] += 1e4
        quadratics[index].slope[own] = -1.5e4
    white = whitening.Whitening(hierarchy, quadratics)
    posterior = posteriors.Posterior(
        hierarchy, white, posteriors.Crowd(list(fit.layout.problems.values()))
    )
    person = table.id.map(["b", "a", "c"].index).to_numpy()
    load = np.column_stack([np.ones(60), table.load == "y", table.load == "z"])

    def flat(position):
        return jax.flatten_util.ravel_pytree(posteriors._unfolded(hierarchy, white, position)[0])[0]

    @jax.jit
    def by_hand(position):
        b, sd, r, effects = posteriors._unfolded(hierarchy, white, position)[0]
        correlation = jnp.array([[1, r[0], r[1]], [r[0], 1, r[2]], [r[1], r[2], 1]])
        drift = b[0] + b[1] * table.contrast.to_numpy() + effects[person, 0]
        threshold = jnp.exp(jnp.sum(load * (b[2:5] + effects[person, 1:]), 1))
        model = gj.cdm(drift[:, None] * jnp.array([1, 0]), threshold, ndt=jnp.exp(b[5]))
        terms = [
            model.log_prob(table.response.to_numpy(), table.rt.to_numpy()),
            dist.Normal(2, 1).log_prob(b[0] + b[1] * table.contrast.mean()),
            dist.Cauchy(0, 0.5).log_prob(b[1]),
            dist.StudentT(4, 0.2, 0.3).log_prob(load.mean(0) @ b[2:5]),
            dist.Normal(0, 0.5).log_prob(b[3:5]),
            dist.Normal(-1.5, 0.1).log_prob(b[5]),
            dist.HalfNormal(2).log_prob(sd[0]),
            dist.Exponential(5).log_prob(sd[1:]),
            0.5 * jnp.linalg.slogdet(correlation)[1],
            dist.Normal(0, sd[0]).log_prob(effects[:, 0]),
            dist.MultivariateNormal(0, correlation * jnp.outer(sd[1:], sd[1:])).log_prob(
                effects[:, 1:]
            ),
            jnp.linalg.slogdet(jax.jacfwd(flat)(position))[1],
        ]
        return sum(map(jnp.sum, terms))

    potential = jax.jit(lambda position: posterior.potential(position))
    positions = 0.6 * random.normal(size=(4, posterior.size))
    sums = [float(by_hand(position) + potential(position)) for position in positions]
    assert np.ptp([float(potential(position)) for position in positions]) > 1
    assert np.ptp(sums) < 1e-7


def test_prior_draws_follow_the_priors(prior_fit):
    prior = prior_fit[1].datatree["prior"]
    level = prior.coefficients_threshold.values[0] @ [1, 1 / 3, 1 / 3]
    spread = prior.sd_threshold.values[0, :, 0]
    own = np.log(prior.threshold.sel(participant="a") / prior.group_threshold).values[0, :, 0]
    samples = [
        (level, stats.t(4, 0.2, 0.3)),
        (spread, stats.expon(0, 0.2)),
        (own / spread, stats.norm()),
        *((r, stats.beta(2, 2, -1, 2)) for r in prior.correlation_threshold.values[0].T),
    ]
    for values, law in samples:
        assert stats.kstest(values, law.cdf).pvalue > 1e-3


def test_whitening_is_exact_for_quadratic_likelihoods(prior_fit, x64):
    hierarchy, random = prior_fit[1].layout.hierarchy, np.random.default_rng(2)
    points, roots = random.normal(size=(3, 40, 6)), random.normal(size=(3, 6, 4))
    curvatures, slopes = roots @ roots.mT, random.normal(size=(3, 6))
    found = map(whitening.quadratic, points, slopes[:, None] - points @ curvatures, strict=True)
    white = whitening.Whitening(hierarchy, list(found))

    @jax.jit
    @jax.grad
    def gradient(residual, root):
        coefficients, standardised, _ = white(root, residual)
        vectors = hierarchy.vectors(coefficients, standardised @ root.T)
        away = hierarchy.centring @ coefficients - hierarchy.centre
        bend = jnp.einsum("pi,pij,pj", vectors, curvatures, vectors)
        squares = bend + away**2 @ hierarchy.precision + jnp.sum(standardised**2)
        return squares / 2 - jnp.sum(slopes * vectors)

    for size in (1e-4, 1, 30):  # from the neck of the funnel to its mouth
        residual, root = random.normal(size=white.size), size * np.tril(random.normal(size=(4, 4)))
        np.testing.assert_allclose(gradient(residual, root), residual, atol=1e-6)


@pytest.mark.parametrize("method", ["nuts", "vi"])
def test_draws_match_a_posterior_found_by_quadrature(method, x64):
    trials = gj.cdm(jnp.array([2.0, 0]), 1.2, ndt=0.3).sample(jax.random.key(0), 25)
    table = pd.DataFrame({"response": trials.response, "rt": trials.rt})
    options = {"fix": {"lapse": 0, "ndt": 0.3}, "priors": {"drift": "Normal(1, 1)"}}
    fit = gj.fit(table, **CDM, **options, method=method, draws=2000)
    drift, log_threshold = np.meshgrid(np.linspace(0, 4.5, 90), np.linspace(-0.5, 0.8, 90))
    model = gj.cdm(drift[..., None] * [1, 0], np.exp(log_threshold), ndt=0.3)
    density = model.log_prob(trials.response[:, None, None], trials.rt[:, None, None]).sum(0)
    weights = np.exp(density - (drift - 1) ** 2 / 2 - (log_threshold - 0.5) ** 2 / 2)
    for name, values in {"drift": drift, "threshold": np.exp(log_threshold)}.items():
        mean = np.average(values, weights=weights)
        spread = np.average((values - mean) ** 2, weights=weights) ** 0.5
        found = fit.group.set_index("parameter").loc[name]
        assert found.estimate == pytest.approx(mean, abs=0.08 * spread)
        assert found.std_error == pytest.approx(spread, rel=0.06)
    assert fit.converged, fit.faults


def test_a_divergence_restarts_the_draws_with_a_shorter_step(monkeypatch):
    run, steps = nuts.run, []

    def diverging_at_first(posterior, starts, tuning, *rest):
        drawn, step = run(posterior, starts, tuning, *rest)
        steps.extend([] if tuning.acceptance else [step])
        return drawn._replace(diverging=drawn.diverging | (len(steps) == 2)), step

    monkeypatch.setattr(nuts, "run", diverging_at_first)
    table = gj.simulate(25, {"drift": 2, "threshold": 1.2, "ndt": 0.3}, model="cdm")
    fit = gj.fit(table, **CDM, fix={"lapse": 0, "ndt": 0.3}, method="nuts", draws=100)
    assert fit.sample.statistics["diverging"].shape == (4, 100)
    assert not fit.sample.statistics["diverging"].any()
    assert fit.sample.statistics["step_size"].max() == steps[-1] < 0.9 * steps[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("Normal(0)", r"Normal\(loc, scale\)"),
        ("Normal(0, -1)", "scale must be finite and above 0"),
        ("Normal(nan, 1)", "loc must be finite"),
        ("__import__('os')", "must be one of"),
        (dist.Uniform(0, 1), "must be one of"),
        (dist.Normal(np.zeros(2), 1), "in numbers"),
    ],
)
def test_a_bad_prior_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        priors.parse(given)


@pytest.mark.parametrize(
    "build",
    [
        lambda drift: gj.with_lapses(gj.cdm(drift[..., :2], 1.0, ndt=0.2), 0.05, 3.0),
        lambda drift: gj.hsdm(drift, 1.0),
        lambda drift: gj.race(gj.spaces.orthogonal(3), drift, 1.0),
    ],
    ids=["angle", "vector", "choice"],
)
def test_a_model_is_a_numpyro_distribution_inside_plates(build):
    def model(response=None, rt=None):
        with numpyro.plate("person", 2):
            strength = numpyro.sample("strength", dist.LogNormal(0.5, 0.2))
            with numpyro.plate("trial", 50):
                return gj.observe("trials", build(strength[:, None] * jnp.ones(3)), response, rt)

    drawn = Predictive(model, num_samples=3)(jax.random.key(0))
    law = gj.TrialDistribution(build(drawn["strength"][0, :, None] * jnp.ones(3)))
    response, rt = law.unpack(drawn["trials"][0])
    assert rt.shape == (50, 2)
    assert len(np.unique(rt)) == 100
    scored = log_likelihood(model, {"strength": drawn["strength"]}, response, rt)["trials"]
    assert scored.shape == (3, 50, 2)
    np.testing.assert_allclose(scored[0], law.model.log_prob(response, rt), atol=1e-4)
    with pytest.raises(ValueError, match="both response and rt"):
        gj.observe("trials", law.model, response)
