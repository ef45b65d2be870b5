"""The command line, a thin shell over `gsrjax.fit` and `gsrjax.write_report`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from gsrjax.boundaries import collapse
from gsrjax.spaces.measured import KINDS
from gsrjax.spaces.scaling import METHODS
from gsrjax.study.errors import InputError
from gsrjax.study.options import MODELS

_EXAMPLE = """example:
  gsrjax fit trials.csv --model gsr --response answer --rt rt --period 360 \\
      --target hue --source distractor --participant id \\
      --formula 'threshold ~ C(instruction)' --out results"""


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise argparse.ArgumentTypeError(f"write it as NAME=VALUE; got {text!r}")
    return name.strip(), value.strip()


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write numbers such as 0,50,100; got {text!r}") from None


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"action": "append"}
    add = parser.add_argument
    add("file", type=Path, help="a CSV or TSV file with one row a trial")
    add("--model", required=True, choices=MODELS)
    add("--out", required=True, type=Path, metavar="DIR", help="for the tables and report.html")

    add = parser.add_argument_group(
        "columns (on a surface, a place is two columns: X,Y)"
    ).add_argument
    add("--response", required=True, metavar="COL")
    add("--rt", required=True, metavar="COL")
    add("--rt-unit", choices=("s", "ms"))
    add("--participant", metavar="COL", help="fit each label apart")
    add("--target", metavar="COL", help="where the drift points; without it, responses are errors")
    add("--source", dest="sources", metavar="COL", help="another stimulus; may be repeated", **many)
    add("--missing", metavar="[COL=]VALUE", help="marks an empty cell, such as -999", **many)
    add("--where", type=_assignment, metavar="COL=VALUE", help="fit only these trials", **many)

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
        type=_assignment,
        metavar="NAME=COL,COL,...",
        help="a column for each alternative; may be repeated",
        **many,
    )
    add("--bank-size", type=int, metavar="N", help="draws behind a simulated likelihood")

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
    add("--fix", type=_assignment, metavar="NAME=VALUE", help="such as lapse=0", **many)
    add("--method", choices=("mle",), default="mle", help="maximum likelihood")
    add("--starts", type=int, metavar="N", help="starts of the optimiser")
    add("--seed", type=int, metavar="N")


def _parser() -> argparse.ArgumentParser:
    shown: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = argparse.ArgumentParser(
        "gsrjax", description="Fit models of decisions on a continuum.", epilog=_EXAMPLE, **shown
    )
    parser.add_argument("--version", action="version", version=metadata.version("gsrjax"))
    commands = parser.add_subparsers(dest="command", required=True)
    _add_fit_options(
        commands.add_parser("fit", help="fit a table of trials", epilog=_EXAMPLE, **shown)
    )
    demo = commands.add_parser(
        "demo",
        help="simulate a two-colour task, and fit the CDM and the GSR",
        epilog="example:\n  gsrjax demo --out gsrjax-demo",
        **shown,
    )
    demo.add_argument("--out", type=Path, default=Path("gsrjax-demo"), metavar="DIR")
    return parser


def _fit(file: Path, out: Path, options: dict[str, Any]) -> Path:
    from gsrjax.report.files import write_report
    from gsrjax.study.fitting import fit
    from gsrjax.study.matrices import space_from_file

    del options["method"]
    options = {name: value for name, value in options.items() if value is not None}
    where: dict[str, list[str]] = {}
    for name, value in options.pop("where", []):
        where.setdefault(name, []).append(value)
    fix = options.pop("fix", [])
    if len(dict(fix)) < len(fix):
        raise InputError("A parameter is given to --fix twice.")
    if features := options.get("features"):
        if len(dict(features)) < len(features):
            raise InputError("A name is given to --feature twice.")
        options["features"] = dict(features)
    measured = {name: options.pop(name, None) for name in ("matrix", "matrix_kind", "continuum")}
    if any(measured.values()):
        shaping = {
            n: options.pop(n) for n in ("dim", "period", "resolution", "scaling") if n in options
        }
        options["space"] = space_from_file(*measured.values(), **shaping)
    result = fit(file, where=where, fix=dict(fix), **options)
    print(result, flush=True)
    return write_report(result, out)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the program, and return its exit status."""
    options = vars(_parser().parse_args(arguments))
    command, out = options.pop("command"), options.pop("out")
    try:
        if not next(
            folder for folder in (out, *out.absolute().parents) if folder.exists()
        ).is_dir():
            raise InputError(f"--out must be a folder, but a file is in the way of {str(out)!r}.")
        if command == "demo":
            from gsrjax import demo

            report = demo.run(out)
        else:
            report = _fit(options.pop("file"), out, options)
    except (ValueError, OSError) as error:
        print(f"gsrjax: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("gsrjax: interrupted; earlier results are untouched.", file=sys.stderr)
        return 130
    print(f"\nWrote the tables and {report}")
    return 0
