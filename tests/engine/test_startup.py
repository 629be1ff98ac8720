"""What a fresh process imports, and where its compiled code is cached."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import feedgym

SLOW_IMPORTS = {
    "torch",
    "stable_baselines3",
    "pandas",
    "matplotlib",
    "networkx",
    "bokeh",
    "scipy.stats",
}


def run_python(code, cwd=None, **variables):
    process = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process


@pytest.mark.slow
def test_startup_imports_neither_slow_modules_nor_upper_packages():
    process = run_python(
        "import sys, gymnasium\n"
        "env = gymnasium.make('feedgym:FeedVisibility-v0')\n"
        "env.reset(); env.step(env.action_space.sample())\n"
        "print(*sys.modules)\n"
        "import feedgym_baselines.cli.app; feedgym_baselines.cli.app.build_app()\n"
        "print(*sys.modules)"
    )
    after_step, after_command = (set(line.split()) for line in process.stdout.splitlines())
    assert not after_step & {*SLOW_IMPORTS, "feedgym_baselines"}
    assert not after_command & {*SLOW_IMPORTS, "feedgym_training"}


@pytest.mark.slow
def test_precompilation_process_declares_the_same_tables_as_a_simulation():
    process = run_python(
        "import feedgym.engine.stages.precompile\n"
        "from feedgym.engine.state.simulation_state import TABLES\n"
        "print(*TABLES)\n"
        "import feedgym.simulation.episode\n"
        "print(*TABLES)"
    )
    in_subprocess, in_simulation = process.stdout.splitlines()
    assert in_subprocess == in_simulation


@pytest.mark.slow
def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    (tmp_path / "file").touch()  # even root cannot create a directory inside a file
    process = run_python(
        "import feedgym; print(feedgym.metrics.gini([0, 1]))",
        NUMBA_CACHE_DIR=tmp_path / "file" / "cache",
    )
    assert process.stdout == "0.5\n"
    assert "compiling" in process.stderr and "NUMBA_CACHE_DIR" in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("callee_package", ["engine.lowlevel", "engine.added", "utils"])
def test_cache_is_invalidated_by_an_edit_to_a_callee_in_any_directory(tmp_path, callee_package):
    package = shutil.copytree(Path(feedgym.__file__).parent, tmp_path / "feedgym")
    header = "from feedgym.engine.lowlevel.jit import inlined, kernel\n"
    (package / "engine" / "caller.py").write_text(
        f"{header}from feedgym.{callee_package}.callee import get_value\n"
        "@kernel\ndef call(): return get_value()\n"
    )
    callee_directory = package.joinpath(*callee_package.split("."))
    callee_directory.mkdir(exist_ok=True)
    outcomes = []
    for value in (1, 1, 2):
        callee = f"{header}@inlined\ndef get_value(): return {value}\n"
        (callee_directory / "callee.py").write_text(callee)
        code = "from feedgym.engine.caller import call; print(call())"
        process = run_python(code, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache")
        outcomes.append((int(process.stdout), "compiling" in process.stderr))
    assert outcomes == [(1, True), (1, False), (2, True)]
    assert not list(package.rglob("*.nb[ic]")), "the package directory may be read-only"


@pytest.mark.slow
def test_import_succeeds_and_reset_raises_with_jit_disabled():
    process = run_python(
        "import gymnasium, feedgym, feedgym_baselines\n"
        "print(feedgym.metrics.gini([0, 1]))\n"
        "try: gymnasium.make('FeedVisibility-v0').reset()\n"
        "except ValueError as error: print(error)",
        NUMBA_DISABLE_JIT=1,
    )
    assert process.stdout.startswith("0.5\n") and "unset NUMBA_DISABLE_JIT" in process.stdout
