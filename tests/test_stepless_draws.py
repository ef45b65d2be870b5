"""Draws that take no steps: the lattice, a collapsing sphere, and spheres that vary by trial."""

import jax
import jax.numpy as jnp
import numpy as np
import race_references as known
from scipy import stats

import gsrjax as gj

KEY = jax.random.key(0)


def test_lattice_exits_obey_walds_identity_under_vmap():
    def draw(shares):
        return gj.lattice(shares, 2.5, jnp.array([0.1, 0.3])).sample_exits(
            jax.random.key(1), 50_001
        )

    shares = np.array([[0.5, 0.3, 0.2], [0.0, 1.0, 0.0], [np.nan, 0.5, 0.5]])
    exits, triangle = jax.jit(jax.vmap(draw))(shares), gj.spaces.simplex(3)
    np.testing.assert_array_equal(exits.finished.sum((1, 2)), [100_002, 100_002, 0])
    support, steps = np.asarray(triangle.support(exits.state[0])), exits.time / np.array([0.1, 0.3])
    np.testing.assert_array_equal(support.argmax(-1), exits.response[0])
    assert set(np.round(support.max(-1), 4).ravel()) == {2.5, 3}
    moved = (1.5 * shares[0] - 0.5) * steps[0].mean(0)[:, None]
    np.testing.assert_allclose(support.mean(0), moved, atol=0.03)
    assert (exits.response[1] == 1).all()
    assert stats.kstest(np.ravel(steps[1]), "gamma", (3,)).pvalue > 0.01
    assert gj.lattice(shares[:2], 2.5).sampling_method == "stepping"


def test_a_collapsing_sphere_is_drawn_as_it_is_stepped():
    angles, collapse = np.array([0, 100]), gj.collapse.Exponential(0.8)
    model = gj.cdm(1.5 * known.directions(angles), 1.4, sigma=0.8, drift_sd=0.7, collapse=collapse)
    assert model.sampling_method == "collapsing"
    drawn, stepped = model.sample_exits(KEY, 100_000), model.with_stepping().sample(KEY, 100_000)
    radius = np.linalg.norm(drawn.state, axis=-1)
    np.testing.assert_allclose(radius, 1.4 * np.exp(-0.8 * drawn.time), rtol=1e-5)
    assert stats.ks_2samp(np.ravel(drawn.time), np.ravel(stepped.rt)).statistic < 0.006
    assert abs(drawn.time.mean() / stepped.rt.mean() - 1) < 0.004

    def moments(response, time):
        cosine = np.cos(response - np.radians(angles))
        return cosine.mean(0), (cosine * time).mean(0)

    np.testing.assert_allclose(moments(*drawn[:2]), moments(*stepped[:2]), atol=0.006)


def test_a_collapse_that_its_table_cannot_serve_is_stepped():
    @jax.jit
    def times(speeds, rate):
        drift, collapse = speeds[:, None] * jnp.array([1, 0]), gj.collapse.Hyperbolic(rate)
        model = gj.cdm(drift, 2.0, collapse=collapse)
        return model.sample(KEY, 100).rt, model.with_stepping().sample(KEY, 100).rt

    assert not np.allclose(*times(jnp.array([1.0, -1.0]), 0.5), rtol=0.01)
    np.testing.assert_allclose(*times(jnp.array([1.0, 2.0]), 0.5), rtol=1e-3)
    np.testing.assert_allclose(*times(jnp.array([1.0, -1.0]), 300.0), rtol=1e-3)


def test_uneven_drift_and_threshold_variability_are_drawn_exactly():
    model = gj.cdm([1.5, 0.5], 1.0, radial_sd=1.0, drift_sd=0.3, threshold_range=0.6)
    assert model.sampling_method == "exact"
    drawn, stepped = model.sample(KEY, 300_000), model.with_stepping().sample(KEY, 300_000)
    assert abs(drawn.rt.mean() / stepped.rt.mean() - 1) < 0.005
    for ours, theirs in zip(drawn[:2], stepped[:2], strict=True):
        assert stats.ks_2samp(ours, theirs).statistic < 0.005


def test_stepped_responses_on_a_curve_are_those_of_their_exits():
    ring = gj.spaces.ring(np.array([0.5, 1.0]), 4)
    model = gj.gsr(ring, ring.embed(1.0), 1.5, start=[0.2, 0, 0, 0]).with_stepping(max_time=0.5)
    exits = model.sample_exits(KEY, 300)
    assert 0.3 < exits.finished.mean() < 0.8
    expected = np.where(exits.finished, ring.decode(exits.state), np.nan)
    np.testing.assert_allclose(exits.response, expected, atol=1e-4)
