"""`feedgym benchmark`."""

from typing import Annotated

import typer

from feedgym import TASKS
from feedgym_baselines.cli.commands.sweep import SchedulerOption, WorkersOption
from feedgym_baselines.cli.options import CsvOutput, Overwrite

_POLICIES_HELP = "Such as module:attribute, Greedy, Reference, ShortSighted or 'ranker:{task}'"


def benchmark(
    policies: Annotated[list[str], typer.Argument(help=_POLICIES_HELP)],
    task: Annotated[
        list[str] | None, typer.Option(help="Task name; repeatable", show_default=", ".join(TASKS))
    ] = None,
    test_seed: Annotated[int | None, typer.Option(min=0, help="Derives other test seeds")] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    csv: CsvOutput = None,
    overwrite: Overwrite = False,
) -> None:
    """Score policies on the fixed tasks and seeds: 0 is Random, and 100 the task's reference."""
    from feedgym.api.data import write_csv
    from feedgym_baselines.evaluation import benchmark

    tasks = [name.strip() for names in task or TASKS for name in names.split(",")]
    rows = benchmark.benchmark(
        policies, tasks, test_seed=test_seed, workers=workers, scheduler=scheduler, progress=True
    )
    print(f"Over {len(benchmark.TEST_SEEDS)} test seeds; low to high is the score's 95% interval")
    formats = {"mean_reward": "{:.4f}".format}
    print(rows.to_string(index=False, formatters=formats, float_format="{:.1f}".format))
    if len(set(tasks)) > 1:
        for label, mean in rows.groupby("policy", sort=False)["score"].mean().items():
            print(f"Mean score of {label}: {mean:.1f}")
    if csv:
        write_csv(rows, csv)
