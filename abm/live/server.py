"""Serving the page to this machine alone, with nothing fetched from or sent to any other."""

import os
import socket
import sys
import warnings
import webbrowser
from collections.abc import Callable
from contextlib import suppress

import solara.server.settings
import solara.settings
import uvicorn
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from abm.errors import InputError
from abm.live import app
from abm.live.extra import missing
from abm.live.session import Session

HOST = "127.0.0.1"


def serve(open_session: Callable[[], Session], port: int, browser: bool) -> None:
    """Serve a page of a new session to each visit, until Ctrl-C."""
    with _listening(port) as listener:
        app.open_session = open_session
        config = uvicorn.Config(_application(), log_level="error", timeout_graceful_shutdown=2)
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        print(address, flush=True)
        print("The live view is at that address. Ctrl-C ends it.", file=sys.stderr)
        if browser:
            webbrowser.open(address)
        with suppress(KeyboardInterrupt):  # uvicorn raises it again, once it has shut down
            uvicorn.Server(config).run([listener])


def _listening(port: int) -> socket.socket:
    if not 0 <= port <= 65_535:
        raise InputError(f"A port is a number from 0 to 65535; got {port}.")
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(
            f"Cannot use port {port}: {cause}. Leave it out, for a free one."
        ) from None


def _application() -> ASGIApp:
    """Solara's, with the settings that it reads when it is imported."""
    settings = solara.server.settings
    assets = settings.assets.proxy_cache_dir
    if not any(assets.glob("@widgetti/*")):
        raise missing("solara-assets")
    solara.settings.assets.proxy = True  # the page asks this server for its scripts and fonts
    settings.telemetry.mixpanel_enable = False
    settings.main.mode = "production"
    settings.theme.show_banner = False
    settings.theme.loader = "plain"
    settings.kernel.cull_timeout = "10m"  # a page that vanished without a word stops playing then
    warnings.filterwarnings("ignore", "Cookies with samesite")  # advice for embedding a public page
    os.environ["SOLARA_APP"] = app.__name__
    from solara.server.starlette import app as application

    # Ahead of Solara's route, which would download any file that is not there.
    application.routes.insert(0, Mount("/_solara/cdn", StaticFiles(directory=assets)))
    return TrustedHostMiddleware(_own_pages_only(application), [HOST, "localhost"])


def _own_pages_only(application: ASGIApp) -> ASGIApp:
    """A browser lets any site open a WebSocket to this machine, and only says which site asks."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            headers = Headers(scope=scope)
            if headers.get("origin") != f"http://{headers['host']}":
                return await WebSocketClose()(scope, receive, send)
        await application(scope, receive, send)

    return guarded
