"""Formatting of error messages for invalid names and values."""

import difflib
import reprlib
from collections.abc import Collection, Iterable

from pydantic import ValidationError


class UnexpectedKeywordError(TypeError, ValueError):
    """A TypeError, as for any Python call, and a ValueError, as for every other invalid setting."""


def validate_keywords(keywords: Iterable[str], accepted: Collection[str]) -> None:
    """Reject the first of an environment's `keywords` that is not in `accepted`.

    Libraries such as TorchRL probe for optional keywords by matching Python's own wording.
    """
    for keyword in keywords:
        if keyword not in accepted:
            raise UnexpectedKeywordError(
                f"__init__() got an unexpected keyword argument {keyword!r}: "
                + format_unknown_name("setting", keyword, accepted)
            )


def format_unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Return a message that `name` is unknown, with the closest match in `known`."""
    by_lower_case = {option.lower(): option for option in known}
    matches = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    if matches:
        return f"unknown {kind} {name!r}; did you mean {by_lower_case[matches[0]]!r}?"
    return f"unknown {kind} {name!r}; choose from {', '.join(by_lower_case.values()) or 'none'}"


def format_validation_error(error: ValidationError) -> str:
    """Return pydantic's error messages without its error codes and URLs."""
    messages = []
    for details in error.errors():
        location = ".".join(map(str, details["loc"]))
        if details["type"] == "value_error":
            message = str(details["ctx"]["error"])
        elif details["type"] == "missing":
            message = "is required"
        else:
            message = (
                f"{details['msg'].removeprefix('Input ')}, not {reprlib.repr(details['input'])}"
            )
        messages.append(f"{location}: {message}" if location else message)
    return "; ".join(messages)
