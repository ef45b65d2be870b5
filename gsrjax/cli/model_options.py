"""The options that describe a model and its table, which several commands share."""

import argparse
from pathlib import Path
from typing import Any

from gsrjax.boundaries import collapse
from gsrjax.spaces.measured import KINDS
from gsrjax.spaces.scaling import METHODS
from gsrjax.study.errors import InputError
from gsrjax.study.options import MODELS
lazy from gsrjax.study.matrices import space_from_file


def assignment(text: str) -> tuple[str, str]:
    """An argument written as ``NAME=VALUE``."""
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise argparse.ArgumentTypeError(f"write it as NAME=VALUE; got {text!r}")
    return name.strip(), value.strip()


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write numbers such as 0,50,100; got {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser, *, observed: bool = True) -> None:
    """Add the options. Where responses are `observed`, their columns must be named."""
    many: dict[str, Any] = {"action": "append"}
    parser.add_argument("--model", required=True, choices=MODELS)

    add = parser.add_argument_group(
        "columns (on a surface, a place is two columns: X,Y)"
    ).add_argument
    add("--response", required=observed, metavar="COL")
    add("--rt", required=observed, metavar="COL")
    add("--rt-unit", choices=("s", "ms"))
    add("--participant", metavar="COL", help="each label has its own parameters")
    add("--target", metavar="COL", help="where the drift points; without it, responses are errors")
    add("--source", dest="sources", metavar="COL", help="another stimulus; may be repeated", **many)
    add("--missing", metavar="[COL=]VALUE", help="marks an empty cell, such as -999", **many)
    add("--where", type=assignment, metavar="COL=VALUE", help="use only these trials", **many)

    add = parser.add_argument_group("response space (a ring of period 2pi by default)").add_argument
    add("--period", metavar="P", help="180, 360, pi or 2pi; twice for a torus", **many)
    add("--range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="twice for a plane", **many)
    add("--resolution", type=float, metavar="STEP", help="the step of a scale")
    add("--references", type=_numbers, metavar="A,B", help="reference points that warp a scale")
    add("--warp", choices=("space", "stimulus"), help="what the reference points warp")
    add("--matrix", type=Path, metavar="FILE", help="measured similarity between labelled items")
    add("--matrix-kind", choices=KINDS)
    add("--continuum", action="store_true", help="the matrix's labels are positions on a continuum")
    add("--dim", type=int, metavar="N", help="dimensions of evidence; 4 on a ring or a scale")
    add("--kernel", choices=("gaussian", "exponential"))
    add("--scaling", choices=METHODS)

    add = parser.add_argument_group("the SCDM and races").add_argument
    add("--accumulators", type=int, metavar="N", help="of the SCDM; 40 by default")
    add("--alternatives", metavar="A,B,...", help="the responses of a race")
    add("--rule", choices=("absolute", "relative", "posterior"), help="absolute by default")
    add("--values", metavar="COL,COL,...", help="each alternative's value, which sets its drift")
    add(
        "--feature",
        dest="features",
        type=assignment,
        metavar="NAME=COL,COL,...",
        help="a column for each alternative; may be repeated",
        **many,
    )

    add = parser.add_argument_group(
        "mechanisms (others, such as drift_sd, come by --formula)"
    ).add_argument
    add("--swap", dest="swaps", metavar="COL", help="a non-target; may be repeated", **many)
    add("--swap-covariate", dest="swap_covariates", metavar="COL", help="one for each", **many)
    add("--guess", action="store_true", help="some trials have no drift")
    add("--start", metavar="COL", help="bias the start toward this")
    add("--collapse", choices=tuple(collapse.NAMED))
    add("--deadline", type=float, metavar="TIME", help="censor trials that reach it")
    add("--truncate", nargs=2, type=float, metavar=("LOW", "HIGH"), help="keep only these times")

    add = parser.add_argument_group("parameters").add_argument
    add("--formula", dest="formulas", metavar="'NAME ~ TERMS'", help="may be repeated", **many)
    add("--fix", type=assignment, metavar="NAME=VALUE", help="such as lapse=0", **many)


def once_each(pairs: list[tuple[str, str]], option: str) -> dict[str, str]:
    """The assignments given to `option`, of which no two may share a name."""
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{twice[0]!r} is given to {option} twice.")
    return dict(pairs)


def keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """The parsed `arguments` as keywords of the Python call. Those not given are left out."""
    options = {name: value for name, value in arguments.items() if value is not None}
    for name, value in options.pop("where", []):
        options.setdefault("where", {}).setdefault(name, []).append(value)
    for name, option in (("fix", "--fix"), ("features", "--feature")):
        if name in options:
            options[name] = once_each(options[name], option)
    measured = [options.pop(name, None) for name in ("matrix", "matrix_kind", "continuum")]
    if any(measured):
        shaping = {
            n: options.pop(n) for n in ("dim", "period", "resolution", "scaling") if n in options
        }
        options["space"] = space_from_file(*measured, **shaping)
    return options
