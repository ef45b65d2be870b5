"""Parameter recovery: simulate people in a user's own design, fit them, and compare."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from gsrjax import _checks, _devices, _progress
from gsrjax.inference.maximum_likelihood import rows_of
from gsrjax.inference.parameters import Parameter
from gsrjax.study import dataset as datasets
from gsrjax.study import designs, fitting, plain, simulating, units
from gsrjax.study import geometry as geometries
from gsrjax.study.alternatives import listed
from gsrjax.study.base import FIXED, AbstractTableFit
from gsrjax.study.conditions import conditions_of
from gsrjax.study.errors import InputError, listing
from gsrjax.study.options import Options
from gsrjax.study.reading import Data
from gsrjax.study.specification import specify
from gsrjax.study.writing import replace_files

_BATCH = 48  # people in one file of a checkpoint
_ON_AN_ACCELERATOR = 20  # batches that it fits at once
_DESCRIBES_THE_FIT = ("formulas", "participant", "where", "priors", "method")


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """What `recover` found."""

    estimates: pd.DataFrame
    """A fit's `estimates`, with the `true` value and whether the fit `converged`."""

    def summary(self) -> pd.DataFrame:
        """For each parameter: correlation with the truth, bias, error and 95% coverage.

        Coverage counts the estimates that have an interval, and `flagged` is a share of all.
        """

        def one(rows: pd.DataFrame) -> dict[str, float]:
            missed, bounded = rows.estimate - rows.true, rows.dropna(subset=["lower", "upper"])
            varies = rows.true.nunique() > 1 and rows.estimate.nunique() > 1
            return {
                "correlation": rows.estimate.corr(rows.true) if varies else np.nan,
                "bias": missed.mean(),
                "rms_error": (missed**2).mean() ** 0.5,
                "coverage": bounded.true.between(bounded.lower, bounded.upper).mean(),
                "flagged": (rows.flag != "").mean(),
            }

        groups = self.estimates.groupby("parameter", sort=False)
        return pd.DataFrame([{"parameter": name, **one(rows)} for name, rows in groups])

    def __repr__(self) -> str:
        people = self.estimates.groupby("participant").converged.all()
        table = self.summary().to_string(index=False, float_format="{:.3f}".format, na_rep="")
        return f"Recovery for {len(people):,} simulated people; {people.sum():,} converged\n{table}"


