"""The reader of delimited text, for graphs, labels, logs and user tables.

pyarrow splits the fields. This module adds what it lacks: line numbers, rows of unequal width and
the validation of quotes. Errors name the line, and `prefix_errors` adds the file.
"""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import webencodings

from feedgym.utils.array_types import Array

FilePath = str | os.PathLike[str]

_BLOCK_LINES = 8192
_OPEN_QUOTE = r'"[^"]*(?:""[^"]*)*'


@contextmanager
def prefix_errors(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def open_lines(path: FilePath) -> Iterator[Iterator[str]]:
    """Yield the lines of a local file: UTF-8, or the UTF-16 that Excel calls Unicode text."""
    if "://" in str(path):
        raise ValueError("is a URL, and only local files are supported. Download it first")
    file = Path(path).expanduser()
    with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as data:
        _, encoding = webencodings.decode(data.peek(3)[:3], "utf-8")
        text = io.TextIOWrapper(data, encoding.name)
        try:
            yield chain([text.readline().removeprefix("\ufeff")], text)
        except UnicodeDecodeError as error:
            context = error.object[max(0, error.start - 20) : error.end + 20]
            raise ValueError(
                f"not UTF-8 text, at {context.decode(errors='replace')!r}. Save it as UTF-8 (in "
                'Excel, "CSV UTF-8"), or end its name in .gz if it is gzip'
            ) from error


@dataclass(frozen=True)
class Rows:
    """Rows of trimmed fields, which may differ in width."""

    fields: pa.LargeListArray
    line_numbers: Array  # of each row's first line
    separator: str

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.fields[rows], self.line_numbers[rows], self.separator)

    def to_tuples(self) -> list[tuple[str, ...]]:
        return list(map(tuple, self.fields.to_pylist()))

    def get_widths(self) -> Array:
        return np.diff(self.fields.offsets)

    def get_column(self, index: int) -> pa.Array:
        """Return field `index` of every row, or "" where the row is too short."""
        positions = self.fields.offsets.to_numpy()[:-1] + index
        is_absent = self.get_widths() <= index
        return self.fields.values.take(pa.array(positions, mask=is_absent)).fill_null("")

    def find_copies(self, row: tuple[str, ...]) -> Array:
        """Return the indices of the rows that start with the fields of `row`."""
        indices = np.flatnonzero(pc.equal(self.get_column(0), row[0]))
        starts = pc.list_slice(self.fields.take(indices), 0, len(row))
        return indices[[tuple(start) == row for start in starts.to_pylist()]]

    def make_error(self, index: int, cause: str) -> ValueError:
        text = self.separator.join(self.fields[index].as_py())[:80]
        return ValueError(f"line {self.line_numbers[index]}: {text!r} {cause}")


def read_blocks(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Rows]:
    """Yield the non-empty rows of `lines` in blocks, to bound the memory in use."""
    lines = iter(lines)
    pending: list[str] = []  # from a quote that the last block left open
    width = 0
    while block := pending + (new_lines := list(islice(lines, max(_BLOCK_LINES, len(pending))))):
        width = width or next(filter(str.strip, block), "").count(separator) + 1
        end = _join_quoted_lines(block, separator, width, first_line, is_last=not new_lines)
        yield _split_records(block[:end], separator, first_line)
        pending, first_line = block[end:], first_line + end


def split_single_lines(lines: list[str], separator: str) -> Rows:
    """Split each line on its own. Unbalanced quotes are literal, so this cannot fail."""
    records = list(lines)
    for index in _find_unbalanced_lines(records, separator):
        records[index] = _escape_quotes(records[index], separator)
    return _split_records(records, separator, first_line=1)


def _build_patterns(separator: str) -> tuple[str, str, str]:
    """Return the regexes of a field, a complete record, and a record with an open quote."""
    escaped, padding = (r" \t", "") if separator == " " else (re.escape(separator), " *")
    field = f'(?:{_OPEN_QUOTE}"{padding}|[^" {escaped}][^{escaped}]*|)'
    start = f"(?:{padding}{field}[{escaped}])*{padding}"
    return field, rf"{start}{field}\n?", start + _OPEN_QUOTE


def _find_unbalanced_lines(lines: list[str], separator: str) -> list[int]:
    if '"' not in "".join(lines):
        return []
    _, complete, _ = _build_patterns(separator)
    is_complete = pc.match_substring_regex(pa.array(lines, pa.large_string()), f"^{complete}$")
    return np.flatnonzero(pc.invert(is_complete)).tolist()


def _escape_quotes(line: str, separator: str) -> str:
    fields = line.rstrip("\n").replace('"', '""').split(separator)
    return separator.join(f'"{field}"' for field in fields)


