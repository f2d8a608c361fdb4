"""POLITEX on a fixed log of uniform actions."""

import offeval as oe
import offeval_envs
from offeval.improvement import politex

mdp, uniform = oe.MDP.from_env(offeval_envs.RandomMDP(states=10, actions=3, branching=2)), oe.Policy.uniform()
oracle = oe.advantage_oracle(mdp.sample_log(uniform, episodes=100, max_steps=100, seed=0), uniform, gamma=0.9)
print(f"The start is worth {mdp.value(uniform, 0.9):.3f}, the best {mdp.value(mdp.optimal_policy(0.9), 0.9):.3f}")

for latest in politex(oracle, iterations=8):
    print(f"estimated {latest.scores.value:.3f}, true {mdp.value(latest.policy, 0.9):.3f}")
