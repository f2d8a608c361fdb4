"""The installed version."""

from importlib import metadata


def version() -> str:
    try:
        return metadata.version("offeval")
    except metadata.PackageNotFoundError:
        return "not installed"
