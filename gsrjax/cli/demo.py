"""Simulate a two-colour task, and fit the CDM and the GSR to it."""

import argparse
from pathlib import Path
from typing import Any

from gsrjax.cli import outputs
lazy from gsrjax import demo

EXAMPLE = "  gsrjax demo --out gsrjax-demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("gsrjax-demo"), metavar="DIR")


def run(arguments: dict[str, Any]) -> None:
    print(f"\nWrote the tables and {demo.run(outputs.folder(arguments['out']))}")
