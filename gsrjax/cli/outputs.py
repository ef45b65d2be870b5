"""Checking where results will go, before the work that makes them."""

from pathlib import Path

from gsrjax.study.errors import InputError


def folder(out: Path) -> Path:
    """`out`, if a folder is there or can be made there."""
    out = out.expanduser()
    if not next(path for path in (out, *out.absolute().parents) if path.exists()).is_dir():
        raise InputError(f"--out needs the folder {str(out)!r}, but a file is in the way.")
    return out
