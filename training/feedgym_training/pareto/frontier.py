"""`frontier`: the Pareto frontier of a gain and a Gini, for learned rankers and baselines."""

import json
import math
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from feedgym import make_scenario
from feedgym.api.data import write_csv
from feedgym.api.utils import atomic_write_into, format_unknown_name
from feedgym_baselines import PAPER_POLICIES
from feedgym_baselines.evaluation.validation import check_policy
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.manifests import Manifest
from feedgym_baselines.execution.serialization import Snapshot, serialize
from feedgym_baselines.policies.adapters.conversion import label_policies
from feedgym_baselines.reports.style import render_figure
from feedgym_baselines.validators import check_parameter
from feedgym_training import defaults, migrations, seeds
from feedgym_training.algorithms import recipes
from feedgym_training.checkpoints import check_same_run, describe_run
from feedgym_training.pareto import tuning
from feedgym_training.pareto.comparison import build_frontier_table
from feedgym_training.pareto.figure import draw_frontier
from feedgym_training.pareto.remote import run_in_directories
from feedgym_training.pareto.stored_runs import evaluate_families
from feedgym_training.rankers.storage import load_ranker
from feedgym_training.training_loop import check_integer, train

GAINS = ("engagement", "relevance")
MIN_TRIAL_COUNT = 200  # over all baselines, so that a small study still tunes them


class FrontierManifest(Manifest, extra="allow"):
    """The extra fields are those of `describe_run`."""

    FILE_NAME = "frontier.json"
    LATEST_VERSION = 2

    recipe: str

    def encode(self) -> str:
        fields = {"recipe": self.recipe, "format_version": self.format_version}
        return json.dumps((self.model_extra or {}) | fields, indent=2)

    @classmethod
    def migrate(cls, values: dict[str, Any]) -> dict[str, Any]:
        return migrations.FRONTIER_DEFAULTS | values


def frontier(
    out: str | os.PathLike[str],
    *,
    policies: Any = None,
    strengths: Iterable[float] = defaults.STRENGTHS,
    gain: str | None = None,
    cost: str | None = None,
    training_seeds: int = defaults.TRAINING_SEEDS,
    validation_seeds: int = defaults.VALIDATION_SEEDS,
    test_seeds: int = defaults.TEST_SEEDS,
    episodes: int | None = None,
    recipe: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """Train for `gain − strength × cost` at each strength, tune the baselines, and test them all.

    Args:
        out: The output directory for the table, the runs and the figure. The same call resumes.
        policies: Additional policies to test, in any form that `evaluate` accepts.
        strengths: The scalarization weights of `cost`.
        gain: "engagement" (the default if it depends on the ranking) or "relevance".
        cost: "weighted_creator_gini" (the default) or "creator_gini".
        training_seeds: The number of rankers per strength.
        validation_seeds: The number of seeds for checkpoint selection and baseline tuning.
        test_seeds: The number of seeds for the reported results.
        episodes: As in `train`.
        recipe: As in `train`.
        workers: The number of processes. The default is one per core.
        scheduler: The address of a Dask scheduler.
        progress: Whether to show progress bars.
        **settings: Environment settings, except `reward`.

    Returns:
        The Pareto frontier table, with a row for each strength and each of `policies`.
    """
    if "reward" in settings:
        raise ValueError("frontier does not accept reward: set gain, cost and strengths instead")
    scenario, directory = make_scenario(**settings), Path(out).expanduser().absolute()
    previous = dict(FrontierManifest.read(directory) or {})
    gain = gain or GAINS[not recipes.is_responsive(scenario)]
    cost = cost or previous.get("cost", defaults.COST)
    recipe = recipes.select_recipe(recipe or previous.get("recipe"), [gain], scenario)
    episodes = recipes.RECIPES[recipe].default_episodes if episodes is None else episodes
    train_options: dict[str, Any] = {"validation_seeds": validation_seeds, "episodes": episodes}
    counts = {"training_seeds": training_seeds, "test_seeds": test_seeds, **train_options}
    user_policies = {} if policies is None else label_policies(policies)
    strengths, executor = list(strengths), Executor(workers, scheduler, progress)
    _check_options(gain, cost, strengths, counts)
    if not (strengths or user_policies):
        raise ValueError("strengths and policies are both empty")
    for policy in user_policies.values():
        check_policy(policy, scenario)
    strengths = sorted({float(strength) for strength in strengths})
    run = describe_run(scenario, gain=gain, cost=cost, strengths=strengths, **counts)
    requested = FrontierManifest(recipe=recipe, **run)

    with FrontierManifest.lock(directory) as stored, executor:
        if stored:
            requested.format_version = stored.format_version
            check_same_run(directory, dict(stored), dict(requested))
        else:
            requested.write(directory)
        is_format_1 = requested.format_version == 1

        # The rankers observe every feature that the baselines use.
        features = [*recipes.select_features(recipe, scenario), *tuning.EXPOSURE_FEATURES[cost]]
        overrides: Any = {} if is_format_1 else {"features": tuple(dict.fromkeys(features))}
        strength_by_name, jobs = {}, {}
        for strength in strengths:
            variant = make_scenario(scenario, reward={gain: 1.0, cost: -strength}, **overrides)
            for seed in range(training_seeds):
                strength_by_name[name := f"strength-{strength}-seed-{seed}"] = strength
                options = {**train_options, "recipe": recipe, "seed": seed}
                jobs[directory / "rankers" / name] = partial(_run_job, serialize(variant), options)
        run_in_directories(jobs, executor)
        if is_format_1 and migrations.is_completed_frontier(directory):
            return migrations.read_completed_frontier(directory, bool(user_policies))

        evaluate = partial(evaluate_families, executor, directory, scenario)
        # Equal budgets: the baselines run as many episodes as one training seed's rankers.
        validation_count = math.ceil(episodes / recipes.RECIPES[recipe].validation_interval)
        trial_count = len(strengths) * (math.ceil(episodes / validation_seeds) + validation_count)
        validate = partial(evaluate, seeds.get_validation_seeds(validation_seeds))
        tuned = tuning.tune_baselines(validate, gain, cost, max(trial_count, MIN_TRIAL_COUNT))
        learned = {path.name: load_ranker(path) for path in jobs}
        families = {"paper": PAPER_POLICIES, **tuned, "learned": learned, "yours": user_policies}
        runs = evaluate(range(test_seeds), families).drop(columns="mean_reward")
        runs["strength"] = runs["policy"].map(strength_by_name).where(runs["family"] == "learned")
        table = build_frontier_table(runs, gain, cost)
        figure = render_figure(lambda: draw_frontier(table, runs, gain, cost), ["png"])["png"]
        with atomic_write_into(directory) as staging_directory:
            write_csv(runs, staging_directory / "runs.csv")
            write_csv(table, staging_directory / "frontier.csv")
            (staging_directory / "frontier.png").write_bytes(figure)
    return table


def _check_options(gain: str, cost: str, strengths: list[float], counts: dict[str, int]) -> None:
    for option, name, choices in (("gain", gain, GAINS), ("cost", cost, tuning.EXPOSURE_FEATURES)):
        if name not in choices:
            raise ValueError(format_unknown_name(option, name, choices))
    for index, strength in enumerate(strengths):
        check_parameter(f"strengths[{index}]", strength, 0)
    for name, count in counts.items():
        check_integer(name, count)
    check_parameter("test_seeds", counts["test_seeds"], 1, seeds.FIRST_VALIDATION_SEED)


def _run_job(scenario: Snapshot, options: dict[str, Any], directory: Path) -> None:
    train(scenario=scenario.load(), out=directory, resume=True, progress=False, **options)
