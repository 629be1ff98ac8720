"""Shared by all commands: an option for every setting, path validation and one-line errors."""

import functools
import importlib.util
import inspect
import io
import logging
import os
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from feedgym import Settings
from feedgym.api.utils import check_output_directory, check_output_file
from feedgym_baselines.policies.registry import parse_pairs

SETTINGS_FILE = "settings.json"

PolicyArgument = Annotated[str, typer.Argument(help="A policy, as in evaluate")]
SeedCount = Annotated[int, typer.Option(min=1, help="Number of seeds, one episode each")]
FirstSeed = Annotated[int, typer.Option(min=0, help="First of the consecutive seeds")]
CsvOutput = Annotated[Path | None, typer.Option(dir_okay=False, help="CSV file for all rows")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing CSV file")]


class _Command(TyperCommand):
    """Rejects a repeated single-value option, where Typer would drop the first value, and
    validates the output paths `out` (a directory) and `csv` (a file) before the command runs.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, options = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(options).items():
            if count > 1 and not option.multiple:
                ctx.fail(f"{option.opts[0]} is given {count} times. It takes one value.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        for name, check in (("out", check_output_directory), ("csv", _check_csv_path)):
            if (path := ctx.params.get(name)) is not None:
                ctx.params[name] = Path(path).expanduser()  # shells do not expand `--csv=~/a`
                check(ctx.params[name])
        if (csv := ctx.params.get("csv")) and csv.exists() and not ctx.params["overwrite"]:
            raise ValueError(f"{csv} exists; pass --overwrite to replace it")
        return super().invoke(ctx)


def _check_csv_path(path: Path) -> None:
    check_output_file(path)
    if path.suffix.lower() == ".zst" and not importlib.util.find_spec("zstandard"):
        raise ValueError(f"writing {path} requires the package zstandard: install it, or use .gz")


class _App(typer.Typer):
    def command(self, name: str | None = None, **options: Any) -> Any:
        return super().command(name, cls=_Command, **options)


class _DeduplicatingHandler(logging.Handler):
    """Prints each distinct message once, because a command may read a file several times."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._printed:
            self._printed.add(message)
            print(message, file=sys.stderr)


def create_app(description: str) -> typer.Typer:
    app = _App(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback(help=description)
    def log_file_reads(context: typer.Context) -> None:
        logger, handler = logging.getLogger("feedgym.data"), _DeduplicatingHandler()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        context.call_on_close(lambda: logger.removeHandler(handler))

    return app


def run_app(app: typer.Typer) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, redirected stdout is not UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.path.append(os.getcwd())  # for policies given as module:attribute
    try:
        app()
    except (ValueError, OSError) as error:
        sys.exit("\n".join([f"error: {error}", *getattr(error, "__notes__", ())]))


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--settings FILE` and an option for each setting.

    `command` receives those that were passed as `settings`, a dict of `make_scenario` keywords.
    """
    signature = inspect.signature(command)
    inherited = [value for name, value in signature.parameters.items() if name != "settings"]
    names = [name for name in Settings.model_fields if name not in signature.parameters]

    @functools.wraps(command)
    def wrapper(settings: Path | None, **options: Any) -> None:
        texts = {name: options.pop(name) for name in names}
        values = {key: _parse_value(key, text) for key, text in texts.items() if text is not None}
        if settings:
            values["settings"] = read_settings(settings)
        command(settings=values, **options)

    help_text = "A JSON settings file, such as a twin's. Other options override its values"
    file_option = _create_option("settings", Path, "FILE", help_text)
    parameters = [*inherited, file_option, *map(_create_setting_option, names)]
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def read_settings(path: Path) -> Settings:
    """Read a file written by `Settings.to_json`, or that of a twin's directory."""
    from feedgym.api.data import open_lines, prefix_errors  # imports pandas

    file = path / SETTINGS_FILE if path.expanduser().is_dir() else path
    with prefix_errors(file), open_lines(file) as lines:
        text = "".join(lines)
        if not text.lstrip().startswith("{"):
            raise ValueError("expected a JSON object of settings, as Settings.to_json writes")
        return Settings.from_json(text)


def _create_option(name: str, value_type: Any, metavar: str, help_text: Any) -> inspect.Parameter:
    option = typer.Option(help=help_text, metavar=metavar, rich_help_panel="Settings")
    annotation, kind = Annotated[value_type | None, option], inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def _get_metavar(name: str) -> str:
    annotation = str(Settings.model_fields[name].annotation)
    metavars = {"Mapping": "NAME=X,...", "tuple": "A,B,...", "bool": "true|false"}
    return next((metavar for kind, metavar in metavars.items() if kind in annotation), "VALUE")


def _create_setting_option(name: str) -> inspect.Parameter:
    metavar = _get_metavar(name)
    value_type = list[str] if metavar.endswith("...") else str  # a list option may be repeated
    return _create_option(name, value_type, metavar, Settings.model_fields[name].description)


def _parse_value(name: str, text: Any) -> Any:
    """Split lists and mappings. `Settings` parses numbers and booleans."""
    if isinstance(text, str):
        return text
    joined = ",".join(text)
    if _get_metavar(name) == "NAME=X,...":
        return parse_pairs(joined)
    return [part.strip() for part in joined.split(",")]
