"""Time and peak memory of every interface, at every preset and size. One process per cell.

    python benchmarks/matrix.py [--graph UNDIRECTED_EDGE_LIST] [--only step train ...]

Episodes last four days, after which the item count is stable, and the policy is FP.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np

import feedgym
from feedgym_baselines import evaluate, make_policy
from timing import count_feeds, print_header, print_row, run_in_subprocess, run_step_loop, time_call

DAYS = 4
USER_COUNTS = (100, 1_000, 10_000, 100_000)
MIN_SECONDS = 0.3  # a shorter job is repeated
FP = make_policy("FP")
TEMP_DIRECTORY = tempfile.TemporaryDirectory()

# Each `prepare_*` function returns the job to time. An int result is a feed count to divide by.


def prepare_step(settings):
    return partial(run_step_loop, gymnasium.make("FeedVisibility-v0", **settings), FP)


def prepare_reset(settings):
    return gymnasium.make("FeedVisibility-v0", **settings).reset


def prepare_weights_view(settings):
    env = gymnasium.make("FeedVisibilityWeights-v0", **settings)
    weights = np.array([name == "estimated_relevance" for name in feedgym.FEATURES], np.float32)
    return partial(run_step_loop, env, lambda obs: weights)


def prepare_vector(settings):
    from feedgym.vector import make_vec

    envs = make_vec("FeedVisibility-v0", 4, **settings)

    def run_job():
        obs, _ = envs.reset(seed=0)
        for _ in range(24 * settings["days"]):
            obs = envs.step(FP(obs))[0]
        return sum(map(count_feeds, envs.envs))

    return run_job


def prepare_evaluation(settings):
    scenario = feedgym.make_scenario(**settings)
    return lambda: int(evaluate(FP, 1, scenario=scenario)["feeds"].sum())


def prepare_sweep(settings):
    from feedgym_baselines.studies import Study, run_study

    study = Study(["F", "FP"], seeds=2, **settings)
    return lambda: int(run_study(study).runs["feeds"].sum())


def prepare_report(settings):
    from feedgym_baselines.studies import Study, run_study, write_report

    results = run_study(Study(["F", "FP"], seeds=2, **settings))
    return partial(write_report, results, TEMP_DIRECTORY.name)


def prepare_training(settings):
    from feedgym_training import train

    reward = {"relevance": 1, "creator_gini": -1}
    options = {"episodes": 1, "recipe": "slots", "validation_seeds": 1, "progress": False}
    return partial(train, reward=reward, **options, **settings)


def prepare_rendering(settings):
    env = gymnasium.make("FeedVisibility-v0", render_mode="rgb_array", **settings)
    run_step_loop(env, FP)
    env.render()  # lays out the network
    return env.render


def prepare_graph_loading(settings):
    path = settings.get("topology") or Path(TEMP_DIRECTORY.name, "edges.txt")
    if "topology" not in settings:
        env = gymnasium.make("FeedVisibility-v0", **settings).unwrapped
        env.reset(seed=0)
        np.savetxt(path, env.simulation.network.ends.reshape(-1, 2), "%d")
    return partial(feedgym.make_scenario, topology=path, directed=False)


def prepare_start_up(settings):
    code = f"import gymnasium; env = gymnasium.make('feedgym:FeedVisibility-v0', **{settings!r}); "
    code += "env.reset(seed=0); env.step(env.action_space.low)"
    return partial(subprocess.run, [sys.executable, "-c", code], check=True)


INTERFACES = {
    prepare.__name__.removeprefix("prepare_"): prepare
    for prepare in (prepare_step, prepare_weights_view, prepare_vector, prepare_evaluation,
                    prepare_sweep, prepare_reset, prepare_start_up, prepare_training,
                    prepare_report, prepare_rendering, prepare_graph_loading)
}  # fmt: skip


def measure_cell(interface, settings):
    INTERFACES[interface]({"preset": settings["preset"], "n_users": 30, "days": 1})()  # warms up
    run_job, times = INTERFACES[interface](settings), []
    while sum(times) < MIN_SECONDS:
        result, seconds = time_call(run_job)
        times.append(seconds)
    seconds = median(times)
    if isinstance(result, int):
        return f"{1e6 * seconds / result:.1f} µs"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph")
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--presets", nargs="+", choices=feedgym.PRESETS, default=["paper"])
    options = parser.parse_args()
    scenarios = {f"{n:,} users": {"n_users": n} for n in USER_COUNTS}
    if options.graph:
        scenarios["real graph"] = {"topology": options.graph, "directed": False}
    print_header("Interface", "Preset", *scenarios)
    for interface in options.only:
        for preset in ["paper"] if interface == "graph_loading" else options.presets:
            cases = ({"preset": preset, "days": DAYS, **values} for values in scenarios.values())
            cells = (run_in_subprocess("matrix", "measure_cell", interface, case) for case in cases)
            print_row(interface, preset, *(f"{time}, {peak:,.0f} MB" for time, peak in cells))


if __name__ == "__main__":
    main()
