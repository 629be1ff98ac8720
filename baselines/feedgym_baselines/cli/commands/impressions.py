"""`feedgym impressions`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from feedgym_baselines.cli.options import (
    FirstSeed,
    Overwrite,
    PolicyArgument,
    SeedCount,
    with_settings,
)
from feedgym_baselines.offline.impressions import impression_log


@with_settings
def impressions(
    settings: dict[str, Any],
    policy: PolicyArgument,
    csv: Annotated[Path, typer.Argument(dir_okay=False, help="Such as log.csv or log.csv.gz")],
    seeds: SeedCount = 1,
    first_seed: FirstSeed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write every impression of a policy's episodes as a CSV table."""
    from feedgym.api.data import write_csv

    table = impression_log(policy, range(first_seed, first_seed + seeds), progress=True, **settings)
    write_csv(table, csv)
    print(f"Wrote {len(table):,} impressions to {csv}")
