"""Off-policy evaluation: what is a policy worth, judging by a log of other decisions?"""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from offeval.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The first use of a name imports the library, so that a command can import only the parts that it needs."""
        if name.isidentifier() and importlib.util.find_spec(f"offeval.{name}"):
            return importlib.import_module(f"offeval.{name}")
        if name in (*(api := importlib.import_module("offeval.api")).__all__, "__all__"):
            return globals().setdefault(name, getattr(api, name))
        raise AttributeError(f"module 'offeval' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*{*__getattr__("__all__"), *globals()}]
