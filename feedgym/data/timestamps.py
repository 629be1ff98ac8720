"""Parse the time formats of common exports."""

import re
import warnings
import zoneinfo
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from feedgym.data.columns import Columns, to_series
from feedgym.utils.array_types import Array

_BLOCK_ROWS = 200_000  # pandas makes a Python string of each text that it parses
# Twelve digits from 0 to 3 would be milliseconds before 1983, but are dates such as YYMMDDhhmmss.
_EPOCH = r"^(?:[1-9]\d{8,10}|[4-9]\d{11}|[1-9]\d{12,18})(?:[.,]\d+)?$"
_COMPACT = r"^((?:19|20)\d{6})[ _-]?(\d{4}(?:\d\d)?)$"  # YYYYMMDDhhmm[ss]
_COMPACT_HOUR = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)([0-2]\d)$"
_DAY_AND_MONTH = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})\b,?"
_FULL_DATE = r"^\d{4}[-/.]\d\d?[-/.]\d\d?(?:$|[T ])|^\d{8}(?:$|T)|[A-Za-z]{3}.*\d{4}"
_HAS_TIME = r"\d:\d\d|\d[T ]\d\d?(?:$|[-+Z]| ?[AaPp][Mm])|\dT\d\d"
_TIME_OF_DAY = r"(?::\d\d|T\d{2,6})(?:[.,]\d+)?(?: ?[AaPp][Mm])?"
_UTC_OFFSET = _TIME_OF_DAY + r" *(?:[Zz]|[-+]\d)"
# Applied in order, so that every offset has the form +01:00 or +0100.
_REWRITES = (
    (_COMPACT, r"\1T\2"),
    (r" ?(?i:UTC|GMT) ?([-+])", r"\1"),
    (r" ?(?i:UTC|GMT)\b", "+00:00"),
    (rf"({_TIME_OF_DAY} *[-+])(\d(?::?\d\d)?)$", r"\10\2"),
    (rf"({_TIME_OF_DAY} *[-+]\d\d)$", r"\1:00"),
)
_NAMED_ZONE = r":\d\d.* [A-Z]{1,4}[ST]\b"
_INVALID_TIME = "is not a date or time. Write it as 2024-01-31T14:30:00Z, or as seconds since 1970"
_AMBIGUOUS_DATE = (
    "could have the day or the month first. Write it as year-month-day, or pass "
    "day_first=True or False (in a command, --day-first or --month-first)"
)
_UTC_TIMESTAMP = pa.timestamp("us", "UTC")
_MIN_TIME, _MAX_TIME = np.datetime64("1973", "us"), np.datetime64("2200", "us")


def parse_utc_times(table: pd.DataFrame) -> Array:
    return table["time"].to_numpy("datetime64[us]")


def is_midnight(times: Array) -> Array:
    return times == times.astype("datetime64[D]")


