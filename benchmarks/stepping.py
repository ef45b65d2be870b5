"""Speed, bias and memory of the stepping simulator, side by side with compiled baselines.

    python benchmarks/stepping.py [races] [scdm] [memory]

Where the system allows it, everything is held to one core, so that no method gains from threads.
Times leave out compilation, and are the least of three runs.
"""

import os
import sys
import time

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import jax
import numba
import numpy as np
from published import euler_scdm
lazy import cssm

import gsrjax as gj

STEP, THRESHOLD = 1e-3, 1.5


def timed(run, count, repeats=3):
    """Microseconds a trial, and the times of all the trials drawn."""
    seconds, times = [], []
    run(0, count if repeats > 1 else 1)
    for seed in range(1, repeats + 1):
        start = time.perf_counter()
        times.append(np.asarray(run(seed, count)))
        seconds.append(time.perf_counter() - start)
    return 1e6 * min(seconds) / count, np.concatenate(times).astype(float).ravel()


def sampler(model):
    return lambda seed, count: model.sample(jax.random.key(seed), count).rt


def bias(times, mean):
    """The mean time's relative error, and its standard error."""
    return times.mean() / mean - 1, times.std() / mean / len(times) ** 0.5


def report(name, cost, times, mean, ours=None):
    error, noise = bias(times, mean)
    ratio = "" if ours is None else f"  {cost / ours:6.1f}x"
    print(f"  {name:28} {cost:9.2f} us  bias {error:+.2%} +- {noise:.2%}{ratio}", flush=True)


@numba.njit(fastmath=True)
def euler_race(rng, drift, threshold, step, count):
    choices, times, state = np.empty(count, np.int32), np.empty(count), np.empty(drift.size)
    mean, noise = drift * step, np.sqrt(step)
    for trial in range(count):
        state[:], steps, top = 0.0, 0, 0.0
        while top < threshold:
            for racer in range(drift.size):
                state[racer] += mean[racer] + noise * rng.standard_normal()
                top = max(top, state[racer])
            steps += 1
        choices[trial], times[trial] = state.argmax(), steps * step
    return choices, times


def ssm_race(drift):
    """The package's race with no reflecting floor."""

    def row(*values):
        return np.array([values], np.float32)

    def run(seed, count):
        return cssm.racing_diffusion_model(
            v=row(*drift),
            b=row(THRESHOLD),
            A=row(0),
            t=row(0),
            s=row(*np.ones(len(drift))),
            deadline=row(999)[0],
            delta_t=STEP,
            n_samples=count,
            random_state=seed,
            return_option="minimal",
        )["rts"]

    return run


def races():
    for size in (3, 4, 6, 8):
        drift = np.linspace(1.5, 0.5, size)
        model = gj.race(gj.spaces.orthogonal(size), drift, THRESHOLD)
        mean = float(model.mean_time())
        print(f"{size} independent racers, exact mean time {mean:.3f} s")
        ours, times = timed(sampler(model), 200_000)
        report("gsrjax", ours, times, mean)
        report("gsrjax, 5,000 trials a call", *timed(sampler(model), 5000), mean)
        with jax.enable_x64(True):
            double = gj.race(gj.spaces.orthogonal(size), drift, THRESHOLD)
            report("gsrjax, float64", *timed(sampler(double), 200_000), mean)

        def euler(seed, count, drift=drift):
            return euler_race(np.random.default_rng(seed), drift, THRESHOLD, STEP, count)[1]

        report("Numba Euler, 1 ms", *timed(euler, 20_000), mean, ours)
        report("ssm-simulators, 1 ms", *timed(ssm_race(drift), 8000), mean, ours)


def scdm():
    angles, width, period = np.linspace(-np.pi, np.pi, 100, endpoint=False), 0.5, 2 * np.pi
    drift = 3 * np.exp(-(((angles - 1) / width) ** 2)) + 2 * np.exp(-(((angles + 2) / width) ** 2))

    def build(**options):
        return gj.scdm(angles, width, drift, THRESHOLD, period, **options)

    fine = sampler(build(tolerance=1e-8).with_stepping(step=STEP))(9, 200_000)
    mean, doubt = float(np.mean(fine, dtype=float)), bias(np.asarray(fine), fine.mean())[1]
    print(f"SCDM, 100 accumulators on a ring; reference mean time {mean:.4f} s +- {doubt:.2%}")
    ours, times = timed(sampler(build()), 100_000)
    report(f"gsrjax, {build().space.dim} dimensions", ours, times, mean)

    apart = (angles[:, None] - angles + np.pi) % period - np.pi
    factor = np.linalg.cholesky(np.exp(-((apart / width) ** 2)) + 1e-10 * np.eye(len(angles)))

    def euler(step):
        return lambda seed, count: euler_scdm(
            np.random.default_rng(seed), factor, drift, THRESHOLD, step, count, 0 * drift
        )[1]

    cost, coarse = timed(euler(0.01), 20_000, repeats=1)
    report("Numba, 10 ms", cost, coarse, mean, ours)
    report("Numba, 1 ms", *timed(euler(STEP), 5000, repeats=1), mean, ours)
    # The loop's bias falls as the root of its step. Allow it the most that ours may have.
    error, noise = bias(times, mean)
    allowed = abs(error) + 2 * np.hypot(noise, doubt)
    step = 0.01 * (allowed / bias(coarse, mean)[0]) ** 2
    cost, times = timed(euler(step), 100, repeats=1)
    cost *= mean / times.mean()  # per trial of mean length, since so few are drawn
    print(f"  Numba at {step:.1e} s, for bias {allowed:.2%}: {cost:.0f} us  {cost / ours:.0f}x")


def memory():
    angles = np.linspace(-np.pi, np.pi, 100, endpoint=False)
    models = {
        "4 racers": gj.race(gj.spaces.orthogonal(4), np.ones(4), 1.0, ndt_range=0.1),
        "SCDM": gj.scdm(angles, 0.5, np.cos(angles), 1.0, 2 * np.pi),
    }
    for name, model in models.items():
        for count in (10**5, 10**6, 10**7):
            program = jax.jit(lambda model, key, count=count: model.sample(key, count))
            used = program.lower(model, jax.random.key(0)).compile().memory_analysis()
            results, workspace = used.output_size_in_bytes / 1e6, used.temp_size_in_bytes / 1e6
            print(
                f"{name}, {count:,} trials: results {results:.1f} MB, workspace {workspace:.2f} MB"
            )


if __name__ == "__main__":
    sections = {"races": races, "scdm": scdm, "memory": memory}
    for section in sys.argv[1:] or sections:
        sections[section]()
