"""Checking where results will go, before the work that makes them."""

import os
from pathlib import Path

from gsrjax.study.errors import InputError


def folder(out: Path) -> Path:
    """`out`, if a folder is there or can be made there."""
    out = out.expanduser()
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"--out needs the folder {str(out)!r}, but a file is in the way.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"--out needs the folder {str(nearest)!r}, which may not be written to.")
    return out


def csv_file(out: Path) -> Path:
    """`out`, if a CSV file can be written there."""
    out = out.expanduser()
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise InputError(f"--out must name a file that ends in .csv; got {str(out)!r}.")
    return folder(out.parent) / out.name
