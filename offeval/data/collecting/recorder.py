"""`Recorder`: a Gymnasium wrapper that writes what a running env does to a file that `load` reads."""

import math
import os
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from offeval.data.copies import copier
from offeval.data.formats import recording
from offeval.errors import PolicyError, SettingError
from offeval.policies import as_policy
from offeval.spaces import Schema, as_batch


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Writes each step to a .jsonl file as it happens, so that a crash loses nothing that came before it.

    The behaviour's probabilities come from `behavior`, or from `step(action, action_prob=...)`.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        path: str | os.PathLike[str],
        behavior: Any = None,
        *,
        overwrite: bool = False,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise SettingError(
                "Recorder wraps a single Env. In a vector env, wrap each sub-env with a file of its own."
            )
        super().__init__(env)
        self.path = Path(path).expanduser()
        if self.path.suffix != ".jsonl":
            raise SettingError(f"A recording is JSON lines, so {self.path} must end in .jsonl. to_table converts it.")
        self._behavior = None if behavior is None else as_policy(behavior).on(env.observation_space, env.action_space)
        self._keep_observation, self._keep_action = copier(env.observation_space), copier(env.action_space)
        self._observation: Any = None
        header = recording.header(env.observation_space, env.action_space)
        self._largest_prob = 1 + 1e-6 if Schema(env.action_space).is_finite else math.inf
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if overwrite:
            self.path.unlink(missing_ok=True)
        try:
            self._file = self.path.open("xb")
        except FileExistsError:
            raise SettingError(
                f"{self.path} exists already. Give another name (load reads a whole folder), or pass overwrite=True."
            ) from None
        self._write(header)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._arrive({}, observation, info)
        return observation, info

    def step(
        self, action: Any, action_prob: float | None = None
    ) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._observation is None:
            raise gymnasium.error.ResetNeeded("Call reset on the Recorder before step.")
        event = {"action": self._keep_action(action)}
        if action_prob is None and self._behavior is not None:
            observations = as_batch([self._observation], self.observation_space)
            action_prob = np.exp(self._behavior.log_prob(observations, as_batch([action], self.action_space))).item()
        if action_prob is not None:
            if not 0 < (action_prob := float(action_prob)) <= self._largest_prob:
                raise PolicyError(f"The behaviour cannot have taken {action!r:.60} with probability {action_prob}.")
            event["action_prob"] = action_prob
        observation, reward, terminated, truncated, info = self.env.step(action)
        event |= {"reward": reward, "terminated": bool(terminated), "truncated": bool(truncated)}
        self._arrive(event, observation, info)
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        self._file.close()
        super().close()

    def _arrive(self, event: dict[str, Any], observation: Any, info: dict[str, Any]) -> None:
        self._observation = event["observation"] = self._keep_observation(observation)
        if info.get("action_mask") is not None:
            event["action_mask"] = info["action_mask"]
        self._write(event)

    def _write(self, fields: dict[str, Any]) -> None:
        self._file.write(recording.as_line(fields))
        self._file.flush()
