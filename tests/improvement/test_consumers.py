import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offeval as oe
from offeval.improvement import CheckpointEvaluator, ExactOracle, online_cpi, policy_gradient, policy_iteration, politex
from offeval.improvement.gradient import add_gradient
from offeval.improvement.online import pooled_oracle
from offeval_envs import RandomMDP

GAMMA, UNIFORM = 0.9, oe.Policy.uniform()


def random_mdp(seed=0):
    return oe.MDP.from_env(RandomMDP(6, 3, branching=2, termination=0.05, seed=seed))


def gap_closed(mdp, policy):
    start = mdp.value(UNIFORM, GAMMA)
    return (mdp.value(policy, GAMMA) - start) / (mdp.value(mdp.optimal_policy(GAMMA), GAMMA) - start)


@given(st.integers(0, 1000))
def test_exact_cpi_never_gets_worse_and_reaches_the_optimum(seed):
    mdp = random_mdp(seed)
    shares = [gap_closed(mdp, oracle.policy) for oracle, _ in policy_iteration(ExactOracle.of(mdp, UNIFORM, GAMMA))]
    assert (np.diff([0, *shares]) >= -1e-12).all()
    assert shares[-1] == pytest.approx(1)
    assert len(shares) < 20


def test_the_textbook_step_gains_what_it_promises_and_little_more():
    mdp = random_mdp()
    oracle = ExactOracle.of(mdp, UNIFORM, GAMMA)
    [(greedy, _)] = policy_iteration(oracle, step=1.0, iterations=1)
    [(_, step)] = policy_iteration(oracle, step="textbook", iterations=1)
    slope = oracle.policy_advantage(greedy.policy).value / (1 - GAMMA)
    assert step.gain.value >= step.share * slope / 2 > 0
    assert step.share < 0.02


def test_online_cpi_pools_its_rounds_and_improves():
    env, seen = RandomMDP(6, 3, branching=2, termination=0.05), []

    def spying(data, latest, policy, gamma):
        seen.append((len(data), len(latest)))
        return pooled_oracle(data, latest, policy, gamma)

    *_, last = online_cpi(env, UNIFORM, gamma=GAMMA, rounds=4, episodes=40, max_steps=40, oracle=spying)
    totals, batches = np.transpose(seen)
    assert (totals == batches.cumsum()).all()
    assert len(last.data.episodes) == len(last.data.starts) == 160
    assert gap_closed(oe.MDP.from_env(env), last.policy) > 0.9


def test_online_cpi_on_real_valued_states():
    env = gymnasium.make("CartPole-v1")
    *_, last = online_cpi(env, UNIFORM, gamma=0.95, rounds=2, episodes=12, max_steps=50)
    before, after = (oe.monte_carlo(env, policy, 0.95, 20, 0, horizon=40) for policy in (UNIFORM, last.policy))
    assert after.value > before.value + 2 * before.standard_error


def test_politex_plays_the_softmax_of_the_summed_values():
    mdp = random_mdp()
    start = ExactOracle.of(mdp, UNIFORM, GAMMA)
    first, second, *_, last = politex(start, iterations=40)
    logits, total = np.log(mdp.table(second.policy)), mdp.q(UNIFORM, GAMMA) + mdp.q(first.policy, GAMMA)
    spread = np.sqrt(mdp.q(UNIFORM, GAMMA).var(axis=1).mean())
    assert np.diff(logits) == pytest.approx(np.diff(total) / spread)
    assert gap_closed(mdp, last.policy) > 0.98


def test_politex_improves_from_a_log():
    mdp = random_mdp()
    *_, last = politex(oe.advantage_oracle(mdp.sample_log(UNIFORM, 300, 40, 0), UNIFORM, gamma=GAMMA))
    assert gap_closed(mdp, last.policy) > 0.9


def table_of_logits(logits):
    torch = pytest.importorskip("torch")
    return torch.nn.Embedding.from_pretrained(torch.tensor(logits), freeze=False)


