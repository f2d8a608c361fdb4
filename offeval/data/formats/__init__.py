"""Other libraries' logs, one module a format. No reader runs code from a file, or builds an env."""

from offeval.data.formats.export import ExportWarning, to_d3rlpy, to_minari
from offeval.data.formats.known import read_known_format

__all__ = ["ExportWarning", "read_known_format", "to_d3rlpy", "to_minari"]
