"""Train a torch policy on a fixed log of uniform actions, by the policy gradient under ŵ."""

import torch

import offeval as oe
import offeval_envs
from offeval.improvement import policy_gradient

mdp, uniform = oe.MDP.from_env(offeval_envs.Gridwalk(size=5)), oe.Policy.uniform()
oracle = oe.advantage_oracle(mdp.sample_log(uniform, episodes=50, max_steps=100, seed=0), uniform, gamma=0.9)

logits = torch.nn.Embedding.from_pretrained(torch.zeros(mdp.shape), freeze=False)
for latest in policy_gradient(oracle, logits, torch.optim.Adam(logits.parameters(), lr=0.3), iterations=10):
    print(f"estimated {latest.scores.value:.3f}, true {mdp.value(latest.policy, 0.9):.3f}")
