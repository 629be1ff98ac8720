"""The CSV writer of logs, reports and commands. Arrow is at least five times as fast as pandas."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from feedgym.data.ids import FORMULA_PREFIX
from feedgym.data.table import FilePath
from feedgym.utils.array_types import Array
from feedgym.utils.atomic_io import atomic_write

_BLOCK_ROWS = 500_000
_FORMULA = re.compile(f"^{FORMULA_PREFIX}")
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".zst", ".tar")


def write_csv(table: pd.DataFrame, path: FilePath) -> None:
    """Write `table` atomically, with an apostrophe before text that is a spreadsheet formula."""
    with atomic_write(path) as draft:
        write_csv_draft(table, draft)


def write_csv_draft(table: pd.DataFrame, draft: Path, date_only: Array | None = None) -> None:
    """Write within an `atomic_write` of the caller's. A suffix such as `.gz` selects compression.

    With the row mask `date_only`, the column `time` is written as ISO 8601 in UTC, without a time
    of day where the mask is true.
    """
    header = _format_cells(table.columns.to_numpy(object)).to_pylist()
    if draft.suffix.lower() in _COMPRESSED_SUFFIXES:
        frame = _format_rows(table, date_only)[0].to_pandas(types_mapper=pd.ArrowDtype)
        frame.to_csv(draft, header=header, index=False)
        return
    csv.writer(header_line := io.StringIO(), lineterminator="\n").writerow(header)
    with draft.open("wb") as file:
        file.write(header_line.getvalue().encode())
        for start in range(0, len(table), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            mask = None if date_only is None else date_only[rows]
            block, quoting = _format_rows(table.iloc[rows], mask)
            options = pa.csv.WriteOptions(include_header=False, quoting_style=quoting)
            pa.csv.write_csv(block, file, options)


def _format_rows(table: pd.DataFrame, date_only: Array | None) -> tuple[pa.Table, str]:
    """Return the cells and their `quoting_style`. Arrow quotes either all text or none."""
    columns, quoting = [], "none"
    for name, column in table.items():
        if name == "time" and date_only is not None:
            columns.append(_format_times(column.to_numpy("datetime64[us]"), date_only))
        # Arrow writes 1.0 as 1, so a column of integral floats is formatted as text.
        elif column.dtype.kind in "iu" or (column.dtype.kind == "f" and (column % 1 > 0).any()):
            columns.append(pa.array(column))
        else:
            codes, texts = _encode_text(column)
            if pc.any(pc.match_substring_regex(texts, '[,;"\t\r\n]')).as_py():
                quoting = "needed"
            columns.append(texts.take(pa.array(codes, mask=codes < 0)))
    return pa.table(columns, names=list(map(str, range(len(columns))))), quoting


def _encode_text(column: pd.Series) -> tuple[Array, pa.Array]:
    """Return each row's index into an array of escaped texts, or -1 if null, and that array."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        # These cells may be unhashable, or equal with different text, as 1 and True are.
        return np.where(column.isna(), -1, np.arange(len(column))), _format_cells(column)
    codes, distinct = pd.factorize(column)  # a log repeats a few ids over millions of rows
    if column.dtype.kind != "O":
        return codes, pa.array(list(distinct.astype(str)), pa.string())
    return codes, _format_cells(np.asarray(distinct, object))


def _format_cells(cells: Array | pd.Series) -> pa.Array:
    if pd.api.types.infer_dtype(cells, skipna=False) == "string":  # fast path for many ids
        return pc.replace_substring_regex(pa.array(cells, pa.string()), _FORMULA.pattern, r"'\0")
    texts = [f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else str(c) for c in cells]
    return pa.array(texts, pa.string())


def _format_times(times: Array, date_only: Array) -> pa.Array:
    seconds = times.astype("datetime64[s]")
    text = pa.array(seconds if (seconds == times).all() else times).cast(pa.string())
    timestamps = pc.binary_join_element_wise(pc.replace_substring(text, " ", "T"), "Z", "")
    return pc.if_else(np.array(date_only), pc.utf8_slice_codeunits(text, 0, 10), timestamps)