def check_timezone(timezone: str) -> None:
    try:
        zoneinfo.ZoneInfo(timezone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise ValueError(f"unknown timezone {timezone!r}; use one such as Europe/Paris") from None


def parse_times(columns: Columns, timezone: str, day_first: bool | None) -> tuple[Array, Array]:
    """Return the column `time` in UTC, and a mask of the rows that are dates, set to midnight UTC.

    `timezone` applies to times without an offset.
    """
    text = _rewrite_year_first(columns, day_first)
    if text.str.match(_COMPACT_HOUR).all():  # a single such value may be seconds since 1970
        text = text.str.replace(_COMPACT_HOUR, r"\1T\2", regex=True)
    cause = "has a zone's abbreviation, which is ambiguous. Write its offset, such as -05:00"
    times, date_only = np.empty(len(text), "datetime64[us]"), np.zeros(len(text), bool)
    for start in range(0, len(text), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        cells = pa.array(text.iloc[rows])
        with suppress(pa.ArrowInvalid):  # Arrow is much faster, but needs ISO 8601 with offsets
            cells[:1].cast(_UTC_TIMESTAMP)  # fail early: a failing cast is slow for every row
            times[rows] = cells.cast(_UTC_TIMESTAMP)
            continue
        for pattern, replacement in _REWRITES:
            if pc.any(pc.match_substring_regex(cells, pattern)).as_py():  # cheaper than replacing
                cells = pc.replace_substring_regex(cells, pattern, replacement)
        block = to_series(cells)
        is_abbreviated = _match_pattern(block, _NAMED_ZONE) & ~_match_pattern(block, _UTC_OFFSET)
        columns.reject_rows(is_abbreviated, "time", cause, start)
        times[rows], date_only[rows] = _parse_block(block, timezone)
        columns.reject_rows(np.isnat(times[rows]), "time", _INVALID_TIME, start)
    is_out_of_range = (times < _MIN_TIME) | (times > _MAX_TIME)
    columns.reject_rows(is_out_of_range, "time", "is not between 1973 and 2200")
    return times, date_only


def _match_pattern(text: pd.Series, pattern: str) -> Array:
    return text.str.contains(pattern).to_numpy(bool)


def _rewrite_year_first(columns: Columns, day_first: bool | None) -> pd.Series:
    """Rewrite 31/01/2024 and 01/31/2024, if the column as a whole shows which order it uses."""
    text = columns.texts["time"]
    is_year_last = text.str.match(_DAY_AND_MONTH).to_numpy(bool)
    if not is_year_last.any():
        return text
    if day_first is None:
        above_12 = r"(?:1[3-9]|[23]\d)[-/.]"
        is_day_first = is_year_last & _match_pattern(text, f"^{above_12}")
        is_month_first = is_year_last & _match_pattern(text, rf"^\d\d?[-/.] ?{above_12}")
        if is_day_first.any():
            cause = "has the month first, and other rows the day"
            columns.reject_rows(is_month_first, "time", cause)
        elif not is_month_first.any():
            columns.reject_rows(is_year_last, "time", _AMBIGUOUS_DATE)
        day_first = bool(is_day_first.any())
    return text.str.replace(_DAY_AND_MONTH, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)


def _parse_block(text: pd.Series, timezone: str) -> tuple[Array, Array]:
    """Return the UTC times, with NaT for invalid text, and a mask of the rows that are dates."""
    times = np.full(len(text), np.datetime64("NaT", "us"))
    is_epoch = _match_pattern(text, _EPOCH)
    times[is_epoch] = _parse_epoch_times(text[is_epoch])
    has_date, has_time = _match_pattern(text, _FULL_DATE), _match_pattern(text, _HAS_TIME)
    has_offset = _match_pattern(text, _UTC_OFFSET)
    for rows in (has_date & has_offset, has_date & ~has_offset):  # pandas reuses the last offset
        times[rows] = _parse_formatted_times(text[rows])
    if timezone != "UTC":
        is_local = has_date & has_time & ~has_offset
        # At DST changes, an ambiguous time is the earlier one, and a nonexistent one moves forward.
        localized = pd.DatetimeIndex(times[is_local]).tz_localize(
            timezone, ambiguous=np.ones(is_local.sum(), bool), nonexistent="shift_forward"
        )
        times[is_local] = localized.tz_convert(None)
    return times, ~is_epoch & ~has_time


def _parse_epoch_times(text: pd.Series) -> Array:
    """Parse Unix times in s, ms, µs or ns. Only one unit gives a date from 1973 to 2200."""
    numbers = text.str.replace(",", ".").astype("double[pyarrow]").to_numpy(float)
    unit_index = (np.log10(np.maximum(numbers, 1e8)) - 8) // 3
    return np.round(numbers * 1000.0 ** (2 - unit_index)).astype(np.int64).view("datetime64[us]")


def _parse_formatted_times(text: pd.Series) -> Array:
    """Parse as ISO 8601, then repeatedly in the format inferred from the first unparsed row."""
    times = np.full(len(text), np.datetime64("NaT", "us"))
    unparsed, time_format = np.arange(len(text)), "ISO8601"
    while True:
        parsed = pd.to_datetime(text.iloc[unparsed], format=time_format, utc=True, errors="coerce")
        times[unparsed] = parsed.dt.tz_convert(None)
        first_failed = time_format != "ISO8601" and np.isnat(times[unparsed[0]])
        unparsed = unparsed[np.isnat(times[unparsed])]
        if first_failed or not len(unparsed):
            return times
        time_format = _infer_format(text.iloc[unparsed[0]])


def _infer_format(time: str) -> str:
    if re.fullmatch(r"\w{3} \w{3} \d\d [\d:]{8} [-+]\d{4} \d{4}", time):
        return "%a %b %d %H:%M:%S %z %Y"  # Twitter's, which pandas cannot infer
    if match := re.fullmatch(r"(.*[AaPp][Mm])( ?)(?:Z|[-+][\d:]{4,5})", time):
        return f"{_infer_format(match[1])}{match[2]}%z"
    with warnings.catch_warnings(action="ignore"):
        # pandas infers the format of 2:30 AM, but not always of 2:30 PM or 12:30 AM.
        am_time = re.sub(r"\d\d?(:[\d:.]+ ?)[AaPp][Mm]", r"10\1AM", time)
        time_format = guess_datetime_format(am_time) or ""
    has_full_date = re.search("%Y.*%[mbB].*%d|%d.*%[bB].*%Y|%[bB].*%d.*%Y", time_format)
    return time_format if has_full_date else "%Y-%m-%d"
