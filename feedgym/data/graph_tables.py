"""Read the edges or group labels of a graph from a table whose header is optional."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from feedgym.data.columns import Columns, to_series
from feedgym.data.header import detect_separator, split_optional_header
from feedgym.data.ids import NULL_MARKER, NUMBER
from feedgym.data.table import Rows, read_blocks

_COMMENT = re.compile(rf"(?!{NULL_MARKER})\s*[#%]")
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ].*)?|\d\d?:\d\d(:\d\d)?"
)

# Normalized column names.
_SUFFIX = "(node|user)?(id|name)?"
_SOURCE = re.compile(rf"(source|src|from|follower|sender){_SUFFIX}")
_TARGET = re.compile(
    rf"(target|dst|dest|destination|to|followee|followed|following|receiver|recipient){_SUFFIX}"
)
_USER = re.compile(r"(user|node|vertex)(id|name)?|id|name")
_ENDPOINT = re.compile(rf"({_USER.pattern})[12ab]?|friend(id)?")
_GROUP = re.compile(r"(group|label|community|class|target)(id|name)?")
_NON_USER_COLUMN = re.compile(
    r"|id|no|nr|number|index|row|edge(id)?|unnamed0|weight|count|value|year|day|created(at)?"
    r"|.*(date|time|timestamp)"
)


def read_edges(lines: list[str], has_header: bool | None) -> tuple[list[str], list[str]]:
    """Return the source and the target of every row."""
    rows, comments = _read_rows(lines)
    _reject_matrix(rows)
    names, rows = split_optional_header(
        rows, has_header, 2, lambda names: _find_endpoints(names) is not None
    )
    ids = _read_ids(rows, _find_endpoints(names) or _infer_endpoints(rows, names), comments)
    extra_fields = pc.list_slice(rows.fields, rows.get_widths().min())
    is_user = pc.is_in(extra_fields.flatten(), pa.array(set(ids), pa.large_string()))
    for index in pc.list_parent_indices(extra_fields).filter(is_user)[:1].to_pylist():
        cause = "has extra fields and may name more than two users. Write one edge per row"
        raise rows.make_error(index, f"{cause}, with equal widths, and quote ids with separators")
    return ids[0::2], ids[1::2]


def read_labels(
    lines: list[str], has_header: bool | None, users: Collection[str]
) -> dict[str, str]:
    """Return each listed user's label, which is empty where the file gives none."""
    rows, comments = _read_rows(lines)
    names, rows = split_optional_header(
        rows, has_header, 1, lambda names: _find_column(_USER, names) is not None, users
    )
    if len(names) > 2 and not names[0] and _find_column(_USER, names) is None:
        raise rows.make_error(0, "has an ambiguous id column: name the columns id and group")
    user_column = _find_column(_USER, names) or 0
    ids = _read_ids(rows, (user_column,), comments, users)
    column = to_series(rows.get_column(_find_label_column(names, user_column)))
    groups = pd.Categorical(column, column.unique())
    Columns({"group": column}, rows.line_numbers).validate_labels("group", groups)
    texts = column.tolist()
    labels: dict[str, str] = {}
    for index, (user, label, width) in enumerate(zip(ids, texts, rows.get_widths(), strict=True)):
        if not label and user not in users and not NUMBER.fullmatch(user):
            raise rows.make_error(index, "is not an id and a label, nor a user of the graph")
        if user.lower() == "total" and user not in users:
            raise rows.make_error(index, "looks like a sum, not a user of the graph. Delete it")
        if rows.separator == " " and width > max(len(names), 2):
            raise rows.make_error(index, "has more than two fields. Quote labels with spaces")
        if labels.setdefault(user, label) != label:
            raise rows.make_error(index, f"relabels a user already in group {labels[user]!r}")
    _validate_label_ids(rows, ids, labels, users)
    return labels


def _read_rows(lines: list[str]) -> tuple[Rows, dict[str, int]]:
    """Return the rows without comments, and the line number of each comment's first field."""
    comments = {index: line for index, line in enumerate(lines) if _COMMENT.match(line)}
    lines = ["\n" if index in comments else line for index, line in enumerate(lines)]
    separator = detect_separator(lines)
    blocks = list(read_blocks(lines, separator))
    if not any(blocks):
        raise ValueError("has no rows")
    fields = pa.concat_arrays([block.fields for block in blocks])
    rows = Rows(fields, np.concatenate([block.line_numbers for block in blocks]), separator)
    return rows, {line.strip().split(separator)[0]: index + 1 for index, line in comments.items()}


def _read_ids(
    rows: Rows, columns: tuple[int, ...], comments: dict[str, int], known_ids: Collection[str] = ()
) -> list[str]:
    """Return the validated ids in `columns`, in row-major order."""
    texts = [rows.get_column(column) for column in columns]
    for column, text in zip(columns, texts, strict=True):
        if (index := text.index("").as_py()) >= 0:
            cause = f"has no id in column {column + 1}"
            raise rows.make_error(index, f"{cause} (columns are separated by {rows.separator!r})")
    order = np.arange(len(columns) * len(rows)).reshape(len(columns), -1).T.ravel()
    table = Columns(
        {"user": to_series(pa.concat_arrays(texts).take(order))},
        rows.line_numbers.repeat(len(columns)),
    )
    codes, distinct = table.validate_ids("user", required=True)
    if distinct.str.fullmatch(r"\d+\.0").all():  # integers saved from a float column
        distinct = distinct.str.removesuffix(".0")
    users = {*distinct.tolist(), *known_ids}
    for field, line in comments.items():
        if field in users:
            raise ValueError(f"line {line}: {field!r} is a user but starts a comment. Quote it")
    for user in sorted(user for user in users if "." in user):
        if (match := re.fullmatch(r"(\d+)\.0*", user)) and match[1] in users:
            cause = f"occurs both as {match[1]} and as {user}. Use one spelling"
            table.reject_rows(table.texts["user"].isin([user, match[1]]), "user", cause)
    return distinct.to_numpy(object)[codes].tolist()


