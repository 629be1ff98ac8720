"""`feedgym sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from feedgym_baselines.studies import Study

OutOption = Annotated[
    Path, typer.Option(file_okay=False, help="The directory for runs and the report")
]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="Processes on this machine", show_default="one per core")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Execute the runs on this Dask cluster")
]


def sweep(
    study: Annotated[Path, typer.Argument(dir_okay=False, help="A TOML study file")],
    out: OutOption,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run policies × settings × seeds, and write a report. Repeat the command to resume."""
    from feedgym_baselines.studies import read_study

    run_and_report(read_study(study), out, workers, scheduler)


def run_and_report(study: "Study", out: Path, workers: int | None, scheduler: str | None) -> None:
    from feedgym_baselines.reports.directory import check_report_directory
    from feedgym_baselines.studies import FailedRuns, run_study, write_report
    from feedgym_baselines.studies.storage import StudyManifest

    with StudyManifest.lock(out):  # also while the report is written
        check_report_directory(out, ["report.html", "runs.csv"])
        try:
            results = run_study(study, out, workers=workers, scheduler=scheduler, progress=True)
        except FailedRuns as error:
            page = write_report(error.results, out, workers=workers)
            error.add_note(f"The other runs are stored, and reported in {page}")
            raise
        print(f"{len(results.runs)} runs. Report: {write_report(results, out, workers=workers)}")
