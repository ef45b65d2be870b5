"""The models that breadth.py times, each with its baseline and its reference density."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import published
import reference
from scipy import special
lazy import cssm
lazy import jeam as library

import gsrjax as gj
from gsrjax.presets import RULES

FINE_STEP = 1e-3  # of the baselines' draws, as in JEAM and ssm-simulators
RING, OTHERS, DEADLINE, LONGEST = [(-np.pi, np.pi)], np.array([2.0, -1.5]), 1.2, 6.0
PLAIN = {"drift": 2.0, "threshold": 1.6, "ndt": 0.3}


class Baseline(NamedTuple):
    times: Callable
    """From a generator and a count to response times."""
    log_prob: Callable
    """From a generator, responses and response times to log densities."""


class Case(NamedTuple):
    """Every function here takes the parameters first, as a dictionary."""

    typical: dict
    build: Callable
    baseline: Callable
    against: tuple[str, str]
    """The baseline's names, for draws and for densities."""
    exact: Callable | None = None
    """The true log density. Without one, a kernel estimate from many draws stands in."""
    table: dict | None = None
    """The keywords that give `gj.fit` this model, if a table can describe it."""
    paired: tuple[str, ...] = ()
    """The parameters for which a simulated likelihood needs a pair of banks."""


def along(p, dim=2):
    return p["drift"] * np.eye(dim)[0]


def unit(angle):
    return np.stack([np.cos(angle), np.sin(angle)], -1)


def centred(p, exits, rt):
    return reference.centred(along(p, exits.shape[1]), p["threshold"], exits, rt - p["ndt"])


# Models that JEAM has


@functools.cache
def peer(name, *shape):
    return getattr(library, f"{name}DiffusionModel")(*shape)


def jeam(p, name="Circular", dim=2, shape="fixed", step=0.01):
    model, given = peer(name, shape), (along(p, dim), p["ndt"], p["threshold"])
    names = {"decay": "collapse_rate", "s_v": "drift_sd", "s_t": "ndt_range"}
    options = {theirs: p[ours] for theirs, ours in names.items() if ours in p}
    return Baseline(
        lambda rng, count: model.simulate(*given, n_sample=count, **options).rt.to_numpy(),
        lambda rng, response, rt: model.joint_lpdf(
            rt, response, *given, approximation_step=step, **options
        ),
    )


def mechanisms(p):
    options = {name: p[name] for name in ("ndt", "ndt_range", "drift_sd", "radial_sd") if name in p}
    if "collapse_rate" in p:
        options["collapse"] = gj.collapse.Exponential(p["collapse_rate"])
    return options


def cdm(p, angle=0.0):
    drift = p["drift"] * jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1)
    start = p["start"] * np.eye(2)[0] if "start" in p else None
    return gj.cdm(drift, p["threshold"], start=start, **mechanisms(p))


def circular(more, exact, build=cdm, baseline=jeam, against=("JEAM", "JEAM"), **table):
    return Case(PLAIN | more, build, baseline, against, exact, {"model": "cdm", **table})


def series(p, response, rt):
    return np.where(rt > p["ndt"], centred(p, unit(response), rt), -np.inf)


def averaged(p, response, rt):
    spreads = p.get("drift_sd", 0), p.get("ndt_range", 0)
    return reference.averaged(along(p), p["threshold"], *spreads, response, rt - p["ndt"])


def wrapped(more, build, wrap_density, wrap_times=lambda p, rng, rt: rt, **table):
    """A CDM inside a wrapper, which JEAM lacks: NumPy puts it around JEAM's results."""

    def baseline(p):
        plain = jeam(p)
        return Baseline(
            lambda rng, count: wrap_times(p, rng, plain.times(rng, count)),
            lambda rng, *trials: wrap_density(p, functools.partial(plain.log_prob, rng), *trials),
        )

    def exact(p, *trials):
        return wrap_density(p, functools.partial(series, p), *trials)

    return circular(more, exact, build, baseline, **table)


