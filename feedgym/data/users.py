"""Read the table of the setting `users`."""

import difflib
import logging
import os
from dataclasses import dataclass

import numpy as np
import pandas as pd

from feedgym.data.columns import BLANK, Columns, convert_frame, read_columns
from feedgym.data.header import normalize_names
from feedgym.data.ids import convert_integer_ids
from feedgym.data.table import FilePath, prefix_errors
from feedgym.utils.array_types import Array

_ALIASES = {
    "id": ("user", "userid", "username", "node", "nodeid"),
    "activity": (),
    "quality": (),
    "interests": ("interest", "topics"),
    "group": ("community",),
    "joined": ("joins", "joinday", "dayofjoining"),
    "index": ("unnamed0",),  # a DataFrame's index, used as the ids if there is no id column
}
_INTEREST_SEPARATOR = r"[\s,;|\[\](){}]+"


@dataclass(frozen=True, eq=False)
class Users:
    """Arrays with one entry per user, in table order. An omitted column is all blank."""

    ids: Array  # int64 if all are plain ints, and otherwise objects (str); 0, 1, ... if not given
    activity: Array  # a weight of 0 or more; NaN if blank
    quality: Array  # NaN if blank
    interests: Array  # (users, max list length) distinct 0-based topics, padded with -1
    groups: Array  # indices into group_labels; -1 if blank
    group_labels: Array  # sorted, and typed as ids are
    joined: Array  # the day of joining, where 0 is the first; NaN if blank


def read_users(table: FilePath | pd.DataFrame, *, has_graph: bool = False) -> Users:
    """Read any of the columns `id, activity, quality, interests, group, joined`.

    With `has_graph`, the ids refer to existing users, so they must be unambiguous.
    """
    if isinstance(table, pd.DataFrame):
        with prefix_errors("users"):
            return _parse_users(convert_frame(_expose_index(table), _ALIASES, _ALIASES), has_graph)
    if not isinstance(table, str | os.PathLike):
        raise ValueError(f"users must be a path or a DataFrame, not {type(table).__name__}")
    with prefix_errors(table):
        users = _parse_users(read_columns(table, _ALIASES, _ALIASES), has_graph)
    logging.getLogger(__name__).info(f"Read {len(users.ids):,} users from {table}")
    return users


def _expose_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Move the index into the columns, unless it only numbers the rows or repeats a column."""
    is_default = frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.name is None
    if is_default or any(name in frame for name in frame.index.names if name is not None):
        return frame
    if frame.index.nlevels == 1:
        (name,) = normalize_names([frame.index.name])
        if not any(name in (column, *alternatives) for column, alternatives in _ALIASES.items()):
            frame = frame.rename_axis("level_0" if "index" in frame else "index")
    return frame.reset_index()


def _parse_users(columns: Columns, has_graph: bool) -> Users:
    _validate_header(columns)
    user_count = len(columns.line_numbers)
    if not user_count:
        raise ValueError("has no users")

    def parse_numbers(name: str, minimum: float) -> Array:
        if name not in columns.texts:
            return np.full(user_count, np.nan)
        values = columns.parse_numbers(name)
        columns.reject_rows(values < minimum, name, f"is below {minimum}")
        return values

    ids = _parse_ids(columns, has_graph)
    groups, labels = np.full(user_count, -1), np.empty(0, np.int64)
    if "group" in columns.texts:
        texts = columns.parse_ids("group", required=False, is_label=True)
        columns.validate_labels("group", texts)
        typed_groups = pd.Series(convert_integer_ids(texts)[0])
        labels = np.sort(_to_numpy(typed_groups.dropna().unique()))
        groups = pd.Index(labels).get_indexer(typed_groups.astype(object))
    has_interests = "interests" in columns.texts
    interests = _parse_interests(columns) if has_interests else np.empty((user_count, 0))
    activity, quality = parse_numbers("activity", 0), parse_numbers("quality", -np.inf)
    joined = parse_numbers("joined", 0)
    return Users(ids, activity, quality, interests.astype(int), groups, labels, joined)


def _validate_header(columns: Columns) -> None:
    """Raise for a misspelt column, whose values would otherwise be silently sampled at random."""
    missing = [name for name in _ALIASES if name not in (*columns.texts, "index")]
    for text, name in zip(columns.header, normalize_names(columns.header), strict=True):
        if matches := difflib.get_close_matches(name, missing, n=1, cutoff=0.8):
            raise ValueError(f"unknown column {text!r}; did you mean {matches[0]!r}?")
    if not columns.texts.keys() - {"index"}:
        raise ValueError(f"has no header with any of the columns {', '.join(missing)}")


def _parse_ids(columns: Columns, has_graph: bool) -> Array:
    index = columns.texts.get("index")
    if "id" not in columns.texts and index is not None and (has_graph or index.is_unique):
        columns.texts["id"] = index
    if "id" not in columns.texts:
        if has_graph and sum(map(bool, columns.header)) > len(columns.texts):
            raise ValueError(
                f"has no column 'id' to match its rows to the graph's users. Rename the one of "
                f"{', '.join(columns.header)} that contains their ids, or add one"
            )
        return np.arange(len(columns.line_numbers))
    ids = columns.parse_ids("id", required=True)
    columns.reject_rows(pd.Series(ids.codes).duplicated(), "id", "is listed twice")
    is_footer = columns.texts["id"].str.fullmatch("(?i:total|sum|```)")
    columns.reject_rows(is_footer, "id", "looks like a footer, not a user. Delete the row")
    return _to_numpy(convert_integer_ids(ids)[0])


def _to_numpy(ids: pd.api.extensions.ExtensionArray) -> Array:
    return np.asarray(ids, np.int64 if ids.dtype == "Int64" else object)


def _parse_interests(columns: Columns) -> Array:
    text = columns.texts["interests"].str.replace(rf"^{BLANK}$|\.0\b", "", regex=True)
    text = text.str.replace(_INTEREST_SEPARATOR, " ", regex=True)
    cause = "is not a list of 0-based topic indices, such as '0 4 7'"
    columns.reject_rows(~text.str.fullmatch(r" ?(?:\d{1,9}(?: |$))*"), "interests", cause)
    topic_lists = [sorted(set(map(int, cell.split()))) for cell in text]
    interests = np.full((len(topic_lists), max(map(len, topic_lists))), -1)
    for row, topics in zip(interests, topic_lists, strict=True):
        row[: len(topics)] = topics
    return interests
