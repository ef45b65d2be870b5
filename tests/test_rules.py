"""Stopping rules, and the effects that the framework paper derives from them."""

import itertools

import jax
import numpy as np
import pytest
import race_references as known
from race_references import directions, shares_of
from scipy import special

import gsrjax as gj
from gsrjax import spaces

KEY = jax.random.key(0)
MOTION = spaces.from_vectors(directions([70, 90, 270]))


@pytest.mark.parametrize("subtract", ["mean", "sum"])
def test_the_relative_rule_stops_where_its_formula_says(subtract):
    scale = np.array([1.0, 1.2, 0.8])
    model = gj.race(MOTION, [0.2, 0.1], 1.5, "relative", subtract=subtract, threshold_scale=scale)
    exits = model.sample_exits(KEY, 5000)
    done = np.asarray(exits.finished)
    support = np.asarray(MOTION.support(exits.state))[done]
    total = support.sum(-1, keepdims=True)
    excess = support - (total / 3 if subtract == "mean" else total - support) - 1.5 * scale
    np.testing.assert_allclose(excess.max(-1), 0, atol=1e-3)
    np.testing.assert_array_equal(excess.argmax(-1), exits.response[done])
    assert set(np.asarray(exits.response[done]).tolist()) == {0, 1, 2}


def test_the_posterior_rule_delivers_its_accuracy_for_every_response():
    levels = np.array([[0.45], [0.8], [0.99]])
    space = spaces.from_vectors(directions([60, 100, 180, 290]))
    drift = 3.0 * space.embed(np.arange(4))
    model = gj.race(space, drift, levels, "posterior", gain=3.0 / 1.2**2, sigma=1.2)
    exits = model.sample_exits(KEY, 50_000)
    posterior = special.softmax(np.asarray(space.support(exits.state)) * 3.0 / 1.2**2, -1)
    assert np.abs(posterior.max(-1) - levels).mean() < 1e-3
    for row, level in enumerate(levels[:, 0]):
        response = np.asarray(exits.response[:, row])
        assert abs(np.mean(response == np.arange(4)) - level) < 0.004
        for choice in range(4):
            right = np.sum(response[:, choice] == choice) / np.sum(response == choice)
            assert abs(right - level) < 0.009


def orders_of_independent_items(drifts, accept, reject):
    """Each ranking's probability, from the items' independent exits, summed over their orders."""
    times = np.geomspace(1e-3, 60, 3000)
    laws = [known.two_choice_densities(drift, accept, reject, times) for drift in drifts]
    masses = [law * np.gradient(times)[:, None] for law in laws]
    found, mean_time = {}, 0.0
    for (a, b, c), first, second in itertools.product(
        itertools.permutations(range(3)), *[(0, 1)] * 2
    ):
        earlier = np.cumsum(masses[a][:, first]) - masses[a][:, first] / 2
        later = 1 - np.cumsum(masses[c].sum(1)) + masses[c].sum(1) / 2
        mass = earlier * masses[b][:, second] * later
        rest = (c, b) if second else (b, c)
        order = (*rest, a) if first else (a, *rest)
        found[order], mean_time = found.get(order, 0) + mass.sum(), mean_time + mass @ times
    return found, mean_time


@pytest.mark.slow
def test_rankings_best_worst_and_elimination_follow_the_items_own_exits():
    items, drifts = spaces.orthogonal(3), [0.8, 0.0, -0.5]
    exact, mean_time = orders_of_independent_items(drifts, 1.2, 0.8)
    ranked, paired, chosen = (
        gj.race(space, drifts, 1.2, "accept_reject", reject=0.8).sample(KEY, 300_000)
        for space in (spaces.rankings(items), spaces.best_worst(items), items)
    )
    known.assert_agrees(ranked, None, mean_time)
    for order, share in exact.items():
        assert abs(np.all(ranked.response == np.array(order), -1).mean() - share) < 0.005
        assert abs(np.all(paired.response == np.array(order[::2]), -1).mean() - share) < 0.005
    best = [sum(share for order, share in exact.items() if order[0] == i) for i in range(3)]
    np.testing.assert_allclose(shares_of(chosen, 3), best, atol=0.005)
    assert chosen.rt.mean() < 0.9 * mean_time


