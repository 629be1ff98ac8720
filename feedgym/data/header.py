"""Detect the separator and the header row of a table."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import islice

from feedgym.data.ids import NUMBER
from feedgym.data.table import Rows, split_single_lines

# From a row's normalized names to the number of columns that the caller recognizes in them.
NameCounter = Callable[[list[str]], int]

MAX_HEADING_LINES = 30
_SEPARATORS = "\t;,| "
_SAMPLE_LINES = 200
_TWO_NUMBERS = re.compile(r"\d+ *([,; ]) *\d+ *(\1|$)")
# Two ids and then NetworkX's attribute dict, a comment or a weight with a decimal comma.
_SPACE_SEPARATED_EDGE = re.compile(r"[^\s,;]+ +[^\s,;]+ +([{#]|-?\d+,\d+$)")
_NUMBERED_USER = re.compile(r"(user|node|vertex|id|name)[\W_]?(\d+|[a-z])", re.IGNORECASE)


def normalize_names(row: Iterable[object]) -> list[str]:
    """Return column names in lower case, without spaces or punctuation."""
    return [re.sub(r"[\W_]", "", str(field).lower()) for field in row]


def find_header(
    candidates: Iterable[Rows], count_names: Callable[[tuple[str, ...]], int]
) -> Rows | None:
    """Return the first row with the most recognized names, or None if there are no rows.

    `candidates` holds the top of the table, once for each possible separator.
    """
    ranked = [
        # A title may contain a name too, but it has fewer fields, or only spaces between them.
        ((count, rows.separator != " ", count and len(row), -rows.line_numbers[i]), rows[i : i + 1])
        for rows in candidates
        for i, row in enumerate(rows.to_tuples())
        for count in [count_names(row)]
    ]
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def split_heading(lines: list[str]) -> list[Rows]:
    """Return the candidates for `find_header` when the separator is unknown."""
    return [split_single_lines(lines, separator) for separator in _SEPARATORS]


def reject_repeated_header(body: Rows, header: tuple[str, ...]) -> None:
    for index in body.find_copies(header)[:1]:
        raise body.make_error(index, "repeats the header. Delete it")


def detect_separator(lines: Iterable[str]) -> str:
    """Return the most frequent separator of `lines`, which may have no header."""
    sample = islice(filter(None, map(str.strip, lines)), _SAMPLE_LINES)
    return max(_SEPARATORS, key=Counter(map(_guess_separator, sample)).__getitem__)


def _guess_separator(line: str) -> str | None:
    line = re.sub(r'"[^"]*"', "text", line)
    if numbers := _TWO_NUMBERS.match(line):
        return numbers[1]
    if _SPACE_SEPARATED_EDGE.match(line):
        return " "
    if re.search(r"[^|\s] +[^|\s]", line):  # a pipe may be part of an id, such as gi|42
        line = line.replace("|", "")
    return next((separator for separator in _SEPARATORS if separator in line), None)


def split_optional_header(
    rows: Rows,
    has_header: bool | None,
    id_column_count: int,
    count_names: NameCounter,
    known_ids: Collection[str] = (),
) -> tuple[list[str], Rows]:
    """Return the normalized column names, if any, and the body of a table that starts with ids.

    The header may be absent or unfamiliar, so a row with a number or a recurring id is data.
    """
    head = rows[:MAX_HEADING_LINES].to_tuples()
    id_counts = Counter(known_ids)
    for column in range(id_column_count):
        counts = rows.get_column(column).value_counts().flatten()
        id_counts.update(dict(zip(*(array.to_pylist() for array in counts), strict=True)))
    del id_counts[""]

    def is_data(row: tuple[str, ...]) -> bool:
        ids = [field for field in row[:id_column_count] if field]
        if any(map(NUMBER.fullmatch, ids)):
            return True
        # Copies of the row do not count, or a repeated header would match as recurring ids.
        copy_count = len(rows.find_copies(row))
        return any(id_counts[id_] - (copy_count - 1) * ids.count(id_) > 1 for id_ in ids)

    def count_header_names(row: tuple[str, ...]) -> int:
        names = normalize_names(row)
        if not any(names[1:]) or not count_names(names) or is_data(row):
            return 0
        # "user1,user2" above "user3,user4" may be an edge.
        other_ids = id_counts.keys() - set(row) if _NUMBERED_USER.fullmatch(row[0]) else ()
        return 0 if any(map(_NUMBERED_USER.fullmatch, other_ids)) else count_names(names)

    # A row of one field that is no user's id can only be a title.
    index = next((i for i, row in enumerate(head) if any(row[1:]) or is_data(row)), 0)
    header = find_header([rows[: len(head)]], count_header_names)
    if has_header is not False and header and count_header_names(row := header.to_tuples()[0]):
        index, has_header = head.index(row), True
        if any(map(is_data, head[:index])):
            raise rows.make_error(index, "is a header below data. Start lines above it with #")
    elif has_header is None:
        ids, rest = head[index][:id_column_count], head[index + 1 :]
        text_ids = [field for field in ids if not NUMBER.fullmatch(field)]
        body_ids = id_counts.keys() - {field for row in head[: index + 1] for field in row}
        recurs = is_data(head[index]) and any(id_counts[field] > 1 for field in ids)
        # A title may mention a user, but rarely also has the table's width.
        if not text_ids or not rest or (recurs and len(head[index]) in map(len, rest)):
            has_header = False
        elif not recurs and len(text_ids) == len(ids) and all(map(NUMBER.fullmatch, body_ids)):
            has_header = True
        else:
            example = ("source", "target") if id_column_count == 2 else ("id", "group")
            raise rows.make_error(
                index,
                "could be data or a heading. If it is a heading, start it with #. If it is data, "
                f"put the line {rows.separator.join(example)!r} above it",
            )
    if not has_header:
        return [], rows[index:]
    body = rows[index + 1 :]
    if not body:
        raise rows.make_error(index, "is a header with no rows below it")
    reject_repeated_header(body, head[index])
    # R writes row names this way: which column lacks a name cannot be known.
    if all(body.get_column(len(head[index])).to_pylist()):
        raise rows.make_error(index, "has fewer columns than the rows below. Name them all")
    return normalize_names(head[index]), body