def lapsing(p, plain, response, rt):
    lapse = p["lapse"] * (rt <= LONGEST) / (2 * np.pi * LONGEST)
    return np.log((1 - p["lapse"]) * np.exp(plain(response, rt)) + lapse)


def lapsing_times(p, rng, rt):
    return np.where(rng.random(len(rt)) < p["lapse"], rng.uniform(0, LONGEST, len(rt)), rt)


def swapping(p, plain, response, rt):
    swapped = np.mean([np.exp(plain(response - other, rt)) for other in OTHERS], 0)
    return np.log((1 - p["swap"]) * np.exp(plain(response, rt)) + p["swap"] * swapped)


def censoring(p, plain, response, rt):
    (shares, weights), span = special.roots_sh_legendre(48), DEADLINE - p["ndt"]
    angles, times = np.meshgrid(np.arange(24) * np.pi / 12, p["ndt"] + span * shares)
    grid = np.exp(plain(angles.ravel(), times.ravel())).reshape(times.shape)
    logs, met = (
        np.full(len(rt), np.log1p(-2 * np.pi * span * weights @ grid.mean(1))),
        rt < DEADLINE,
    )
    logs[met] = plain(response[met], rt[met])
    return logs


def spherical(p):
    plain = jeam(p, "Spherical", 3)

    def log_prob(rng, exits, rt):
        angles = np.c_[np.arccos(exits[:, 0]), np.arctan2(exits[:, 2], exits[:, 1])]
        return plain.log_prob(rng, angles, rt)

    return Baseline(plain.times, log_prob)


def projected(p):
    plain = jeam(p, "ProjectedSpherical")
    return Baseline(
        plain.times,
        lambda rng, angle, rt: (  # per radian: see docs/jeam.md
            plain.log_prob(rng, angle, rt) + np.log(np.sin(angle) / (2 * np.pi) ** 1.5)
        ),
    )


def projected_series(p, angle, rt):
    return centred(p, np.c_[unit(angle), 0 * angle], rt) + np.log(2 * np.pi * np.sin(angle))


# Models for which the baseline simulates, and smooths


def simulating(p, draw, smooth):
    """The published method, from ``draw(rng, count, step)``, which gives decision times."""

    def log_prob(rng, response, rt):
        return smooth(*draw(rng, published.TRIALS, published.STEP), response, rt - p["ndt"])

    return Baseline(lambda rng, count: draw(rng, count, FINE_STEP)[1] + p["ndt"], log_prob)


def sphere_baseline(p, grid, vectors, smooth, aim):
    drift, start = p["drift"] * aim, p.get("start", 0.0) * aim

    def draw(rng, count, step):
        if {"drift_sd", "radial_sd", "collapse_rate"} & set(p):
            spread = p.get("radial_sd", 0) * aim * rng.normal(size=(count, 1))
            if "drift_sd" in p:
                spread = p["drift_sd"] * rng.normal(size=(count, aim.size))
            rate = p.get("collapse_rate", 0.0)
            states, times = published.varied_exits(rng, drift + spread, p["threshold"], rate, step)
        else:
            states, times = published.exits(rng, start, drift, p["threshold"], 1.0, count, step)
        delays = rng.uniform(0, p["ndt_range"], count) if "ndt_range" in p else 0
        return grid[np.argmax(states @ vectors.T, 1)], times + delays

    return simulating(p, draw, smooth)


def biased_circle(p):
    grid = np.linspace(-np.pi, np.pi, 60)
    smooth = functools.partial(published.on_continuum, RING, True)
    return sphere_baseline(p, grid, unit(grid), smooth, np.eye(2)[0])


PUBLISHED = ("Numba", "published")


