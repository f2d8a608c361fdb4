"""Conservative policy iteration in Gridwalk, from the uniform policy."""

import gymnasium

import offeval as oe
import offeval_envs  # noqa: F401 (registers the env)
from offeval.improvement import online_cpi

env = gymnasium.make("offeval/Gridwalk-v0")
mdp = oe.MDP.from_env(env)
print(f"The best policy is worth {mdp.value(mdp.optimal_policy(0.9), 0.9):.3f}")

for latest in online_cpi(env, oe.Policy.uniform(), gamma=0.9, rounds=4, episodes=10):
    print(f"After {len(latest.data):,} steps: {mdp.value(latest.policy, 0.9):.3f}")
