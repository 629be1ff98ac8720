"""`feedgym explore`."""

from typing import Annotated, Any

import typer

from feedgym_baselines.cli.options import with_settings
from feedgym_baselines.extras import require_extra

_POLICIES_HELP = "Additional policies, such as ranker:NAME_OR_PATH or 'FairCo(strength=1)'"


@with_settings
def explore(
    settings: dict[str, Any],
    policies: Annotated[list[str] | None, typer.Argument(help=_POLICIES_HELP)] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port")] = 5006,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser")] = True,
) -> None:
    """Serve a local page that visualizes the popularity loop and compares two policies."""
    require_extra("explore", "the explorer", "bokeh")
    from feedgym_baselines.explorer.config import ExplorerConfig
    from feedgym_baselines.explorer.server import serve_explorer

    serve_explorer(ExplorerConfig(policies or [], settings), port, browser)
