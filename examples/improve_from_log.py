"""Find a better maintenance policy from the operators' log alone. Run it from the repository's root."""

import numpy as np

import offeval as oe

data = oe.load("datasets/maintenance.csv")
run_to_failure = oe.Policy.from_function(lambda wear: np.full(len(wear), "run"))

oracle = oe.advantage_oracle(data, run_to_failure, gamma=0.95)
wear = np.arange(5)
print("The advantage of one service, by wear:", oracle.advantage(wear, ["service"] * 5).round(1))

better = oe.improve(data, run_to_failure, gamma=0.95)
print(better)
print("Its action, by wear:", better.policy.sample(wear, np.random.default_rng(0)))
