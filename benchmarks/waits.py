"""Throughput and latency of common calls, relative to SARDINE.

    python benchmarks/waits.py

A machine's speed drifts, so each feedgym episode is paired with a SARDINE batch just before it, and
the tables give medians. feedgym's time includes the policy and `reset`. SARDINE's slates are
sampled in advance, so its time covers only the environment.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np
import sardine  # noqa: F401  (registers its ids)

import feedgym
from feedgym_baselines import PAPER_POLICIES, Policy, evaluate, make_policy, record_dataset
from feedgym_baselines.evaluation.rollout import roll_out
from scale import Episode, compare_episodes
from timing import print_header, print_row, run_step_loop, time_call

REPEAT_COUNT = 7
SLATE_COUNT = 1000
FIVE_FEATURES = ("estimated_relevance", "age", "popularity", "exposure", "followed")


class NumPyPolicy(Policy):
    """A typical user-defined policy, which is called from Python in every round."""

    features = ("estimated_relevance", "exposure")

    def score(self, obs):
        return feedgym.feature(obs, "estimated_relevance") - 0.1 * feedgym.feature(obs, "exposure")


def make_sardine_job():
    env, rng = gymnasium.make("sardine/SlateTopK-BoredInf-v0"), np.random.default_rng(0)
    slates = [rng.choice(1000, 10, replace=False) for _ in range(SLATE_COUNT)]
    env.reset(seed=0)

    def run_batch(_seed):
        for slate in slates:
            _, _, terminated, truncated, _ = env.step(slate)
            if terminated or truncated:
                env.reset()
        return len(slates)

    return run_batch


def make_evaluate_job(name, **settings):
    return lambda seed: evaluate(name, [seed], **settings)["feeds"].sum()


def make_step_job(policy, env_id="FeedVisibility-v0", **settings):
    policy = make_policy(policy) if isinstance(policy, str) else policy
    return partial(run_step_loop, gymnasium.make(env_id, **settings), policy)


def make_copy_job():
    """Return a job that only allocates each round's observation and copies its valid rows."""
    env, policy = gymnasium.make("FeedVisibility-v0"), make_policy("RC")
    row_counts = []
    for transition in roll_out(env, policy, env.reset(seed=0)[0]):
        obs = transition.next_obs
        row_counts.append(int(obs["mask"][:, 0].sum()))

    def copy_observations(_seed):
        for count in row_counts:
            copy = {key: np.zeros(block.shape, block.dtype) for key, block in obs.items()}
            copy["features"][:count] = obs["features"][:count]
        return sum(row_counts)

    return copy_observations


def measure_rate(job, seed):
    feeds, seconds = time_call(partial(job, seed), time.process_time)
    return feeds / seconds


def measure_rates():
    """Return each job's feeds per CPU second, and their ratio to SARDINE's slates."""
    jobs = {"writing": make_copy_job()}
    for name in PAPER_POLICIES:
        jobs[name, "step"], jobs[name, "evaluate"] = make_step_job(name), make_evaluate_job(name)
    jobs["In NumPy", "step"] = make_step_job(NumPyPolicy())
    jobs["In NumPy", "evaluate"] = make_evaluate_job(NumPyPolicy())
    for name in ("Greedy", "LR"):
        for preset in ("realistic", "microblog"):
            jobs[name, "step", preset] = make_step_job(name, preset=preset)
            jobs[name, "evaluate", preset] = make_evaluate_job(name, preset=preset)
    zero_action = gymnasium.make("FeedVisibilityDaily-v0").action_space.low * 0
    jobs |= {
        "Greedy": make_evaluate_job("Greedy"),
        "daily": make_step_job(lambda _: zero_action, "FeedVisibilityDaily-v0"),
        "five": make_step_job(
            lambda obs: feedgym.feature(obs, FIVE_FEATURES[0]), features=FIVE_FEATURES
        ),
        "100 users, step": make_step_job("FP", n_users=100),
        "100 users, evaluate": make_evaluate_job("FP", n_users=100),
    }
    peer_job, pairs = make_sardine_job(), {key: [] for key in jobs}
    for job in (peer_job, *jobs.values()):
        job(0)  # compiles
    for seed in range(REPEAT_COUNT):
        for key, job in jobs.items():
            pairs[key].append((measure_rate(peer_job, seed), measure_rate(job, seed)))
    peer_rates = [peer for samples in pairs.values() for peer, _ in samples]
    print(f"SARDINE: {median(peer_rates):,.0f} a second")
    return {
        key: (median(own for _, own in samples), median(own / peer for peer, own in samples))
        for key, samples in pairs.items()
    }


