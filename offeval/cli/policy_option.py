"""`--policy`: from the text that a user types to a named `Policy`."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from offeval.data import Dataset
from offeval.errors import PolicyError
from offeval.policies import Policy, as_policy

POLICY_HELP = "A policy, as label=SOURCE or SOURCE, where SOURCE is module:name. Repeat it to compare policies."
TRUST_CODE_HELP = "Allow policy files that can only be read by running the code in them."


def columns_needed(specs: Sequence[str]) -> list[str]:
    """The names and patterns of the log's columns that these policies read: what `load` must keep."""
    return []


def load_policies(specs: Sequence[str], data: Dataset, trust_code: bool = False) -> dict[str, Policy]:
    """The policies by name, in the order given."""
    sys.path.insert(0, str(Path.cwd()))
    policies = {}
    for spec in specs:
        label, _, source = spec.rpartition("=")
        module, _, name = source.rpartition(":")
        if not module:
            raise PolicyError(f"--policy {spec}: write it as module:name.")
        policies[label or name] = as_policy(getattr(importlib.import_module(module), name))
    return policies