def gsr(make_space, target, more, **table):
    typical = {"drift": 2.5, "threshold": 2.5, "ndt": 0.3} | more

    def build(p):
        space = make_space(p)
        aim = space.embed(target)
        start = p["start"] * aim if "start" in p else None
        return gj.gsr(space, p["drift"] * aim, p["threshold"], start=start, **mechanisms(p))

    @functools.cache
    def setup():
        space = make_space(typical)
        if isinstance(space, gj.spaces.FiniteSet):
            grid, smooth = np.arange(space.size), published.among_choices
        else:
            spans = [(axis.low, axis.high) for axis in space.axes]
            lines = [np.linspace(*span, 60 if len(spans) == 1 else 9) for span in spans]
            grid = np.stack(np.meshgrid(*lines), -1).reshape(-1, *space.response_shape)
            periodic = [axis.periodic for axis in space.axes]
            smooth = functools.partial(published.on_continuum, spans, periodic)
        places = np.concatenate([grid, [target]])
        return grid, smooth, jax.jit(lambda p: make_space(p).embed(places))

    def baseline(p):
        grid, smooth, embed = setup()
        vectors = np.array(embed(p))
        return sphere_baseline(p, grid, vectors[:-1], smooth, vectors[-1])

    def exact(p, *trials):
        with reference.fine_grids():
            return np.array(jax.jit(lambda p, *trials: build(p).log_prob(*trials))(p, *trials))

    return Case(typical, build, baseline, PUBLISHED, exact, {"model": "gsr", "aim": target} | table)


def ring(dim=4, more=(), **table):
    more = {"width": 0.6} | dict(more)
    return gsr(lambda p: gj.spaces.ring(p["width"], dim), 0.0, more, dim=dim, **table)


def warped(p):
    return gj.spaces.interval(
        0, 1, p["width"], 4, warp=gj.spaces.cyclical_power(p["exponent"], (0, 1))
    )


def torus(p):
    rings = (gj.spaces.ring(p[name], 8) for name in ("width_x", "width_y"))
    return gj.spaces.product(*rings, 8)


def rates(p):
    return p["baseline"] + p["drift"] * np.eye(4)[0]


def race(rule, more, exact=None):
    def level(p):
        return p.get("threshold", 0.8)  # the posterior rule's is a probability, and is held

    def build(p):
        space, drift = gj.spaces.orthogonal(4), rates({"baseline": 0} | p)
        return gj.race(space, drift, level(p), rule, gain=p.get("gain"), ndt=p["ndt"])

    def baseline(p):
        drift = rates({"baseline": 0} | p)
        given = RULES.index(rule), drift, level(p), p.get("gain", 0.0)
        own = simulating(
            p,
            lambda rng, count, step: published.euler_rule(rng, *given, step, count),
            published.among_choices,
        )
        return own._replace(times=ssm_race(p)) if rule == "absolute" else own

    against = ("ssm-simulators", "published") if rule == "absolute" else PUBLISHED
    options = {"model": "race", "rule": rule, "alternatives": "0,1,2,3", "aim": 0}
    typical = {"drift": 1.5, "ndt": 0.3} | more
    options["fix"] = {"threshold": level({})} if rule == "posterior" else {}
    table = None if rule == "accept_reject" else options
    return Case(typical, build, baseline, against, exact, table)


def ssm_race(p):
    given = {"v": rates(p), "b": [p["threshold"]], "A": [0], "t": [p["ndt"]], "s": np.ones(4)}
    rows = {name: np.array([value], np.float32) for name, value in given.items()}
    return lambda rng, count: cssm.racing_diffusion_model(
        **rows,
        deadline=np.float32([999]),
        delta_t=FINE_STEP,
        n_samples=count,
        random_state=int(rng.integers(2**31)),
        return_option="minimal",
    )["rts"].ravel()


def two_choices(p):
    def draw(rng, count, step):
        given = np.zeros(1), along(p, 1), p["threshold"], 1.0
        states, times = published.exits(rng, *given, count, step)
        return (states[:, 0] < 0).astype(int), times

    return simulating(p, draw, published.among_choices)