def _find_column(pattern: re.Pattern[str], names: list[str]) -> int | None:
    return next((column for column, name in enumerate(names) if pattern.fullmatch(name)), None)


def _find_endpoints(names: list[str]) -> tuple[int, int] | None:
    """Return the source and target columns, if the header names both."""
    source, target = _find_column(_SOURCE, names), _find_column(_TARGET, names)
    if source is not None and target is not None:
        return source, target
    columns = [column for column, name in enumerate(names) if _ENDPOINT.fullmatch(name)]
    if len(columns) > 2 and names[columns[0]] == "id":  # the row's id
        del columns[0]
    if len(columns) != 2 and columns[:2] != [0, 1]:
        return None
    first, second = columns[:2]
    if len(names) > 2 and names[first] == "id":
        return None
    is_reversed = (names[first][-1], names[second][-1]) == ("2", "1")
    return (second, first) if is_reversed else (first, second)


def _infer_endpoints(rows: Rows, names: list[str]) -> tuple[int, int]:
    """Return the first two columns, or raise if the user ids appear to be in other columns."""
    source, target = _find_column(_SOURCE, names), _find_column(_TARGET, names)
    is_misplaced = source not in (None, 0) or target not in (None, 1)
    is_misplaced |= any(map(_NON_USER_COLUMN.fullmatch, names[:2]))
    if rows.get_widths()[0] > 2 and (is_misplaced or _starts_with_attribute(rows)):
        cause = "has ambiguous user columns: add a header that names them source and target"
        raise rows.make_error(0, cause)
    return (1, 0) if source == 1 or target == 0 else (0, 1)


def _starts_with_attribute(rows: Rows) -> bool:
    """Return whether a time, row number or weight seems to precede the users.

    The source and target columns share most of their values, and no other two columns do.
    """
    first, second = rows[:1].to_tuples()[0][:2]
    if _DATE.fullmatch(first) or _DATE.fullmatch(second):
        return True
    values = [set(rows.get_column(index).unique().to_pylist()) - {""} for index in range(4)]

    def compute_overlap(left: int, right: int) -> float:
        if len(values[right]) < 2:  # such as a weight that is always 1
            return 0.0
        return len(values[left] & values[right]) / len(values[left] | values[right])

    row_numbers = pa.array(np.arange(len(rows)) + (first == "1")).cast(pa.large_string())
    leading = compute_overlap(0, 1)
    if rows.get_column(0).equals(row_numbers) and compute_overlap(1, 2) > leading:
        return True
    shifted = max(compute_overlap(1, 2), compute_overlap(0, 2))
    return shifted > max(0.25, 2 * leading) or (compute_overlap(2, 3) > 0.25 and leading < 0.05)


def _reject_matrix(rows: Rows) -> None:
    """Raise for a square numeric matrix, headers aside, that is binary or has a zero diagonal."""
    size = rows.get_widths()[-1]
    for header_size in (0, 1):
        if size - header_size < 3 or len(rows) not in (size - header_size, size - header_size + 1):
            continue
        matrix = [row[header_size:] for row in rows[header_size - size :].to_tuples()]
        cells = {cell for row in matrix for cell in row}
        if {*map(len, matrix)} == {len(matrix)} and all(map(NUMBER.fullmatch, cells)):
            is_binary = {*map(float, cells)} <= {0, 1}
            if is_binary or not any(float(row[index]) for index, row in enumerate(matrix)):
                raise rows.make_error(0, "starts an adjacency matrix. Write one edge per row")


def _find_label_column(names: list[str], user_column: int) -> int:
    other_columns = [column for column, name in enumerate(names) if name and column != user_column]
    label_column = names.index("group") if "group" in names else _find_column(_GROUP, names)
    if label_column is None and len(other_columns) > 1:
        raise ValueError(f"any of the columns {names} could contain the labels. Name one 'group'")
    return label_column if label_column is not None else next(iter(other_columns), 1)


def _validate_label_ids(
    rows: Rows, ids: list[str], labels: dict[str, str], users: Collection[str]
) -> None:
    """Allow `labels` to add and omit users, unless the two files spell the same ids differently."""

    def normalize_id(user: str) -> str:
        return user.casefold().lstrip("@0")

    unlabelled = {normalize_id(user): user for user in users if user not in labels}
    unknown_ids = [(index, user) for index, user in enumerate(ids) if user not in users]
    for index, user in unknown_ids:
        if match := unlabelled.get(normalize_id(user)):
            cause = f"labels {user!r}, while the graph has {match!r}. Use one spelling"
            raise rows.make_error(index, cause)
    labelled = [user for user, label in labels.items() if label]
    match_count = sum(user in users for user in labelled)
    if not match_count:
        raise rows.make_error(0, "labels no user of the graph, nor does any row. Check the ids")
    if 2 * match_count < min(len(labelled), len(users)):
        raise rows.make_error(
            unknown_ids[0][0],
            f"names no user of the graph, and only {match_count:,} of the {len(labelled):,} labels "
            "do. Check the ids, or delete the rows of users who are not in the graph",
        )
