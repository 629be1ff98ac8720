"""The audit report: the inequality of a log's likes and, if it has them, impressions."""

from functools import partial
from pathlib import Path

import pandas as pd

from feedgym import Log, metrics
from feedgym.api import data
from feedgym.api.utils import Array
from feedgym_baselines.calibration import figures
from feedgym_baselines.calibration.profile import count_author_followers
from feedgym_baselines.reports.descriptions import format_heading, format_number
from feedgym_baselines.reports.page import Report

NO_IMPRESSIONS_WARNING = (
    "The log has no impressions, so this audit measures likes, not visibility. A post may lack "
    "likes because it was never shown, or because it did not appeal."
)
STATISTIC_DESCRIPTIONS = {
    "posts_per_day": "Posts per day.",
    "posters": "Distinct authors.",
    "likes_per_post": "Likes per post.",
    "comments_per_like": "Comments per like.",
    "posting_gini": "The Gini of posts per author.",
    "post_likes_gini": "The Gini of likes per post.",
    "creator_likes_gini": "The Gini of likes per author.",
    "unliked_share": "The share of posts with no like.",
    "top1_likes_share": "The share of likes on the top 1% of posts, their number rounded up.",
    "reaction_age": "Median hours from post to reaction, over reactions that have a time of day.",
    "burstiness": "(sd − mean) / (sd + mean) of an author's inter-post intervals, averaged over "
    "authors with 10 posts or more. It is about 0 for posts at random times.",
    "weekly_return": "The mean share of a full week's authors who also post in the next week.",
    "author_effect": "The author's effect: the one-way intraclass correlation of ln(1 + likes).",
}


def write_audit(log: Log, windows: list[data.Window], name: str, directory: data.FilePath) -> Path:
    """Write the report, with its tables and figures, and return the page's path."""
    counts = _count_by_entity(log)
    report = Report(f"Audit of {name}", "audit")
    report.paragraph(_format_finding(counts), look="answer")
    if log.impressions is None:
        report.paragraph(NO_IMPRESSIONS_WARNING, look="alert")
    report.paragraph(f"The log contains {log.format_summary()}. ", *_list_caveats(log, windows))

    if log.impressions is not None:
        visibility = pd.Series(log.visibility())
        report.section("Visibility")
        report.paragraph("Over the whole log, with the posts and authors that were never shown.")
        headings = visibility.index.map(format_heading)
        report.table(pd.DataFrame({"Metric": headings, "Value": visibility}))
        report.define_metrics(visibility.index)
        report.attach("visibility.csv", visibility.rename_axis("metric").reset_index(name="value"))

    curves = figures.build_lorenz_table(counts)
    if len(curves):
        report.section("Concentration")
        caption = "Lorenz curves over the whole log. The diagonal is an equal share for all."
        report.figure("lorenz", caption, partial(figures.plot_lorenz_curves, curves))
        report.attach("lorenz.csv", curves)

    _add_statistics(report, windows)
    plot = partial(figures.plot_distributions, {"log": windows})
    report.figure("distributions", figures.DISTRIBUTIONS_CAPTION, plot)
    return report.write(directory)


def format_statistic(value: float) -> str:
    spec = ",.0f" if abs(value) >= 100 else ".1f" if abs(value) >= 10 else ".3f"
    return format_number(value, spec)


def build_statistics_table(summary: pd.DataFrame) -> pd.DataFrame:
    """Format the result of `summarize_windows`, without `sd` if that is undefined."""
    table = summary.map(format_statistic).reset_index(names="Fact")
    if summary["sd"].isna().all():
        return table.drop(columns="sd").rename(columns={"mean": "Value"})
    return table.rename(columns={"mean": "Mean", "sd": "Standard deviation"})


def _add_statistics(report: Report, windows: list[data.Window]) -> None:
    statistics, weights = data.compute_statistics_by_window(windows), data.compute_weights(windows)
    report.section("Summary statistics")
    days = sum(window.days for window in windows) / len(windows)
    span = f"{len(statistics)} windows" if len(statistics) > 1 else "One window"
    sparse_count = (weights < 1).sum()
    report.paragraph(
        f"{span} of {days:.0f} days, from {statistics.index[0]:%Y-%m-%d}. Only the posts made in a "
        "window, and the reactions to them within it, count.",
        f" Nearly empty windows, which have less weight: {sparse_count}." if sparse_count else "",
    )
    descriptions = [STATISTIC_DESCRIPTIONS[name] for name in statistics]
    table = build_statistics_table(data.summarize_windows(windows, statistics))
    report.table(table.assign(Fact=statistics.columns.map(format_heading), Meaning=descriptions))
    rows = statistics.set_axis(statistics.index.strftime("%Y-%m-%d")).assign(weight=weights)
    report.attach("facts.csv", rows.reset_index())
    if len(statistics) > 2:
        caption = "Three summary statistics, by window."
        report.figure("windows", caption, partial(figures.plot_windows, statistics))


def _count_by_entity(log: Log) -> dict[str, dict[str, Array]]:
    posts, authors, is_like = {}, {}, log.reactions["kind"] == "like"
    posts["likes"], authors["likes"] = log.count_events(log.reactions, is_like)
    if log.impressions is not None:
        posts["impressions"], authors["impressions"] = log.count_events(log.impressions)
    authors["posts written"] = log.count_events(log.posts)[1]
    if log.follows is not None:
        authors["followers"] = count_author_followers(log).to_numpy()
    return {"posts": posts, "posters": authors}


def _format_finding(counts: dict[str, dict[str, Array]]) -> str:
    quantity = "impressions" if "impressions" in counts["posts"] else "likes"
    posts, authors = counts["posts"][quantity], counts["posters"][quantity]
    if not posts.any():
        return f"The log has no {quantity}."
    finding = (
        f"Over the whole log, the top tenth of posts got {metrics.top_share(posts):.0%} of the "
        f"{quantity}, and {metrics.long_tail(posts):.0%} of posts got none."
    )
    if authors.any():
        finding += f" The top tenth of authors got {metrics.top_share(authors):.0%}."
    return finding


def _list_caveats(log: Log, windows: list[data.Window]) -> list[str]:
    anonymous_count = log.posts["author"].isna().sum()
    early_count = sum((window.timed_ages < 0).sum() for window in windows)
    counts = {
        **{f"{name} were dropped, as their posts are absent": n for name, n in log.absent.items()},
        "posts have no author, and count only in the statistics about posts": anonymous_count,
        "reactions have a date but no time of day": log.reactions["date_only"].sum(),
        "reactions are earlier than their posts: check the time zones": early_count,
    }
    return [f"{count:,} {caveat}. " for caveat, count in counts.items() if count]
