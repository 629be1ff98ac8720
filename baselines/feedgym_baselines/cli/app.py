"""The entry point, which registers every module of `commands`."""

import importlib
import pkgutil

import typer

from feedgym_baselines.cli import commands
from feedgym_baselines.cli.options import create_app, run_app


def build_app() -> typer.Typer:
    app = create_app("Study how feed rankers allocate visibility.")
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(importlib.import_module(f"{commands.__name__}.{name}"), name))
    return app


def main() -> None:
    run_app(build_app())
