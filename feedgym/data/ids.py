"""Validation and type inference of the ids in all tables."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
PLAIN_INT = r"0|-?[1-9][0-9]*"
# What databases, spreadsheets and pandas write for a missing value.
NULL_MARKER = r"#(?:N/A|NAME\?|DIV/0!|REF!|VALUE!|NUM!|NULL!)|NULL|null|NaN|nan|N/A|n/a|<NA>|\\N"
# The additions are valid group labels, but not valid ids or numbers.
PLACEHOLDER = rf"{NULL_MARKER}|None|[-–—?]+|\[deleted\]"
# Starts a spreadsheet formula. Apostrophes are included so that escaping can be inverted.
FORMULA_PREFIX = r"[' ]*[=+@\t\r-]"


def find_invalid_ids(ids: pd.Series, *, required: bool) -> Iterator[tuple[pd.Series, str]]:
    """Yield a mask over the distinct texts `ids`, and its cause, for each kind of invalid id."""
    yield ids.str.contains(r'\n|^"[^"]*$'), "spans multiple lines or has an unclosed quote"
    float_ids = ids[ids.str.fullmatch(r"-?(?:\d(?:[.,]\d+)?[eE]\+\d+|\d{16,}[.,]0+)")]
    is_rounded = ids.isin(list(filter(_has_lost_precision, float_ids)))
    is_long = ids.str.fullmatch(r"\d{17,}")
    if is_long.sum() > 2 and ids[is_long].str.fullmatch(r"\d{15}0+").all():  # Excel keeps 15
        is_rounded |= is_long
    yield is_rounded, (
        "has lost digits: a spreadsheet has rounded it or it was stored as a float, so different "
        "ids may have collided. Export the table again, with the ids as text"
    )  # fmt: skip
    non_ascii = ids[ids.str.contains(r"[^\x00-\x7f]")]
    normalized = non_ascii.str.normalize("NFC").str.replace("\xa0", " ")
    normalized = normalized[normalized != non_ascii]
    variants = non_ascii[normalized.index[normalized.isin(ids[ids.isin(normalized)])]]
    yield ids.isin(variants), "also occurs with other Unicode characters. Use one spelling"
    if required:
        yield (
            ids.str.fullmatch(f"(?:|{PLACEHOLDER})"),
            "is not an id. Provide one or delete the row",
        )


def _has_lost_precision(number: str) -> bool:
    mantissa, _, exponent = number.lower().replace(",", ".").partition("e+")
    is_shortened = int(exponent or 0) > max(len(mantissa) - 2, 9)  # R writes 100000 as 1e+05
    return is_shortened or abs(float(number.replace(",", "."))) >= 2**53


def convert_integer_ids(*columns: pd.Categorical) -> list[Any]:
    """Return `columns` as Int64 if every id in all of them is a plain int, or else unchanged."""
    with suppress(pa.ArrowInvalid):  # too long for 64 bits
        if all(column.categories.str.fullmatch(f"(?:{PLAIN_INT})").all() for column in columns):
            numbers = [pc.cast(pa.array(column.categories), pa.int64()) for column in columns]
            return [
                pd.array(distinct.to_numpy(), "Int64").take(column.codes, allow_fill=True)
                for distinct, column in zip(numbers, columns, strict=True)
            ]
    return list(columns)
