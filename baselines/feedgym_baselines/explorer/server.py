"""The explorer's HTTP server, which listens on loopback only."""

import asyncio
import contextlib
import errno
import functools
import logging
import time
import traceback
import webbrowser
from collections.abc import Callable
from typing import Any

import jinja2
import pydantic_core
from bokeh.resources import Resources
from pydantic import BaseModel, NonNegativeInt, ValidationError
from tornado import httpserver, netutil, routing, web

import feedgym
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.explorer import comparison
from feedgym_baselines.explorer.charts import embed_charts
from feedgym_baselines.explorer.comparison import ComparisonSession, ComparisonSpec, PolicyError
from feedgym_baselines.explorer.config import NO_OVERRIDE, ExplorerConfig
from feedgym_baselines.explorer.loop import LoopSession, LoopSpec, Sliders
from feedgym_baselines.reports.descriptions import describe_metric, describe_policy, format_heading

_MAX_CACHED_SESSIONS = 6  # per panel; an evicted session is replayed on its next request
_TIME_SLICE_SECONDS = 0.15  # of simulation per request, so that a large run blocks no other tab
_MAX_REQUEST_BYTES = 10_000_000


class _FrameRequest(BaseModel):
    config_digest: str
    tab_id: str
    spec: Any
    round: NonNegativeInt


class SessionCache:
    """An LRU cache of one panel's sessions, keyed by browser tab."""

    def __init__(self, spec_type: type[BaseModel], create_session: Callable[[Any], Any]) -> None:
        self._spec_type, self._create_session = spec_type, create_session
        self._sessions: dict[str, ComparisonSession | LoopSession] = {}

    def get_frame(self, tab_id: str, spec: Any, target_round: int) -> dict[str, Any]:
        """Return the frame of `target_round`, or of the last round reached in the time slice."""
        spec, session = self._spec_type.model_validate(spec), self._sessions.pop(tab_id, None)
        if session is None or session.round > target_round or not session.try_update_spec(spec):
            session = self._create_session(spec)
        end_round = min(target_round, session.round_count)
        deadline = time.monotonic() + _TIME_SLICE_SECONDS
        while session.round < end_round and time.monotonic() < deadline:
            session.run_round()
        self._sessions[tab_id] = session
        if len(self._sessions) > _MAX_CACHED_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return {"round": session.round, "round_count": session.round_count, **session.build_frame()}


class _PageHandler(web.RequestHandler):
    def initialize(self, page: str) -> None:
        self._page = page

    def get(self) -> None:
        self.set_header("Cache-Control", "no-cache")  # a restart may change the configuration
        self.write(self._page)


class _FrameHandler(web.RequestHandler):
    def initialize(self, digest: str, sessions: SessionCache) -> None:
        self._digest, self._sessions = digest, sessions

    def post(self) -> None:
        # Cross-origin requests of this type need a CORS preflight, which this server never grants.
        if self.request.headers.get("Content-Type") != "application/json":
            raise web.HTTPError(415)
        self.set_header("Content-Type", "application/json")
        body = self._build_response()
        self.write(pydantic_core.to_json(body, inf_nan_mode="null", fallback=lambda a: a.tolist()))

    def _build_response(self) -> dict[str, Any]:
        try:
            request = _FrameRequest.model_validate_json(self.request.body)
            if request.config_digest != self._digest:
                raise ValueError("The explorer was restarted with other options. Reload the page.")
            return self._sessions.get_frame(request.tab_id, request.spec, request.round)
        except ValidationError as error:
            raise web.HTTPError(400, "%s", error) from None
        except ValueError as error:  # a stale page, or incompatible settings
            return {"failure": str(error)}
        except PolicyError as error:
            details = "".join(traceback.format_exception(error.__cause__))
            logging.getLogger("feedgym").error("%s\n%s", error, details)
            return {"failure": str(error), "traceback": details}


def serve_explorer(config: ExplorerConfig, port: int, open_browser: bool) -> None:
    """Block until KeyboardInterrupt."""
    try:
        sockets = netutil.bind_sockets(port, "127.0.0.1")
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise ValueError(f"port {port} is in use; choose another with --port") from None
    url = f"http://localhost:{sockets[0].getsockname()[1]}/"
    # Compile the kernels now, so that the first request does not wait for them.
    Run("LR", feedgym.make_scenario(n_users=100, days=1), 0).simulate().compute_metrics()

    async def serve_forever() -> None:
        application = _create_application(config)
        httpserver.HTTPServer(application, max_body_size=_MAX_REQUEST_BYTES).add_sockets(sockets)
        print(f"The explorer is at {url} (Ctrl+C stops it)", flush=True)
        if open_browser:
            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, url)
        await asyncio.Event().wait()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve_forever())


def _create_application(config: ExplorerConfig) -> web.Application:
    loops = SessionCache(LoopSpec, LoopSession)
    comparisons = SessionCache(ComparisonSpec, functools.partial(ComparisonSession, config))
    routes: Any = [
        ("/", _PageHandler, {"page": _render_page(config)}),
        ("/loop", _FrameHandler, {"digest": config.digest, "sessions": loops}),
        ("/comparison", _FrameHandler, {"digest": config.digest, "sessions": comparisons}),
    ]
    # Matching the Host header prevents DNS rebinding.
    return web.Application([(routing.HostMatches(r"(localhost|127\.0\.0\.1)"), routes)])


def _render_page(config: ExplorerConfig) -> str:
    loader = jinja2.PackageLoader(__package__, "page")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.get_template("page.html.jinja").render(
        bokeh=Resources(mode="inline", components=["bokeh"], log_level="error").render_js(),
        charts=embed_charts(),
        config=config,
        descriptions={text: describe_policy(policy) for text, policy in config.policies.items()},
        no_override=NO_OVERRIDE,
        tasks=feedgym.TASKS,
        arms=comparison.ARMS,
        metrics={format_heading(name): describe_metric(name) for name in comparison.TABLE_METRICS},
        sliders=Sliders(),
    )
