"""Fit a model to a table of trials."""

import argparse
from pathlib import Path
from typing import Any

from gsrjax.cli import model_options, outputs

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
    add("--method", choices=("mle",), default="mle", help="maximum likelihood")
    add("--starts", type=int, metavar="N", help="starts of the optimiser")
    add("--bank-size", type=int, metavar="N", help="draws behind a simulated likelihood")
    add("--seed", type=int, metavar="N")


def run(arguments: dict[str, Any]) -> None:
    from gsrjax.report.files import write_report
    from gsrjax.study.fitting import fit

    file, out = arguments.pop("file"), outputs.folder(arguments.pop("out"))
    del arguments["method"]
    result = fit(file, **model_options.keywords(arguments))
    print(result, flush=True)
    print(f"\nWrote the tables and {write_report(result, out)}")