def walk(p):
    steps = gj.dynamics.von_mises(0.0, p["concentration"])
    dynamics = gj.dynamics.RandomWalk(steps, 0.2, 0.02, "exponential")
    return gj.Model(
        gj.spaces.simplex(3), dynamics, gj.boundaries.Absolute(p["threshold"]), p["ndt"]
    )


def walk_baseline(p):
    given = unit(np.arange(3) * 2 * np.pi / 3), p["concentration"], 0.2, p["threshold"], 0.02
    return simulating(
        p,
        lambda rng, count, step: published.walk(rng.integers(2**31), *given, count),
        published.among_choices,
    )


def shares(p):
    return (1 + p["odds"] * np.eye(3)[0]) / (3 + p["odds"])


def lattice_baseline(p):
    return simulating(
        p,
        lambda rng, count, step: published.lattice_walk(rng, shares(p), 3.0, p["step_time"], count),
        published.among_choices,
    )


def ballistic(p):
    dynamics = gj.dynamics.Ballistic(rates(p), 0.5, 0.5)
    boundary = gj.boundaries.Absolute(p["threshold"])
    return gj.Model(gj.spaces.orthogonal(4), dynamics, boundary, p["ndt"])


def ballistic_baseline(p):
    def draw(rng, count, step):
        speeds = rng.normal(rates(p), 0.5, (count, 4))
        speeds /= p["threshold"] - rng.uniform(0, 0.5, (count, 4))
        return speeds.argmax(1), 1 / speeds.max(1)

    return simulating(p, draw, published.among_choices)


ANGLES = np.linspace(-np.pi, np.pi, 40, endpoint=False)
BUMP = np.exp(-((ANGLES / 0.6) ** 2))


def scdm(p):
    return gj.scdm(ANGLES, 0.6, p["drift"] * BUMP, p["threshold"], 2 * np.pi, ndt=p["ndt"])


def scdm_baseline(p):
    apart = (ANGLES[:, None] - ANGLES + np.pi) % (2 * np.pi) - np.pi
    factor = np.linalg.cholesky(np.exp(-((apart / 0.6) ** 2)) + 1e-9 * np.eye(len(ANGLES)))

    def draw(rng, count, step):
        given = factor, p["drift"] * BUMP, p["threshold"], step, count, 0 * BUMP
        winners, times = published.euler_scdm(rng, *given)
        places = ANGLES[winners] + rng.uniform(-np.pi, np.pi, count) / len(ANGLES)
        return (places + np.pi) % (2 * np.pi) - np.pi, times

    return simulating(p, draw, functools.partial(published.on_continuum, RING, True))


@functools.cache
@jax.ensure_compile_time_eval()  # it may first be called while tracing
def items():
    return gj.spaces.from_vectors(np.random.default_rng(0).normal(size=(12, 5)))


