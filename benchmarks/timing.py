"""Timing, memory measurement and Markdown output for the benchmarks."""

import json
import resource
import subprocess
import sys
import time

import psutil


def time_call(job, clock=time.perf_counter):
    """Return the result of `job()` and the elapsed seconds."""
    start = clock()
    result = job()
    return result, clock() - start


def run_step_loop(env, policy, seed=0):
    """Run one episode in the plain loop that a user would write. Return the feed count."""
    obs, _ = env.reset(seed=seed)
    truncated = False
    while not truncated:
        obs, _, _, truncated, _ = env.step(policy(obs))
    return count_feeds(env)


def count_feeds(env):
    return env.unwrapped.simulation.feeds_served


def measure_peak_mb():
    """Return the peak RSS of this process or a finished child, plus the workers' current RSS."""
    unit = 1 if sys.platform == "darwin" else 1024
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak_bytes = max(usage.ru_maxrss for usage in usages) * unit
    worker_bytes = sum(child.memory_info().rss for child in psutil.Process().children())
    return (peak_bytes + worker_bytes) / 1e6


def run_in_subprocess(module, function, *arguments, env=None):
    """Call `module.function` in a new process. Return its result and the peak megabytes."""
    code = (
        f"import json, sys; sys.path.insert(0, {sys.path[0]!r}); import {module}, timing; "
        f"print(json.dumps([{module}.{function}(*{arguments!r}), timing.measure_peak_mb()]))"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    if process.returncode:
        raise RuntimeError(process.stderr)
    return json.loads(process.stdout.splitlines()[-1])


def print_header(*columns):
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
