"""Building spaces: kernels, scaling, matrices, stimuli and Appendix A."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import signal

from gsrjax import spaces
from gsrjax.spaces import kernels

pytestmark = pytest.mark.usefixtures("x64")


def scaled_cosines(similarity, dim):
    """Cosines after textbook classical scaling of the chords."""
    centring = np.eye(len(similarity)) - 1 / len(similarity)
    values, vectors = np.linalg.eigh(-centring @ (2 - 2 * similarity) @ centring / 2)
    points = vectors[:, -dim:] * np.sqrt(values[-dim:])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points @ points.T


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", lambda x: (1 + x) * np.exp(-x)])
def test_ring_and_interval_are_classical_scaling(kernel):
    places = (np.arange(400) + 0.5) / 400
    distance = places[:, None] - places
    line = kernels.similarity(distance, 0.13, kernel)
    wrapped = sum(kernels.similarity(distance + turn, 0.13, kernel) for turn in range(-3, 4))
    for space, similarity in (
        (spaces.interval(0, 1, 0.13, 6, kernel=kernel), line),
        (spaces.ring(0.13, 6, period=1, kernel=kernel), wrapped / wrapped[0, 0]),
    ):
        vectors = space.embed(places)
        np.testing.assert_allclose(
            vectors @ vectors.T, scaled_cosines(np.array(similarity), 6), atol=2e-3
        )


def test_plane_is_close_to_classical_scaling():
    line = (np.arange(24) + 0.5) / 24
    places = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
    similarity = np.exp(-np.sum((places[:, None] - places) ** 2, -1) / 0.25**2)
    centring = np.eye(len(places)) - 1 / len(places)
    centred = centring @ similarity @ centring
    coordinates = np.array(spaces.plane((0, 0), (1, 1), 0.25, 10).coordinates(jnp.array(places)))
    basis = np.linalg.qr(coordinates)[0]
    projected = basis @ basis.T @ centred @ basis @ basis.T
    assert np.trace(projected) > 0.98 * np.linalg.eigvalsh(centred)[-10:].sum()
    gram = coordinates @ coordinates.T
    np.testing.assert_allclose(gram * np.trace(projected) / np.trace(gram), projected, atol=5e-3)


def test_more_dimensions_keep_more_similarity():
    kept = [spaces.ring(0.5, dim).similarity_kept() for dim in (2, 4, 8, 16)]
    assert kept == sorted(kept)
    assert kept[0] < 0.6 < 0.999 < kept[-1]


def test_conversions_follow_equations_5_to_9():
    similarity = kernels.similarity([0, 0.5, 9], 0.5)
    np.testing.assert_allclose(similarity, [1, np.exp(-1), 0], atol=1e-12)
    angle = kernels.to_angle(similarity)
    np.testing.assert_allclose(angle, [0, np.arccos(np.exp(-1)), np.pi / 2])
    np.testing.assert_allclose(kernels.to_chord(similarity), 2 * np.sin(angle / 2))
    np.testing.assert_allclose(kernels.from_angle(angle), similarity, atol=1e-12)
    np.testing.assert_allclose(
        kernels.from_chord(kernels.to_chord(similarity)), similarity, atol=1e-12
    )


def test_two_modes_rule_matches_counting_peaks():
    random, line = np.random.default_rng(0), np.linspace(-1, 5, 6000)
    for distance, share in random.uniform((0.5, 0.03), (3.5, 0.97), (200, 2)):
        evidence = share * np.exp(-(line**2)) + (1 - share) * np.exp(-((line - distance) ** 2))
        assert spaces.has_two_modes(distance, 1.0, share) == (
            len(signal.find_peaks(evidence)[0]) == 2
        )
    assert spaces.max_modes(10, np.sqrt(2) * 0.9) == 6
    assert spaces.suggested_dim(10, np.sqrt(2) * 0.9) == 4


def test_stimuli_as_sources_and_profiles():
    ring = spaces.ring(np.array([0.4, 0.8]), 6)
    padded = ring.embed_sources([[1.0, np.nan, 2.0], [np.nan, 0.5, np.nan]], [2.0, 3.0, 4.0])
    np.testing.assert_allclose(padded[0], (2 * ring.embed(1.0) + 4 * ring.embed(2.0))[0])
    np.testing.assert_allclose(padded[1], 3 * ring.embed(0.5)[1])
    scale, grid = spaces.interval(0, 10, 2.0), np.linspace(0, 10, 501)

    def spike(r):
        return 3 * np.exp(-((r - 4) ** 2) / 0.005) / np.sqrt(0.005 * np.pi)

    for profile in (spike, spike(grid)):
        np.testing.assert_allclose(scale.embed_profile(profile), 3 * scale.embed(4.0), atol=5e-3)
    np.testing.assert_allclose(spaces.ring(0.5).embed_profile(np.ones(36)), 0, atol=1e-12)


def test_each_kind_of_matrix_gives_its_stated_similarity():
    similarity = np.array([[1, 0.5, 0.1], [0.5, 1, 0], [0.1, 0, 1]])
    skew = np.array([[0, 0.1, 0], [-0.1, 0, 0], [0, 0, 0]])
    biased = similarity * [1, 3, 0.5]
    for matrix, kind in (
        (7 * (similarity + skew), "similarity"),
        (np.tril(similarity), "similarity"),
        (4 * np.sqrt(1 - similarity) + skew + 0.3, "dissimilarity"),
        (biased / biased.sum(1, keepdims=True) * [[10], [200], [30]], "confusion"),
    ):
        np.testing.assert_allclose(spaces.as_similarity(matrix, kind), similarity, atol=1e-12)


@pytest.mark.parametrize("scaling", ["classical", "stress"])
def test_ekmans_colours_form_a_ring_in_wavelength_order(public_data, scaling):
    ratings = pd.read_csv(public_data / "ekman1954.csv", index_col=0)
    colours = spaces.from_matrix(ratings, "similarity", 2, scaling=scaling)
    x, y = np.asarray(colours.vectors).T
    steps = np.diff(np.unwrap(np.arctan2(y, x)))
    assert colours.labels == tuple(ratings.index)
    assert np.all(steps > 0) or np.all(steps < 0)
    assert 1.4 * np.pi < abs(steps.sum()) < 2 * np.pi
    spectrum = spaces.from_matrix(ratings, "similarity", 4, positions=ratings.index)
    items = spaces.from_matrix(ratings, "similarity", 4).vectors
    np.testing.assert_allclose(spectrum.embed(ratings.index), items, atol=1e-3)


def test_asymmetric_morse_matrix_is_averaged(public_data):
    matrix = pd.read_csv(public_data / "rothkopf1957.csv", index_col=0)
    assert not np.allclose(matrix, matrix.T)
    signals, mirrored = (spaces.from_matrix(m, "dissimilarity", 10) for m in (matrix, matrix.T))
    np.testing.assert_allclose(signals.vectors, mirrored.vectors, atol=1e-9)
    pairs, averaged = np.triu_indices(36, 1), (matrix.to_numpy() + matrix.to_numpy().T) / 2
    cosines = np.asarray(signals.vectors @ signals.vectors.T)
    assert np.corrcoef(cosines[pairs], averaged[pairs])[0, 1] < -0.7
    with pytest.raises(ValueError, match="does not fit kind='similarity'"):
        spaces.from_matrix(matrix, "similarity")


TRIANGLE = np.array([[1, 0.1, 0.8], [0.1, 1, 0.3], [0.8, 0.3, 1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spaces.interval(1, 0, 0.2), "high must be finite and above 1"),
        (lambda: spaces.interval(0, 100, 0.2), "width must be from 2 to 200"),
        (lambda: spaces.interval(0, 1, 0.2, resolution=0.9), "resolution"),
        (lambda: spaces.interval(-1, 1, 0.2, warp=lambda x: x**2), "monotone"),
        (lambda: spaces.cyclical_power(0.5, (0, 1, 0.5)), "increasing"),
        (lambda: spaces.ring(0.5, kernel="cauchy"), "kernel must be"),
        (lambda: spaces.ring(0.5, kernel=lambda x: 2 * np.exp(-x)), "1 at distance 0"),
        (lambda: spaces.ring([0.4, 0.5], scaling="stress"), "one fixed width"),
        (lambda: spaces.plane(0, 1, 0.2), "corner"),
        (lambda: spaces.plane((0, 0), (1, 1), 0.2, 3), "4 to 16"),
        (lambda: spaces.from_vectors([[1, 0], [2, 0]]), "same direction"),
        (lambda: spaces.from_matrix(np.ones((2, 3)), "similarity"), "square"),
        (
            lambda: spaces.from_matrix(
                [[1, np.nan, 0.2], [0.3, 1, 0.1], [0.2, 0.1, 1]], "similarity"
            ),
            r"\[0, 1\] is missing",
        ),
        (lambda: spaces.from_matrix(TRIANGLE, "distance"), "kind must be"),
        (lambda: spaces.from_matrix(TRIANGLE, "similarity", 3), "1 to 2"),
        (lambda: spaces.from_matrix(TRIANGLE, "similarity", positions=[0, 1, 1]), "same position"),
        (
            lambda: spaces.from_matrix(pd.DataFrame(TRIANGLE, [*"abc"], [*"bac"]), "similarity"),
            "orders",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
