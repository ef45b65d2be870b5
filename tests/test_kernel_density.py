"""Kernel estimates against densities that are known."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import gsrjax as gj
from gsrjax import KernelDensity, spaces
from gsrjax.likelihoods.cells import cells_of

DRAWS = 50_000
TIME = stats.gamma(5, scale=0.1)


def weighted_orders(size, places):
    orders = np.array(list(itertools.permutations(range(size), places)))
    shares = np.arange(1, len(orders) + 1) / np.arange(1, len(orders) + 1).sum()

    def draw(random, count):
        index = random.choice(len(orders), count, p=shares)
        return orders[index] if places > 1 else index, np.log(shares[index])

    return draw


def two_modes(random, count):
    laws = stats.vonmises(20, loc=3.0), stats.vonmises(8, loc=0.5)
    angle = np.where(random.random(count) < 0.6, *(law.rvs(count, random) for law in laws))
    return angle, np.log(0.6 * laws[0].pdf(angle) + 0.4 * laws[1].pdf(angle))


def against_an_end(random, count):
    """A density that is highest at 0, where a fifth of the responses lie as well."""
    law, at_end = stats.truncexpon(3, scale=100 / 3), random.random(count) < 0.2
    value = np.where(at_end, 0, law.rvs(count, random))
    return value, np.log(0.8 * law.pdf(value) + 0.2 / 0.5 * (value < 0.5))


def on_a_plane(random, count):
    laws = stats.beta(4, 6), stats.beta(5, 3)
    x, y = (law.rvs(count, random) for law in laws)
    return np.c_[x, y], laws[0].logpdf(x) + laws[1].logpdf(y)


KINDS = {
    "ring": (lambda: spaces.Circle(), two_modes),
    "scale": (lambda: spaces.interval(0, 100, 30.0, 3, 1.0), against_an_end),
    "plane": (lambda: spaces.plane((0, 0), (1, 1), 0.5, 4), on_a_plane),
    "choice": (lambda: spaces.simplex(3), weighted_orders(3, 1)),
    "best-worst": (lambda: spaces.best_worst(spaces.simplex(4)), weighted_orders(4, 2)),
    "ranking": (lambda: spaces.rankings(spaces.simplex(3)), weighted_orders(3, 3)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_response_has_its_known_density(kind):
    space, draw = KINDS[kind]
    random = np.random.default_rng(0)
    density = KernelDensity(
        space(), draw(random, DRAWS)[0], 0.2 + TIME.rvs(DRAWS, random), shift=0.2
    )
    (response, truth), time = draw(random, 4000), TIME.rvs(4000, random)
    error = density.log_prob(response, 0.2 + time) - truth - TIME.logpdf(time)
    assert np.abs(error).mean() < (0.09 if kind == "plane" else 0.05)
    assert abs(np.exp(error).mean() - 1) < 0.01  # by importance sampling, it integrates to 1


def test_weights_tilt_the_estimate_and_have_gradients():
    random = np.random.default_rng(1)
    choice, time = random.integers(0, 3, DRAWS), TIME.rvs(DRAWS, random)
    seen = np.array([0.3, 0.5, 0.8])

    def log_prob(rate):
        weights = jnp.exp(-rate * time)
        return KernelDensity(spaces.simplex(3), choice, time, weights).log_prob(1, seen)

    value, slope = jax.jvp(log_prob, (2.0,), (1.0,))
    np.testing.assert_allclose(
        value, stats.gamma(5, scale=1 / 12).logpdf(seen) - np.log(3), atol=0.04
    )
    np.testing.assert_allclose(slope, 5 / 12 - seen, atol=0.01)


def test_tails_fall_but_never_reach_zero_and_unfinished_draws_keep_their_share():
    random = np.random.default_rng(2)
    time = np.where(np.arange(DRAWS) % 4, TIME.rvs(DRAWS, random), np.inf)
    density = KernelDensity(spaces.simplex(3), np.where(time < np.inf, 0, -1), time)
    slow = np.asarray(density.log_prob(0, [2.0, 5.0, 30.0]))
    fast = np.asarray(density.log_prob(0, [0.05, 0.01, 1e-4]))
    assert np.isfinite([slow, fast]).all()
    assert (np.diff([slow, fast]) < 0).all()
    assert -np.inf < density.log_prob(2, 0.5) < -7  # a choice that no draw made
    assert (density.log_prob(0, [-1.0, 0.0, np.inf]) == -np.inf).all()
    grid = np.linspace(0.001, 4, 2000)
    total = np.trapezoid(np.exp(density.log_prob(np.arange(3)[:, None], grid)).sum(0), grid)
    assert total == pytest.approx(0.75, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rt": np.ones(5)}, "response must have shape"),
        ({"weights": -np.ones(20)}, "weights must be zero or more"),
        ({"shift": 2.0}, "rt less shift"),
        ({"rt": np.full(20, np.inf)}, "finished draws"),
        ({"response": np.full(20, 7)}, "index of an alternative"),
        (
            {"space": spaces.rankings(spaces.simplex(9)), "response": np.tile(range(9), (20, 1))},
            "top few",
        ),
    ],
)
def test_bad_draws_are_refused(changes, message):
    given = {"space": spaces.simplex(3), "response": np.zeros(20), "rt": np.ones(20)} | changes
    with pytest.raises(ValueError, match=message):
        KernelDensity(**given)


def test_accumulators_in_any_order_give_a_density_per_unit_of_response():
    locations = np.array([3.0, 0.0, 7.0, 1.0])
    space = gj.scdm(locations, 2.0, np.zeros(4), 1.0).space
    random = np.random.default_rng(3)
    density = KernelDensity(space, random.choice(locations, DRAWS), TIME.rvs(DRAWS, random))
    widths = np.array([1, 1.5, 3, 4])  # halfway to each neighbour, and as far beyond an outer one
    found = density.log_prob([0.2, 1.9, 2.1, 8.9], 0.5) - TIME.logpdf(0.5)
    np.testing.assert_allclose(found, np.log(0.25 / widths), atol=0.06)


@pytest.mark.parametrize("period", [None, 7.0])
@pytest.mark.parametrize("marks", [np.linspace(-2.8, 2.8, 5), np.array([-3, -1, -0.5, 0.2, 2.5])])
def test_a_response_falls_to_the_nearest_accumulator(marks, period):
    values = np.random.default_rng(0).uniform(-9, 9, 500)
    apart = values[:, None] - marks
    apart = apart if period is None else (apart + period / 2) % period - period / 2
    cells = cells_of(spaces.accumulators(marks, 0.5, period))
    np.testing.assert_array_equal(cells.nearest(jnp.asarray(values)), np.abs(apart).argmin(1))


def test_a_response_midway_falls_to_the_lower_accumulator():
    marks = np.arange(0, 701, 14.0)
    nearest = jax.jit(cells_of(spaces.accumulators(marks, 60.0)).nearest)
    np.testing.assert_array_equal(nearest(marks[:-1] + 7), np.arange(50))


def test_a_sharp_peak_over_a_flat_floor_is_not_blurred():
    locations, shares = np.arange(20.0), np.full(20, 0.005)
    shares[9:12] += [0.11, 0.68, 0.11]
    space, random = gj.scdm(locations, 2.0, np.zeros(20), 1.0, 20.0).space, np.random.default_rng(4)
    density = KernelDensity(
        space, random.choice(locations, DRAWS, p=shares), TIME.rvs(DRAWS, random)
    )
    found = density.log_prob(locations[9:12], 0.5) - TIME.logpdf(0.5)
    np.testing.assert_allclose(found, np.log(shares[9:12]), atol=0.06)
