"""What breadth.py times for one case: gsrjax's call, the baseline's, and both their errors."""

import functools
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from cases import CASES
from fit import process
from scipy import optimize

import gsrjax as gj

CHECKED = 100  # trials on which a density is compared with its reference
_BASELINE_DRAWS, _BASELINE_DENSITIES, _TRUE_DRAWS = 1000, 20_000, 200_000
_LINKS = {"lapse": "logit", "swap": "logit", "start": "identity"}
_IMPORTS = {"JEAM": "jeam, scipy.optimize", "published": "numba, scipy.ndimage, scipy.optimize"}
_IMPORTS |= {"Numba": "numba", "ssm-simulators": "cssm"}
_FLAGS = {"formulas": "formula", "swaps": "swap"}


class Work(NamedTuple):
    ours: Callable
    theirs: Callable
    against: str
    errors: Callable
    """Gives the fields of a row that describe errors."""
    scale: float = 1.0
    """The baseline's time is multiplied by this, where it is run on fewer trials."""
    program: Callable | None = None
    """Gives the compiled program, if `ours` is one."""
    overhead: Callable | None = None
    """Beside a command: the seconds that the baseline's own process takes for all but its work."""


class Study:
    """One case at one size, with parameters within 15% of its typical ones."""

    def __init__(self, name, size, seed):
        self.case, self.size = CASES[name], size
        self.rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self.truth = {n: x * self.rng.uniform(0.85, 1.15) for n, x in self.case.typical.items()}
        self.keys = jax.random.split(jax.random.key(self.rng.integers(2**31)), 3)
        self.point = jax.device_put({n: np.float64(x) for n, x in self.truth.items()})
        self.draw = jax.jit(lambda p, key: self.case.build(p).sample(key, size)[:2])
        self.search = None  # the time and the error of the baseline's fit

    def known(self):
        """What has been worked out, and would be the same in another process."""
        names = {"trials", "method", "true_mean_time", "search"} & set(vars(self))
        return jax.device_get({name: vars(self)[name] for name in names})

    @functools.cached_property
    def model(self):
        return self.case.build(self.truth)

    @functools.cached_property
    def trials(self):
        return self.draw(self.point, self.keys[0])

    @functools.cached_property
    def method(self):
        """The likelihood's name. Of a wrapper, it is that of the model inside."""
        parts = jax.tree.leaves(self.model, is_leaf=lambda part: isinstance(part, gj.Model))
        return parts[0].likelihood_method or "simulated"

    @functools.cached_property
    def density(self):
        """A function of the model and the trials. A simulated likelihood's banks are made here."""
        if self.method != "simulated":
            return jax.tree_util.Partial(type(self.model).log_prob)
        pairs = [
            tuple(self.case.build(self.truth | {n: self.truth[n] * x}) for x in (0.95, 1.05))
            for n in self.case.paired
        ]
        banks = gj.SimulatedLikelihood(self.model, self.keys[1], around=pairs, per_trial=False)
        return jax.tree_util.Partial(gj.SimulatedLikelihood.log_prob, banks)

    @functools.cached_property
    def each(self):
        return jax.jit(lambda p, density, *trials: density(self.case.build(p), *trials))

    @functools.cached_property
    def many(self):
        """Other trials than those that are scored."""
        keys = jax.random.split(self.keys[2], -(-_TRUE_DRAWS // self.size))
        drawn = [self.draw(self.point, key) for key in keys]
        return [np.concatenate(parts)[:_TRUE_DRAWS] for parts in zip(*drawn, strict=True)]

    @functools.cached_property
    def true_mean_time(self):
        if self.method != "simulated" and np.isfinite(mean := float(self.model.mean_time())):
            return mean
        if isinstance(self.model.dynamics, gj.dynamics.Diffusion):
            return float(self.model.with_stepping(1e-3).sample(self.keys[2], 20_000).rt.mean())
        rt = self.many[1]
        return rt[np.isfinite(rt)].mean()  # walks and straight paths are drawn exactly

    def sampling(self, ours=None, times=lambda drawn: drawn[1]):
        """Errors are of the mean time, as a share of it."""
        few, baseline = min(self.size, _BASELINE_DRAWS), self.case.baseline(self.truth)
        arguments = self.point, self.keys[0]
        program = None if ours else lambda: self.draw.lower(*arguments).compile()
        ours = ours or (lambda: self.draw(*arguments))

        def errors():
            mean, fields = self.true_mean_time, {}
            drawn = np.asarray(times(ours())), baseline.times(self.rng, 4 * few)
            for whose, rt in zip(("", "baseline_"), drawn, strict=True):
                rt = rt[np.isfinite(rt)]
                fields[f"{whose}error"] = abs(rt.mean() / mean - 1)
                fields[f"{whose}noise"] = rt.std() / mean / len(rt) ** 0.5
            return fields

        theirs = functools.partial(baseline.times, self.rng, few)
        return Work(ours, theirs, self.case.against[0], errors, self.size / few, program)

    def _scored(self):
        return self.density, *jax.device_put(self.trials)

    def _baseline_trials(self):
        """The published method's simulation costs the same for any number of trials."""
        few = min(self.size, _BASELINE_DENSITIES) if self.case.against[1] == "JEAM" else self.size
        return [np.array(part)[:few] for part in self.trials], self.size / few

    def _baseline_density(self):
        trials, scale = self._baseline_trials()
        return functools.partial(self.case.baseline(self.truth).log_prob, self.rng, *trials), scale

    def likelihood(self):
        """Errors are mean absolute errors in nats a trial."""
        arguments, (theirs, scale) = self._scored(), self._baseline_density()
        ours = functools.partial(self.each, self.point, *arguments)

        def errors():
            found = [np.array(way())[:CHECKED] for way in (ours, theirs)]
            trials = [np.array(part)[:CHECKED] for part in self.trials]
            if self.case.exact:
                exact = self.case.exact(self.truth, *trials)
            else:
                estimate = gj.KernelDensity(self.model.space, *self.many, shift=self.truth["ndt"])
                exact = np.array(estimate.log_prob(*trials))
            error, their_error = (np.abs(logs - exact).mean() for logs in found)
            return {"error": error, "baseline_error": their_error}

        def program():
            return self.each.lower(self.point, *arguments).compile()

        return Work(ours, theirs, self.case.against[1], errors, scale, program)

    def gradient(self):
        """Against the baseline's value alone. The error is relative, from central differences."""
        arguments, (theirs, scale) = self._scored(), self._baseline_density()
        both = jax.jit(jax.value_and_grad(lambda *given: self.each(*given).sum()))
        ours = functools.partial(both, self.point, *arguments)

        def total(name, change):
            point = self.point | {name: self.point[name] + change}
            return np.sum(self.each(point, *arguments))

        def errors():
            slopes = np.array([ours()[1][name] for name in self.truth])
            steps = np.array([total(name, 1e-6) - total(name, -1e-6) for name in self.truth])
            return {"error": np.linalg.norm(slopes - steps / 2e-6) / np.linalg.norm(slopes)}

        def program():
            return both.lower(self.point, *arguments).compile()

        return Work(ours, theirs, self.case.against[1], errors, scale, program)

    def fit(self, ours=None):
        """The baseline is Nelder-Mead, from 20% below the truth, with one seed throughout.

        Errors are the largest of an estimate, as a share of the truth, and so include the data's.
        """
        first = {name: 0.8 * value for name, value in self.truth.items()}
        trials, found = [np.array(part) for part in self.trials], {}
        few, scale = self._baseline_trials()
        parameters = {n: gj.Parameter(x, _LINKS.get(n, "log")) for n, x in first.items()}

        def build(**values):
            return self.case.build(values)

        def own():
            return gj.maximize_likelihood(build, parameters, *trials, progress=False).estimates

        def loss(logs):
            baseline = self.case.baseline(dict(zip(first, np.exp(logs).tolist(), strict=True)))
            return -baseline.log_prob(np.random.default_rng(0), *few).sum()

        def run_ours():
            found["error"] = (ours or own)()

        def run_theirs():
            best = optimize.minimize(loss, start, method="Nelder-Mead", options=options).x
            found["baseline_error"] = dict(zip(first, np.exp(best), strict=True))

        def errors():
            return {
                field: max(abs(float(values[n]) / x - 1) for n, x in self.truth.items())
                for field, values in found.items()
            }

        start = np.log(list(first.values()))
        simplex = start + 0.2 * np.eye(len(start) + 1, len(start))
        options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": 0.1}
        loss(start)  # compiles
        return Work(run_ours, run_theirs, f"{self.case.against[1]}, Nelder-Mead", errors, scale)

    def keywords(self):
        """A table's design, and the keywords that describe the model."""
        options, design = dict(self.case.table), {}
        surface = bool(self.model.space.response_shape)
        options |= {"response": "x,y" if surface else "response", "rt": "rt"}
        if np.any(aim := options.pop("aim", 0)) or options["model"] in ("race", "projected"):
            design = dict(zip(("aim", "aim_y"), np.atleast_1d(aim), strict=False))
        if "space" in options:
            options["space"], design = options["space"](), {"aim": aim}
        if design:
            options["target"] = ",".join(design)
        if "swaps" in options:
            others = {f"other{index}": place for index, place in enumerate(options["swaps"])}
            options["swaps"], design = list(others), design | others
        freed = ("drift_sd", "radial_sd", "ndt_range", "start")
        options["formulas"] = [f"{name} ~ 1" for name in freed if name in self.truth]
        options["fix"] = options.get("fix", {}) | ({} if "lapse" in self.truth else {"lapse": 0})
        return pd.DataFrame(design | {"block": 1}, index=[0]), options

    def through_table(self, work, command):
        """`sampling` or `fit`, by the table-level call or by a new process of the command."""
        (design, options), folder = self.keywords(), tempfile.TemporaryDirectory()

        def run(verb, table, *flags):
            path, out = Path(folder.name, "in.csv"), Path(folder.name, verb)
            if not path.exists():
                table.to_csv(path, index=False)
            out = out.with_suffix(".csv") if verb == "simulate" else out
            process(
                folder.name, "-m", "gsrjax", verb, path, f"--out={out}", *flags, *_flags(options)
            )
            return out

        def simulate():
            if command:
                values = (f"--set={name}={value}" for name, value in self.truth.items())
                return run("simulate", design, f"--repeats={self.size}", *values)
            return gj.simulate(design, self.truth, repeats=self.size, **options)

        def overhead():
            """Its libraries' imports, and the file. Numba's compilation is left out."""
            writes, against = work == "sampling", self.case.against[work == "fit"]
            table = f"pandas.DataFrame(numpy.random.rand({self.size}, 2))"
            script = f"import sys, numpy, pandas, {_IMPORTS[against]}; "
            script += f"{table}.to_csv(sys.argv[1])" if writes else "pandas.read_csv(sys.argv[1])"
            path = Path(folder.name, "out.csv" if writes else "in.csv")
            return process(folder.name, "-c", script, path)[0]

        response, rt = map(np.array, self.trials)
        table = design.loc[[0] * self.size].assign(rt=np.where(np.isfinite(rt), rt, np.nan))
        table[options["response"].split(",")] = response.reshape(self.size, -1)

        def fit():
            if command:
                estimates = pd.read_csv(run("fit", table) / "estimates.csv")
            else:
                estimates = gj.fit(table, **options, progress=False).estimates
            return dict(zip(estimates.parameter, estimates.estimate, strict=True))

        def times(made):
            return (pd.read_csv(made) if command else made).rt

        found = self.sampling(simulate, times) if work == "sampling" else self.fit(fit)
        return found._replace(overhead=overhead if command else None)


def _flags(options):
    for name, value in options.items():
        flag = f"--{_FLAGS.get(name, name)}"
        if name == "range":
            for low, high in np.reshape(value, (-1, 2)):
                yield from (flag, low, high)
        elif name == "references":
            yield f"{flag}={','.join(map(str, value))}"
        elif name == "fix":
            yield from (f"{flag}={key}={number}" for key, number in value.items())
        else:
            listed = value if isinstance(value, list | tuple) else [value]
            yield from (f"{flag}={each}" for each in listed)
