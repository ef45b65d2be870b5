"""The fibre likelihood's error by space and drift. Run: python benchmarks/accuracy.py

Each cell is the mean absolute error in nats a trial, on trials drawn from the model, for the
worst of three widths and three layouts of sources.
"""

import itertools

import jax
import numpy as np
from reference import fine_grids

import gsrjax as gj

jax.config.update("jax_enable_x64", True)
KAPPAS, CHECKED = (0, 6, 25, 50, 100), 80
RING = (lambda w, d: gj.spaces.ring(w, d), (0.25, 0.5, 1.0), (1.0, 2.0, 3.9))
LINE = (lambda w, d: gj.spaces.interval(0, 1, w, d), (0.08, 0.2, 0.5), (0.15, 0.35, 0.8))
PLANE = (
    lambda w, d: gj.spaces.plane((0, 0), (1, 1), w, d),
    (0.2, 0.3, 0.5),
    ((0.2, 0.3), (0.45, 0.4), (0.8, 0.7)),
)
ROWS = [("ring", RING, dim) for dim in (4, 7, 10, 16)]
ROWS += [("interval", LINE, 4), ("interval", LINE, 10), ("plane", PLANE, 10)]


def models(family, dim, kappa):
    make_space, widths, sources = family
    for width, strengths in itertools.product(widths, ([1, 0, 0], [1, 0.9, 0], [1, 0, 0.8])):
        space = make_space(width, dim)
        drift = space.embed_sources(sources, strengths)
        yield gj.gsr(space, kappa * drift / np.linalg.norm(drift), 1.0)


if __name__ == "__main__":
    print("| Space | " + " | ".join(f"κ = {kappa}" for kappa in KAPPAS) + " |\n|" + "---|" * 6)
    for name, family, dim in ROWS:
        cases = [model for kappa in KAPPAS for model in models(family, dim, kappa)]
        drawn = [model.sample(jax.random.key(0), 2000).response for model in cases]
        found = [m.response_log_prob(r)[:CHECKED] for m, r in zip(cases, drawn, strict=True)]
        with fine_grids():
            exact = [m.response_log_prob(r[:CHECKED]) for m, r in zip(cases, drawn, strict=True)]
        errors = np.abs(np.array(found) - np.array(exact)).mean(1).reshape(len(KAPPAS), -1).max(1)
        print(
            f"| {name}, {dim} dimensions | " + " | ".join(f"{e:.3f}" for e in errors) + " |",
            flush=True,
        )
