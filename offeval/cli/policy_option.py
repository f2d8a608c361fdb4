"""`--policy`: from the text that a user types to a named `Policy`.

The text is `[label=]SOURCE[,option...]`, as in `careful=dqn.d3,epsilon=0.1`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offeval.cli.user_modules import find_modules_in, named_object
from offeval.data import Dataset
from offeval.errors import PolicyError, SettingError
from offeval.improvement.improve import saved_policy
from offeval.policies import Policy, as_policy
from offeval.policies.files import READERS

POLICY_HELP = (
    "A target: module:name, file.py:name, a model file (.d3, .zip, .pt, .joblib), a table (.csv, .npy), "
    "what improve saved (.offeval), columns:PATTERN or uniform. Put label= before it to name it, and options such as "
    ",greedy ,random or ,epsilon=0.1 after it. Repeat it to compare policies."
)
TRUST_CODE_HELP = "Allow policy files that can only be read by running their code: pickles and torch programs."

COLUMNS = "columns:"
SAVED_SUFFIX = ".offeval"
FLAGS = {
    "greedy": ("greedy", True),
    "random": ("greedy", False),
    "average": ("average", True),
    "nearest": ("nearest", True),
}


def _labels(text: str) -> list[Any]:
    labels = text.split("/")
    return [int(label) for label in labels] if all(re.fullmatch(r"-?\d+", label) for label in labels) else labels


VALUES: dict[str, Callable[[str], Any]] = {
    "epsilon": float,
    "outputs": str,
    "actions": _labels,
    "vec_normalize": lambda text: False if text.lower() in ("false", "none") else Path(text).expanduser(),
}


def columns_needed(specs: Sequence[str]) -> list[str]:
    """The names and patterns of the log's columns that these policies read: what `load` must keep."""
    return list(dict.fromkeys(column for spec in map(_Spec.parse, specs) for column in (spec.start or spec).columns))


def load_policies(specs: Sequence[str], data: Dataset | None, trust_code: bool = False) -> dict[str, Policy]:
    """The policies by name, in the order given. Without a label, the name is the shortest that tells them apart."""
    parsed = [_Spec.parse(text) for text in specs]
    short = [spec.label or spec.short_name for spec in parsed]
    names = [
        name if spec.label or short.count(name) == 1 else spec.text for name, spec in zip(short, parsed, strict=True)
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise SettingError(f"Two policies are named {repeated[0]}. Give each its own name, as in --policy label=...")
    return {name: spec.load(data, trust_code) for name, spec in zip(names, parsed, strict=True)}


@dataclass(frozen=True)
class _Spec:
    text: str
    label: str
    source: str
    options: dict[str, Any]
    start: "_Spec | None"
    """The policy that a saved improvement began from. All that follows ,start= describes it."""

    @staticmethod
    def parse(text: str) -> "_Spec":
        """Options are taken off the end, so that a path or a list of columns may hold commas."""
        own, has_start, start = text.partition(",start=")
        parts, options = own.split(","), dict[str, Any]()
        while len(parts) > 1 and (option := _option(parts[-1], text)):
            if option[0] in options:
                raise SettingError(f"--policy {text}: it settles {option[0]} twice.")
            options[option[0]] = option[1]
            parts.pop()
        source = ",".join(parts).strip()
        label, _, rest = source.partition("=")
        if not rest or re.search("[,:]", label) or _is_file(source):  # a folder may be called lr=0.1
            label, rest = "", source
        return _Spec(text, label.strip(), rest.strip(), options, _Spec.parse(start) if has_start else None)

    @property
    def columns(self) -> list[str]:
        if not self.source.startswith(COLUMNS):
            return []
        return [name.strip() for name in self.source.removeprefix(COLUMNS).split(",")]

    @property
    def short_name(self) -> str:
        return Path(self.source).stem if self._is_model_file else self.source.rpartition(":")[2]

    @property
    def _is_model_file(self) -> bool:
        is_attribute = ":" in Path(self.source).name and not _is_file(self.source)
        return Path(self.source).suffix.lower() in (*READERS, SAVED_SUFFIX) and not is_attribute

    def load(self, data: Dataset | None, trust_code: bool) -> Policy:
        options = dict(self.options)
        lookup = {name: options.pop(name, False) for name in ("average", "nearest")}
        try:
            if any(lookup.values()) and not self.columns:
                raise SettingError("average and nearest apply only to columns:PATTERN.")
            if not self.columns:
                model = self._model()
            elif data is None:
                raise SettingError("columns of a log cannot act in an env. Name a function or a model.")
            else:
                model = Policy.from_columns(data, self.columns, **lookup)
            if isinstance(model, Path) and model.suffix.lower() == SAVED_SUFFIX:
                model = saved_policy(model, self.start.load(data, trust_code) if self.start else None)
            elif self.start:
                raise SettingError(f"start applies only to a {SAVED_SUFFIX} file.")
            return as_policy(model, trust_code=trust_code, **options)
        except (PolicyError, SettingError) as error:
            kind = SettingError if isinstance(error, SettingError) else PolicyError
            raise kind(f"--policy {self.text}: {str(error).removeprefix(f'{self.source}: ')}") from error

    def _model(self) -> Any:
        if self.source == "uniform":
            return Policy.uniform()
        if self._is_model_file:
            find_modules_in(Path.cwd())  # a trusted pickle may name the user's own classes
            return Path(self.source).expanduser()
        if "," in Path(self.source).name:
            known = ", ".join([*FLAGS, *(f"{name}=" for name in VALUES)])
            raise SettingError(f"{self.source.rpartition(',')[2]!r} is no option. The options are {known}")
        place, _, name = self.source.rpartition(":")
        if not place or not name:
            raise PolicyError(
                "write it as module:name, file.py:name, columns:PATTERN, uniform, or a file that ends in one of "
                f"{', '.join(READERS)}."
            )
        return named_object(place, name)


def _option(part: str, text: str) -> tuple[str, Any] | None:
    key, has_value, value = (piece.strip() for piece in part.partition("="))
    key = key.lower().replace("-", "_")
    if not has_value:
        return FLAGS.get(key)
    try:
        return (key, VALUES[key](value)) if key in VALUES else None
    except ValueError as error:
        raise SettingError(f"--policy {text}: {key} needs a number such as 0.1, not {value!r}.") from error


def _is_file(text: str) -> bool:
    return len(text) < 4096 and Path(text).expanduser().is_file()
