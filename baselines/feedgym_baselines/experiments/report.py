"""An experiment's HTML report: summary, time series, A/B test bias and segment effects."""

import functools
from pathlib import Path
from typing import Any

import pandas as pd

from feedgym_baselines.experiments import figures, summary
from feedgym_baselines.experiments.effects import FALSE_DISCOVERY_RATE
from feedgym_baselines.experiments.recording import PER_USER_METRICS, REPLICATE_COUNT
from feedgym_baselines.experiments.results import Experiment
from feedgym_baselines.reports.descriptions import describe_preset, format_heading
from feedgym_baselines.reports.labels import shorten_labels
from feedgym_baselines.reports.page import Report, Text, format_estimate

_DEFAULT_METRICS = ("engagement", "relevance", "creator_gini", "weighted_creator_gini",
                    "creator_coverage", "content_gini", "active_creators",
                    "active_readers")  # fmt: skip
MAX_LISTED_USERS = 5  # per sign of the effect


def write_report(experiment: Experiment, directory: Path, workers: int | None) -> Path:
    control, treatment = shorten_labels(experiment.policies).values()
    report = Report(f"What if {treatment} replaced {control}?")
    first, *rest = summary.summarize_experiment(experiment)
    report.paragraph(first, look="answer")
    for sentences in rest:
        report.paragraph(sentences)
    report.attach("effects.csv", experiment.effects)
    for name in ("course", "test", "segments", "users", "alternatives"):
        if len(table := getattr(experiment, name)):
            report.attach(f"tables/{name}.csv", table)
    metrics = list(dict.fromkeys([experiment.metric, *_DEFAULT_METRICS]))
    _add_launch(report, experiment, metrics)
    _add_ab_test(report, experiment)
    _add_segments(report, experiment)
    _add_users(report, experiment)
    if len(experiment.alternatives):
        _add_alternatives(report, experiment)
    _add_definitions(report, experiment, dict.fromkeys([*metrics, *experiment.test["metric"]]))
    return report.write(directory, workers)


def _add_launch(report: Report, experiment: Experiment, metrics: list[str]) -> None:
    report.section("The course over time")
    candidates = dict.fromkeys([experiment.metric, "creator_gini", "relevance", "engagement"])
    plotted = [name for name in candidates if name not in PER_USER_METRICS][:3]
    days = experiment.course["last_day"].min() + 1
    period_name = {1: "day", 7: "week"}.get(days, f"period of {days} days")
    caption = (
        f"Each policy for everyone, measured within each whole {period_name}. "
        f"Bands are 95% intervals over {len(experiment.seeds)} seeds."
    )
    draw = functools.partial(figures.draw_time_series, experiment, plotted)
    report.figure("course", caption, draw)
    report.paragraph("Over the whole run, with differences taken seed by seed:")
    rows = experiment.effects.set_index("metric").loc[metrics].rename(format_heading)
    report.table(_build_effect_table(experiment, rows, "Metric"))


def _add_ab_test(report: Report, experiment: Experiment) -> None:
    report.section("Measured beside true")
    other = "creators" if experiment.by == "reader" else "readers"
    report.paragraph(
        f"The test compares treated {experiment.by}s with the rest, on one platform. Both arms "
        f"share the same {other}, so what one arm is shown can change the other's results. The "
        "true effect compares two platforms, on each of which everyone has the same policy."
    )
    draw = functools.partial(figures.draw_ab_test, experiment.test)
    report.figure("test", "What the test measures, and the truth, with 95% intervals.", draw)
    columns = {"measured": "Measured", "true": "True", "bias": "Measured less true"}
    alert = Text("yes", look="alert")
    rows = [
        {
            "Metric": format_heading(row["metric"]),
            "Control": row["control"],
            **{title: _format_estimate_cell(row, column) for column, title in columns.items()},
            "Biased": alert if summary.get_significant_sign(row, "bias") else "not clearly",
        }
        for row in experiment.test.to_dict("records")
    ]
    report.table(pd.DataFrame(rows))


