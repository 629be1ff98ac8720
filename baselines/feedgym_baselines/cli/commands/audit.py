"""`feedgym audit`."""

from pathlib import Path
from typing import Annotated

import typer

LogDirectory = Annotated[Path, typer.Argument(help="A directory with posts.csv and reactions.csv")]
Timezone = Annotated[str, typer.Option(help="For times without an offset, such as Europe/Paris")]
DayFirst = Annotated[
    bool | None,
    typer.Option("--day-first/--month-first", help="How to read dates such as 01/02/2024"),
]


def audit(
    log: LogDirectory,
    out: Annotated[Path | None, typer.Option(file_okay=False, help="Write a report here")] = None,
    timezone: Timezone = "UTC",
    day_first: DayFirst = None,
) -> None:
    """Print a log's summary statistics, and report the inequality of its likes and impressions."""
    from feedgym import read_log
    from feedgym.api.data import summarize_windows
    from feedgym_baselines.calibration import audit
    from feedgym_baselines.reports.directory import check_report_directory

    if out:
        check_report_directory(out, kind="audit")
    parsed_log = read_log(log, timezone=timezone, day_first=day_first)
    windows = parsed_log.split_windows()
    table = audit.build_statistics_table(summarize_windows(windows))
    print(table.to_string(index=False), end="\n\n")
    if parsed_log.impressions is None:
        print(audit.NO_IMPRESSIONS_WARNING)
    else:
        for name, value in parsed_log.visibility().items():
            print(f"{name:>22} {audit.format_statistic(value)}")
    if out:
        print(f"Report: {audit.write_audit(parsed_log, windows, log.resolve().name, out)}")
