"""Validate and normalize the tables of a log, whether they come from files or DataFrames."""

import logging
from datetime import tzinfo

import numpy as np
import pandas as pd

from feedgym.data.columns import convert_frame
from feedgym.data.ids import convert_integer_ids
from feedgym.data.summary_statistics import KINDS
from feedgym.data.table import prefix_errors
from feedgym.data.timestamps import is_midnight, parse_utc_times
from feedgym.utils.array_types import Array

Tables = dict[str, pd.DataFrame]

TABLES = {
    "posts": ("post", "author", "time"),
    "reactions": ("post", "user", "time", "kind"),
    "follows": ("follower", "followed"),
    "impressions": ("post", "user", "time", "slot"),
}
EVENT_TABLES = ("reactions", "impressions")
_ID_GROUPS = (("post",), ("author", "user", "follower", "followed"))
_MAX_COUNTED_EVENTS = 200_000_000
_MAX_EARLY_SHARE = 0.05  # a few posts may carry the time of an edit
_CLOCK_SKEW = np.timedelta64(1, "m")


def normalize_tables(tables: Tables) -> tuple[Tables, dict[str, int]]:
    """Return consistent tables, and how many rows of each were dropped for an absent post."""
    _validate_columns(tables)
    tables, absent = unify_id_types(tables), {}
    if not tables["posts"]["post"].is_unique:
        raise ValueError("posts has a duplicate id in the column 'post'")
    if "date_only" not in (reactions := tables["reactions"]):
        tables["reactions"] = mark_dates(reactions, reactions["time"].dt.tz or "UTC")
    for name in filter(tables.__contains__, EVENT_TABLES):
        with prefix_errors(name):
            table = _expand_counts(tables[name])
            rows = find_post_rows(tables["posts"], table)
            if (is_absent := rows < 0).any():
                example, absent[name] = str(table["post"].iloc[rows.argmin()]), int(is_absent.sum())
                if is_absent.all():
                    raise ValueError(
                        f"none of its posts, such as {example!r}, is in posts. Spell ids the same "
                        "in both tables"
                    )
                logging.getLogger(__name__).warning(
                    f"Dropped {absent[name]:,} of {len(table):,} {name}, as their posts, such "
                    f"as {example!r}, are not in posts"
                )
                table, rows = table[~is_absent].reset_index(drop=True), rows[~is_absent]
            _validate_event_order(parse_utc_times(table), parse_utc_times(tables["posts"]), rows)
        tables[name] = table
    return tables, absent


def find_post_rows(posts: pd.DataFrame, events: pd.DataFrame) -> Array:
    codes, distinct = pd.factorize(events["post"], use_na_sentinel=False)
    return pd.Index(np.asarray(posts["post"])).get_indexer(np.asarray(distinct))[codes]


def unify_id_types(tables: Tables, *, are_parsed: bool = False) -> Tables:
    """Give columns that refer to the same entities one type, so that 7 matches "7" and 7.0.

    With `are_parsed`, every id column is a result of `Columns.parse_ids`.
    """
    tables = {name: table.copy(deep=False) for name, table in tables.items()}
    for group in _ID_GROUPS:
        keys = [(name, column) for name in tables for column in group if column in TABLES[name]]
        columns = [tables[name][column].array for name, column in keys]
        if not are_parsed:
            types = {_infer_type(ids) for ids in columns if not ids.isna().all()}
            if len(types) < 2 and not types & {"floating", "mixed-integer", "mixed-integer-float"}:
                continue
            columns = [_parse_ids(tables[name], name, column) for name, column in keys]
        for (name, column), ids in zip(keys, convert_integer_ids(*columns), strict=True):
            tables[name][column] = ids
    return tables


def mark_dates(reactions: pd.DataFrame, timezone: str | tzinfo) -> pd.DataFrame:
    """Set `date_only` for each kind whose reactions are all at midnight, as exports write dates."""
    kinds = pd.Categorical(reactions["kind"], KINDS).codes
    times = pd.DatetimeIndex(parse_utc_times(reactions), tz="UTC")
    date_only = np.asarray(reactions.get("date_only", False))
    for zone in ["UTC"] if timezone == "UTC" else ["UTC", timezone]:
        local = times.tz_convert(zone).tz_localize(None)
        is_date = ~np.isin(kinds, np.unique(kinds[~is_midnight(local.to_numpy())]))
        times, date_only = times.where(~is_date, local.tz_localize("UTC")), date_only | is_date
    return reactions.assign(time=times, date_only=date_only)


def _validate_columns(tables: Tables) -> None:
    for name, table in tables.items():
        for column in TABLES[name]:
            if column not in table:
                raise ValueError(f"{name} is missing the column {column!r}")
        if "time" in TABLES[name] and (table["time"].dtype.kind != "M" or table["time"].hasnans):
            raise ValueError(f"{name} requires a datetime in every row of the column 'time'")
    if tables["posts"].empty:
        raise ValueError("the log has no posts")
    for kind in tables["reactions"]["kind"].unique():
        if kind not in KINDS:
            raise ValueError(f"reactions has the kind {kind!r}; use {', '.join(KINDS)}")


def _infer_type(ids: pd.api.extensions.ExtensionArray) -> str:
    return pd.api.types.infer_dtype(pd.Series(getattr(ids, "categories", ids), copy=False))


def _parse_ids(table: pd.DataFrame, name: str, column: str) -> pd.Categorical:
    first_rows = ~table[column].duplicated().to_numpy()
    distinct = convert_frame(table.loc[first_rows, [column]], {column: ()})
    distinct.line_numbers = np.flatnonzero(first_rows)
    with prefix_errors(name):
        ids = distinct.parse_ids(column, required=column == "post")
    return ids.take(pd.factorize(table[column], use_na_sentinel=False)[0])


def _expand_counts(events: pd.DataFrame) -> pd.DataFrame:
    if "count" not in events:
        return events
    counts = events["count"].to_numpy(float, na_value=np.nan)
    if not ((counts >= 0) & (counts % 1 == 0)).all():
        raise ValueError("count must be a non-negative integer in every row")
    if counts.sum() > _MAX_COUNTED_EVENTS:
        raise ValueError(f"count sums to {counts.sum():,.0f}; the limit is {_MAX_COUNTED_EVENTS:,}")
    rows = np.arange(len(events)).repeat(counts.astype(int))
    return events.drop(columns="count").take(rows).reset_index(drop=True)


def _validate_event_order(times: Array, post_times: Array, post_rows: Array) -> None:
    is_timed = ~is_midnight(times)
    is_early = is_timed & (times < (post_times - _CLOCK_SKEW)[post_rows])
    if is_early.sum() > _MAX_EARLY_SHARE * is_timed.sum():
        hours = (post_times[post_rows] - times)[is_early].max() / np.timedelta64(1, "h")
        raise ValueError(
            f"{is_early.sum():,} of {is_timed.sum():,} rows are earlier than their posts, by up "
            f"to {hours:,.1f} hours. If a table has local times, pass timezone to read_log "
            "(in a command, --timezone)"
        )