def _add_segments(report: Report, experiment: Experiment) -> None:
    report.section("Who gains")
    counts = experiment.segments.groupby("by")["segment"].nunique()
    if traits := [trait for trait in figures.TRAIT_TITLES if counts[trait] > 1]:
        caption = (
            "The change for each kind of user, with 95% intervals. Blue is a clear gain, orange a "
            "clear loss, and grey neither. Decile 1 is the lowest at the start of the run. Users "
            "who tie share a decile, which can leave another empty."
        )
        draw = functools.partial(figures.draw_segments, experiment.segments, traits)
        report.figure("segments", caption, draw)


def _add_users(report: Report, experiment: Experiment) -> None:
    report.section("Single users", level=3)
    report.paragraph(
        f"One user's outcome is mostly noise, so each policy ran {REPLICATE_COUNT} times on the "
        f"users of seed {experiment.seeds[0]}. A user is listed only if the change is significant "
        f"against A/A comparisons, at a false discovery rate of about {FALSE_DISCOVERY_RATE:.0%}."
    )
    verdicts = pd.crosstab(experiment.users["outcome"], experiment.users["verdict"])
    verdicts = verdicts.reindex(columns=["gains", "loses", "unclear"], fill_value=0)
    verdicts.columns = ["Users who gain", "Users who lose", "Unclear"]
    report.table(verdicts.rename(figures.OUTCOME_TITLES).reset_index(names="Outcome"))
    creators = experiment.users.query("outcome == 'impressions'")
    gains = creators.query("verdict == 'gains'").nlargest(MAX_LISTED_USERS, "change")
    losses = creators.query("verdict == 'loses'").nsmallest(MAX_LISTED_USERS, "change")
    if len(listed := pd.concat([gains, losses])):
        report.paragraph("The largest clear changes in a creator's impressions:")
        titles = ["User", *shorten_labels(experiment.policies).values(), "Change"]
        table = listed[["user", "control", "treatment", "change"]].astype({"user": str})
        formats = dict(zip(titles[1:], (",.0f", ",.0f", "+,.0f"), strict=True))
        report.table(table.set_axis(titles, axis=1), formats=formats)


def _add_alternatives(report: Report, experiment: Experiment) -> None:
    report.section("In other worlds")
    metric_name = summary.format_metric_name(experiment.metric)
    report.paragraph(f"The launch's effect on {metric_name} in each:")
    rows = experiment.alternatives[experiment.alternatives["metric"] == experiment.metric]
    report.table(_build_effect_table(experiment, rows.set_index("world"), "World"))


def _add_definitions(report: Report, experiment: Experiment, metrics: Any) -> None:
    report.section("Definitions and settings")
    report.definitions(experiment.policies)
    report.define_metrics(metrics)
    report.definitions({format_heading(name): PER_USER_METRICS.get(name, "") for name in metrics})
    pairs = [f"{name} = {value}" for name, value in experiment.world.items() if value is not None]
    report.paragraph(f"Settings: {', '.join(pairs)}. ", describe_preset(experiment.world["preset"]))
    report.paragraph(f"Seeds: {', '.join(map(str, experiment.seeds))}.", look="quiet")


def _build_effect_table(
    experiment: Experiment, rows: pd.DataFrame, index_title: str
) -> pd.DataFrame:
    cells = [
        (name, row["control"], row["treatment"], _format_estimate_cell(row, "true"))
        for name, row in zip(rows.index, rows.to_dict("records"), strict=True)
    ]
    titles = [index_title, *shorten_labels(experiment.policies).values(), "Effect"]
    return pd.DataFrame(cells, columns=titles)


def _format_estimate_cell(row: Any, column: str) -> Text:
    return format_estimate(row[column], row[f"{column}_low"], row[f"{column}_high"], "+,.3f")
