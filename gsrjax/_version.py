"""The installed version."""

from importlib import metadata


def version() -> str:
    try:
        return metadata.version("gsrjax")
    except metadata.PackageNotFoundError:
        return "unknown (this copy is not installed)"
