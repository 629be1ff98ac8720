"""Scaling of time and memory with the user, reset and core counts.

python benchmarks/scale.py [users largest resets workers many]
"""

import sys
import time
from functools import partial
from itertools import islice
from statistics import median

import gymnasium
import numpy as np
import psutil

import feedgym
from feedgym.api.simulation import SimulationBuilder
from feedgym.vector import make_vec
from feedgym_baselines import PAPER_POLICIES, make_policy
from feedgym_baselines.evaluation.rollout import roll_out
from feedgym_baselines.evaluation.run import Run
from timing import print_header, print_row, run_in_subprocess, time_call

N_ENVS = 8


class Episode:
    """An episode that advances by days, through a user's `env.step` loop or as in `evaluate`."""

    def __init__(self, api, name, **settings):
        self.policy, self.env = make_policy(name), None
        if api == "step":
            self.env = gymnasium.make("FeedVisibility-v0", **settings).unwrapped
            self.obs = self.env.reset(seed=0)[0]
            self.simulation = self.env.simulation
        else:
            self.run = Run(self.policy, feedgym.make_scenario(**settings), 0)
            self.simulation = self.run.simulation

    def time_days(self, days):
        """Simulate `days` days, and return the CPU microseconds per feed."""
        feed_count, start = self.simulation.feeds_served, time.process_time()
        if self.env:
            for _ in range(24 * days):
                self.obs = self.env.step(self.policy(self.obs))[0]
        else:
            self.run.simulate(24 * days)
        return 1e6 * (time.process_time() - start) / (self.simulation.feeds_served - feed_count)


def compare_episodes(first, second, days, repeats):
    """Time two episodes alternately, so that drift in the machine's speed affects both."""
    pairs = [(first.time_days(days[0]), second.time_days(days[1])) for _ in range(repeats)]
    first_times, second_times = zip(*pairs, strict=True)
    ratio = median(b / a for a, b in pairs)
    return f"{median(first_times):.1f} → {median(second_times):.1f} µs ({ratio:.2f}×)"


def print_users():
    print_header("1,000 → 100,000 users", "`step`", "`evaluate`")
    for name in ("RC", "P", "LR"):
        cells = []
        for api in ("step", "evaluate"):
            small, large = (Episode(api, name, n_users=n) for n in (1000, 100_000))
            small.time_days(4), large.time_days(4)  # until the item count is stable
            cells.append(compare_episodes(small, large, (10, 1), repeats=5))
        print_row(name, *cells)


def time_run(api, name, settings):
    """Return the elapsed seconds and the estimated gigabytes."""
    episode, seconds = time_call(lambda: Episode(api, name, **settings))
    seconds += time_call(lambda: episode.time_days(settings["days"]))[1]
    estimates = SimulationBuilder(episode.simulation.scenario).estimate_memory()
    return seconds, sum(estimates.values()) / 1e9


def print_largest():
    print_header("Run", "Settings", "Time", "Peak memory", "Estimate")
    for api, name, settings in (
        ("evaluate", "RC", {"n_users": 100_000, "days": 60}),
        ("evaluate", "LR", {"n_users": 100_000, "days": 60}),
        ("step", "P", {"n_users": 100_000, "days": 60}),
        ("evaluate", "LR", {"n_users": 1_000_000, "days": 7}),
        ("evaluate", "Twitter", {"n_users": 100_000, "days": 7, "preset": "microblog"}),
    ):
        (seconds, estimate), peak = run_in_subprocess("scale", "time_run", api, name, settings)
        cells = f"{seconds:.0f} s", f"{peak / 1000:.1f} GB", f"{estimate:.1f} GB"
        print_row(f"`{api}` of {name}", settings, *cells)


def print_resets():
    env, policy, rss_mb = gymnasium.make("FeedVisibility-v0"), make_policy("P"), {}
    for count in range(1, 1101):
        for _ in islice(roll_out(env, policy, env.reset()[0]), 24):
            pass
        rss_mb[count] = psutil.Process().memory_info().rss / 1e6
    print(f"\nMemory after 100 resets: {rss_mb[100]:.1f} MB; after 1,100: {rss_mb[1100]:.1f} MB")


def time_sweep(workers):
    from feedgym_baselines.studies import Study, run_study

    return time_call(lambda: run_study(Study(PAPER_POLICIES, seeds=30), workers=workers))[1]


def print_workers():
    serial, parallel = (run_in_subprocess("scale", "time_sweep", count)[0] for count in (1, 2))
    speedup = serial / parallel
    print(f"\n210 runs: {serial:.1f} s on one worker, {parallel:.1f} s on two ({speedup:.2f}×)")


def iter_vector_envs(env_id, **settings):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    from feedgym_training.vec_env import ThreadedVecEnv

    for mode in ("sync", "async"):
        yield gymnasium.make_vec(env_id, N_ENVS, mode, **settings)
    yield make_vec(env_id, N_ENVS, **settings)
    for env_class in (DummyVecEnv, SubprocVecEnv, ThreadedVecEnv):
        make_env = partial(gymnasium.make, f"feedgym:{env_id}", **settings)
        yield make_vec_env(make_env, N_ENVS, vec_env_cls=env_class)


def time_vector_step(envs):
    """Return the wall time per environment step, under a fixed random action."""
    space = getattr(envs, "single_action_space", envs.action_space)
    space.seed(0)
    actions = np.stack([space.sample() for _ in range(N_ENVS)])
    envs.reset()
    days = [time_call(lambda: [envs.step(actions)[1] for _ in range(24)])[1] for _ in range(14)]
    envs.close()
    return f"{1e6 * median(days[4:]) / (24 * N_ENVS):,.0f} µs"


def print_many():
    gymnasium_labels = ("sync", "async", "`feedgym.vector`")
    sb3_labels = ("`DummyVecEnv`", "`SubprocVecEnv`", "`ThreadedVecEnv`")
    print_header("Environment", "Users", *gymnasium_labels, *sb3_labels)
    for env_id in ("FeedVisibility-v0", "FeedVisibilityWeights-v0"):
        for n in (1000, 10_000):
            times = map(time_vector_step, iter_vector_envs(env_id, n_users=n))
            print_row(f"`{env_id}`", f"{n:,}", *times)


if __name__ == "__main__":
    functions = print_users, print_largest, print_resets, print_workers, print_many
    sections = {function.__name__.removeprefix("print_"): function for function in functions}
    for section in sys.argv[1:] or sections:
        sections[section]()
