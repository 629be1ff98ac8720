"""Feeds per CPU second through each interface, as multiples of RecSim NG's slates.

    python benchmarks/beside_recsim_ng.py PEER_PYTHON

PEER_PYTHON is the interpreter of the environment that recsim_ng_peer.py describes. The peer and
feedgym are timed alternately, each by its fastest of three episodes. The table gives medians.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import gymnasium

import feedgym
from feedgym_baselines import Policy, evaluate, make_policy
from timing import print_header, print_row, run_step_loop, time_call

REPEAT_COUNT = 3


class NumPyPolicy(Policy):
    features = ("estimated_relevance", "exposure")

    def score(self, obs):
        return feedgym.feature(obs, "estimated_relevance") - 0.1 * feedgym.feature(obs, "exposure")


def run_vector_episode(envs, policy, seed):
    obs, feed_count, truncated = envs.reset(seed=seed)[0], 0, [False]
    while not truncated[0]:
        feed_count += obs["mask"][..., 0].sum()
        obs, _, _, truncated, _ = envs.step(policy(obs))
    return feed_count


def run_evaluation(policy, seed):
    return evaluate(policy, [seed])["feeds"].sum()


def measure_rate(job):
    timings = (time_call(partial(job, seed), time.process_time) for seed in range(3))
    return max(feed_count / seconds for feed_count, seconds in timings)


def main():
    popularity = make_policy("P")
    envs = gymnasium.make_vec("FeedVisibility-v0", num_envs=16, days=15)
    env = gymnasium.make("FeedVisibility-v0")
    jobs = {
        "`env.step` under P": partial(run_step_loop, env, popularity),
        "`gymnasium.make_vec`, 16 worlds, 15 days": partial(run_vector_episode, envs, popularity),
        "`evaluate` of a policy in NumPy": partial(run_evaluation, NumPyPolicy()),
        "`evaluate` of LR": partial(run_evaluation, "LR"),
    }
    command = [sys.argv[1], Path(__file__).with_name("recsim_ng_peer.py")]
    peer_rates, rates = [], {name: [] for name in jobs}
    for _ in range(REPEAT_COUNT):
        peer_rates.append(int(subprocess.run(command, capture_output=True, check=True).stdout))
        for name, job in jobs.items():
            rates[name].append(measure_rate(job))
    print(f"RecSim NG: {median(peer_rates):,} slates per CPU second")
    print_header("Interface", "Feeds per CPU second", "Over RecSim NG")
    for name, samples in rates.items():
        ratio = median(rate / peer for rate, peer in zip(samples, peer_rates, strict=True))
        print_row(name, f"{median(samples) / 1000:,.0f}k", f"{ratio:.1f}×")


if __name__ == "__main__":
    main()
