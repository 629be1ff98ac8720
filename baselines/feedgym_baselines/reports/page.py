"""A self-contained HTML page, with its attachments and figure files."""

import base64
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import feedgym
from feedgym.api.utils import AnyPath
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.reports import descriptions, directory, style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 500
MAX_VALUE_COLUMNS = 8  # the width of a printed page


@dataclass(frozen=True)
class Text:
    """Styled text for a paragraph or a table cell."""

    text: str
    link: str = ""  # "#name" of a figure, a file of the report, or a URL
    look: str = ""  # a CSS class: "strong", "alert", "quiet" or "code"
    below: str = ""  # in small print underneath, such as an interval


def format_estimate(mean: float, low: float, high: float, format_spec: str = ".3f") -> Text:
    """Return a table cell with `mean` above its confidence interval."""
    bounds = " to ".join(descriptions.format_number(bound, format_spec) for bound in (low, high))
    below = "" if math.isnan(low) else bounds
    return Text(descriptions.format_number(mean, format_spec), below=below)


class Report:
    """An HTML report builder. Add blocks in reading order, then call `write`. Text is escaped.

    Args:
        title: The title of the page.
        kind: The report type, such as "audit". A report replaces only one of the same kind.
    """

    def __init__(self, title: str, kind: str = "report") -> None:
        self.title, self.kind = title, kind
        self._blocks: list[dict[str, Any]] = []
        self._figures: dict[str, Callable[[], Figure]] = {}
        self._files: dict[str, directory.Content] = {}

    def section(self, title: str, level: int = 2) -> None:
        """Add the heading `title`, at the HTML heading `level`."""
        self._add_block("section", title=title, level=level, name=f"section_{len(self._blocks)}")

    def paragraph(self, *parts: str | Text, look: str = "") -> None:
        """Add a paragraph of `parts`. `look` is its CSS class: "answer", "alert" or "quiet"."""
        self._add_block("paragraph", parts=[_to_text(part) for part in parts], look=look)

    def table(
        self, table: pd.DataFrame, keys: int = 1, formats: Mapping[str, str] | None = None
    ) -> None:
        """Add a table, which is split if it is too wide to print.

        Args:
            table: The cells: strings, numbers, `Text` objects or lists of these.
            keys: The number of leading columns that identify a row, and repeat in each split.
            formats: Format specifications by column name, such as ".1%".
        """
        specs = [(formats or {}).get(name) for name in table.columns]
        rows = [
            list(map(_to_cell, row, specs)) for row in table[:MAX_ROWS].astype(object).to_numpy()
        ]
        is_numeric = [_is_numeric_column(row[index] for row in rows) for index in range(len(specs))]
        value_columns = range(keys, len(specs))
        chunk_count = max(1, math.ceil(len(value_columns) / MAX_VALUE_COLUMNS))
        chunk_size = math.ceil(len(value_columns) / chunk_count)
        for chunk in range(chunk_count):
            indices = [*range(keys), *value_columns[chunk * chunk_size : (chunk + 1) * chunk_size]]
            columns = [(i, str(table.columns[i]), i >= keys and is_numeric[i]) for i in indices]
            self._add_block("table", columns=columns, rows=rows, key_columns=keys)
        if len(table) > MAX_ROWS:
            self.paragraph(f"The first {MAX_ROWS} of {len(table):,} rows.", look="quiet")

    def figure(self, name: str, caption: str, draw: Callable[[], "Figure"]) -> None:
        """Add a figure.

        Args:
            name: The stem of its PNG, SVG and PDF files in figures/.
            caption: The text below it.
            draw: Returns the Matplotlib figure. It is called by `write`.
        """
        if name in self._figures:
            raise ValueError(f"the report has two figures named {name!r}")
        self._figures[name] = draw
        self._add_block("figure", name=name, caption=caption)

    def definitions(self, meanings: Mapping[str, str]) -> None:
        """Add a definition list from `meanings`, omitting terms with an empty description."""
        if not self._blocks or self._blocks[-1]["kind"] != "definitions":
            self._add_block("definitions", descriptions={})
        self._blocks[-1]["descriptions"] |= {term: text for term, text in meanings.items() if text}

    def define_metrics(self, names: Iterable[str]) -> None:
        """Add the definition of each metric in `names`."""
        self.definitions(
            {descriptions.format_heading(n): descriptions.describe_metric(n) for n in names}
        )

    def details(self, summary: str, text: str) -> None:
        """Add the line `summary`, which expands to the preformatted `text`, such as a traceback."""
        self._add_block("details", summary=summary, text=text)

    def attach(self, path: str, content: directory.Content) -> Text:
        """Add a file, and return a link to it.

        Args:
            path: The path relative to the output directory.
            content: The file's content. A DataFrame is written as CSV.
        """
        self._files[path] = content
        return Text(path, link=path)

    def write(self, out: AnyPath, workers: int | None = 1) -> Path:
        """Write all files, replacing the previous report's, and return the path of the page.

        Args:
            out: The output directory.
            workers: The number of processes that render figures; None means one per core.
        """
        paths = [f"figures/{name}.{suffix}" for name in self._figures for suffix in style.FORMATS]
        directory.check_report_directory(out, [directory.PAGE, *self._files, *paths], self.kind)
        jobs = [functools.partial(style.render_figure, draw) for draw in self._figures.values()]
        with Executor(workers) as executor:
            images = dict(zip(self._figures, executor.run_all(jobs), strict=True))
        figures = (image for formats in images.values() for image in formats.values())
        page = self._render_html({name: formats["svg"] for name, formats in images.items()})
        contents = {**self._files, **dict(zip(paths, figures, strict=True)), directory.PAGE: page}
        directory.write_report_files(out, contents, self.kind)
        return Path(out).expanduser() / directory.PAGE

    def _add_block(self, kind: str, **fields: Any) -> None:
        self._blocks.append({"kind": kind, **fields})

    def _render_html(self, svgs: dict[str, bytes]) -> str:
        import jinja2

        template = files(__package__).joinpath("page.html.jinja").read_text("utf-8")
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        return environment.from_string(template).render(
            title=self.title,
            timestamp=directory.format_current_time(),
            version=feedgym.__version__,
            blocks=self._blocks,
            svg_images={name: base64.b64encode(svg).decode() for name, svg in svgs.items()},
            formats=style.FORMATS,
            attachments=list(self._files),
        )


def _to_cell(value: Any, format_spec: str | None) -> list[Text]:
    return [_to_text(part, format_spec) for part in (value if isinstance(value, list) else [value])]


def _to_text(value: Any, format_spec: str | None = None) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        default_spec = "," if isinstance(value, Integral) else ",.3f"
        return Text(descriptions.format_number(value, format_spec or default_spec))  # type: ignore[arg-type]
    return Text("" if value is None else str(value))


def _is_numeric_column(cells: Iterable[list[Text]]) -> bool:
    """Return whether at least half of the cells are short strings that start with a number."""
    texts = [cell[0].text for cell in cells if cell and cell[0].text not in ("", "undefined")]
    number_count = sum(len(text) < 20 and text.lstrip("+−±")[:1].isdigit() for text in texts)
    return 2 * number_count >= len(texts)
