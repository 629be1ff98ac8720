"""Read a log from a directory of exported tables."""

import filecmp
import logging
import re
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from feedgym.data.columns import Aliases, Columns, read_columns
from feedgym.data.log import Log
from feedgym.data.log_tables import EVENT_TABLES, TABLES, mark_dates, unify_id_types
from feedgym.data.summary_statistics import KINDS
from feedgym.data.table import FilePath, prefix_errors
from feedgym.data.timestamps import check_timezone, parse_times
from feedgym.utils.array_types import Array

_ALIASES = {
    "post": ("postid", "item", "itemid"),
    "author": ("authorid", "creator", "creatorid"),
    "user": ("userid", "reader", "readerid"),
    "time": ("timestamp", "datetime", "date", "createdat"),
    "kind": ("type", "reaction"),
    "slot": ("position", "rank"),
    "follower": ("followerid", "source"),
    "followed": ("followedid", "followee", "followeeid", "following", "followingid", "target"),
}
_COUNT_ALIASES = ("counts", "total", "quantity", "reactioncount", "impressioncount")
_EXTENSION = r"\.(csv|tsv|txt)(\.gz)?"
_PART_NUMBER = r"((?:[-_. ]?(?:part)?[-_. ]?\d+)*)"  # such as _2, -part-003 or _2024-03


def read_log(folder: FilePath, *, timezone: str = "UTC", day_first: bool | None = None) -> Log:
    """Read `posts`, `reactions` and, if present, `follows` and `impressions` from a directory.

    Args:
        folder: A directory with a file per table, such as `posts.csv` or `reactions.tsv.gz`, or
            numbered parts, such as `reactions_1.csv` and `reactions_2.csv`.
        timezone: The zone of times that have no offset, such as "Europe/Paris".
        day_first: Whether 01/02/2024 is in February, if the column's dates are ambiguous.

    Returns:
        The validated log.

    Raises:
        ValueError: A table cannot be read or is ambiguous. The message names file, line and cause.
    """
    check_timezone(timezone)
    with prefix_errors(folder):
        files = {name: _find_files(Path(folder).expanduser(), name) for name in TABLES}
    tables = {
        name: _concatenate_parts([_read_table(name, path, timezone, day_first) for path in paths])
        for name, paths in files.items()
        if paths
    }
    tables["reactions"] = mark_dates(tables["reactions"], timezone)
    tables = unify_id_types(tables, are_parsed=True)
    with prefix_errors(folder):
        log = Log(**tables)
    level = logging.WARNING if log.count_outliers() else logging.INFO
    logging.getLogger(__name__).log(level, f"Read {log.format_summary()}")
    return log


def _find_files(directory: Path, name: str) -> list[Path]:
    """Return the file or the numbered parts of table `name`."""
    if directory.is_file():
        raise ValueError("is a file. A log is a directory with posts.csv and reactions.csv")
    candidates = [path for path in directory.iterdir() if path.name.lower().startswith(name[:-1])]
    parts: dict[tuple[int, ...], Path] = {}
    for path in sorted(candidates):
        if match := re.fullmatch(name + _PART_NUMBER + _EXTENSION, path.name.lower()):
            other = parts.setdefault(tuple(map(int, re.findall(r"\d+", match[1]))), path)
            if other != path:
                raise ValueError(f"contains both {other.name} and {path.name}. Remove one")
    if not parts and candidates:
        raise ValueError(f"contains {min(candidates).name} but no {name}.csv. Rename or convert it")
    if not parts and name in ("posts", "reactions"):
        raise ValueError(f"contains no {name}.csv, with columns {', '.join(TABLES[name])}")
    for path in sorted({*candidates} - {*parts.values()}):
        if re.fullmatch(".*" + _EXTENSION, path.name.lower()) and _has_columns(path, name):
            raise ValueError(
                f"{path.name} has the columns of {name}. If it is a part of that table, number "
                f"it, as in {name}_2.csv. Otherwise move it out of the directory"
            )
    for first, second in combinations(parts.values(), 2):
        if filecmp.cmp(first, second, shallow=False) and _has_columns(first, name):
            raise ValueError(f"{second.name} is a copy of {first.name}. Remove one")
    return [parts[number] for number in sorted(parts)]


def _has_columns(path: Path, name: str) -> bool:
    """Return whether `path` reads as table `name` and has rows."""
    try:
        return len(read_columns(path, _get_aliases(name), ("count",)).line_numbers) > 0
    except ValueError:
        return False


def _get_aliases(name: str) -> Aliases:
    aliases = {column: _ALIASES[column] for column in TABLES[name]}
    if name == "posts":  # here `id` is the post's id, and the user is its author
        aliases["post"] += ("id",)
        aliases["author"] += ("user", "userid")
    return aliases | ({"count": _COUNT_ALIASES} if name in EVENT_TABLES else {})


def _read_table(name: str, path: Path, timezone: str, day_first: bool | None) -> pd.DataFrame:
    aliases = _get_aliases(name)
    table: dict[str, Any] = {}
    with prefix_errors(path):
        columns = read_columns(path, aliases, ("count",), encoded=aliases.keys() - {"time"})
        for column in list(columns.texts):
            if column == "time":
                table["time"], date_only = parse_times(columns, timezone, day_first)
            elif column == "kind":
                table["kind"], table["date_only"] = _parse_kinds(columns), date_only
            elif column in ("slot", "count"):
                table[column] = _parse_integers(columns, column)
            else:
                table[column] = columns.parse_ids(column, required=column not in ("author", "user"))
            if (name, column) == ("posts", "post"):
                is_repeated = pd.Series(table["post"].codes).duplicated()
                columns.reject_rows(is_repeated, "post", "is listed twice")
            del columns.texts[column]  # text takes the most memory
            pa.default_memory_pool().release_unused()
    if "time" in table:  # this copies, so it comes after the text is freed
        table["time"] = pd.DatetimeIndex(table["time"], tz="UTC")
    return pd.DataFrame(table, copy=False)


def _parse_kinds(columns: Columns) -> pd.Categorical:
    codes, text = columns.factorize("kind")
    kinds: Array = pd.Index(KINDS).get_indexer(text.str.lower()).astype(np.int8)[codes]
    columns.reject_rows(kinds < 0, "kind", f"is unknown. Use one of {', '.join(KINDS)}")
    return pd.Categorical.from_codes(kinds, KINDS)


def _parse_integers(columns: Columns, name: str) -> Array:
    codes, text = columns.factorize(name)
    is_valid = text.str.fullmatch(r"\d{1,9}(?:[.,]0{1,2})?").to_numpy(bool)  # 1.000 may be 1000
    columns.reject_rows(~is_valid[codes], name, "is not a plain non-negative integer, such as 1500")
    return text.str.replace(r"[.,]0+", "", regex=True).to_numpy(np.int32)[codes]


def _concatenate_parts(parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = parts[0]
    if len(parts) > 1:
        categorical = table.select_dtypes("category").columns
        table = pd.concat([part.drop(columns=categorical) for part in parts], ignore_index=True)
        for column in categorical:
            table[column] = union_categoricals([part[column] for part in parts])
        table = table[list(max((part.columns for part in parts), key=len))].fillna({"count": 1})
    if "slot" in table and (table["slot"] == 0).any():  # some platforms count from 0
        table["slot"] += 1
    return table
