"""The text and tables of a study's page."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

import feedgym
from feedgym_baselines.reports.descriptions import (
    describe_preset,
    format_heading,
    format_number,
    list_changed_settings,
)
from feedgym_baselines.reports.labels import shorten_labels
from feedgym_baselines.reports.page import MAX_ROWS, Report, Text
from feedgym_baselines.studies.published import TABLE1_METRICS
from feedgym_baselines.studies.results import Results

_STANDARD_METRICS = (*TABLE1_METRICS, "reinforcement", "relevance", "engagement")
_DEFAULT_VALUES = {"active_creators": 1, "active_readers": 1, "fallback_share": 0}
_CHURN_SETTINGS = {"active_creators": "creator_churn", "active_readers": "reader_churn"}
_TERMS = {
    "Impression": "One content in one feed, whether or not the reader examines it.",
    "Volume, unique reach": "A creator's impressions, and the number of users who were shown them.",
    "Degree": "A creator's followers at the start of the run.",
}


def select_metrics(results: Results) -> list[str]:
    """Return the standard metrics, those that vary in these runs, the reward and custom terms."""
    runs, variants = results.runs, results.settings.values()
    varying = [
        name
        for name, default in _DEFAULT_VALUES.items()
        if any(settings.get(_CHURN_SETTINGS.get(name, "")) for settings in variants)
        or (name in runs and (runs[name].dropna() != default).any())
    ]
    builtin = (*feedgym.METRICS, *_DEFAULT_VALUES, "feeds")
    custom = [name for name in results.metrics if name not in builtin]
    return [name for name in (*_STANDARD_METRICS, *varying, *custom) if name in results.metrics]


def add_runs(report: Report, results: Results) -> None:
    sizes = len(results.policies), len(results.settings), len(results.seeds)
    planned, finished, failed = results.planned, len(results.runs), len(results.failures)
    count = f"{finished:,}" if finished == planned else f"{finished:,} of {planned:,}"
    report.paragraph(
        Text(f"{count} runs", look="strong"),
        f" by feedgym {results.package_version}: policies × variants × seeds = ",
        " × ".join(map(str, sizes)) + ". ",
        "Values are means over seeds. Bands, bars and ± are 95% Student's t intervals."
        if sizes[2] > 1
        else "With one seed there are no intervals, so a difference may be noise.",
    )
    if unfinished := planned - finished - failed:
        note = f"Unfinished runs: {unfinished:,}. Run the study again to finish it."
        report.paragraph(note, look="alert")
    if failed:
        report.section(f"Failed runs: {failed}")
        report.paragraph("They are missing from all that follows.", look="alert")
        for failure in results.failures[:MAX_ROWS].itertuples():
            report.details(f"{failure.run}: {failure.error}", failure.traceback)


def add_metrics(
    report: Report, results: Results, tables: Mapping[str, pd.DataFrame], metrics: list[str]
) -> None:
    report.section("Final metrics")
    if len(results.runs) < results.planned:
        report.paragraph(
            "A mean over fewer seeds is marked, and can mislead beside the others. "
            "Compare by the differences below, which are paired.",
            look="alert",
        )
    _add_metric_table(report, results, tables["summary"], ["policy"], metrics, ".3f")
    report.paragraph("Every metric is in tables/summary.csv.", look="quiet")

    report.section("Differences from the baseline")
    differences = tables["differences"]
    if not results.baselines:
        report.paragraph("There are none, as no policy has a baseline to be compared with.")
    if len(differences):
        report.paragraph("The policy's value less its baseline's, taken seed by seed.")
        _add_metric_table(report, results, differences, ["policy", "baseline"], metrics, "+.3f")
    paired = set(zip(differences["variant"], differences["policy"], strict=True))
    if unpaired := [
        f"{policy} against {baseline}" + (f" at {variant}" if len(results.settings) > 1 else "")
        for variant in results.settings
        for policy, baseline in results.baselines.items()
        if (variant, policy) not in paired
    ]:
        report.paragraph(f"No seed was finished by both for {format_list(unpaired)}.", look="alert")


def add_definitions(report: Report, results: Results, metrics: list[str]) -> None:
    report.section("Definitions")
    described = {
        name: ("" if name == label else f"In full: {label}. ") + results.descriptions.get(label, "")
        for label, name in shorten_labels(results.policies).items()
    }
    if any(described.values()):
        report.section("Policies", level=3)
        report.definitions(described)
    report.section("Metrics", level=3)
    report.definitions(_TERMS)
    report.define_metrics(metrics)


def add_settings(report: Report, results: Results) -> None:
    report.section("Settings")
    names = shorten_labels(results.settings)
    rows = [
        (Text(names[label], below="" if names[label] == label else label), _format_settings(values))
        for label, values in results.settings.items()
    ]
    report.table(pd.DataFrame(rows, columns=["Variant", "Preset, and what differs from it"]))
    presets = {settings["preset"]: None for settings in results.settings.values()}
    report.definitions({name: describe_preset(name) for name in presets})
    report.paragraph(f"Seeds: {format_list(results.seeds, 50)}.", look="quiet")


def format_list(names: Sequence[Any], max_count: int = 20) -> str:
    texts = [str(name) for name in names[:max_count]]
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ("; " if any("," in text for text in texts) else ", ").join(texts) + suffix


def _add_metric_table(
    report: Report,
    results: Results,
    table: Any,
    keys: list[str],
    metrics: list[str],
    format_spec: str,
) -> None:
    keys = ["variant", *keys] if len(results.settings) > 1 else keys
    names = shorten_labels(results.settings) | shorten_labels(results.policies)
    rows: dict[Any, dict[str, Text]] = {}
    for record in table[table["metric"].isin(metrics)].to_dict("records"):
        cells = rows.setdefault(tuple(names[record[key]] for key in keys), {})
        cells[record["metric"]] = _format_cell(record, len(results.seeds), format_spec)
    lines = [[*labels, *(cells[name] for name in metrics)] for labels, cells in rows.items()]
    report.table(pd.DataFrame(lines, columns=list(map(format_heading, keys + metrics))), len(keys))


def _format_cell(record: dict[str, Any], seeds: int, format_spec: str) -> Text:
    notes = [f"± {format_number(record['high'] - record['mean'])}"] if record["seeds"] > 1 else []
    if is_partial := 0 < record["seeds"] < seeds:
        notes.append(f"{record['seeds']} of {seeds} seeds")
    return Text(
        format_number(record["mean"], format_spec),
        look="alert" if is_partial else "",
        below="\n".join(notes),
    )


def _format_settings(settings: dict[str, Any]) -> str:
    return ", ".join([f"preset = {settings['preset']}", *list_changed_settings(settings)])
