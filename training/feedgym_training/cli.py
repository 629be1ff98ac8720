"""The `feedgym-train` command."""

import math
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import feedgym_training
from feedgym_baselines.cli import options as command_line
from feedgym_baselines.cli.commands.sweep import SchedulerOption
from feedgym_baselines.cli.options import with_settings
from feedgym_baselines.policies.registry import parse_pairs
from feedgym_training import defaults
from feedgym_training.rankers.storage import RANKER_FILE, list_rankers, load_ranker

app = command_line.create_app("Train rankers with Stable-Baselines3.")
DEFAULT_STRENGTHS = ",".join(map(str, defaults.STRENGTHS))

Episodes = Annotated[
    int | None, Option(min=1, help="Training episodes of a ranker", show_default="by the recipe")
]
Recipe = Annotated[
    str | None, Option(help="search, slots or ppo", show_default="search, if users respond")
]
Constraints = list[str] | None  # the option may be repeated
Gain = Annotated[str | None, Option(help="engagement or relevance", show_default="by the preset")]
Cost = Annotated[str | None, Option(help="A Gini: weighted_creator_gini (default) or creator_gini")]
Policies = Annotated[list[str] | None, Argument(help="More policies, as for feedgym evaluate")]
Strengths = Annotated[str, Option(help="Comma-separated weights of the cost")]
TrainingSeeds = Annotated[int, Option(min=1, help="Rankers for each strength")]
ValidationSeeds = Annotated[int, Option(min=1, help="Seeds on which checkpoints are compared")]


@app.command("run")
@with_settings
def train_ranker(
    settings: dict[str, Any],
    out: Annotated[Path, Option(help="A new directory for the ranker, checkpoint and logs")],
    seed: Annotated[int, Option(min=0, help="The training seed")] = 0,
    episodes: Episodes = None,
    at_most: Annotated[
        Constraints, Option(metavar="NAME=X,...", help="Metric upper bounds")
    ] = None,
    at_least: Annotated[
        Constraints, Option(metavar="NAME=X,...", help="Metric lower bounds")
    ] = None,
    recipe: Recipe = None,
    validation_seeds: ValidationSeeds = defaults.VALIDATION_SEEDS,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out")] = False,
) -> None:
    """Train one ranker, and keep the checkpoint that scores best on the validation seeds."""
    feedgym_training.train(
        seed=seed,
        episodes=episodes,
        at_most=parse_pairs(",".join(at_most or ())),
        at_least=parse_pairs(",".join(at_least or ())),
        recipe=recipe,
        validation_seeds=validation_seeds,
        out=out,
        resume=resume,
        command=shlex.join(["feedgym-train", *sys.argv[1:]]),
        **settings,
    )
    about = load_ranker(out / RANKER_FILE).about
    print(f"Best on validation, after episode {about['best_episode']}: {_format_validation(about)}")
    print(f"Saved {out / RANKER_FILE}. As a policy, it is {shlex.quote(f'ranker:{out}')}")


@app.command("frontier")
@with_settings
def compute_frontier(
    settings: dict[str, Any],
    out: Annotated[Path, Option(help="The output directory; the same command resumes")],
    policies: Policies = None,
    strengths: Strengths = DEFAULT_STRENGTHS,
    gain: Gain = None,
    cost: Cost = None,
    training_seeds: TrainingSeeds = defaults.TRAINING_SEEDS,
    validation_seeds: ValidationSeeds = defaults.VALIDATION_SEEDS,
    test_seeds: Annotated[int, Option(min=1, help="Number of test seeds")] = defaults.TEST_SEEDS,
    episodes: Episodes = None,
    recipe: Recipe = None,
    workers: Annotated[int | None, Option(min=1, help="Processes", show_default="all")] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Sweep the trade-off between a gain and a Gini, for learned rankers and tuned baselines."""
    try:
        weights = [float(strength) for strength in strengths.split(",") if strength]
    except ValueError:
        raise ValueError(f"strengths must be numbers such as 0.1,0.3, not {strengths!r}") from None
    table = feedgym_training.frontier(
        out,
        policies=policies or None,
        strengths=weights,
        gain=gain,
        cost=cost,
        training_seeds=training_seeds,
        validation_seeds=validation_seeds,
        test_seeds=test_seeds,
        episodes=episodes,
        recipe=recipe,
        workers=workers,
        scheduler=scheduler,
        **settings,
    )
    for name in [name for name in table if f"{name}_margin" in table]:
        format_spec = ".1%" if name == "lead" else ".3f"
        table[name] = [
            " ± ".join(format(value, format_spec) for value in pair if not math.isnan(value))
            for pair in zip(table[name], table.pop(f"{name}_margin"), strict=True)
        ]
    print(table.to_string(index=False, na_rep=""))
    print(f"Means with 95% intervals. See {out / 'frontier.png'} and {out / 'frontier.csv'}")


@app.command("list")
def print_rankers() -> None:
    """List the pretrained rankers, each with its training command."""
    for name in list_rankers():
        about = load_ranker(name).about
        print(f"{name}\n  {about['command']}\n  on validation: {_format_validation(about)}")


def _format_validation(about: dict[str, Any]) -> str:
    run = about["run"]
    names = {**run["reward"], **run["at_most"], **run["at_least"]}
    return ", ".join(f"{name} {about['validation'][name]:.3f}" for name in names)


def main() -> None:
    command_line.run_app(app)
