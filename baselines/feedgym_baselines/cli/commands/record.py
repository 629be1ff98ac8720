"""`feedgym record`."""

from typing import Annotated, Any

import typer

from feedgym_baselines.cli.options import FirstSeed, PolicyArgument, SeedCount, with_settings
from feedgym_baselines.offline.datasets import record_dataset


@with_settings
def record(
    settings: dict[str, Any],
    policy: PolicyArgument,
    dataset_id: Annotated[str, typer.Argument(help="A new id, such as feedgym/fp-v0")],
    seeds: SeedCount = 1,
    first_seed: FirstSeed = 0,
) -> None:
    """Record a policy's episodes as a local Minari dataset."""
    seed_range = range(first_seed, first_seed + seeds)
    dataset = record_dataset(dataset_id, policy, seed_range, progress=True, **settings)
    megabytes, directory = dataset.storage.get_size(), dataset.storage.data_path.parent
    print(f"Wrote {dataset.total_steps:,} steps, {megabytes:,.1f} MB, to {directory}")
