"""The manual's benchmark leaderboard and its figure.

    python benchmarks/leaderboard.py DIRECTORY [--workers N]

Models and runs are cached in DIRECTORY, so a second call computes only the missing ones.
"""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from stable_baselines3 import PPO

from feedgym import TASKS, make_scenario
from feedgym.utils.atomic_io import atomic_write, write_file
from feedgym_baselines import POLICIES
from feedgym_baselines.evaluation.benchmark import TEST_SEEDS, start_test_run
from feedgym_baselines.evaluation.jobs import create_jobs, run_and_store
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.evaluation.scores import compute_score
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.policies.builtin.references import MYOPIC_POLICIES, REFERENCES
from feedgym_baselines.reports import style
from feedgym_training import load_ranker, save_ranker, train

TRAINING_SEEDS = (0, 1, 2)
PPO_TASKS = ("niche-v1",)
PPO_STEPS = 18_432  # the last update boundary within 20,000 steps
LEARNER, ORACLE = "`train`'s learner", "Short-sighted oracle"
FIGURE_LABELS = {LEARNER: "Learned", "Reference": "Reference", "Greedy": "Greedy", ORACLE: ORACLE}


def load_or_train_ppo(directory: Path, task: str, seed: int, gamma: float = 0.99) -> PPO:
    if not (file := directory / f"ppo-{task}-{gamma}-{seed}.zip").exists():
        env = gymnasium.make("FeedVisibilityDaily-v0", preset=task)
        with atomic_write(file) as temp_path:
            PPO("MlpPolicy", env, gamma=gamma, seed=seed).learn(PPO_STEPS).save(temp_path)
    return PPO.load(file)


def load_or_train_ranker(directory: Path, task: str, seed: int) -> Any:
    if not (file := directory / f"learner-{task}-{seed}.safetensors").exists():
        save_ranker(train(preset=task, seed=seed), file)
    return load_ranker(file)


def iter_policies(directory: Path, task: str) -> Iterator[tuple[str, int, Any]]:
    """Yield each row's label, training seed (0 for a fixed policy) and policy."""
    for seed in TRAINING_SEEDS:
        yield LEARNER, seed, load_or_train_ranker(directory, task, seed)
        if task in PPO_TASKS:
            yield "Stock PPO", seed, load_or_train_ppo(directory, task, seed)
            yield "Stock PPO, γ = 0", seed, load_or_train_ppo(directory, task, seed, gamma=0.0)
    fixed = {"Reference": REFERENCES[task], "ShortSighted": MYOPIC_POLICIES[task], ORACLE: "Greedy"}
    for label, policy in (fixed | POLICIES).items():
        yield label, 0, policy


class OracleRun(Run):
    """Ranks the policy's candidates by their true (latent) relevance."""

    def _run_rounds(self, rounds: int, *_: Any) -> None:
        for _ in range(rounds):
            self.simulation.run_round(lambda _: self.simulation.compute_candidate_relevance())


def record_daily_rewards(run: Run) -> dict[str, Any]:
    totals = [0.0]
    while not run.is_finished:
        run.simulate(run.simulation.settings.rounds_per_day)
        totals.append(run.compute_metrics()["mean_reward"] * len(totals))
    return {"by_day": np.diff(totals)}


def collect_daily_rewards(directory: Path, workers: int | None) -> pd.DataFrame:
    keys, jobs = [], []
    for task in TASKS:
        scenario = make_scenario(preset=task)
        for label, train_seed, policy in iter_policies(directory, task):
            start = OracleRun if label == ORACLE else functools.partial(start_test_run, TEST_SEEDS)
            name = f"{label} {train_seed}"
            jobs += create_jobs(record_daily_rewards, policy, scenario, TEST_SEEDS, name, start)
            keys += [(task, label, train_seed, seed) for seed in TEST_SEEDS]
    with Executor(workers, progress=True) as executor:
        records = run_and_store(jobs, executor, directory)
    index = pd.MultiIndex.from_tuples(keys, names=["task", "policy", "training_seed", "seed"])
    return pd.DataFrame([record["by_day"] for record in records], index).sort_index()


def format_table(daily_rewards: pd.DataFrame) -> str:
    rewards, cells, means = daily_rewards.mean(axis=1), {}, {}
    for (task, label), policy_rewards in rewards.groupby(["task", "policy"]):
        anchors = [rewards[task, name].to_numpy() for name in ("Random", "Reference")]
        groups = policy_rewards.groupby("training_seed")
        scores = [compute_score(group.to_numpy(), *anchors) for _, group in groups]
        first, values = scores[0], [score.score for score in scores]
        interval = f"± {first.high - first.score:.1f}"
        if len(values) > 1:
            interval = f"({min(values):.1f} to {max(values):.1f})"
        cells.setdefault(label, {})[task] = f"{np.mean(values):.1f} {interval}"
        means.setdefault(label, []).append(np.mean(values))
    rows = [["Policy", *(f"`{task}`" for task in TASKS), "Mean"], ["---"] * (len(TASKS) + 2)]
    for label in sorted(means, key=lambda label: -np.mean(means[label])):
        mean = f"{np.mean(means[label]):.1f}" if len(means[label]) == len(TASKS) else ""
        rows.append([label, *(cells[label].get(task, "") for task in TASKS), mean])
    for name in ("Reference", "Random"):
        mean_rewards = [f"{rewards[task, name].mean():.4f}" for task in TASKS]
        rows.append([f"*`mean_reward` of {name}*", *mean_rewards, ""])
    markdown = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return markdown.replace(" -", " −").replace("−--", "---")


def draw_figure(daily_rewards: pd.DataFrame) -> Any:
    figure, grid = style.panels(1, len(TASKS), width=11, height=2.6)
    styles = style.policy_styles(FIGURE_LABELS.values())
    for axes, task in zip(grid.flat, TASKS, strict=True):
        for label, name in FIGURE_LABELS.items():
            mean = daily_rewards.loc[task, label].mean()
            style.curve(axes, name, styles, mean.index + 1, mean)
        axes.set(xlabel="Day")
    grid[0, 0].set(ylabel="The day's reward")
    return style.finish(figure, TASKS, styles)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    daily_rewards = collect_daily_rewards(arguments.directory, arguments.workers)
    image = style.render_figure(functools.partial(draw_figure, daily_rewards), ["png"])["png"]
    write_file(arguments.directory / "benchmark.png", image)
    print(format_table(daily_rewards))
