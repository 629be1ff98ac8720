"""`feedgym experiment`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from feedgym import Settings
from feedgym_baselines.cli.commands.sweep import OutOption, SchedulerOption, WorkersOption
from feedgym_baselines.cli.options import SETTINGS_FILE, with_settings


@with_settings
def experiment(
    context: typer.Context,
    settings: dict[str, Any],
    control: Annotated[str, typer.Argument(help="The current policy: a name, or module:attribute")],
    treatment: Annotated[str, typer.Argument(help="The policy that would replace it")],
    out: OutOption,
    share: Annotated[float, typer.Option(help="Fraction of users in the treatment arm")] = 0.5,
    by: Annotated[str, typer.Option(metavar="reader|creator", help="Randomized unit")] = "reader",
    seeds: Annotated[int, typer.Option(help="Number of seeds")] = 10,
    metric: Annotated[
        str | None, typer.Option(help="Primary metric", show_default="engagement, or relevance")
    ] = None,
    period_days: Annotated[
        int | None, typer.Option(help="Period length of the time series", show_default="7, or 1")
    ] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Report the effect of replacing CONTROL with TREATMENT. Repeat the command to resume.

    With a twin's --settings, it also estimates the effect under the twin's alternative fits.
    """
    from feedgym_baselines.experiments.runner import run_experiment
    from feedgym_baselines.experiments.summary import summarize_experiment

    alternatives = _load_alternatives(context.params["settings"], settings)
    result = run_experiment(
        control, treatment, out, share=share, by=by, seeds=seeds, metric=metric,
        period_days=period_days, alternatives=alternatives, workers=workers, scheduler=scheduler,
        progress=True, **settings,
    )  # fmt: skip
    print(*summarize_experiment(result), f"Report: {out / 'report.html'}", sep="\n")


def _load_alternatives(source: str | None, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the alternative fits of the twin at `source`, overridden by the command's options."""
    from feedgym_baselines.calibration.twin import ALTERNATIVES_FILE, read_alternatives

    if source is None:
        return {}
    path = Path(source).expanduser()
    directory = path.parent if path.name == SETTINGS_FILE else path
    if not (directory / ALTERNATIVES_FILE).exists():
        return {}
    return {
        name: settings | {"settings": Settings(**values)}
        for name, values in read_alternatives(directory).items()
    }
