"""Simplices, features, ratings, spans, orders and reduction by singular values."""

import jax
import numpy as np
import pytest
from scipy import stats

import gsrjax as gj
from gsrjax import spaces


@pytest.mark.parametrize("size", [2, 3, 7, 200])
def test_a_simplex_has_equal_angles(size):
    vectors = np.asarray(spaces.simplex(size).vectors, float)
    assert vectors.shape == (size, size - 1)
    expected = np.where(np.eye(size), 1, -1 / (size - 1))
    np.testing.assert_allclose(vectors @ vectors.T, expected, atol=1e-6)


def test_given_vectors_are_recognised():
    assert spaces.from_vectors(3 * stats.ortho_group.rvs(4, random_state=0)).layout == "turned"
    assert spaces.from_vectors(3 * np.eye(4)).layout == "orthogonal"
    assert spaces.from_vectors([[1, 1], [-2, -2]]).layout == "simplex"
    assert spaces.from_vectors([[1, 0], [0.01, 1]]).layout is None


def test_features_join_arcs_and_signs():
    features = [spaces.Graded(0, 100), spaces.Binary(), spaces.Graded(-1, 1, arc=np.pi)]
    space = spaces.from_features([[70, 1, 0], [0, 0, 1]], features, labels="AB")
    expected = np.array([[0.454, 0.891, 1, 0, 1], [1, 0, -1, -1, 0]]) / np.sqrt(3)
    np.testing.assert_allclose(space.vectors, expected, atol=3e-4)


def test_attention_gives_the_papers_drift():
    pulls = spaces.ideals([spaces.Graded(0, 9), spaces.Graded(0, 9)], preferred=[0, 1])
    diffusion = gj.dynamics.attention([0.5, 0.5], pulls, rate=4.0, sigma=0.1)
    np.testing.assert_allclose(diffusion.drift, [2, 0, 0, 2], atol=1e-6)
    assert diffusion.sigma == pytest.approx(0.4)


def test_a_rating_arc_reads_the_exit_angle_and_holds_the_rest_at_its_ends():
    scale = spaces.rating_arc(0, 100, resolution=1)
    np.testing.assert_allclose(scale.embed(70), [0.454, 0.891], atol=1e-3)
    np.testing.assert_allclose(scale.decode([[2, 2], [1, -1], [-2, 1]]), [50, 0, 100], atol=1e-3)
    found = np.exp(gj.gsr(scale, scale.embed(70), 2.0).response_log_prob([30.0, 100.0]))
    exit_angle = stats.vonmises(2.0, 0.35 * np.pi)
    density = exit_angle.pdf([0.15 * np.pi, np.pi / 2]) * np.pi / 200
    end = exit_angle.cdf(1.25 * np.pi) - exit_angle.cdf(np.pi / 2)
    np.testing.assert_allclose(found, density + [0, end / 0.5], rtol=2e-3)


def test_support_for_a_span():
    low, high = np.array([30.0, 350.0, 0.0]), np.array([50.0, 370.0, 360.0])
    a, b = np.radians(low), np.radians(high)
    exact = np.degrees(2 * (np.sin(b) - np.sin(a)) - (np.cos(b) - np.cos(a)))
    found = spaces.span_support(spaces.Circle(360), [2.0, 1.0], low, high)
    np.testing.assert_allclose(found, exact, atol=1e-3)


def test_the_papers_reduction_example():
    a, b, c, d = np.sqrt([[0.8, 0.2, 0, 0], [0.2, 0.4, 0.2, 0.2], [0, 0, 1, 0], [0.5, 0.5, 0, 0]])
    space, drift = spaces.reduce(spaces.from_vectors(np.array([[a, b, c], [a, b, d]])), [0.5] * 4)
    support = np.asarray(space.support(drift))
    np.testing.assert_allclose(support[:, 0] / support[:, 1], [0.0503, 0.4142], atol=5e-5)
    assert space.dim == 3


def test_a_feature_that_all_share_drops_out():
    features = [spaces.Graded(0, 4), spaces.Graded(0, 4)]
    full = spaces.from_features([[x, 3] for x in range(5)], features)
    assert spaces.reduce(full, np.ones(4))[0].dim == 3


def test_orders_are_spaces_of_responses():
    pairs = spaces.best_worst(spaces.orthogonal(4))
    np.testing.assert_array_equal(pairs.decode([0.1, 0.5, -1.0, 0.0]), [1, 2])
    draws = np.asarray(pairs.uniform(jax.random.key(0), (500,)))
    assert len(np.unique(draws, axis=0)) == round(np.exp(pairs.log_volume)) == 12
    assert pairs.contains(draws).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: spaces.simplex(10**6), "number of alternatives"),
        (lambda: spaces.from_features([[2], [0]], [spaces.Binary()]), "Feature 0 must be 0 or 1"),
        (lambda: spaces.from_features([[2], [0]], [spaces.Graded(0, 1)]), "from 0 to 1"),
        (lambda: spaces.from_features([[1], [1]], [spaces.Graded()]), "same direction"),
        (lambda: spaces.Graded(0, 1, arc=90), "in radians"),
        (lambda: spaces.span_support(spaces.Circle(), [1, 0], 2, 1), "high - low"),
        (lambda: spaces.reduce(spaces.simplex(3), [1, 0], dim=3), "dim must be"),
        (lambda: spaces.best_worst(spaces.simplex(3)).checked([1, 1]), "different indices"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
