"""Rank saved fits of the same trials by AIC, BIC or leave-one-out."""

import argparse
from pathlib import Path
from typing import Any

from gsrjax.cli import outputs
from gsrjax.study.errors import InputError
lazy from gsrjax.report.files import write_report
lazy from gsrjax.study.comparison import compare
lazy from gsrjax.study.saving import FILE_NAME, load

EXAMPLE = "  gsrjax compare results-cdm results-gsr --out comparison"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fits", nargs="+", type=Path, metavar="FIT", help="a saved fit, or the --out folder of one")
    add("--by", choices=("aic", "bic", "loo"), help="aic by default; loo for Bayesian fits")
    add("--out", type=Path, metavar="DIR", help="for comparison.csv and the best fit's report")


def run(arguments: dict[str, Any]) -> None:
    out = arguments["out"] and outputs.folder(arguments["out"])
    fits = {str(path): load(path) for path in arguments["fits"]}
    if len(fits) < 2:
        raise InputError("Give two or more different fits.")
    if out and (out / FILE_NAME).exists() and not (out / "comparison.csv").exists():
        raise InputError(f"--out would replace the fit in {str(out)!r}. Name another folder.")
    named = {f"{path} ({fit.name})": fit for path, fit in fits.items()}
    ranking = compare(named, arguments["by"])
    print(ranking.to_string(index=False, float_format="{:.1f}".format))
    if not ranking.converged.all():
        print("NOT RELIABLE: some of these fits have faults, so their rank is in doubt.")
    if out:
        print(f"\nWrote {write_report(named[ranking.model[0]], out, comparison=ranking)}")
