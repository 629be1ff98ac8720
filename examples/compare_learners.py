"""Stock Stable-Baselines3 learners and two recipes, for the manual's comparison table.

python examples/compare_learners.py [LEARNER ...]
"""

import sys

import gymnasium
import pandas as pd
import torch
from stable_baselines3 import PPO, SAC

from feedgym_baselines import PAPER_POLICIES, evaluate
from feedgym_training import RankerPolicy, train
from feedgym_training.pareto.comparison import compute_margin, pivot_by_seed
from feedgym_training.seeds import derive_episode_seed

REWARD = {"relevance": 1.0, "creator_gini": -1.0}
TRAINING_SEED_COUNT, TEST_SEED_COUNT = 3, 10


def make_learner(algorithm, policy, env_id, steps):
    def train_model(seed):
        env = gymnasium.make(env_id, reward=REWARD)
        return algorithm(policy, env, seed=derive_episode_seed(seed, 0)).learn(steps)

    return train_model


LEARNERS = {
    "slots": lambda seed: train(reward=REWARD, seed=seed, progress=False),
    "ppo-weights": make_learner(PPO, "MlpPolicy", "FeedVisibilityWeights-v0", 18_432),
    "sac-weights": make_learner(SAC, "MlpPolicy", "FeedVisibilityWeights-v0", 3_000),
    "ppo-ranker": make_learner(PPO, RankerPolicy, "FeedVisibility-v0", 4_096),
    "ppo-recipe": lambda seed: train(
        reward=REWARD, recipe="ppo", episodes=8, seed=seed, progress=False
    ),
}

torch.set_num_threads(1)
baseline_runs = evaluate([*PAPER_POLICIES, "Random"], TEST_SEED_COUNT, reward=REWARD)
baselines = pivot_by_seed(baseline_runs, "mean_reward")
best = baselines.mean(axis=1).idxmax()
print(f"The best of the seven and Random is {best}, at {baselines.loc[best].mean():.3f}")
for name in sys.argv[1:] or LEARNERS:
    runs = pd.concat(
        evaluate({seed: LEARNERS[name](seed)}, TEST_SEED_COUNT, reward=REWARD)
        for seed in range(TRAINING_SEED_COUNT)
    )
    gains = (pivot_by_seed(runs, "mean_reward") - baselines.loc[best]).to_numpy()
    means = runs[["relevance", "creator_gini", "mean_reward"]].mean().round(3).to_dict()
    print(name, means, f"lead {gains.mean():.3f} ± {compute_margin(gains):.3f}", flush=True)
