"""The pictures of a decision space show the model's own numbers."""

import jax
import matplotlib
import numpy as np
import pytest
import race_references as known
from matplotlib import pyplot

import gsrjax as gj
from gsrjax.report import decision_space as plots

matplotlib.use("agg")
KEY = jax.random.key(0)
SPACE = gj.spaces.from_vectors(known.directions([70, 90, 270]), labels=["A", "$B", "C"])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def thick_lines(ax):
    return [line for line in ax.lines if line.get_linewidth() == 2]


def test_faces_lie_where_the_rule_puts_them():
    ax = plots.decision_space(gj.race(SPACE, [0.0, 1.0], 2.0, "relative"))
    rows = np.asarray(SPACE.vectors - SPACE.vectors.mean(0))
    assert len(thick_lines(ax)) == 3
    for row, line in zip(rows, thick_lines(ax), strict=True):
        assert np.nanmax(np.abs(line.get_xydata() @ row - 2)) < 1e-3


def test_rejecting_faces_are_dashed_and_a_sphere_is_round():
    square = gj.race(gj.spaces.rankings(gj.spaces.orthogonal(2)), [1, 0], 1.0, "accept_reject")
    styles = [line.get_linestyle() for line in thick_lines(plots.decision_space(square))]
    assert styles == ["-", "-", "--", "--"]
    (circle,) = thick_lines(plots.decision_space(gj.cdm([1.0, 0.0], 3.0)))
    np.testing.assert_allclose(np.hypot(*circle.get_data()), 3, rtol=1e-4)


def test_the_summary_shows_paths_shares_and_times():
    model = gj.race(SPACE, [0.0, 1.0], 2.0).with_stepping(max_time=2.0)
    figure = plots.race_summary(model, KEY, trials=2000, paths=5)
    figure.canvas.draw()
    space, shares, times = figure.axes
    assert sum(line.get_alpha() == 0.5 for line in space.lines) == 5
    assert shares.get_xticklabels()[-1].get_text() == "unfinished"
    heights = [bar.get_height() for bar in shares.patches]
    assert sum(heights) == pytest.approx(1)
    density, edges, _ = times.patches[0].get_data()
    assert density.sum() * edges[1] == pytest.approx(heights[0], abs=0.01)


@pytest.mark.parametrize("size", [2, 4, 5])
@pytest.mark.slow
def test_other_dimensions_have_their_own_views(size):
    space = gj.spaces.simplex(size)
    rays = gj.dynamics.Ballistic(space.embed(0), 0.3)
    figure = plots.race_summary(gj.Model(space, rays, gj.boundaries.Absolute(1.0)), KEY, 50, 3)
    figure.canvas.draw()
    assert len(figure.axes[0].lines) == (size if size == 5 else size + 3)


def test_what_has_no_picture_is_refused():
    with pytest.raises(ValueError, match="not a batch"):
        plots.decision_space(gj.race(SPACE, [0.0, 1.0], [1.0, 2.0]))
    with pytest.raises(TypeError, match="finite set"):
        plots.race_summary(gj.cdm([1.0, 0.0], 1.0), KEY)
