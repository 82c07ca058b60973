"""What every request passes before it reaches a route."""

import threading
import time
from collections import deque

from fastapi import HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.attachments import UPLOAD_PATHS
from api.errors import refusal
from api.sign_in import is_signed_in, to_sign_in
from fuzzer.campaign.listening import bears, names_loopback
from fuzzer.campaign.uploads import UPLOAD_BYTES
from fuzzer.store.jobs import BusyError

_FORM_BYTES = 1 << 20  # of any request but an upload
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "Cache-Control": "private, no-cache",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def _most_bytes(scope: Scope) -> int:
    return UPLOAD_BYTES if scope["path"] in UPLOAD_PATHS else _FORM_BYTES


def _too_large(scope: Scope) -> str:
    advice = "; use `fuzz check` for a larger case" if scope["path"] in UPLOAD_PATHS else ""
    return f"this request may be at most {_most_bytes(scope) >> 20} MiB{advice}"


class RateLimit:
    """For all clients together: behind a proxy they cannot be told apart."""

    def __init__(self, per_minute: int) -> None:
        self._times, self._lock = deque[float](maxlen=per_minute), threading.Lock()

    def take(self) -> None:
        with self._lock:
            if len(self._times) == self._times.maxlen and time.monotonic() - self._times[0] < 60:
                raise BusyError(f"at most {len(self._times)} uploads a minute are taken; try again shortly")
            self._times.append(time.monotonic())


def _is_from_another_site(request: Request) -> bool:
    """Browsers send one of these headers with every change. Other clients send neither, and may pass."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    def _is_known(self, request: Request) -> bool:
        return bears(request.headers.get("authorization", ""), self._token) or is_signed_in(request)

    def _objection(self, request: Request) -> Response | None:
        path, length = request.scope["path"], request.headers.get("content-length", "")
        if not self._token and not names_loopback(request.headers.get("host", "")):
            return refusal(
                request, 403, "without a token, this server answers only as localhost or 127.0.0.1"
            )
        if request.method not in ("GET", "HEAD") and _is_from_another_site(request):
            return refusal(request, 403, "another site may not make changes here")
        is_public = path in ("/healthz", "/login", "/logout") or path.startswith("/static/")
        if self._token and not is_public and not self._is_known(request):
            if "text/html" in request.headers.get("accept", ""):
                return to_sign_in(request)
            return refusal(request, 401, "send `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})
        if length.isdecimal() and (len(length) > 12 or int(length) > _most_bytes(request.scope)):
            return refusal(request, 413, _too_large(request.scope))
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def counted() -> Message:
            """A body sent in chunks does not say how long it is."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > _most_bytes(scope):
                raise HTTPException(413, _too_large(scope))
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        return await (self._objection(Request(scope)) or self._app)(scope, counted, with_headers)
