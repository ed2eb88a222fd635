"""Starts the server of the page on which to drop in a photo, ask, and see the answer marked on it."""

import signal
import socket
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from PIL import Image

from m4c.model.answering.api import Model
from m4c.model.apps.serve import LOOPBACK
from m4c.model.apps.sharing import short_path
from m4c.model.params import Params
from m4c.pipeline.base.errors import UserError, say

if TYPE_CHECKING:
    import uvicorn

MOST_CONNECTIONS = 100
LAST_SECONDS = 3  # for which requests may go on after Ctrl+C


def serve(params: Params, *, model: str, host: str, port: int) -> None:
    """Runs until it is interrupted."""
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise UserError('`serve` needs Starlette and Uvicorn. Run `pip install ".[serve]"` in the m4c checkout.')
    with listen(host, port) as listener:  # first, so that a port that is taken shows before the model is loaded
        loaded = Model.from_settings(model, params, cache=False)
        # So that missing weights show now, and the first visitor does not wait.
        loaded.ask(Image.new("RGB", (64, 64)), "What does it say?")
        if host not in LOOPBACK:
            say(f"The page has no password: anyone who can reach {host}:{port} can use it.")
        server = web_server(loaded, short_path(model), host in LOOPBACK)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            say(f"Open http://{f'[{host}]' if ':' in host else host}:{port} in a browser. Ctrl+C stops it.")
            server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError:
        raise UserError(
            f"Cannot listen on {host}:{port}. Choose a free --port, and a --host of this machine."
        ) from None


def web_server(model: Model, name: str, loopback: bool) -> "uvicorn.Server":
    """It logs no requests."""
    import uvicorn

    from m4c.model.apps.serve.routes import application

    config = uvicorn.Config(
        application(model, name, loopback),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=LAST_SECONDS,
    )
    return uvicorn.Server(config)
