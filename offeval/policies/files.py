"""Policy files, told apart by their ending. None runs code without the user's consent."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from offeval.errors import MissingExtraError, PolicyError, import_extra
from offeval.policies.from_d3rlpy import read_d3
from offeval.policies.sb3_files import read_zip
from offeval.policies.table_files import read_csv, read_npy
from offeval.policies.unpickling import NeedsTrustError, load_weights


def read_model(path: Path, trust_code: bool) -> Any:
    """The model in a file, as its library has it."""
    if path.suffix.lower() not in READERS:
        raise PolicyError(f"{path}: a policy file ends in one of {', '.join(READERS)}.")
    if not path.is_file():
        raise PolicyError(f"{path}: there is no such file.")
    try:
        return READERS[path.suffix.lower()](path, trust_code)
    except MissingExtraError:
        raise
    except PolicyError as error:
        raise PolicyError(f"{path}: {error}") from error
    except ImportError as error:
        raise PolicyError(f"{path}: it needs code that cannot be imported ({error}). Install that first.") from error
    except Exception as error:  # the libraries' loaders raise nearly anything on a damaged file
        problem = f"{type(error).__name__}: {error!s:.300}"
        raise PolicyError(f"{path}: it is damaged, or not what its ending says ({problem}). Save it again.") from error


def _read_torch(path: Path, trust_code: bool) -> Any:
    import torch

    if _is_torchscript(path):
        if not trust_code:
            raise NeedsTrustError("it is a TorchScript program")
        return torch.jit.load(path, map_location="cpu")
    model = load_weights(path.read_bytes(), trust_code)
    if isinstance(model, dict):
        raise PolicyError(
            "It holds weights, but not the network that they belong to. Build the network in Python, load the weights "
            "into it, and pass that (on the command line, as module:name)."
        )
    return model


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def _read_pickle(path: Path, trust_code: bool) -> Any:
    if not trust_code:
        raise NeedsTrustError("it is a pickle")
    return import_extra("joblib", "sklearn").load(path)  # it reads plain pickles too


READERS: dict[str, Callable[[Path, bool], Any]] = {
    ".d3": read_d3,
    ".zip": read_zip,
    ".pt": _read_torch,
    ".pth": _read_torch,
    ".joblib": _read_pickle,
    ".pkl": _read_pickle,
    ".pickle": _read_pickle,
    ".csv": lambda path, _: read_csv(path),
    ".tsv": lambda path, _: read_csv(path),
    ".npy": lambda path, _: read_npy(path),
}
