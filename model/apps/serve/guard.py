"""Keeps other web sites from using the server through a visitor's browser."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from m4c.model.apps.serve import LOOPBACK

HEADERS = {
    "Cache-Control": "no-store",  # nor does the browser keep a photo on its disk
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page holds the rest of its policy
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, loopback: bool) -> None:
        self.app, self.loopback = app, loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        refusal = self._refusal(Request(scope))
        await (PlainTextResponse(refusal, 403) if refusal else self.app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> str:
        if self.loopback and request.url.hostname not in LOOPBACK:  # another site's name, pointed at this machine
            return "Open this page at localhost."
        if request.method == "POST" and request.headers.get("content-type") != "application/octet-stream":
            # Another site's page cannot send this type without the server's leave, which is never given.
            return "Send the body with the header Content-Type: application/octet-stream."
        return ""
