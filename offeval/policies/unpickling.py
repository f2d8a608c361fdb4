"""Reading pickles without running their code: only names on a list are resolved."""

import importlib
import io
import pickle
from collections.abc import Callable
from typing import Any

from offeval.errors import PolicyError

PLAIN_NAMES = {
    ("collections", "OrderedDict"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}
"""What arrays and ordered dicts are rebuilt from."""


class NeedsTrustError(PolicyError):
    """A policy file can only be read by running code that it names or holds."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"It can only be read by running its code: {reason}. Nothing was run. If you trust where it came from, "
            "pass trust_code=True (on the command line, --trust-code)."
        )


class Ignored:
    """Stands in for a pickled object that a policy does not need, such as a random generator."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def unpickle(content: bytes, trust_code: bool, resolve: Callable[[str, str], Any] | None = None) -> Any:
    """`resolve` gives the object for a further harmless name, or None. Consent lets all other names through."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            current = module.replace("numpy.core.", "numpy._core.")  # as NumPy 1 wrote it
            if (current, name) in PLAIN_NAMES:
                return getattr(importlib.import_module(current), name)
            if resolve is not None and (found := resolve(module, name)) is not None:
                return found
            if trust_code:
                return super().find_class(module, name)
            raise NeedsTrustError(f"it is a pickle that calls {f'{module}.{name}'!r:.100}")

    return Unpickler(io.BytesIO(content)).load()


def load_weights(content: bytes, trust_code: bool) -> Any:
    """What `torch.save` wrote, on the CPU."""
    import torch

    try:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=not trust_code)
    except pickle.UnpicklingError as error:
        if trust_code:
            raise
        raise NeedsTrustError("it holds Python objects, not only weights") from error
