"""`as_policy`: from another library's model to a `Policy`."""

from typing import Any

from offeval.errors import PolicyError
from offeval.policies.policy import Policy


def as_policy(model: Any) -> Policy:
    if isinstance(model, Policy):
        return model
    raise PolicyError(
        f"A {type(model).__name__} is not a policy that offeval knows. "
        "Wrap it with Policy.from_probs, Policy.from_sampler, Policy.from_function or Policy.from_table."
    )
