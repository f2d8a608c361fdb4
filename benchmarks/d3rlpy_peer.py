"""The time of d3rlpy's FQE as its users run it: on its own replay buffer, with the policy asked at every step."""

import contextlib
import sys
import time
from typing import Any

import numpy as np

import offeval as oe

STEPS, STEPS_TIMED, STEPS_UNTIMED = 50_000, 1_000, 50
NAME = f"d3rlpy's FQE, {STEPS_TIMED:,} steps scaled to {STEPS:,}"


class Algorithm:
    """Stands where d3rlpy expects one of its trained algorithms."""

    def __init__(self, policy: oe.Policy) -> None:
        self.policy, self.impl, self.rng = policy, self, np.random.default_rng(0)

    def predict_best_action(self, observations: Any) -> Any:
        actions = self.policy.sample(observations.numpy(), self.rng)
        return (
            observations.new_tensor(actions) if actions.dtype.kind == "f" else observations.new_tensor(actions).long()
        )


def fqe_seconds(data: oe.Dataset, policy: oe.Policy, gamma: float) -> float:
    """For one policy. Importing d3rlpy and filling its buffer are not counted."""
    import d3rlpy

    with contextlib.redirect_stdout(sys.stderr):
        buffer, config = oe.data.to_d3rlpy(data), d3rlpy.ope.FQEConfig(gamma=gamma)
        kind = d3rlpy.ope.DiscreteFQE if data.action_schema.is_finite else d3rlpy.ope.FQE
        fqe = kind(Algorithm(policy.on(data.observation_space, data.action_space)), config)
        fqe.build_with_dataset(buffer)
    for step in range(STEPS_UNTIMED + STEPS_TIMED):
        if step == STEPS_UNTIMED:
            start = time.process_time()
        fqe.update(buffer.sample_transition_batch(config.batch_size))
    return (time.process_time() - start) * STEPS / STEPS_TIMED