def test_a_step_past_several_faces_places_them_all_at_once():
    walk = gj.dynamics.RandomWalk(gj.dynamics.Categorical([[3, 2, 2, -4, 0]], [1.0]), 10.0, 0.5)
    model = gj.Model(spaces.rankings(spaces.orthogonal(5)), walk, gj.boundaries.AcceptReject(1.0))
    trials = model.sample(KEY, 4000)
    assert (trials.rt == 0.5).all()
    assert (trials.response[:, [0, 3, 4]] == np.array([0, 4, 3])).all()
    assert abs(np.mean(trials.response[:, 1] == 1) - 0.5) < 0.03  # a tie goes either way


@pytest.mark.slow
@pytest.mark.ci
def test_hicks_law_under_the_posterior_rule():
    sizes, times = np.array([2, 4, 8, 16]), []
    for size in sizes:
        space = spaces.orthogonal(int(size))
        model = gj.race(space, 3.0 * space.embed(0), 0.95, "posterior", gain=3.0)
        trials = model.sample(KEY, 20_000)
        assert abs(np.mean(trials.response == 0) - 0.95) < 0.006
        times.append(trials.rt.mean())
    assert times[-1] > 2.5 * times[0]
    assert np.corrcoef(np.log(sizes), times)[0, 1] > 0.995 > 0.97 > np.corrcoef(sizes, times)[0, 1]


@pytest.mark.slow
@pytest.mark.ci
def test_the_lone_alternative_is_faster_under_the_relative_rule_only():
    drift = 2.0 * MOTION.embed(np.arange(3))
    times = {}
    for rule in ("absolute", "relative"):
        trials = gj.race(MOTION, drift, 2.0, rule).sample(KEY, 20_000)
        times[rule] = [trials.rt[trials.response == choice].mean() for choice in range(3)]
    assert times["relative"][2] < 0.7 * min(times["relative"][:2])
    assert times["absolute"][2] > max(times["absolute"][:2])


@pytest.mark.slow
@pytest.mark.ci
def test_stimuli_between_alternatives_are_slower_under_flat_boundaries_only():
    compass = spaces.from_vectors(directions([0, 90, 180, 270]))
    drift = 3.0 * directions([0, 45])
    on, between = gj.race(compass, drift, 2.0).sample(KEY, 50_000).rt.mean(0)
    assert between > on + 0.03
    # Between two alternatives they race independently, and the far ones hardly ever win.
    assert between == pytest.approx(known.summarise(known.racers([4.5**0.5] * 2, 2.0))[1], rel=0.01)
    on, between = gj.gsr(compass, drift, 2.0).with_stepping().sample(KEY, 50_000).rt.mean(0)
    assert between == pytest.approx(float(on), rel=0.01)


@pytest.mark.slow
@pytest.mark.ci
def test_the_three_context_effects():
    # Two alternatives alone share the choices equally, by symmetry.
    compromise = spaces.from_features([[0.0], [1.0], [2.0]], [spaces.Graded()]).vectors
    sets = np.array(
        [[[1, 0], [0, 1], [0.1**0.5, 0.9**0.5]], [[1, 0], [0, 1], [-1 / 3, 1]], compromise]
    )
    drift = np.array([[1, 1], [2, 1], [1, 1]]) / np.sqrt([[2], [5], [2]])
    scale = np.array([[1, 1, 1], [2, 1, 2.57 / np.hypot(1, 1 / 3) / 2], [1, 1, 1]])
    trials = gj.race(spaces.from_vectors(sets), drift, 2.0, threshold_scale=scale).sample(
        KEY, 50_000
    )
    similarity, attraction, compromise = shares_of(trials, 3)
    assert similarity[0] > 1.5 * similarity[1]
    assert attraction[1] > attraction[0] + 0.03
    assert attraction[2] < min(attraction[:2])
    assert compromise[1] > compromise[0] + 0.03


def test_a_range_of_starts_may_not_reach_a_plane():
    racers = gj.spaces.orthogonal(3)
    with pytest.raises(ValueError, match="distance from start"):
        gj.race(racers, np.ones(3), 1.0, start_range=1.5)
    with pytest.raises(ValueError, match="distance from start"):
        gj.race(racers, np.ones(3), 1.0, start=[0.5, 0, -2], start_range=0.6)
    gj.race(racers, np.ones(3), 1.0, start=[0.5, 0, -2], start_range=0.4)
