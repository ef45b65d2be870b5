"""Fit a model to a table of trials."""

import argparse
import importlib
from pathlib import Path
from typing import Any

from gsrjax import compilation
from gsrjax.cli import model_options, outputs
from gsrjax.study.options import METHODS
lazy from gsrjax.report.files import write_report
lazy from gsrjax.study.fitting import fit

EXAMPLE = """\
  gsrjax fit trials.csv --model gsr --response answer --rt rt --period 360 \\
      --target hue --source distractor --participant id \\
      --formula 'threshold ~ C(instruction)' --out results"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="a CSV, TSV, Excel or Parquet file with one row a trial")
    add("--out", required=True, type=Path, metavar="DIR", help="for the tables and report.html")
    model_options.add_arguments(parser)

    add = parser.add_argument_group("fitting").add_argument
    add(
        "--method",
        choices=METHODS,
        help="mle (the default) fits each participant apart; nuts samples a hierarchical "
        "posterior, vi approximates it, and prior draws from its prior",
    )
    add("--starts", type=int, metavar="N", help="starts of the optimiser")
    add("--bank-size", type=int, metavar="N", help="draws behind a simulated likelihood")
    add("--seed", type=int, metavar="N")

    add = parser.add_argument_group("Bayesian fits").add_argument
    add(
        "--prior",
        dest="priors",
        action="append",
        type=model_options.assignment,
        metavar="'NAME=PRIOR'",
        help="such as 'threshold=Normal(0.5, 0.3)', on the link's scale; see priors.csv for names",
    )
    add("--chains", type=int, metavar="N", help="4 by default")
    add("--warmup", type=int, metavar="N", help="transitions that tune a chain; 300 by default")
    add("--draws", type=int, metavar="N", help="kept from each chain; 1,000 by default")
    add("--acceptance", type=float, metavar="RATE", help="by default 0.85, raised if needed")


def run(arguments: dict[str, Any]) -> None:
    file, out = arguments.pop("file"), outputs.folder(arguments.pop("out"))
    arguments["priors"] = model_options.once_each(arguments["priors"] or [], "--prior") or None
    with compilation.meanwhile(lambda: importlib.import_module("matplotlib.figure")):
        result = fit(file, **model_options.keywords(arguments))
        print(result, flush=True)
    print(f"\nWrote the tables and {write_report(result, out)}")
