"""A MkDocs hook that expands two kinds of comment in a page from the installed packages.

`<!-- generate: NAME -->` becomes the table in `TABLE_BUILDERS`. `<!-- api: MODULE [NAME...] -->`
becomes a mkdocstrings entry for each class and function named, or else in the module's `__all__`.
"""

import importlib
import inspect
import re
from collections.abc import Iterable, Sequence
from typing import Any

import feedgym


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_value(value: Any) -> str:
    if value is None:
        return "unset"
    return f"{value:.4g}" if isinstance(value, float) else f"`{value!r}`"


def build_settings_tables() -> str:
    """Return one table for each base class of `Settings` that declares fields."""
    fields, realistic = feedgym.Settings.model_fields, feedgym.PRESETS["realistic"]
    sections = []
    for base in feedgym.Settings.__mro__:
        rows = [
            (
                f"`{name}`",
                format_value(fields[name].default),
                format_value(realistic[name]) if name in realistic else "",
                str(fields[name].description),
            )
            for name in inspect.get_annotations(base)
            if name in fields
        ]
        if rows:
            title = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", base.__name__).capitalize()
            header = ("Setting", "Default", "`realistic`", "Meaning")
            sections.append(f"## {title}\n\n{format_table(header, rows)}")
    return "\n\n".join(sections)


def build_candidate_generators_table() -> str:
    rows = [(f"`{name}`", feedgym.describe(name)) for name in feedgym.POOLS]
    return format_table(("Generator", "Items"), rows)


def format_half_saturation(name: str) -> str:
    try:
        return f"{float(feedgym.unsquash(0.5, name)):g}"
    except ValueError:  # the feature is not squashed
        return ""


def build_features_table() -> str:
    rows = [
        (
            f"`{name}`",
            feedgym.describe(name),
            format_half_saturation(name),
            "yes" if name in feedgym.FEATURES else "no",
        )
        for name in feedgym.ALL_FEATURES
    ]
    return format_table(("Feature", "Quantity", "h", "In `FEATURES`"), rows)


TABLE_BUILDERS = {
    "settings": build_settings_tables,
    "candidate_generators": build_candidate_generators_table,
    "features": build_features_table,
}


def build_api_entries(module_name: str, *names: str) -> str:
    """Return entries under the defining modules' paths, as griffe cannot follow lazy imports.

    Each also gets its public path as an anchor, for links that survive a move of the definition.
    """
    module = importlib.import_module(module_name)
    entries = []
    for name in names or module.__all__:
        value = getattr(module, name)
        if inspect.isclass(value) or inspect.isfunction(value):
            path, public_path = f"{value.__module__}.{value.__name__}", f"{module_name}.{name}"
            anchor = f'<a id="{public_path}"></a>\n\n' if path != public_path else ""
            entries.append(f"{anchor}::: {path}")
    return "\n\n".join(entries)


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = re.sub(r"<!-- generate: (\w+) -->", lambda m: TABLE_BUILDERS[m[1]](), markdown)
    return re.sub(r"<!-- api: (.+) -->", lambda m: build_api_entries(*m[1].split()), markdown)