JEAM, UNIT = ("JEAM", "JEAM"), (0, 1)
CASES = {
    "cdm": circular({}, series),
    "cdm-drift-sd": circular({"drift_sd": 0.7}, averaged),
    "cdm-ndt-range": circular({"ndt_range": 0.2}, averaged),
    "cdm-start": circular(
        {"start": 0.5},
        lambda p, response, rt: reference.off_centre(
            along(p), p["threshold"], p["start"], response, rt - p["ndt"]
        ),
        baseline=biased_circle,
        against=PUBLISHED,
    ),
    "cdm-collapse": circular(
        {"collapse_rate": 0.5},
        lambda p, *trials: jeam(p, shape="exponential", step=0.0005).log_prob(None, *trials),
        baseline=functools.partial(jeam, shape="exponential"),
        collapse="exponential",
    ),
    "cdm-lapses": wrapped(
        {"lapse": 0.05},
        lambda p: gj.with_lapses(cdm(p), p["lapse"], LONGEST),
        lapsing,
        lapsing_times,
    ),
    "cdm-swaps": wrapped(
        {"swap": 0.2},
        lambda p: gj.with_swaps(functools.partial(cdm, p), 0.0, OTHERS, p["swap"]),
        swapping,
        swaps=OTHERS,
    ),
    "cdm-deadline": wrapped(
        {},
        lambda p: gj.censored(cdm(p), DEADLINE),
        censoring,
        lambda p, rng, rt: np.where(rt < DEADLINE, rt, np.inf),
        deadline=DEADLINE,
    ),
    "hyperspherical": Case(
        PLAIN,
        lambda p: gj.hsdm(along(p, 3), p["threshold"], ndt=p["ndt"]),
        spherical,
        JEAM,
        centred,
    ),
    "projected": Case(
        PLAIN,
        lambda p: gj.gsr(gj.spaces.projected(), along(p, 3), p["threshold"], ndt=p["ndt"]),
        projected,
        JEAM,
        projected_series,
        {"model": "projected", "range": (0, np.pi), "aim": 0.0},
    ),
    "ring": ring(),
    "ring-10": ring(10),
    "ring-drift-sd": ring(more={"drift_sd": 0.7}),
    "ring-radial-sd": ring(more={"radial_sd": 0.7}),
    "ring-ndt-range": ring(more={"ndt_range": 0.2}),
    "ring-start": ring(more={"start": 0.7}),
    "ring-collapse": ring(more={"collapse_rate": 0.5}, collapse="exponential"),
    "interval": gsr(
        lambda p: gj.spaces.interval(0, 1, p["width"], 4), 0.3, {"width": 0.2}, range=UNIT
    ),
    "warped": gsr(warped, 0.3, {"width": 0.2, "exponent": 0.7}, range=UNIT, references=UNIT),
    "plane": gsr(
        lambda p: gj.spaces.plane((0, 0), (1, 1), p["width"]),
        (0.3, 0.4),
        {"width": 0.25},
        range=(UNIT, UNIT),
    ),
    "torus": gsr(torus, (0.0, 0.0), {"width_x": 1.0, "width_y": 1.2}, period=("2pi", "2pi")),
    "finite": gsr(lambda p: items(), 0, {}, space=items),
    "two-choice": Case(
        PLAIN | {"drift": 1.0, "threshold": 1.0},
        lambda p: gj.race(gj.spaces.simplex(2), along(p, 1), p["threshold"], ndt=p["ndt"]),
        two_choices,
        PUBLISHED,
        lambda p, choice, rt: centred(p, 1.0 - 2 * choice[:, None], rt),
    ),
    "race-absolute": race(
        "absolute",
        {"baseline": 0.7, "threshold": 1.5},
        lambda p, choice, rt: reference.racers(rates(p), p["threshold"], choice, rt - p["ndt"]),
    ),
    "race-relative": race("relative", {"threshold": 1.2}),
    "race-posterior": race("posterior", {"gain": 1.5}),
    "race-accept-reject": race("accept_reject", {"threshold": 1.2}),
    "walk": Case(
        {"concentration": 0.4, "threshold": 1.2, "ndt": 0.3},
        walk,
        walk_baseline,
        PUBLISHED,
        paired=("concentration", "threshold"),
    ),
    "lattice": Case(
        {"odds": 1.0, "step_time": 0.05, "ndt": 0.3},
        lambda p: gj.lattice(shares(p), 3, p["step_time"], ndt=p["ndt"]),
        lattice_baseline,
        PUBLISHED,
        lambda p, choice, rt: reference.lattice(
            shares(p), 3, p["step_time"], choice, rt - p["ndt"]
        ),
    ),
    "ballistic": Case(
        {"baseline": 1.5, "drift": 0.6, "threshold": 1.5, "ndt": 0.3},
        ballistic,
        ballistic_baseline,
        ("NumPy", "published"),
        lambda p, choice, rt: reference.ballistic(
            rates(p), 0.5, 0.5, p["threshold"], choice, rt - p["ndt"]
        ),
    ),
    "scdm": Case(
        {"drift": 3.0, "threshold": 1.5, "ndt": 0.3},
        scdm,
        scdm_baseline,
        PUBLISHED,
        table={"model": "scdm", "fix": {"width": 0.6}},
    ),
}
