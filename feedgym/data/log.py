"""A platform's log, real or simulated."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from feedgym import metrics
from feedgym.data.csv_writer import write_csv_draft
from feedgym.data.log_tables import EVENT_TABLES, TABLES, find_post_rows, normalize_tables
from feedgym.data.summary_statistics import KINDS, WINDOW_DAYS, Window
from feedgym.data.table import FilePath
from feedgym.data.timestamps import is_midnight, parse_utc_times
from feedgym.data.windows import compute_statistics_by_window, find_active_period, summarize_windows
from feedgym.utils.array_types import Array
from feedgym.utils.atomic_io import atomic_write, is_empty_directory
from feedgym.utils.paper_constants import REINFORCEMENT_AGE, WINDOW

_HOUR, _DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A platform's event log. Times are in UTC.

    Attributes:
        posts: The items, with columns `post`, `author` and `time`.
        reactions: The interactions: `post`, `user`, `time`, `kind` and `date_only`.
        follows: The edges, if known: `follower` and `followed`.
        impressions: If known, `post`, `user`, `time` and `slot` (the position in the feed).
        absent: By table, the number of rows dropped because their post is not in `posts`.
    """

    posts: pd.DataFrame
    reactions: pd.DataFrame
    follows: pd.DataFrame | None = None
    impressions: pd.DataFrame | None = None
    absent: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        tables, absent = normalize_tables(self._get_tables())
        absent = dict(Counter(self.absent) + Counter(absent))
        vars(self).update(tables, absent=absent)  # the dataclass is frozen

    def __repr__(self) -> str:
        return f"<Log of {self.format_summary()}>"

    def format_summary(self) -> str:
        sizes = ", ".join(f"{len(table):,} {name}" for name, table in self._get_tables().items())
        times = self.posts["time"]
        text = f"{sizes}, posted from {times.min():%Y-%m-%d} to {times.max():%Y-%m-%d}"
        if count := self.count_outliers():
            start, end = find_active_period(parse_utc_times(self.posts))
            text += f" (the statistics cover {start} to {end - _DAY}; outliers excluded: {count:,})"
        return text

    def count_outliers(self) -> int:
        """Return the number of posts that are too far from the others to be in any window."""
        times = parse_utc_times(self.posts)
        start, end = find_active_period(times)
        return int(np.count_nonzero((times < start) | (times >= end)))

    def facts(self) -> pd.DataFrame:
        """Compute the summary statistics.

        Returns:
            A column per statistic and a row per window, indexed by the window's start.
        """
        return compute_statistics_by_window(self.split_windows())

    def summarize_facts(self) -> pd.DataFrame:
        """Average the summary statistics over the windows. Nearly empty windows have less weight.

        Returns:
            A row per statistic, with columns `mean` and `sd`.
        """
        return summarize_windows(self.split_windows())

    def split_windows(self, days: int | None = None) -> list[Window]:
        """Split the log, without its outliers, into windows of equal length near 60 days.

        With `days`, the windows have that length instead, and a shorter remainder is dropped.
        """
        post_times, reaction_times = parse_utc_times(self.posts), parse_utc_times(self.reactions)
        start, end = find_active_period(post_times)
        span = int((end - start) // _DAY)
        count = max(1, span // days if days else int(span / WINDOW_DAYS + 0.5))
        # Reactions to a short log count for as long as they would in a full window.
        total_days = count * days if days else span if count > 1 else max(span, WINDOW_DAYS)
        edges = start + np.arange(count + 1) * total_days // count * _DAY
        authors = pd.factorize(self.posts["author"])[0]
        rows = find_post_rows(self.posts, self.reactions)
        kinds = pd.Categorical(self.reactions["kind"], KINDS).codes
        lacks_age = self.reactions["date_only"].to_numpy(bool) | is_midnight(post_times).all()
        ages = np.where(lacks_age, np.nan, (reaction_times - post_times[rows]) / _HOUR)
        post_windows = np.searchsorted(edges, post_times, side="right") - 1
        post_windows[(post_times < start) | (post_times >= end)] = count
        window_ends = edges.take(post_windows + 1, mode="clip")
        reaction_windows = np.where(reaction_times < window_ends[rows], post_windows[rows], count)
        windows, post_indices = [], np.empty(len(post_times), int)
        groups = _group_indices(post_windows, count), _group_indices(reaction_windows, count)
        for index, (posts, reactions) in enumerate(zip(*groups, strict=True)):
            post_indices[posts] = np.arange(len(posts))
            length = int((min(end, edges[index + 1]) - edges[index]) // _DAY)
            post_data = authors[posts], (post_times[posts] - edges[index]) / _HOUR
            reaction_data = post_indices[rows[reactions]], kinds[reactions], ages[reactions]
            windows.append(Window(edges[index], length, *post_data, *reaction_data))
        return windows

    def between(self, start: Any = None, end: Any = None) -> "Log":
        """Select a time range.

        Args:
            start: The inclusive lower bound, as `pandas.to_datetime` accepts it. None is unbounded.
            end: The exclusive upper bound, likewise.

        Returns:
            The log of the posts created in the range, with their events before `end`.
        """
        first = pd.to_datetime(start or "1900", utc=True).to_datetime64()
        last = pd.to_datetime(end or "2250", utc=True).to_datetime64()
        is_kept = (parse_utc_times(self.posts) >= first) & (parse_utc_times(self.posts) < last)
        tables = {"posts": self.posts[is_kept]}
        for name, table in self._get_tables().items():
            if name in EVENT_TABLES:
                has_post = is_kept[find_post_rows(self.posts, table)]
                tables[name] = table[has_post & (parse_utc_times(table) < last)]
        return replace(self, absent={}, **{n: t.reset_index(drop=True) for n, t in tables.items()})

    def count_events(self, table: pd.DataFrame, weights: Any = None) -> tuple[Array, Array]:
        """Return the weighted row count of `table` per post and per author, zeros included."""
        rows = find_post_rows(self.posts, table)
        by_post = np.bincount(rows + 1, weights, len(self.posts) + 1)[1:]
        authors = pd.factorize(self.posts["author"])[0]
        return by_post, np.bincount(authors + 1, by_post)[1:]

    def visibility(self) -> dict[str, float]:
        """Compute the exposure metrics over the whole log. Requires `impressions`.

        Returns:
            Each metric by name. Posts and authors with no impression are included.
        """
        if self.impressions is None:
            raise ValueError("visibility() requires impressions, but log.impressions is None")
        item_counts, creator_counts = self.count_events(self.impressions)
        slots = self.impressions["slot"].to_numpy(float)
        _, exposure = self.count_events(self.impressions, 1 / np.log2(slots + 1))
        has_authors = len(creator_counts) > 0
        return {
            "content_gini": metrics.gini(item_counts),
            "content_coverage": metrics.coverage(item_counts),
            "top10_share": metrics.top_share(item_counts),
            "long_tail": metrics.long_tail(item_counts),
            "reinforcement": self._compute_reinforcement(self.impressions),
            "creator_gini": metrics.gini(creator_counts) if has_authors else math.nan,
            "creator_coverage": metrics.coverage(creator_counts) if has_authors else math.nan,
            "weighted_creator_gini": metrics.gini(exposure) if has_authors else math.nan,
        }

    def _compute_reinforcement(self, impressions: pd.DataFrame) -> float:
        """Use the paper's age thresholds, and only the posts older than its candidate window."""
        post_times, votes = parse_utc_times(self.posts), self.reactions
        is_vote = votes["kind"].isin(["like", "dislike"]).to_numpy()
        if votes["date_only"][is_vote].any():
            return math.nan

        def is_early(table: pd.DataFrame) -> Array:
            ages = parse_utc_times(table) - post_times[find_post_rows(self.posts, table)]
            return ages < REINFORCEMENT_AGE * _HOUR

        early_votes, _ = self.count_events(votes, is_vote & is_early(votes))
        later_impressions, _ = self.count_events(impressions, ~is_early(impressions))
        latest = post_times[post_times < find_active_period(post_times)[1]].max()
        is_expired = latest - post_times >= WINDOW * _HOUR
        return metrics.reinforcement(early_votes[is_expired], later_impressions[is_expired])

    def write(self, folder: FilePath) -> None:
        """Write a CSV file for each table, atomically.

        Args:
            folder: The output directory, which must be new or empty.
        """
        check_new_directory(folder)
        with atomic_write(folder) as draft:
            draft.mkdir()
            for name, table in self._get_tables().items():
                date_only = table["date_only"] if name == "reactions" else np.zeros(len(table))
                columns = table[list(TABLES[name])]
                write_csv_draft(columns, draft / f"{name}.csv", np.asarray(date_only, bool))

    def _get_tables(self) -> dict[str, pd.DataFrame]:
        return {name: table for name in TABLES if (table := getattr(self, name)) is not None}


def check_new_directory(directory: FilePath) -> None:
    if Path(directory).expanduser().exists() and not is_empty_directory(directory):
        raise ValueError(f"{directory} is not empty: a log requires a new or empty directory")


def _group_indices(labels: Array, count: int) -> list[Array]:
    """Return the indices of `labels` that equal each integer in `range(count)`."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(1, count + 1)))[:count]
