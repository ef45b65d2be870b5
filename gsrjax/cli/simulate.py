"""Simulate a table of trials from a model with given parameters."""

import argparse
from pathlib import Path
from typing import Any

from gsrjax.cli import model_options, outputs
from gsrjax.study.errors import InputError
lazy from gsrjax.study.simulating import simulate
lazy from gsrjax.study.writing import csv_text, replace_files

EXAMPLE = """\
  gsrjax simulate --trials 1000 --model gsr --period 360 --target hue --source distractor \\
      --set drift=2.4 --set strength_distractor=1.8 --set threshold=2 --set ndt=0.3 \\
      --set width=30 --out trials.csv"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("design", nargs="?", type=Path, help="a table of stimuli, conditions and participants")
    add("--trials", type=int, metavar="N", help="in place of a design; stimuli are drawn uniformly")
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="FILE", help="a CSV file to write")
    add(
        "--set",
        action="append",
        default=[],
        type=model_options.assignment,
        metavar="NAME=VALUE",
        help="a parameter: a number, a column of the design, or its formula's coefficients as A,B",
    )
    add("--repeats", type=int, metavar="N", help="trials for each row of the design")
    add("--draw", action="append", metavar="COL", help="a stimulus to draw; may be repeated")
    add("--seed", type=int, metavar="N", help="0 by default")
    model_options.add_arguments(parser, observed=False)


def run(arguments: dict[str, Any]) -> None:
    design, count = arguments.pop("design"), arguments.pop("trials")
    out = outputs.csv_file(arguments.pop("out"))
    inputs = [path.expanduser() for path in (design, arguments["matrix"]) if path]
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"--out would replace {out.name}, which is being read. Name another file.")
    parameters = model_options.once_each(arguments.pop("set"), "--set")
    trials = simulate(design or count, parameters, **model_options.keywords(arguments))
    replace_files(out.parent, {out.name: csv_text(trials)})
    print(*trials.attrs["notes"], f"Wrote {len(trials):,} simulated trials to {out}", sep="\n")
