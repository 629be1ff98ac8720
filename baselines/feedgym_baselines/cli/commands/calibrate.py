"""`feedgym calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from feedgym_baselines.cli.commands.audit import DayFirst, LogDirectory, Timezone
from feedgym_baselines.cli.commands.sweep import SchedulerOption, WorkersOption
from feedgym_baselines.cli.options import with_settings


@with_settings
def calibrate(
    settings: dict[str, Any],
    log: LogDirectory,
    policy: Annotated[str, typer.Option(help="The platform's logging policy, as in evaluate")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The output directory")],
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same twin")] = 0,
    effort: Annotated[float, typer.Option(help="Scales the number of runs")] = 1.0,
    timezone: Timezone = "UTC",
    day_first: DayFirst = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Fit a simulated twin to a platform's log. Given settings are fixed, not fitted."""
    from feedgym import read_log
    from feedgym_baselines.calibration import fitting
    from feedgym_baselines.calibration.goodness_of_fit import summarize_fit
    from feedgym_baselines.calibration.report import build_fit_table
    from feedgym_baselines.calibration.twin import SETTINGS_FILE, TWIN_FILES
    from feedgym_baselines.reports.directory import check_report_directory

    check_report_directory(out, TWIN_FILES, "twin")
    parsed_log = read_log(log, timezone=timezone, day_first=day_first)
    execution: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "progress": True}
    twin = fitting.calibrate(parsed_log, policy, seed=seed, effort=effort, **execution, **settings)
    report_path = twin.write(out)
    print(build_fit_table(twin.fit).to_string(index=False), end="\n\n")
    print(summarize_fit(twin.fit))
    print(f"Alternative models with a similar fit: {', '.join(twin.alternatives)}")
    print(f"Settings: {out / SETTINGS_FILE}\nReport: {report_path}")
