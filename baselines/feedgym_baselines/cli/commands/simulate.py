"""`feedgym simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from feedgym_baselines.cli.options import with_settings


@with_settings
def simulate(
    settings: dict[str, Any],
    policy: Annotated[str, typer.Argument(help="As in evaluate")],
    out: Annotated[Path, typer.Option(file_okay=False, help="A new or empty output directory")],
    seed: Annotated[int, typer.Option(min=0, help="The run's seed")] = 0,
    record_impressions: Annotated[
        bool, typer.Option("--impressions/--no-impressions", help="Write every slot of every feed")
    ] = True,
) -> None:
    """Simulate one episode, and write it as a log that audit and calibrate read."""
    from feedgym.api.data import check_new_directory
    from feedgym_baselines.calibration import simulate

    check_new_directory(out)
    log = simulate.simulate(policy, seed, **settings, record_impressions=record_impressions)
    log.write(out)
    print(f"Wrote {log.format_summary()}, to {out}")
    for name, count in log.absent.items():
        print(f"Dropped {count:,} {name} that concern comments, or posts of the warm-up")
