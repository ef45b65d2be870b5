"""The command line, a thin shell over the Python calls.

A command is a module named in `COMMANDS`. Its docstring is its help, and it has an `EXAMPLE`,
``add_arguments(parser)`` and ``run(arguments)``. It imports what is slow lazily.
"""

import argparse
import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence

from gsrjax import compilation
from gsrjax._version import version

COMMANDS = ("fit", "simulate", "compare", "demo")


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "gsrjax",
        description="Simulate and fit models of decisions on a continuum or among many options.",
        epilog="example:\n  gsrjax demo\n  gsrjax fit --help",
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=version())
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=f"example:\n{module.EXAMPLE}",
            formatter_class=layout,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the program, and return its exit status."""
    if arguments is None:  # the process is ours
        # Imports and tracing make many lasting objects. Searching them for garbage, now and on
        # the way out, would take a fifth of a short run.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label must not fail in a narrow encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = vars(_parser().parse_args(arguments))
        compilation.keep_compilations()
        with compilation.announced(sys.stderr.isatty()):
            options.pop("run")(options)
    except (ValueError, OSError) as error:
        print(f"gsrjax: error: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("gsrjax: error: out of memory. Use fewer trials or dimensions.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("gsrjax: interrupted; earlier results are untouched.", file=sys.stderr)
        return 130
    return 0
