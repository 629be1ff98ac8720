"""Shortening of policy and variant labels for figures and menus."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable

_DIRECTORY_PATTERN = re.compile(r"(?:\b[A-Z]:\\|/)?(?:[^\s/\\,=:(]+[/\\]){2,}")  # 2+ directories
_MAX_DIRECTORIES = 4
_SHORT_LABEL_WIDTH = 20  # labels up to this width keep their paths


def shorten_labels(labels: Iterable[str], width: int = 40) -> dict[str, str]:
    """Map each label to a unique name of about `width` columns at most.

    Paths lose the directories that do not distinguish them, and long text then loses its middle.
    """
    labels = list(dict.fromkeys(labels))
    for depth in range(_MAX_DIRECTORIES + 1):
        names = [_elide_directories(label, depth) for label in labels]
        if len(set(names)) == len(names):
            break
    names = [_elide_middle(name, width) for name in names]
    name_counts, occurrences, distinct = Counter(names), Counter[str](), {}
    for label, name in zip(labels, names, strict=True):
        occurrences[name] += 1
        distinct[label] = name if name_counts[name] == 1 else f"{name} [{occurrences[name]}]"
    return distinct


def wrap_label(text: str, width: int) -> str:
    """Wrap `text` to `width` columns."""
    return "\n".join(textwrap.fill(line, _scale_width(line, width)) for line in text.splitlines())


def _elide_directories(label: str, depth: int) -> str:
    def keep_last_directories(path: re.Match[str]) -> str:
        directories = re.findall(r"[^/\\]+[/\\]", path[0])
        start = len(directories) - depth
        return path[0] if start <= 0 else "…/" + "".join(directories[start:])

    is_long = compute_text_width(label) > _SHORT_LABEL_WIDTH
    return _DIRECTORY_PATTERN.sub(keep_last_directories, label) if is_long else label


def _elide_middle(label: str, width: int) -> str:
    if compute_text_width(label) <= width:
        return label
    half = _scale_width(label, width) // 2
    return f"{label[:half]}…{label[1 - half :]}"


def _scale_width(text: str, width: int) -> int:
    """Convert `width` from columns to characters of `text`."""
    return max(4, width * len(text) // max(1, compute_text_width(text)))


def compute_text_width(text: str) -> int:
    """Return the width in columns: East Asian wide characters count as two."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
