"""Time and peak memory of logs, twins, learners, experiments, reports and the benchmark.

    python benchmarks/growth.py [NAME ...]

The scenario is two weeks of `microblog`, without its warm-up, at two sizes. The benchmark's tasks
are fixed, so it scores one policy per 1,000 users instead. Each cell runs in a new process.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from feedgym_baselines import benchmark, calibrate, evaluate, make_policy, run_experiment, simulate
from feedgym_baselines.studies import Study, run_study, write_report
from timing import print_header, print_row, run_in_subprocess, time_call

USER_COUNTS = (1_000, 10_000)
TEMP_DIRECTORY = tempfile.TemporaryDirectory()


def make_temp_path():
    return Path(tempfile.mkdtemp(dir=TEMP_DIRECTORY.name), "out")


# Each `prepare_*` function returns the job to time.


def prepare_simulate(settings):
    return lambda: simulate("Twitter", **settings, record_impressions=True).write(make_temp_path())


def prepare_audit(settings):
    from feedgym_baselines.cli.commands.audit import audit

    simulate("Twitter", **settings, record_impressions=True).write(log_path := make_temp_path())
    return lambda: audit(log_path, make_temp_path())


def prepare_calibrate(settings):
    return partial(calibrate, simulate("HackerNews", **settings), "HackerNews", effort=0.2)


def prepare_experiment(settings):
    return lambda: run_experiment("Greedy", "FairCo", make_temp_path(), seeds=3, **settings)


def prepare_report(settings):
    results = run_study(Study(["FP", "Twitter"], 5, **settings))
    return partial(write_report, results, make_temp_path())


def prepare_benchmark(settings):
    strengths = [0.01 * (1 + index) for index in range(settings["n_users"] // 1000)]
    return partial(benchmark, [make_policy("FairCo", strength=value) for value in strengths])


def prepare_evaluate(policy, settings, **options):
    return partial(evaluate, policy, 1, **options, **settings)


INTERFACES = {
    "simulate": prepare_simulate,
    "audit": prepare_audit,
    "calibrate": prepare_calibrate,
    "experiment": prepare_experiment,
    "report": prepare_report,
    "benchmark": prepare_benchmark,
    "periods": partial(prepare_evaluate, "Twitter", period_days=1),
    **{n: partial(prepare_evaluate, n) for n in ("Reddit", "Factorisation", "Bandit", "PMMF")},
}


def measure_seconds(name, n_users):
    settings = {"preset": "microblog", "warm_up_days": 0, "days": 14}
    if name not in ("calibrate", "benchmark"):  # these are slow at any size
        INTERFACES[name](settings | {"n_users": 100})()  # loads the kernels
    return time_call(INTERFACES[name](settings | {"n_users": n_users}))[1]


if __name__ == "__main__":
    print_header("Interface", *(f"{n:,} users" for n in USER_COUNTS))
    for name in sys.argv[1:] or INTERFACES:
        cells = (run_in_subprocess("growth", "measure_seconds", name, n) for n in USER_COUNTS)
        print_row(name, *(f"{seconds:.3g} s, {peak:,.0f} MB" for seconds, peak in cells))
