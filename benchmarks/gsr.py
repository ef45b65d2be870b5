"""The GSR's likelihood beside the published method, compiled. Run: python benchmarks/gsr.py

Settings are those of the GSR paper's Appendix C, in seconds: 10 dimensions unless stated, 2,000
trials, drift 5, sigma 2, threshold 5. The drift is split between two sources, and the width is
traced, as in a fit. Errors are mean absolute errors in nats a trial.
"""

import jax
import numpy as np
import published
from reference import fine_grids
from timing import header, race, row

import gsrjax as gj

jax.config.update("jax_enable_x64", True)
TRIALS, CHECKED = 2000, 150
SPACES = {
    "ring in 4 dimensions": (lambda width: gj.spaces.ring(width, 4), 0.5, [1.0, -2.2]),
    "ring": (lambda width: gj.spaces.ring(width, 10), 0.5, [1.0, -2.2]),
    "interval": (lambda width: gj.spaces.interval(0, 1, width, 10), 0.2, [0.25, 0.7]),
    "plane": (
        lambda width: gj.spaces.plane((0, 0), (1, 1), width),
        0.22,
        [[0.25, 0.3], [0.75, 0.7]],
    ),
}


def compare(name):
    make_space, width, sources = SPACES[name]
    space, rng = make_space(width), np.random.default_rng(0)
    values = jax.numpy.array([width, 4.0, 3.0, 5.0, 0.25])

    def model(values, sources):
        space = make_space(values[0])
        drift = space.embed_sources(sources, values[1:3])
        return gj.gsr(space, drift, values[3], sigma=2.0, ndt=values[4])

    @jax.jit
    def each(values, sources, response, rt):
        return model(values, sources).log_prob(response, rt)

    with_gradient = jax.jit(jax.value_and_grad(lambda *arguments: each(*arguments).sum()))
    shared = (values, jax.numpy.array(sources))
    trials = model(*shared).sample(jax.random.key(0), TRIALS)[:2]
    moved = (values, space.uniform(jax.random.key(1), (TRIALS, 2)))
    own_trials = model(*moved).sample(jax.random.key(0))[:2]

    spans = [(axis.low, axis.high) for axis in space.axes]
    lines = [
        np.linspace(*span, 60 if len(spans) == 1 else 9) for span in spans
    ]  # the paper's grids
    grid = np.stack(np.meshgrid(*lines), -1).reshape(-1, *space.response_shape)
    setup = (grid, np.array(space.embed(grid)), spans, space.axes[0].periodic)
    data = (
        np.array(model(*shared).dynamics.drift),
        5.0,
        2.0,
        np.array(trials[0]),
        np.array(trials[1]) - 0.25,
    )
    ways = (
        lambda: each(*shared, *trials),
        lambda: published.log_likelihood(rng, *setup, *data),
        lambda: with_gradient(*shared, *trials),
    )
    ours, theirs, gradient = race(*ways)
    (own,) = race(lambda: each(*moved, *own_trials), rounds=3)
    found = [np.array(way()[:CHECKED]) for way in ways[:2]]
    with fine_grids():
        exact = np.array(model(*shared).log_prob(*(part[:CHECKED] for part in trials)))
    row(
        f"GSR likelihood, {name}, one drift",
        ours,
        theirs,
        [np.abs(f - exact).mean() for f in found],
    )
    row("The same with its gradient, against the value alone", gradient, theirs)
    row("The same with a drift for each trial, against one run a trial", own, theirs * TRIALS)
    if space.dim == 4:  # the default of a table fit
        (own,) = race(lambda: with_gradient(*moved, *own_trials), rounds=3)
        row("That with its gradient", own, theirs * TRIALS)


if __name__ == "__main__":
    header()
    for name in SPACES:
        compare(name)
