"""Trials that share a model are scored together, and get what each would get alone."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import gsrjax as gj
from gsrjax.inference.maximum_likelihood import problems_of
from gsrjax.inference.results import MaximumLikelihoodFit
from gsrjax.inference.strata import stratified

SIZES = {"p1": (150, 170, 130), "p2": (190, 0, 160)}


def build(drift, threshold, aim):
    return gj.cdm(drift * gj.spaces.Circle().embed(aim), threshold, ndt=0.1)


def problems(sizes=SIZES, aims=(0.0, 1.0, -2.0), by_condition=True):
    rng = np.random.default_rng(0)
    pairs = [(who, k) for who, own in sizes.items() for k, n in enumerate(own) for _ in range(n)]
    who, level = map(np.array, zip(*(pairs[i] for i in rng.permutation(len(pairs))), strict=True))
    design = np.c_[level > -1, level == 2] if by_condition else None
    parameters = {"drift": gj.Parameter(1.0), "threshold": gj.Parameter(1.2, "log", design)}
    trials = rng.normal(size=len(who)), 0.2 + rng.gamma(3, 0.2, len(who))
    return problems_of(build, parameters, *trials, {"aim": np.take(aims, level)}, who)


def scores(model, response, rt):
    return model.log_prob(response, rt)


@pytest.mark.usefixtures("x64")
def test_loss_derivatives_and_each_trial_are_unchanged():
    @jax.jit
    def results(arrays, vector):
        problem = dataclasses.replace(arrays, build=build)
        loss = problem.loss
        each = problem.apply(scores, vector)
        return loss(vector), jax.grad(loss)(vector), jax.hessian(loss)(vector), each

    plain = problems()
    grouped = stratified(plain, 128)
    for who in SIZES:
        assert grouped[who].strata.groups[1].shape == (3, 192)  # one shape compiles once
        vector = plain[who].start + np.array([0.3, 0.1, -0.2])
        found, expected = (
            results(dataclasses.replace(each[who], build=None), vector) for each in (grouped, plain)
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_a_function_of_the_fit_sees_each_trial_s_own_model():
    plain = problems()
    own, vector = plain["p1"], plain["p1"].start + np.array([0.3, 0.1, -0.2])
    fit = MaximumLikelihoodFit(stratified(plain, 128)["p1"], vector, None, 0.0)
    found = fit.for_trials(lambda model, response, rt: model.boundary.threshold)
    expected = np.exp(own.blocks["threshold"].linear(vector))[: own.trials]
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_small_or_uneven_strata_stay_as_they_are():
    for plain, least in (problems(), 200), (problems({"p1": (700, 5, 5)}), 128):
        assert all(own is plain[who] for who, own in stratified(plain, least).items())


def test_covariates_that_never_change_give_one_model():
    for own in stratified(problems(aims=(0.5,) * 3, by_condition=False), 1024).values():
        assert own.model(own.start).batch_shape == ()
        assert own.given["aim"] == 0.5


def test_a_table_of_few_stimuli_recovers_each_condition():
    design = pd.DataFrame(
        {"aim": [0, 1, 1], "other": [2, np.nan, 0], "hurry": [0, 0, 1], "level": [1.8, 1.8, 1.2]}
    )
    space = gj.spaces.from_vectors(np.eye(3))
    options = {"model": "gsr", "space": space, "target": "aim", "sources": ["other"]}
    truth = {"drift": 1.5, "strength_other": 0.8, "threshold": "level", "ndt": 0.3}
    trials = gj.simulate(design, truth, repeats=700, **options)
    options |= {"response": "response", "rt": "rt", "formulas": ["threshold ~ C(hurry)"]}
    result = gj.fit(trials.sample(frac=1, random_state=0), **options, starts=1, progress=False)
    assert result.participants["all"].problem.strata is not None
    assert result.trials.log_likelihood.sum() == pytest.approx(result.fits.log_likelihood[0])
    found = result.estimates.set_index("parameter").loc[list(truth)]
    np.testing.assert_array_less(
        np.abs(found.estimate - [1.5, 0.8, 1.8, 1.2, 0.3]), 3.3 * found.std_error
    )
