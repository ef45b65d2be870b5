"""The three examples of Kvam and Turner, "Reconciling similarity across models of continuous
selections", including where its claims do not hold."""

import jax
import numpy as np
import pytest
from scipy import signal

import gsrjax as gj
from gsrjax import spaces

KEY = jax.random.key(0)


def modes(dim, sources):
    ring = spaces.ring(np.degrees(0.5), dim, period=360)
    density = np.exp(
        gj.gsr(ring, ring.embed_sources(sources, 2.0), 2.0).response_log_prob(np.arange(360))
    )
    peaks = signal.find_peaks(np.tile(density, 3), prominence=0.05 * density.max())[0]
    return peaks[peaks // 360 == 1] - 360


def test_green_and_violet_give_one_mode_in_two_dimensions_and_two_in_more():
    assert modes(2, [120, 270]).tolist() == [195]
    for dim in (3, 4, 5):
        np.testing.assert_allclose(modes(dim, [120, 270]), [120, 270], atol=20)


def test_in_three_dimensions_the_modes_depend_on_where_the_sources_lie():
    assert len(modes(3, [150, 300])) == 3
    np.testing.assert_allclose(modes(4, [150, 300]), modes(4, [120, 270]) + 30)


@pytest.mark.parametrize("scaling", ["classical", "stress"])
def test_two_sources_on_a_plane_give_two_clusters_pulled_toward_the_edges(scaling):
    plane = spaces.plane((0, 0), (1, 1), np.sqrt(0.05), scaling=scaling)
    sources = np.array([[0.25, 0.25], [0.75, 0.75]])
    drawn = np.asarray(
        gj.gsr(plane, plane.embed_sources(sources, 2.5), 2.5).sample(KEY, 20_000).response
    )
    near = [
        np.mean(np.linalg.norm(drawn - place, axis=1) < 0.1) for place in (*sources, (0.5, 0.5))
    ]
    assert min(near[:2]) > 4 * near[2]
    lower = drawn.sum(1) < 1
    for pull in (0.25 - np.median(drawn[lower], 0), np.median(drawn[~lower], 0) - 0.75):
        np.testing.assert_allclose(pull, 0.024, atol=0.008)


def test_the_printed_width_leaves_the_plane_without_similarity():
    printed, squared = (
        spaces.plane((0, 0), (1, 1), w).similarity_kept() for w in (0.05, 0.05**0.5)
    )
    assert printed < 0.2 < 0.8 < squared


def test_reference_points_give_over_and_underestimation():
    stimuli, signs = np.array([0.125, 0.375, 0.625, 0.875]), np.array([1, -1, 1, -1])
    warp = spaces.cyclical_power(0.6, (0, 0.5, 1))
    warped, plain = spaces.interval(0, 1, 0.2, 6, warp=warp), spaces.interval(0, 1, 0.2, 6)

    def errors(space, aim):
        return (
            np.asarray(gj.gsr(space, 5 * space.embed(aim), 4.0).sample(KEY, 40_000).response)
            - stimuli
        )

    # Warping the space, as the paper does, skews the answers but leaves their median in place.
    skewed = errors(warped, stimuli)
    np.testing.assert_allclose(skewed.mean(0) * signs, 0.0025, atol=0.001)
    np.testing.assert_allclose(np.median(skewed, 0), 0, atol=0.0015)
    # Warping the stimulus alone gives the cyclical power model's whole bias.
    np.testing.assert_allclose(errors(plain, warp(stimuli)).mean(0) * signs, 0.045, atol=0.002)