class _Study:
    """The design's trials, and how each simulated person gets their values."""

    def __init__(
        self,
        design: Data | int,
        truth: Mapping[str, Any],
        options: Options,
        repeats: int,
        draw: Any,
    ) -> None:
        columns = listed(options.response)
        geometry = geometries.from_options(options, columns)
        table, _ = designs.lay_out(design, options, geometry, repeats, draw)
        formulas = fitting.formulas_of(options)
        second = units.per_second(options.rt_unit)
        dataset = datasets.planned(table, options, formulas, columns, second)
        self.specification = specify(dataset, options, formulas)
        self.frame, self.truth = table.source.frame.reset_index(drop=True), dict(truth)
        self.people = rows_of(dataset.participant)
        self.conditions = {
            name: conditions_of(own.formula, dataset.variables, self.people)
            for name, own in self.specification.designs.items()
        }
        self.options, self.rows = options, list(self.people.values())
        self.label = table.column(options.participant) if options.participant else "participant"
        free = {n for n, p in self.specification.parameters.items() if isinstance(p, Parameter)}
        if lacking := sorted(free - {"lapse", *truth}):
            raise InputError(f"Give a value, or a range as (low, high), for {listing(lacking)}.")

    def mark(self, people: int, size: int) -> str:
        """A digest of everything that the results depend on, the same in every process."""
        options = plain.fields_of(self.options) | {"progress": None}
        space, kernel = options.pop("space"), options.pop("kernel")
        own = [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(space)]
        shape = re.sub(r"0x[0-9a-f]+", "", repr((jax.tree.structure(space), kernel)))
        priors = {n: jax.tree.leaves(prior) for n, prior in (options.pop("priors") or {}).items()}
        settings = (options, own, shape, priors, sorted(self.truth.items()), people, size)
        return hashlib.sha256((repr(settings) + self.frame.to_csv()).encode()).hexdigest()

    def _values(self, name: str, rows: np.ndarray, random: np.random.Generator) -> tuple[Any, Any]:
        """One person's value on their trials, and that value or its coefficients."""
        given, design = self.truth[name], self.specification.designs.get(name)
        if design is None:
            value = _drawn(name, given, random)
            return value, value
        link, conditions = self.specification.parameters[name].resolved_link, self.conditions[name]
        cells = design.at(conditions.rows)
        if isinstance(given, list):
            if len(given) != len(design.names):
                raise InputError(f"{name} has these coefficients: {listing(design.names)}.")
            coefficients = np.array([_drawn(name, own, random) for own in given])
        elif set(design.formula.columns) - set(conditions.factors):
            raise InputError(
                f"{name} has a covariate, so list values or ranges for: {listing(design.names)}."
            )
        else:
            with np.errstate(all="ignore"):
                wanted = link.linear(np.array([_drawn(name, given, random) for _ in cells]))
            if not np.isfinite(wanted).all():
                raise InputError(f"{name} cannot take the values {given}.")
            coefficients = np.linalg.lstsq(cells, wanted)[0]
        return link.natural(design.matrix[rows] @ coefficients), coefficients

    def person(self, index: int) -> tuple[pd.DataFrame, dict[str, Any]]:
        """A simulated person's trials, and their true values."""
        random = np.random.default_rng([self.options.seed, index])
        rows = self.rows[index % len(self.rows)]
        frame, values, true = self.frame.iloc[rows], {}, {}
        for name in self.truth:
            value, true[name] = self._values(name, rows, random)
            values[name] = f"true {name}" if np.ndim(value) else value
            frame = frame.assign(**{values[name]: value}) if np.ndim(value) else frame
        options: dict[str, Any] = plain.fields_of(self.options) | {
            "seed": int(random.integers(2**32))
        }
        for name in (*_DESCRIBES_THE_FIT, "chains", "warmup", "draws", "acceptance"):
            del options[name]
        return simulating.simulate(frame, values, **options).assign(**{self.label: index + 1}), true

    def _true(
        self, fit: AbstractTableFit, values: Sequence[dict[str, Any]]
    ) -> Iterator[tuple[Any, ...]]:
        """The truth behind each estimate, at the values of the predictors that the fit reports."""
        designs = {
            name: np.split(design.at(fit.cells_of[name].personal_rows), len(values))
            for name, design in self.specification.designs.items()
        }
        for person, (who, own) in enumerate(zip(fit.rows, values, strict=True)):
            for name, value in own.items():
                if name in designs:
                    link = self.specification.parameters[name].resolved_link
                    value = link.natural(designs[name][person] @ value)
                for pair in zip(fit.conditions(name), np.atleast_1d(value), strict=True):
                    yield who, name, *pair

    def batch(self, people: Sequence[int]) -> pd.DataFrame:
        frames, values = zip(*map(self.person, people), strict=True)
        changed = {"participant": self.label, "where": None}
        fit = fitting.fit(
            pd.concat(frames, ignore_index=True), **plain.fields_of(self.options) | changed
        )
        keys = ["participant", "parameter", "condition"]
        true = pd.DataFrame(self._true(fit, values), columns=[*keys, "true"])
        table = true.merge(fit.estimates[fit.estimates.flag != FIXED], on=keys)
        for name, rows in table.groupby("parameter"):
            link = self.specification.parameters[str(name)].resolved_link
            if link.is_circular:  # go the short way round from the truth
                turn = link.natural(2 * np.pi)
                shift = turn * np.round((rows.estimate - rows.true) / turn).to_numpy()
                table.loc[rows.index, ["estimate", "lower", "upper"]] -= shift[:, None]
        return table.merge(fit.fits[["participant", "converged"]])


