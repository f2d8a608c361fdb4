"""Choose among d3rlpy's checkpoints with no simulator. This needs the d3rlpy extra."""

import d3rlpy

import offeval as oe
from offeval.improvement import CheckpointEvaluator

data = oe.load("datasets/cartpole.csv")
training, scoring = data.subset(range(60)), data.subset(range(60, 120))
buffer = d3rlpy.dataset.MDPDataset(training.observations, training.actions, training.rewards, training.terminated)

evaluator = CheckpointEvaluator(scoring, gamma=0.99, effort="quick", epsilon=0.5)
d3rlpy.seed(0)
algo = d3rlpy.algos.DiscreteBCConfig().create()
algo.fit(
    buffer,
    n_steps=150,
    n_steps_per_epoch=50,
    evaluators={"offeval": evaluator},
    logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
    show_progress=False,
)
print(*evaluator.estimates, f"The best epoch is {evaluator.best_epoch}", sep="\n")
