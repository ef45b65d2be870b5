"""Saved fits: a zip file of `fit.json` and NumPy arrays, with no code in it.

It holds the options, the trials as they were fitted, and the results. The model is assembled
again from the options. Any change to what an option or a stored number means needs a new
`VERSION`, and a step in `_current` that brings older files up to it.
"""

import dataclasses
import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gsrjax.inference.curvature import Curvature
from gsrjax.inference.problem import Problem
from gsrjax.inference.results import MaximumLikelihoodFit, Simulation
from gsrjax.study import plain
from gsrjax.study.base import AbstractTableFit
from gsrjax.study.dataset import Dataset, geometry_at
from gsrjax.study.errors import InputError
from gsrjax.study.fitting import formulas_of
from gsrjax.study.options import Options
from gsrjax.study.results import TableFit
from gsrjax.study.specification import Specification, specify
from gsrjax.study.writing import replace_files
lazy from gsrjax.inference.bayes.approach import Banks
lazy from gsrjax.inference.bayes.hierarchy import Latent
lazy from gsrjax.inference.bayes.sampling import Sample
lazy from gsrjax.study.bayesian import BayesianFit
lazy from gsrjax.study.layout import lay_out

FORMAT, VERSION = "gsrjax fit", 1
FILE_NAME = "fit.gsrjax"
_OWN_CODE = ("space", "kernel")  # the options that may hold a user's function or class


def save(fit: AbstractTableFit, path: str | os.PathLike[str]) -> Path:
    """Write `fit` to `path`. An earlier file there is replaced only by a complete one."""
    path = Path(path).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    replace_files(path.parent, {path.name: contents(fit)})
    return path