def test_the_weighted_gradient_is_the_true_one():
    mdp, rng = random_mdp(), np.random.default_rng(0)
    logits, direction = rng.normal(size=(2, *mdp.shape))
    module = table_of_logits(logits)

    def value(logits):
        return mdp.value(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), GAMMA)

    log = mdp.exact_log(rng.uniform(0.1, 1, mdp.shape))
    add_gradient(oe.advantage_oracle(log, oe.as_policy(module, outputs="logits"), gamma=GAMMA), module)
    slope = (value(logits + 1e-6 * direction) - value(logits)) / 1e-6
    assert -(module.weight.grad.numpy() * direction).sum() == pytest.approx(slope, rel=1e-4)


def test_policy_gradient_improves_from_a_log():
    torch = pytest.importorskip("torch")
    mdp = random_mdp()
    oracle = oe.advantage_oracle(mdp.sample_log(UNIFORM, 300, 40, 0), UNIFORM, gamma=GAMMA)
    module = table_of_logits(np.zeros(mdp.shape))
    first, *_, last = policy_gradient(oracle, module, torch.optim.Adam(module.parameters(), 0.3), iterations=20)
    assert 0 < gap_closed(mdp, first.policy) < 0.5 < 0.9 < gap_closed(mdp, last.policy)


def test_policy_gradient_moves_a_gaussian_to_the_best_action():
    torch = pytest.importorskip("torch")

    class Gaussian(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mean = torch.nn.Parameter(torch.tensor([-0.3]))

        def forward(self, observations):
            return torch.distributions.Normal(self.mean.expand(len(observations), 1), 0.2)

    doses, module = np.random.default_rng(0).uniform(-1, 1, (100, 1)), Gaussian()
    data = oe.Dataset.from_arrays(
        observations=np.zeros((100, 1)), actions=doses, rewards=-((doses[:, 0] - 0.4) ** 2), terminated=[1] * 100
    )
    oracle = oe.advantage_oracle(data, module, gamma=1, estimator=oe.MinimaxQ(oe.Kernel(30)))
    list(policy_gradient(oracle, module, torch.optim.SGD(module.parameters(), 0.2), iterations=10))
    assert module.mean.item() == pytest.approx(0.4, abs=0.05)


def test_checkpoints_are_scored_while_d3rlpy_trains():
    d3rlpy = pytest.importorskip("d3rlpy")
    d3rlpy.seed(0)
    states, actions, ends = np.ones((80, 1), np.float32), np.arange(80) % 2, np.ones(80)
    data = oe.Dataset.from_arrays(observations=states, actions=actions, rewards=actions, terminated=ends)
    evaluator = CheckpointEvaluator(data, gamma=GAMMA, estimator=oe.MinimaxQ(oe.Tabular()), epsilon=0.2)
    epochs = (
        d3rlpy.algos.DQNConfig(learning_rate=0.003)
        .create()
        .fit(
            d3rlpy.dataset.MDPDataset(states, actions, actions.astype(float), ends),
            n_steps=60,
            n_steps_per_epoch=20,
            evaluators={"offeval": evaluator},
            logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
            show_progress=False,
        )
    )
    scores = [metrics["offeval"] for _, metrics in epochs]
    assert scores == [estimate.value for estimate in evaluator.estimates]
    assert scores[-1] == scores[evaluator.best_epoch - 1] == pytest.approx(0.9)


def test_an_unsupported_checkpoint_is_not_the_best():
    space = gymnasium.spaces.Discrete(2)
    data = oe.Dataset.from_arrays(
        observations=[0] * 40, actions=[0] * 40, rewards=[-1] * 40, terminated=[1] * 40, action_space=space
    )
    evaluator = CheckpointEvaluator(data, gamma=GAMMA, estimator=oe.MinimaxQ(oe.Tabular()))
    for table in ([[0, 1]], [[1, 0]]):
        evaluator(oe.Policy.from_table(table))
    assert evaluator.best_epoch == 2