def _drawn(name: str, given: Any, random: np.random.Generator) -> float:
    ends = np.asarray(given)
    if ends.dtype.kind not in "fi" or ends.shape not in ((), (2,)) or not np.isfinite(ends).all():
        raise InputError(f"{name} takes a number, or a range as (low, high); got {given!r}.")
    return float(random.uniform(ends.min(), ends.max()))


def recover(
    design: Data | int,
    truth: Mapping[str, Any],
    *,
    people: int = 48,
    repeats: int = 1,
    draw: str | Sequence[str] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    **keywords: Any,
) -> Recovery:
    """Find how well a design recovers a model's parameters.

    Parameters
    ----------
    design, repeats, draw
        One person's trials, as for `gsrjax.simulate`. A table with a `participant` column, such
        as the real data, lends each participant's trials in turn.
    truth
        For each parameter, a number or a range ``(low, high)`` from which each person's value is
        drawn uniformly. With a formula, each condition's value is drawn, and the nearest values
        that the formula allows are taken. Or give a list, with a number or a range for each
        coefficient on the link's scale.
    people
        How many to simulate. With a Bayesian `method`, they form one hierarchy.
    checkpoint
        A folder that keeps each finished batch of people, so that the same call resumes.
    **keywords
        Those of `gsrjax.fit`.

    Examples
    --------
    >>> truth = {"drift": (1, 4), "threshold": (1, 2.5), "ndt": (0.2, 0.5)}
    >>> study = gj.recover(200, truth, model="cdm")
    >>> gj.plots.recovery(study, "drift")
    """
    options = simulating.options_with_columns(keywords)
    people = _checks.count("people", people, 1, 10**6)
    with jax.enable_x64(True):
        study = _Study(design, truth, options, repeats, draw)
    size = -(-_BATCH // len(study.rows)) * len(study.rows) if options.method == "mle" else people
    mark = study.mark(people, size)
    batches = [range(start, min(start + size, people)) for start in range(0, people, size)]
    folder = Path(checkpoint).expanduser() if checkpoint else None

    def name(batch: range) -> str:
        return f"people-{batch.start + 1}.json"

    def read() -> list[np.ndarray]:
        paths = [folder and folder / name(batch) for batch in batches]
        return [np.array(path.read_bytes() if path and path.exists() else b"") for path in paths]

    def write(done: Sequence[range]) -> list[np.ndarray]:
        if folder:
            replace_files(folder, {name(batch): texts[batch] for batch in done})
        return []

    def share(own: Sequence[range]) -> list[list[np.ndarray]]:
        table = study.batch([person for batch in own for person in batch])
        person = table.participant.astype(int) - 1
        parts = (table[person.between(batch[0], batch[-1])].to_dict("list") for batch in own)
        return [[np.array(json.dumps({"study": mark, "estimates": p}).encode())] for p in parts]

    texts = {b: text.item() for b, text in zip(batches, _devices.by_first(read), strict=True)}
    if any(text and json.loads(text)["study"] != mark for text in texts.values()):
        raise InputError(f"{str(folder)!r} holds another study. Name another folder.")
    left = [batch for batch in batches if not texts[batch]]
    at_once = _devices.processes() * jax.local_device_count()
    at_once *= _ON_AN_ACCELERATOR if _devices.accelerated() else 1
    turns = [left[start : start + at_once] for start in range(0, len(left), at_once)]
    for turn in _progress.bar("Recovering", "batch", options.progress, turns):
        found = _devices.divided(share, turn, [mark])
        texts |= {batch: text.item() for batch, (text,) in zip(turn, found, strict=True)}
        _devices.by_first(functools.partial(write, turn))
    parts = [pd.DataFrame(json.loads(text)["estimates"]) for text in texts.values()]
    return Recovery(pd.concat(parts, ignore_index=True))
