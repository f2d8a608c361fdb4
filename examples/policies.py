"""Target policies for the logs in datasets/. Name one on the command line as `--policy examples.policies:NAME`."""

import numpy as np

import offeval as oe

# For maintenance.csv. An observation is a pump's wear, from 0 (new) to 4 (failing).

run_to_failure = oe.Policy.from_function(lambda wear: np.full(len(wear), "run"))
service_when_worn = oe.Policy.from_function(lambda wear: np.where(wear >= 2, "service", "run"))
replace_when_failing = oe.Policy.from_function(lambda wear: np.where(wear == 4, "replace", "run"))


# For cartpole.csv. An observation is the cart's position and speed, then the pole's angle and its rate of change.


def balancer(attention: float) -> oe.Policy:
    """Pushes the cart under the pole in this share of its steps, and at random in the rest."""

    def probs(observations: np.ndarray) -> np.ndarray:
        falls_right = observations[:, 2] + 0.5 * observations[:, 3] > 0
        right = attention * falls_right + (1 - attention) / 2
        return np.stack([1 - right, right], axis=1)

    return oe.Policy.from_probs(probs)


push_at_random = balancer(0)
balance_sometimes = balancer(0.15)
balance_often = balancer(0.3)
