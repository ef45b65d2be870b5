"""What an accelerator would run, on whatever device is here; and fits of many trials."""

import jax
import numpy as np
import pytest

import gsrjax as gj
from gsrjax import Parameter, _devices
from gsrjax.inference import batches, lbfgs, maximum_likelihood, problem

FREE = {
    "drift": Parameter([1.0, 0.0]),
    "threshold": Parameter(1.0, "log"),
    "ndt": Parameter(lambda response, rt: 0.9 * rt.min(), "log"),  # some random starts are past it
}
KEY = jax.random.key(0)


def simulated(count):
    trials = gj.cdm([1.5, 0.5], 1.4, ndt=0.3).sample(KEY, 400 if count <= 400 else count)
    return np.array(trials.response[:count], float), np.array(trials.rt[:count], float)


def fit(*trials, parameters=FREE, **options):
    return gj.maximize_likelihood(gj.cdm, parameters, *trials, progress=False, **options)


def assert_same(ours, theirs):
    assert ours.converged == theirs.converged
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-5)
    for name in ours.estimates:
        np.testing.assert_allclose(ours.estimates[name], theirs.estimates[name], atol=1e-4)
        np.testing.assert_allclose(ours.std_errors[name], theirs.std_errors[name], rtol=1e-2)


def test_batches_give_the_fits_of_threads_in_a_few_waits(monkeypatch):
    response, rt = simulated(400)
    people = np.repeat(list("abcdef"), [90, 20, 60, 70, 80, 80])
    monkeypatch.setattr(_devices, "stacks", lambda: False)
    threaded = fit(response, rt, participant=people)

    waits, answers = [], batches._answers
    monkeypatch.setattr(batches, "_answers", lambda *a: waits.append(len(a[3])) or answers(*a))
    monkeypatch.setattr(_devices, "stacks", lambda: True)
    monkeypatch.setattr(_devices, "accelerated", lambda: True)
    monkeypatch.setattr(batches, "MAX_LANES", 4)
    batched = fit(response, rt, participant=people)
    assert list(batched) == list(threaded)
    for who in threaded:
        assert_same(batched[who], threaded[who])
    assert set(waits) == {4}
    assert len(waits) < 25
    early = FREE | {"ndt": Parameter(0.2, "log")}
    with pytest.raises(ValueError, match="1 of the trials for participant e are impossible"):
        fit(
            response, np.where(np.arange(400) == 250, 0.1, rt), parameters=early, participant=people
        )

    if jax.default_backend() == "cpu":  # which reports no memory of its own
        monkeypatch.setattr(batches, "MAX_LANES", 2**20)
        monkeypatch.setattr(batches, "_MEMORY", 2**22)
        with jax.enable_x64(True):
            assert 2 <= batches.lanes(batched["a"].problem, 10**6) <= 2**22 / (96 * 8 * 4)


def test_a_descent_that_has_ended_does_not_delay_its_batch(x64):
    calls = []

    def descend(start, shift):
        def loss(x):
            jax.debug.callback(lambda: calls.append(1))
            return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2 + shift

        return lbfgs.minimize(loss, start, 200)

    starts, counts = np.array([[-1.2, 1.0], [1.0, 1.0], [0.0, 0.0]]), []
    for shifts in (np.zeros(1), np.array([0, 0, np.nan])):
        calls.clear()
        found = jax.jit(jax.vmap(descend))(starts[: len(shifts)], shifts)
        np.testing.assert_allclose(found.vector[0], 1, atol=1e-4)
        jax.effects_barrier()
        counts.append(len(calls))
    assert counts[0] <= counts[1] <= counts[0] + 2 * 20  # the impossible start's one line search


def test_scouting_on_a_subsample_finds_the_same_optimum(monkeypatch):
    response, rt = simulated(400)
    free = FREE | {"threshold": Parameter(1.0, "log", np.eye(2)[np.arange(400) % 2])}
    options = {"parameters": free, "covariates": {"sigma": np.linspace(0.9, 1.1, 400)}}
    whole, climbed, descent = fit(response, rt, **options), [], lbfgs.descent

    def noted(own):
        descend = descent(own)
        return lambda start, steps: (
            climbed.append(own.trials * (steps > 0)) or descend(start, steps)
        )

    monkeypatch.setattr(lbfgs, "descent", noted)
    monkeypatch.setattr(maximum_likelihood, "SCOUTED_TRIALS", 96)
    assert_same(fit(response, rt, **options), whole)
    assert climbed.count(96) >= 5
    assert climbed.count(400) == 1


def test_few_trials_are_padded_to_many_only_where_that_is_cheaper_than_compiling():
    assert problem.padded_lengths([3, 3000]) == [3072, 3072]
    assert problem.padded_lengths([3] * 20 + [3000]) == [64] * 20 + [3072]
    counts = np.geomspace(3, 300_000, 500).astype(int).tolist()
    lengths = problem.padded_lengths(counts)
    assert len(set(lengths)) == 3
    assert min(np.subtract(lengths, counts)) >= 0
    assert sum(lengths) < len(counts) * max(counts) / 4


@pytest.mark.parametrize(
    "model",
    [
        lambda: gj.gsr(gj.spaces.interval(0, 1, 0.3, 5), np.ones(5), 2.0),
        lambda: gj.scdm(np.linspace(0, 1, 12), 0.3, np.ones(12), 1.0),
    ],
)
def test_matrix_products_ask_for_full_precision(model):
    model = model()
    methods = [lambda: model.sample(KEY, 8)]
    methods += [lambda: model.log_prob(np.full(8, 0.5), np.ones(8))] * bool(model.likelihood_method)
    text = "".join(jax.jit(method).lower().as_text() for method in methods)
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST, HIGHEST" in line for line in products)


@pytest.mark.parametrize(
    ("shape", "devices", "message"),
    [(8, 2, "must be a list"), (8, [], "must be a list"), ((), None, "first axis")],
)
def test_devices_that_cannot_share_the_draws_are_refused(shape, devices, message):
    devices = jax.devices() if devices is None else devices
    with pytest.raises((TypeError, ValueError), match=message):
        gj.cdm([1.0, 0.0], 1.0).sample(KEY, shape, devices=devices)
