"""Declaring an option in one line."""

from typing import Any

import typer


def option(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=text, metavar=metavar, show_default=False)
