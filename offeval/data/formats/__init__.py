"""Other libraries' logs, one module a format. No reader runs code from a file, or builds an env."""

from offeval.data.formats.known import read_known_format

__all__ = ["read_known_format"]
