"""A study's report.html, with its tables and figures."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from feedgym.api.utils import AnyPath, format_unknown_name
from feedgym_baselines.reports.page import Report
from feedgym_baselines.studies import analyses, published
from feedgym_baselines.studies.reporting import reproduction, sections, selection
from feedgym_baselines.studies.reporting.sections import format_list
from feedgym_baselines.studies.reporting.selection import FigureSpec, Tables
from feedgym_baselines.studies.results import Results
from feedgym_baselines.studies.takeaways import check_takeaways

MAX_DETAILED = 8  # sets of detailed figures; each takes seconds to render
_ANALYSES: dict[str, Any] = {
    "summary": analyses.summary,
    "differences": analyses.differences,
    "volume_distribution": analyses.volume_distribution,
    "lorenz_curves": analyses.lorenz_curves,
    "by_degree": analyses.by_degree,
    "differences_by_degree": functools.partial(analyses.by_degree, relative=True),
    "degree_gradient": analyses.degree_gradient,
    "reinforcement_by_age": analyses.reinforcement_by_age,
}


def write_report(
    results: Results,
    out: AnyPath,
    *,
    workers: int | None = None,
    detailed: Sequence[str] | None = None,
) -> Path:
    """Write report.html with its tables and figures, and return the path of the page.

    Args:
        results: The study's results. Those of `paper_study` add table1.csv and the claims.
        out: The output directory, whose previous report is replaced.
        workers: The number of processes that render figures; by default one per core.
        detailed: The variants that get every kind of figure; by default up to eight.
    """
    report = Report(results.title, "study")
    tables = _run_analyses(results) if len(results.runs) else {}
    report.attach("runs.csv", results.runs)
    if len(results.periods):
        report.attach("periods.csv", results.periods)
    for name, table in tables.items():
        report.attach(f"tables/{name}.csv", table)
    metrics = sections.select_metrics(results)
    if published.is_paper_study(results):
        metrics = [name for name in metrics if name != "mean_reward"]  # the paper has no reward
        _add_reproduction(report, results, tables, metrics)
    else:
        sections.add_runs(report, results)
        if tables:
            sections.add_metrics(report, results, tables, metrics)
            variants = _select_variants(results, detailed)
            _add_study_figures(report, results, tables, metrics, variants)
    sections.add_definitions(report, results, metrics)
    sections.add_settings(report, results)
    return report.write(out, workers)


def _run_analyses(results: Results) -> dict[str, pd.DataFrame]:
    periods = {"by_period": analyses.by_period(results)} if len(results.periods) else {}
    return {name: analysis(results) for name, analysis in _ANALYSES.items()} | periods


def _add_reproduction(report: Report, results: Results, tables: Tables, metrics: list[str]) -> None:
    table1, takeaways = published.table1(results), check_takeaways(results)
    report.attach("table1.csv", table1)
    report.attach("tables/takeaways.csv", takeaways)
    reproduction.add_conclusion(report, results, takeaways)
    sections.add_runs(report, results)
    reproduction.add_takeaways(report, takeaways)
    reproduction.add_table1(report, results, table1)
    sections.add_metrics(report, results, tables, metrics)
    report.section("Figures")
    report.paragraph("They are numbered as in the paper.")
    _add_figures(report, itertools.count(1), selection.select_paper_figures(results, tables))


def _add_study_figures(
    report: Report, results: Results, tables: Tables, metrics: list[str], variants: list[str]
) -> None:
    report.section("Figures")
    numbers, has_variants = itertools.count(1), len(results.settings) > 1
    if len(results.policies) > selection.MAX_PER_FIGURE:
        report.paragraph(f"Figures are split at {selection.MAX_PER_FIGURE} policies.")
    if has_variants:
        overviews = selection.select_overviews(results, tables["summary"], metrics)
        _add_figures(report, numbers, overviews[: selection.MAX_OVERVIEWS])
        if omitted := overviews[selection.MAX_OVERVIEWS :]:
            note = f"{len(omitted)} more overviews are left out, from “{omitted[0].caption}” on."
            report.paragraph(note, " tables/summary.csv has their values.", look="alert")
    if others := [name for name in results.settings if name not in variants]:
        report.paragraph(
            f"The figures below show {len(variants)} of the {len(results.settings)} variants in "
            f"detail, and not {format_list(others)}. The files in tables/ cover every "
            "finished run, and write_report(results, out, detailed=[…]) draws others."
        )
    for variant in variants:
        if has_variants:
            report.section(f"At {variant}", level=3)
        subset, subset_tables, prefix = results, tables, f"At {variant}. " if has_variants else ""
        runs = results.runs[results.runs["variant"] == variant]
        if len(runs) < len(results.policies) * len(results.seeds):
            subset = selection.restrict_to_shared_seeds(results, variant)
            subset_tables = _run_analyses(subset)
            report.paragraph(_format_shared_seeds_note(subset, results), look="alert")
            prefix += f"On {len(subset.seeds)} of {len(results.seeds)} seeds. "
        figures = selection.select_variant_figures(subset, subset_tables, variant, metrics)
        _add_figures(report, numbers, figures, prefix)


def _add_figures(
    report: Report, numbers: Iterator[int], figures: Iterable[FigureSpec], prefix: str = ""
) -> None:
    for (caption, draw), number in zip(figures, numbers, strict=False):
        report.figure(f"figure_{number:02}", f"Figure {number}. {prefix}{caption}.", draw)


def _select_variants(results: Results, requested: Sequence[str] | None) -> list[str]:
    """Validate `requested`, or by default select evenly spaced variants."""
    available = list(results.runs["variant"].unique())
    if requested is None:
        group_count = len(selection.split_into_groups(results.policies))
        count = min(len(available), max(1, MAX_DETAILED // group_count))
        return [available[round(index)] for index in np.linspace(0, len(available) - 1, count)]
    variants = [requested] if isinstance(requested, str) else list(requested)
    for name in variants:
        if name not in available:
            raise ValueError(format_unknown_name("variant", name, available))
    return variants


def _format_shared_seeds_note(subset: Results, results: Results) -> str:
    note = "Runs are missing here. So that the policies compare fairly, these figures use only the "
    note += f"seeds that all of them finished: {format_list(subset.seeds)}."
    if absent := [label for label in results.policies if label not in set(subset.runs["policy"])]:
        note += f" Omitted for lack of runs: {format_list(absent)}."
    return note
