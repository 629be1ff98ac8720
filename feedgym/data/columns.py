"""Named columns of text from a file or a DataFrame, and their conversion to ids and numbers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from feedgym.data.header import (
    MAX_HEADING_LINES,
    find_header,
    normalize_names,
    reject_repeated_header,
    split_heading,
)
from feedgym.data.ids import FORMULA_PREFIX, NULL_MARKER, PLACEHOLDER, find_invalid_ids
from feedgym.data.table import FilePath, open_lines, read_blocks
from feedgym.utils.array_types import Array

Aliases = Mapping[str, tuple[str, ...]]  # column name -> its other normalized names

TEXT = pd.StringDtype("pyarrow")
BLANK = f"(?:|NA|{PLACEHOLDER})"
_BLOCKS_PER_ENCODING = 120


@dataclass
class Columns:
    """The requested columns that the table has. An empty cell is ""."""

    texts: dict[str, pd.Series]
    line_numbers: Array
    header: tuple[str, ...] = ()  # of the whole table
    unit: str = "line"

    def reject_rows(self, is_invalid: Any, name: str, cause: str, start: int = 0) -> None:
        """Raise for the first true entry of `is_invalid`, a mask that begins at row `start`."""
        for row in start + np.flatnonzero(np.asarray(is_invalid, bool))[:1]:
            text = self.texts[name].iloc[row]
            raise ValueError(f"{self.unit} {self.line_numbers[row]}: {name} {text[:80]!r} {cause}")

    def factorize(self, name: str) -> tuple[Array, pd.Series]:
        """Return each row's index into the column's distinct texts, and those texts."""
        if not len(self.texts[name]):  # Arrow cannot combine the chunks of an empty column
            return np.zeros(0, np.int32), pd.Series([], dtype=TEXT)
        encoded = pa.table({name: self.texts[name]})[name].dictionary_encode().combine_chunks()
        return encoded.indices.to_numpy(), to_series(encoded.dictionary)

    def parse_numbers(self, name: str) -> Array:
        """Return floats, with NaN for blanks."""
        codes, text = self.factorize(name)
        is_blank = text.str.fullmatch(BLANK).to_numpy(bool)
        is_ambiguous = text.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").to_numpy(bool)
        if is_ambiguous[text.str.contains(",").to_numpy(bool)].all():
            cause = "has a decimal comma or a thousands separator. Write it without the comma"
            self.reject_rows(is_ambiguous[codes], name, cause)
        normalized = text.str.replace(",", ".").str.replace("−", "-").mask(is_blank)
        numbers = pd.to_numeric(normalized, errors="coerce").to_numpy(float, na_value=np.nan)
        self.reject_rows((~np.isfinite(numbers) & ~is_blank)[codes], name, "is not a number")
        return numbers[codes]

    def validate_ids(self, name: str, *, required: bool) -> tuple[Array, pd.Series]:
        """Raise for an invalid id, or else return the result of `factorize`."""
        codes, text = self.factorize(name)
        for is_invalid, cause in find_invalid_ids(text, required=required):
            self.reject_rows(is_invalid.to_numpy(bool)[codes], name, cause)
        return codes, text

    def parse_ids(self, name: str, *, required: bool, is_label: bool = False) -> pd.Categorical:
        """Return ids or group labels as text, with blanks as missing values."""
        codes, text = self.validate_ids(name, required=required)
        is_blank = text.str.fullmatch(BLANK)
        if not text[~is_blank].str.fullmatch(r"[-.\d]+").all():  # among names, NA may be a name
            is_blank = text.str.fullmatch(f"(?:|{NULL_MARKER if is_label else PLACEHOLDER})")
        if required:
            self.reject_rows(is_blank.to_numpy(bool)[codes], name, "is not an id. Provide one")
        # pandas writes 7 as 7.0 in a column with blanks, and `write_csv` escapes @ann as '@ann.
        text = text.str.replace(rf"^(-?\d+)\.0+$|^'({FORMULA_PREFIX})", r"\1\2", regex=True)
        merged, distinct = text.mask(is_blank).factorize()
        return pd.Categorical.from_codes(merged.astype("i4")[codes], pd.Index(distinct, dtype=TEXT))

    def validate_labels(self, name: str, labels: pd.Categorical) -> None:
        """Raise if two of the group labels in column `name` differ only in case or punctuation."""
        normalized = labels.categories.str.normalize("NFKC").str.lower().str.rstrip(".")
        is_variant = labels.isin(labels.categories[normalized.duplicated()])
        self.reject_rows(is_variant, name, "is a variant of an earlier label. Use one spelling")


def to_series(text: pa.Array | pa.ChunkedArray) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(text))


def read_columns(
    path: FilePath, aliases: Aliases, optional: Collection[str] = (), encoded: Collection[str] = ()
) -> Columns:
    """Read the columns in `aliases` from below the header, which may follow title lines.

    Columns in `encoded` are dictionary-encoded while reading, which saves memory for ids.
    """
    known_names = set(chain(aliases, *aliases.values()))
    with open_lines(path) as lines:
        head = list(islice(lines, MAX_HEADING_LINES))
        candidates = split_heading(head)
        header_row = find_header(candidates, lambda row: len(known_names & {*normalize_names(row)}))
        if header_row is None:
            raise ValueError(f"has no rows. Expected a header such as {','.join([*aliases][:4])}")
        (header,), (line,) = header_row.to_tuples(), header_row.line_numbers
        try:
            indices = _match_columns(header, aliases, optional)
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
        builders = {name: _ColumnBuilder(name in encoded) for name in indices}
        line_numbers = []
        for block in read_blocks(chain(head[line - 1 :], lines), header_row.separator, line):
            rows = block[int(line in block.line_numbers[:1]) :]
            reject_repeated_header(rows, header)
            extra_fields = pc.list_slice(rows.fields, len(header))  # spreadsheets add empty cells
            has_text = pc.not_equal(extra_fields.flatten(), "")
            for index in pc.list_parent_indices(extra_fields).filter(has_text)[:1].to_pylist():
                raise ValueError(
                    f"line {rows.line_numbers[index]}: has {rows.get_widths()[index]} fields and "
                    f"the header {len(header)}. Name every column, and quote values with separators"
                )
            line_numbers.append(rows.line_numbers)
            for name, index in indices.items():
                builders[name].append(rows.get_column(index))
    texts = {name: builder.build_series() for name, builder in builders.items()}
    return Columns(texts, np.concatenate(line_numbers), header)


def convert_frame(frame: pd.DataFrame, aliases: Aliases, optional: Collection[str] = ()) -> Columns:
    """Convert the columns of `frame` to text, so that files and DataFrames share validation."""
    header = tuple(map(str, frame.columns))
    texts = {
        name: pd.Series(list(map(_format_cell, frame.iloc[:, index])), dtype=TEXT)
        for name, index in _match_columns(header, aliases, optional).items()
    }
    return Columns(texts, np.arange(len(frame)), header, "row")


def _format_cell(cell: Any) -> str:
    if pd.api.types.is_list_like(cell):
        return " ".join(map(str, cell))
    return "" if pd.isna(cell) else str(cell).strip()


def _match_columns(
    header: tuple[str, ...], aliases: Aliases, optional: Collection[str]
) -> dict[str, int]:
    names, indices = normalize_names(header), {}
    if names[:1] == [""]:  # pandas and R save the row index in an unnamed first column
        names[0] = "unnamed0"
    for name, alternatives in aliases.items():
        accepted = (name,) if name in names else alternatives
        matches = [index for index, candidate in enumerate(names) if candidate in accepted]
        if len(matches) > 1:
            text = " and ".join(repr(header[index]) for index in matches)
            raise ValueError(f"the columns {text} both match {name!r}. Rename one")
        if matches:
            indices[name] = matches[0]
        elif name not in optional:
            text = ", ".join(header)[:200]
            raise ValueError(f"the column {name!r} is missing from the header ({text})")
    return indices


class _ColumnBuilder:
    def __init__(self, is_encoded: bool) -> None:
        self.is_encoded = is_encoded
        self.blocks: list[pa.Array] = []
        self.dictionary = pa.array([], pa.large_string())
        self.codes: list[Array] = []

    def append(self, block: pa.Array) -> None:
        self.blocks.append(block)
        if self.is_encoded and len(self.blocks) == _BLOCKS_PER_ENCODING:
            self._encode_blocks()

    def _encode_blocks(self) -> None:
        # The dictionary comes first, so that its entries keep their codes.
        encoded = pa.concat_arrays([self.dictionary, *self.blocks]).dictionary_encode()
        self.codes.append(encoded.indices.to_numpy()[len(self.dictionary) :].copy())
        self.dictionary, self.blocks = encoded.dictionary, []
        pa.default_memory_pool().release_unused()

    def build_series(self) -> pd.Series:
        if not self.is_encoded:
            return to_series(pa.chunked_array(self.blocks, pa.large_string()))
        self._encode_blocks()
        encoded = pa.DictionaryArray.from_arrays(np.concatenate(self.codes), self.dictionary)
        return pd.Series(pd.arrays.ArrowExtensionArray(encoded))
