"""Importing the code that a user names, as a module or as a file."""

import importlib
import importlib.util
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from offeval.errors import OffevalError, PolicyError
from offeval.policies import Policy


def named_object(place: str, name: str) -> Any:
    """What `place:name` stands for."""
    module = _import(place)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError as error:
        policies = [key for key, value in vars(module).items() if isinstance(value, Policy)]
        hint = f"Its policies are {', '.join(policies)}." if policies else "Define the policy at its top level."
        raise PolicyError(f"{place} has no {name}. {hint}") from error


def find_modules_in(folder: Path) -> None:
    """Last on the path, so that a file which happens to lie there never stands in for an installed library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _import(place: str) -> ModuleType:
    """The user named this code to be run, so it needs no further consent."""
    local = Path(place if place.endswith(".py") else f"{place}.py").expanduser()
    if place.endswith(".py") and not local.is_file():
        raise PolicyError(f"there is no file {place}.")
    find_modules_in(Path.cwd())
    try:
        return _run_file(local.resolve()) if local.is_file() else importlib.import_module(place)
    except OffevalError:
        raise
    except Exception as error:  # users' code can raise anything
        raise PolicyError(f"importing {place} raised {type(error).__name__}: {error}") from error


def _run_file(path: Path) -> ModuleType:
    """Each file runs once, under its own name unless another module has that."""
    find_modules_in(path.parent)
    for name in (path.stem, f"{path.stem}@{path.parent}".replace(".", "_")):
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
    found = None if path.stem in sys.modules or "." in path.stem else importlib.util.find_spec(path.stem)
    if found is not None and found.origin == str(path):
        return importlib.import_module(path.stem)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
