"""Whether a Stable-Baselines3 model may have been trained under VecNormalize, whose statistics it never saves.

All that a model keeps of it are two observations. `_last_obs` is the last that the network was shown.
`_last_original_obs` is a raw one: on-policy models set it only under VecNormalize; off-policy models set it always,
to the same observation under VecNormalize and to the one before it otherwise.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

LAST_OBSERVATIONS = RAW, SEEN = "_last_original_obs", "_last_obs"


def doubt_from_fields(fields: Mapping[str, Any], space: spaces.Space[Any]) -> str:
    """Why the model may need statistics; empty only where its fields rule that out."""
    raw, seen = fields.get(RAW), fields.get(SEEN)
    if (RAW in fields and raw is None) or not _may_be_normalized(raw, seen, space):
        return ""
    if raw is not None and "buffer_size" not in fields:
        return "it was trained under VecNormalize, whose statistics are saved apart"
    return "what it saved does not show whether it was trained under VecNormalize"


def doubt_from_folder(path: Path) -> str:
    """For a model that never took a step, such as one whose weights were copied in."""
    folders = [folder for folder in (path.parent, path.with_suffix("")) if folder.is_dir()]  # the second is RL Zoo's
    found = sorted(file for folder in folders for file in folder.glob("*.pkl") if "norm" in file.name.lower())
    return f"{found[0]} lies beside it" if found else ""


def _may_be_normalized(raw: Any, seen: Any, space: spaces.Space[Any]) -> bool:
    """VecNormalize changes only Boxes, and makes them float32. A 0 alone may come through it unchanged."""
    if isinstance(space, spaces.Dict):
        return any(_may_be_normalized(raw and raw[key], seen and seen[key], part) for key, part in space.items())
    if not isinstance(space, spaces.Box):
        return False
    return seen is None or (seen.dtype == np.float32 and not (seen.any() and np.array_equal(raw, seen)))