def contents(fit: AbstractTableFit) -> bytes:
    arrays: list[np.ndarray] = []
    options, wanting = plain.fields_of(fit.options), []
    if fit.options.method != "mle":  # all of them, so that other defaults would change nothing
        options["priors"] = dict(zip(fit.priors.name, fit.priors.prior, strict=True))  # type: ignore[attr-defined]
    for name, value in options.items():
        try:
            plain.encode(value, [])
        except plain.NotPlain:  # no other such option, as a date in `where`, is read again
            options[name] = None if name in _OWN_CODE else str(value)
            wanting += [name] if name in _OWN_CODE else []
    dataset = plain.fields_of(fit.dataset)
    del dataset["geometry"]
    results = _optima(fit) if isinstance(fit, TableFit) else _draws(fit)
    # These come from a simulated likelihood's banks, or take long.
    known = ("trials", "loo", "faults") if fit.options.method != "prior" else ()
    tables = {n: getattr(fit, n, None) for n in known if n != "loo" or n in vars(fit)}
    parts = {"options": options, "dataset": dataset, "results": results, "tables": tables}
    manifest = {"format": FORMAT, "version": VERSION, "wanting": wanting}
    manifest |= {name: plain.encode(part, arrays) for name, part in parts.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("fit.json", json.dumps(manifest, allow_nan=False))
        for place, array in enumerate(arrays):
            archive.compression = zipfile.ZIP_DEFLATED if _shrinks(array) else zipfile.ZIP_STORED
            with archive.open(f"{place}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def _shrinks(array: np.ndarray) -> bool:
    """Whether it is worth compressing. Measured numbers take long, and hardly shrink."""
    beginning = array.flat[:8192].tobytes()
    return len(zlib.compress(beginning, 1)) < 0.8 * len(beginning)


def _optima(fit: TableFit) -> dict[str, Any]:
    return {
        who: {
            "bases": {name: block.basis for name, block in own.problem.blocks.items()},
            "vector": own.vector,
            "curvature": own.curvature._asdict(),
            "log_likelihood": own.log_likelihood,
            "simulation": own.simulation and own.simulation._asdict(),
        }
        for who, own in fit.participants.items()
    }


def _draws(fit: Any) -> dict[str, Any]:
    latent, statistics, banks = fit.sample
    if banks is not None:  # anchors as coefficients, since a basis may differ between machines
        pairs = zip(fit.layout.problems.values(), banks.anchors, strict=True)
        banks = banks._replace(
            anchors=np.array([p.basis @ anchor for p, anchor in pairs])
        )._asdict()
    return {
        "latent": latent._asdict(),
        "statistics": statistics,
        "banks": banks,
        "priors": fit.priors,
    }


def load(path: str | os.PathLike[str], **own_code: Any) -> Any:
    """Open a fit that `save` or `gsrjax fit` wrote. Nothing in the file is run.

    Parameters
    ----------
    path
        The file, or the folder of a report.
    **own_code
        A file holds no code, so a fit with a `kernel` or a `space` of your own making needs it
        given again, under that name.

    Returns
    -------
    TableFit or BayesianFit
    """
    path = Path(path).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no saved fit {str(path)!r}.")
    try:
        with jax.enable_x64(True), path.open("rb") as file:
            archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            manifest = _current(json.loads(archive["fit.json"]), path)
            if set(own_code) != set(manifest["wanting"]):
                asked = "".join(f", {name}=..." for name in manifest["wanting"])
                why = (
                    "was fitted with code of your own, which no file holds" if asked else "is whole"
                )
                raise InputError(f"{path.name} {why}. Open it with gsrjax.load(path{asked}).")
            parts = ("options", "dataset", "results", "tables")
            options, dataset, results, tables = (plain.decode(manifest[n], archive) for n in parts)
            return _assembled(Options(**options | own_code), dataset, results, tables)
    except InputError, OSError:
        raise
    except Exception as error:  # a damaged file can fail anywhere, and in any way
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{path.name} is not a saved fit, or is damaged ({cause}).") from None


def _current(manifest: dict[str, Any], path: Path) -> dict[str, Any]:
    if manifest["format"] != FORMAT or manifest["version"] > VERSION:
        raise InputError(
            f"{path.name} has version {manifest['version']} of the format, and this gsrjax reads "
            f"up to {VERSION}. Upgrade gsrjax."
        )
    return manifest


def _assembled(
    options: Options, stored: dict[str, Any], results: dict[str, Any], tables: dict[str, Any]
) -> AbstractTableFit:
    dataset = Dataset(geometry_at(stored["step"], options, stored["columns"]), **stored)
    specification = specify(dataset, options, formulas_of(options))
    fit: AbstractTableFit
    if options.method == "mle":
        problems = specification.problems(dataset)
        people = {who: _optimum(problem, **results[who]) for who, problem in problems.items()}
        fit = TableFit(options, dataset, specification, people)
    else:
        fit = _bayesian(options, dataset, specification, **results)
    for name, table in tables.items():
        if table is not None:
            vars(fit)[name] = table if name == "faults" else table.set_axis(dataset.row)
    return fit


def _optimum(
    problem: Problem,
    bases: dict[str, np.ndarray],
    vector: np.ndarray,
    curvature: dict[str, Any],
    log_likelihood: float,
    simulation: dict[str, Any] | None,
) -> MaximumLikelihoodFit:
    blocks = {name: block.in_basis(bases[name]) for name, block in problem.blocks.items()}
    return MaximumLikelihoodFit(
        dataclasses.replace(problem, blocks=blocks),
        vector,
        Curvature(**curvature),
        log_likelihood,
        None if simulation is None else Simulation(**simulation),
    )


def _bayesian(
    options: Options,
    dataset: Dataset,
    specification: Specification,
    latent: dict[str, np.ndarray],
    statistics: dict[str, np.ndarray],
    banks: Any,
    priors: Any,
) -> AbstractTableFit:
    layout = dataclasses.replace(lay_out(dataset, specification, options), priors=priors)
    if banks is not None:
        pairs = zip(layout.problems.values(), banks["anchors"], strict=True)
        anchors = np.array([np.linalg.pinv(problem.basis) @ own for problem, own in pairs])
        banks = Banks(**banks | {"anchors": anchors})
    sample = Sample(Latent(**latent), statistics, banks)
    return BayesianFit(options, dataset, specification, layout, sample)
