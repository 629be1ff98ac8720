"""`feedgym evaluate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from feedgym import METRICS
from feedgym.api.utils import format_unknown_name
from feedgym_baselines.cli.commands.sweep import SchedulerOption, WorkersOption
from feedgym_baselines.cli.options import CsvOutput, FirstSeed, Overwrite, SeedCount, with_settings
from feedgym_baselines.evaluation import evaluate as evaluation
from feedgym_baselines.evaluation.run import RUN_COLUMNS
from feedgym_baselines.policies.registry import PAPER_POLICIES

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_METRICS = (
    "content_gini, creator_gini, content_coverage, creator_coverage, reinforcement, relevance, "
    "engagement, fallback_share"
)
_POLICIES_HELP = "Such as FP, 'F(follower_share=0.3)', ranker:NAME_OR_PATH or module:attribute"


@with_settings
def evaluate(
    settings: dict[str, Any],
    policies: Annotated[
        list[str] | None, typer.Argument(help=_POLICIES_HELP, show_default="the paper's seven")
    ] = None,
    seeds: SeedCount = 10,
    first_seed: FirstSeed = 0,
    period_days: Annotated[int | None, typer.Option(help="Period length for metrics")] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    show: Annotated[str, typer.Option(help="Comma-separated metrics")] = _DEFAULT_METRICS,
    csv: CsvOutput = None,
    overwrite: Overwrite = False,
) -> None:
    """Run policies, and print each metric's mean and standard deviation over seeds."""
    from feedgym.api.data import write_csv

    metrics, choices = show.replace(" ", "").split(","), (*METRICS, *RUN_COLUMNS)
    for metric in metrics:
        if metric not in choices:
            raise ValueError(format_unknown_name("metric", metric, choices))
    runs = evaluation.evaluate(
        policies or PAPER_POLICIES,
        range(first_seed, first_seed + seeds),
        period_days=period_days,
        workers=workers,
        scheduler=scheduler,
        progress=True,
        **settings,
    )
    print(f"Mean ± standard deviation over {seeds} seeds" if seeds > 1 else f"Seed {first_seed}")
    groups = runs.groupby(["policy", "first_day"] if period_days else "policy", sort=False)
    print(groups[metrics].agg(_format_mean_and_std).reset_index().to_string(index=False))
    if csv:
        write_csv(runs, csv)


def _format_mean_and_std(values: "pd.Series") -> str:
    defined = values.dropna()
    if defined.empty:
        return "undefined"
    std = f" ± {defined.std():.3f}" if len(defined) > 1 else ""
    count = f" (n={len(defined)})" if len(defined) < len(values) else ""
    return f"{defined.mean():.3f}{std}{count}"
