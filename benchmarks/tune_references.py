"""Tune the policies of `feedgym_baselines.policies.builtin.references`.

    python benchmarks/tune_references.py [TASK ...]

Each uses the same search: CMA-ES for 240 episodes, on seeds that are not the test seeds.
"""

import sys
from collections.abc import Callable

import numpy as np
from cmaes import CMA

import feedgym
from feedgym_baselines import Policy, evaluate
from feedgym_baselines.policies.builtin.fairness import ExposurePenalty
from feedgym_baselines.policies.builtin.references import KeepCreators, Tilted

GENERATION_COUNT, POPULATION_SIZE, SEED_COUNT = 15, 8, 2
VALIDATION_SEEDS = range(1000, 1008)
Ranges = dict[str, tuple[float, float]]
Family = tuple[Callable[..., Policy], Ranges]


def make_linear(**weights: float) -> Policy:
    return Tilted(weights)


def make_retention(log_strength: float, target: float, keep: float, order: float) -> Policy:
    return KeepCreators(round(10**log_strength, 3), target, keep=round(keep), order=order)


def make_penalty(log_strength: float, width: float, keep: float, order: float) -> Policy:
    options = {"measure": "weighted_exposure", "keep": round(keep), "order": order}
    return ExposurePenalty(round(10**log_strength, 3), width, **options)


# Weights of the features that predict the next interaction. Those of popularity signals are
# non-negative, because a policy that penalizes them is not myopic.
MYOPIC_RANGES = {
    **dict.fromkeys(("popularity", "engagement_rate"), (0.0, 3.0)),
    **dict.fromkeys(("age", "followed", "affinity", "topic_similarity", "already_shown"), (-3, 3)),
}
RETENTION = {"log_strength": (-2, 0.5), "target": (0.2, 4), "keep": (-0.49, 6), "order": (0, 1)}
PENALTY = {"log_strength": (-1.7, 0), "width": (0.2, 3), "keep": (-0.49, 4), "order": (0, 1)}
ROLES = ("reference", "short-sighted")
FAMILIES: dict[str, tuple[Family, Family]] = {  # one per role
    "niche-v1": ((make_retention, RETENTION), (make_linear, MYOPIC_RANGES)),
    "bait-v1": ((make_linear, {"bait": (-4, 0)}), (make_linear, MYOPIC_RANGES | {"bait": (0, 3)})),
    "newcomers-v1": ((make_retention, RETENTION), (make_linear, MYOPIC_RANGES)),
    "fair-v1": ((make_penalty, PENALTY), (make_linear, MYOPIC_RANGES)),
}


def tune_policy(task: str, factory: Callable[..., Policy], ranges: Ranges) -> Policy:
    low, high = np.array(list(ranges.values())).T

    def decode_point(point: np.ndarray) -> Policy:
        values = (low + point.clip(0, 1)[: len(low)] * (high - low)).round(2)
        return factory(**dict(zip(ranges, values.tolist(), strict=True)))

    start = np.where(low * high <= 0, -low / (high - low), 0.5) if factory is make_linear else 0.5
    ndim = max(2, len(low))  # CMA-ES needs two dimensions
    bounds = np.tile([0.0, 1.0], (ndim, 1))
    search = CMA(np.resize(start, ndim), 0.2, bounds, seed=0, population_size=POPULATION_SIZE)
    for generation in range(GENERATION_COUNT):
        points = [search.ask() for _ in range(POPULATION_SIZE)]
        seeds = range(generation * SEED_COUNT, (generation + 1) * SEED_COUNT)
        runs = evaluate(dict(enumerate(map(decode_point, points))), seeds, workers=1, preset=task)
        rewards = runs.groupby("policy", sort=False)["mean_reward"].mean()
        search.tell(list(zip(points, -rewards, strict=True)))
    return decode_point(search.mean)


if __name__ == "__main__":
    for task in sys.argv[1:] or feedgym.TASKS:
        families = zip(ROLES, FAMILIES[task], strict=True)
        tuned = {role: tune_policy(task, *family) for role, family in families}
        runs = evaluate({"Greedy": "Greedy", **tuned}, VALIDATION_SEEDS, workers=1, preset=task)
        for role, reward in runs.groupby("policy", sort=False)["mean_reward"].mean().items():
            print(f"{task} {role}: {reward:.4f} {tuned.get(role, '')}", flush=True)