def _join_quoted_lines(
    lines: list[str], separator: str, width: int, first_line: int, is_last: bool
) -> int:
    """Move each multi-line record onto its first line, in place. Return the lines consumed."""
    _, complete, unclosed = map(re.compile, _build_patterns(separator))
    for start in _find_unbalanced_lines(lines, separator):
        if not lines[start]:  # part of an earlier record
            continue
        tail, end = lines[start], start + 1
        while unclosed.fullmatch(tail) and end < len(lines):
            tail, end = '"' + lines[end], end + 1
        if unclosed.fullmatch(tail) and not is_last:
            return start
        record = lines[start:end]
        if complete.fullmatch(tail) and not _contains_rows(record, separator, width):
            lines[start:end] = ["".join(record), *[""] * (end - start - 1)]
        elif separator == "\t":  # most writers of TSV do not quote, so the quote is literal
            lines[start] = _escape_quotes(lines[start], separator)
        else:
            raise ValueError(
                f"line {first_line + start}: a quote is unclosed or misplaced. Enclose the cell "
                "in quotes, and double each quote inside it"
            )
    return len(lines)


def _contains_rows(record: list[str], separator: str, width: int) -> bool:
    """Return whether two stray quotes enclose rows, rather than one cell with line breaks."""
    if record[0].count(separator) < width - 1:
        return False
    rows = [line for line in record[1:] if line.count(separator) >= width - 1]
    if separator == "\t" or not rows:
        return width > 1 and any(line.split(separator)[0].strip() for line in rows)
    # Prose has commas too, so also require a timestamp of the same format in the same column.
    first, *others = (re.sub(r"\d", "0", line).split(separator) for line in [record[0], *rows])
    pairs = (pair for row in others for pair in zip(first, row, strict=False))
    return any(cell == other_cell and cell.count("0") >= 8 for cell, other_cell in pairs)


def _split_records(lines: list[str], separator: str, first_line: int) -> Rows:
    records = pc.utf8_rtrim(pa.array(lines, pa.large_string()), "\n")
    if separator == " ":
        records = pc.utf8_trim_whitespace(pc.replace_substring(records, "\t", " "))
    indices = np.flatnonzero(pc.binary_length(records))
    records = records.take(indices)
    # pyarrow does not skip the spaces before a field.
    escaped, (field, _, _) = re.escape(separator), _build_patterns(separator)
    padding = "  " if separator == " " else f'(?:^|{escaped}) +"'
    if pc.any(pc.match_substring_regex(records, padding)).as_py():
        records = pc.replace_substring_regex(records, f" *({field}(?:{escaped}|$))", r"\1")
    fields = _parse_csv(records, separator)
    has_text = np.zeros(len(fields), bool)
    has_text[pc.list_parent_indices(fields).filter(pc.not_equal(fields.values, ""))] = True
    return Rows(fields.filter(has_text), (first_line + indices[has_text]).astype("i4"), separator)


def _parse_csv(records: pa.Array, separator: str) -> pa.LargeListArray:
    """Return each record's fields. pyarrow requires equal widths, so parse once per width."""
    widths = np.zeros(len(records), np.int64)

    def record_width(row: Any) -> str:
        widths[row.number - 1] = row.actual_columns
        return "skip"

    def parse_table(subset: pa.Array) -> pa.Table:
        lines = pa.concat_arrays([subset, pa.array([""], subset.type)])
        newline = pa.scalar("\n", subset.type)
        text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), newline)
        names = (f"f{index}" for index in range(subset[0].as_py().count(separator) + 1))
        return pa.csv.read_csv(
            pa.BufferReader(text[0].as_buffer()),
            pa.csv.ReadOptions(
                use_threads=False, block_size=2**31 - 1, autogenerate_column_names=True
            ),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=record_width
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, subset.type)),
        )

    if not len(records):
        return pa.array([], pa.large_list(records.type))
    tables = [parse_table(records)]
    tables += [parse_table(records.filter(widths == width)) for width in set(widths) - {0}]
    widths[widths == 0] = tables[0].num_columns
    offsets = np.concatenate([[0], np.cumsum(widths)])
    # Transpose the columns of all tables to row-major order.
    positions = [
        np.add.outer(np.arange(table.num_columns), offsets[:-1][widths == table.num_columns])
        for table in tables
    ]
    order = np.argsort(np.concatenate(positions, axis=None), kind="stable")
    chunks = [chunk for table in tables for column in table.columns for chunk in column.chunks]
    values = pc.utf8_trim_whitespace(pa.concat_arrays(chunks).take(order))
    return pa.LargeListArray.from_arrays(offsets, values)
