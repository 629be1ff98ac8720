"""`feedgym reproduce`."""

from typing import Annotated, Any

import typer

from feedgym_baselines.cli.commands.sweep import (
    OutOption,
    SchedulerOption,
    WorkersOption,
    run_and_report,
)
from feedgym_baselines.cli.options import with_settings


@with_settings
def reproduce(
    settings: dict[str, Any],
    out: OutOption,
    preset: Annotated[
        str | None,
        typer.Option(
            help="published gives the paper's numbers; paper follows its text",
            show_default="published",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="The number of seeds")] = 10,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run the paper's 7 feeds on 2 topologies, and write its Table 1, figures and a report."""
    from feedgym_baselines.studies import paper_study

    preset = preset or (settings["settings"].preset if "settings" in settings else "published")
    run_and_report(paper_study(seeds, preset=preset, **settings), out, workers, scheduler)