def measure_speedup(policies, seeds, repeats=5):
    def time_evaluate(workers):
        return time_call(lambda: evaluate(policies, seeds, workers=workers))[1]

    return f"{median(time_evaluate(1) / time_evaluate(None) for _ in range(repeats)):.2f}×"


def time_cold_start():
    code = (
        "import gymnasium, feedgym_baselines; env = gymnasium.make('FeedVisibility-v0'); "
        "env.step(feedgym_baselines.make_policy('LR')(env.reset(seed=0)[0]))"
    )
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "NUMBA_CACHE_DIR": cache}
        start = partial(subprocess.run, [sys.executable, "-c", code], env=env, capture_output=True)
        cold, *warm = (time_call(lambda: start(check=True))[1] for _ in range(6))
    return f"{cold:.1f} s, or {cold / median(warm):.1f} warm starts of {median(warm):.2f} s"


def compare_late_days(api):
    early, late = (Episode(api, "P", days=610) for _ in range(2))
    early.time_days(6), late.time_days(596)
    return compare_episodes(early, late, (3, 3), repeats=3)


def measure_dataset_mb():
    with tempfile.TemporaryDirectory() as directory:
        os.environ["MINARI_DATASETS_PATH"] = directory
        record_dataset("waits-v0", "FP", 1)
        return sum(path.stat().st_size for path in Path(directory).rglob("*.hdf5")) / 1e6


def main():
    measured, apis = measure_rates(), ("step", "evaluate")

    def format_rate(key):
        return f"{measured[key][0] / 1000:,.0f}k ({measured[key][1]:.1f}×)"

    def format_cost(key, other):
        return f"{measured[other][1] / measured[key][1]:.2f}×"

    print_header("Policy", *apis)
    for name in (*PAPER_POLICIES, "In NumPy"):
        print_row(name, *(format_rate((name, api)) for api in apis))
    print_header("Wait", "Measured")
    print_row("Merely writing the observation", format_rate("writing"))
    for api in apis:
        slowest = min(PAPER_POLICIES, key=lambda name: measured[name, api][1])
        print_row(f"{api}, slowest ({slowest})", format_rate((slowest, api)))
        print_row(f"{api}, 100 users over 1,000", format_cost(f"100 users, {api}", ("FP", api)))
        print_row(f"{api}, day 600 over day 10 under P", compare_late_days(api))
        for name in ("Greedy", "LR"):
            costs = format_cost((name, api, "microblog"), (name, api, "realistic"))
            print_row(f"{api}, microblog over realistic under {name}", costs)
        print_row(
            f"{api}, realistic over paper", format_cost(("LR", api, "realistic"), ("LR", api))
        )
    print_row("evaluate of Greedy", format_rate("Greedy"))
    for key, name in (("daily", "The daily view"), ("five", "step with five features")):
        print_row(name, f"{format_rate(key)}: {format_cost(key, 'Greedy')} the time of that")
    print_row("evaluate of 70 runs, two cores over one", measure_speedup(PAPER_POLICIES, 10))
    # One repeat only, because a second would reuse the running workers.
    print_row("evaluate of 300 runs in NumPy, the same", measure_speedup(NumPyPolicy(), 300, 1))
    print_row("evaluate of one short run, the same", measure_speedup("RC", 1))
    print_row("The first run", time_cold_start())
    print_row("A 60-day Minari episode", f"{measure_dataset_mb():.0f} MB")


if __name__ == "__main__":
    main()
