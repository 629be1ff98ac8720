"""Constants shared by compiled code and its callers."""

from collections import namedtuple
from enum import IntEnum
from typing import Any

NONE = -1  # no item, session, interaction or user
NEVER = -(2**31)  # no round; those of a warm-up are negative


class Act(IntEnum):
    """The action type of a session, or the interaction type of one slot of a feed."""

    NOTHING = 0
    POST = 1
    COMMENT = 2
    LIKE = 3
    DISLIKE = 4
    SHARE = 5
    REACT = 6  # only an intent: it resolves to a like, a dislike, a share or nothing


ENGAGEMENTS = (Act.COMMENT, Act.LIKE, Act.SHARE)


def make_column_enum(title: str, names: tuple[str, ...]) -> Any:
    """Return column indices as attributes, which compiled code reads as constants."""
    return namedtuple(title, names)(*range(len(names)))
