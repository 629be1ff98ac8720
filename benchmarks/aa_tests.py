"""The false positive rates of experiments, from A/A tests: python benchmarks/aa_tests.py

The treatment is the control with random tie-breaking, which changes each user's outcome by noise.
"""

import functools

import numpy as np
import pandas as pd

from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.experiments import effects
from feedgym_baselines.experiments.comparison import PolicyPair, run_batches
from feedgym_baselines.policies.composite.base import Composite

SETTINGS = {"preset": "realistic", "n_users": 100, "activity": 0.2, "days": 6, "rounds_per_day": 8,
            "window": 12, "reinforcement_age": 4}  # fmt: skip
TEST_COUNT, SEED_COUNT = 200, 10
SHARES = {"reader": 0.5, "creator": 0.2}


class Jittered(Composite):
    def reset(self, seed: int) -> None:
        super().reset(seed)
        self.rng = np.random.default_rng(seed)

    def score(self, obs: dict) -> np.ndarray:
        return self.compute_child_scores(0, obs) + 1e-6 * self.rng.random(obs["mask"].shape)


def run_aa_test(index: int) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return whether each interval covers zero, and the user and segment false positive rates."""
    seeds = range(SEED_COUNT * index, SEED_COUNT * (index + 1))
    pair = PolicyPair("Greedy", Jittered("Greedy"), seeds, SETTINGS)
    batches = [*pair.create_launch_jobs(SETTINGS["days"]), *pair.create_replicate_jobs()]
    batches += [pair.create_ab_test_jobs(share, by) for by, share in SHARES.items()]
    records = run_batches(batches, Executor(1))
    launches, users = records[:2], effects.compute_user_effects(*records[2:4])
    tables = [effects.compute_ab_test_effects(*launches, ab_tests) for ab_tests in records[4:]]
    table = pd.concat([t.set_index("metric") for t in tables], keys=list(SHARES), names=["by"])
    covers = {c: (table[f"{c}_low"] <= 0) & (table[f"{c}_high"] >= 0) for c in ("measured", "true")}
    user_rate = (users["verdict"] != "unclear").groupby(users["user"]).any().mean()
    segment_rate = (effects.compute_segment_effects(*launches)["verdict"] != "unclear").mean()
    return pd.DataFrame(covers), {"users named": user_rate, "segments named": segment_rate}


if __name__ == "__main__":
    jobs = [functools.partial(run_aa_test, index) for index in range(TEST_COUNT)]
    with Executor(progress=True) as executor:
        coverages, rates = zip(*executor.run_all(jobs, unit="test"), strict=True)
    print(pd.concat(coverages).groupby(["by", "metric"], sort=False).mean())
    print(pd.DataFrame(rates).agg(["mean", "max"]))
