"""The text summary of an experiment."""

import math
from typing import Any

from feedgym_baselines.experiments.recording import PER_USER_METRICS
from feedgym_baselines.experiments.results import Experiment
from feedgym_baselines.reports.descriptions import format_heading, format_number
from feedgym_baselines.reports.labels import shorten_labels

# Rates and counts, whose effects are given in percent. Other effects, as on a Gini, are absolute.
_RELATIVE_METRICS = ("engagement", "relevance", "feeds", *PER_USER_METRICS)
_EXTREME_DECILES = {"decile 1": "the bottom tenth", "decile 10": "the top tenth"}


def summarize_experiment(experiment: Experiment) -> list[str]:
    """Return one paragraph each on the launch, the A/B test, segments and alternative scenarios."""
    sections = [summarize_launch, _summarize_ab_test, _summarize_segments]
    if len(experiment.alternatives):
        sections.append(_summarize_alternatives)
    return [summarize(experiment) for summarize in sections]


def summarize_launch(experiment: Experiment) -> str:
    control, treatment = shorten_labels(experiment.policies).values()
    rows = experiment.effects.set_index("metric", drop=False)
    other_metric = "relevance" if experiment.metric == "creator_gini" else "creator_gini"
    primary, secondary = (_describe_change(rows.loc[m]) for m in (experiment.metric, other_metric))
    return f"Giving everyone {treatment} in place of {control} {primary}. It {secondary}."


def _summarize_ab_test(experiment: Experiment) -> str:
    # If the primary metric is undefined for an arm, use its proxy or else the first metric.
    rows = experiment.test.set_index("metric", drop=False)
    proxy = "engagements_per_user" if experiment.metric == "engagement" else None
    row = rows.loc[next(n for n in (experiment.metric, proxy, *rows.index) if n in rows.index)]
    subject = f"An A/B test that treats {100 * experiment.share:.3g}% of {experiment.by}s"
    name, true_effect = format_metric_name(row["metric"]), _format_effect(row, "true")
    estimate = f"{subject} would measure {_format_interval(row, 'measured')} in {name}"
    if get_significant_sign(row, "bias") == 0:
        return f"{estimate}, which cannot be told from the true {true_effect}."
    sign, true_sign = get_significant_sign(row, "measured"), get_significant_sign(row, "true")
    if not true_sign:
        bias = "find an effect that a launch does not clearly have" if sign else "mislead"
    elif sign == true_sign:
        bias = "overstate it" if get_significant_sign(row, "bias") == sign else "understate it"
    else:
        bias = "point the wrong way" if sign else "miss it"
    return f"{estimate}. The true effect is {true_effect}, so the test would {bias}."


def _summarize_segments(experiment: Experiment) -> str:
    table = experiment.segments.query("outcome == 'impressions' and control > 0")
    table = table[table.groupby("by")["by"].transform("size") > 1]
    table, clauses = table.assign(relative=table["change"] / table["control"]), []
    for verdict, noun, index in (("gains", "gain", -1), ("loses", "loss", 0)):
        if len(rows := table[table["verdict"] == verdict].sort_values("relative")):
            row = rows.iloc[index]
            size = format_number(row["relative"], "+.0%")
            clauses.append(f"the largest {noun} is for {_describe_segment(row)} ({size})")
    if not clauses:
        return "No kind of creator clearly gains or loses impressions."
    return f"In creators' impressions, {', and '.join(clauses)}."


def _summarize_alternatives(experiment: Experiment) -> str:
    metric = experiment.metric
    rows = experiment.alternatives[experiment.alternatives["metric"] == metric]
    sign = get_significant_sign(experiment.effects.set_index("metric").loc[metric], "true")
    differing = [row for _, row in rows.iterrows() if get_significant_sign(row, "true") != sign]
    if not differing and len(rows) == 1:
        return "The twin has one world only, so the answer was checked in no other."
    if not differing:
        return f"The answer for {format_metric_name(metric)} holds in all {len(rows)} worlds."
    cases = " ".join(f"In “{row['world']}” it {_describe_change(row)}." for row in differing)
    return f"The answer holds in {len(rows) - len(differing)} of {len(rows)} worlds. {cases}"


def get_significant_sign(row: Any, column: str) -> int:
    """Return the sign of the estimate in `column`, or 0 if its confidence interval contains 0."""
    return int(row[f"{column}_low"] > 0) - int(row[f"{column}_high"] < 0)


def _format_interval(row: Any, column: str) -> str:
    mean, low, high = (_format_effect(row, column + suffix) for suffix in ("", "_low", "_high"))
    return f"{mean} (95% interval {low} to {high})"


def _format_effect(row: Any, column: str) -> str:
    if row["metric"] in _RELATIVE_METRICS and row["control"] > 0:
        return format_number(row[column] / row["control"], "+.1%")
    return format_number(row[column], "+.3f")


def format_metric_name(metric: str) -> str:
    title = format_heading(metric)
    return title[0].lower() + title[1:]


def _describe_change(row: Any) -> str:
    name = format_metric_name(row["metric"])
    if math.isnan(row["true"]):
        return f"leaves {name} undefined"
    verb = ("makes no clear change to", "raises", "lowers")[get_significant_sign(row, "true")]
    means = f"from {format_number(row['control'])} to {format_number(row['treatment'])}"
    return f"{verb} {name}, {means}: {_format_interval(row, 'true')}"


def _describe_segment(row: Any) -> str:
    trait, segment = row["by"], row["segment"]
    labels = {"group": f"group {segment}", "joined": f"those who joined on {segment}"}
    return labels.get(trait, f"{_EXTREME_DECILES.get(segment, segment)} by {trait}")
