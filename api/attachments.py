"""Forms that bring a case. Their files are written to temporary files as they arrive."""

import io
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import UploadFile

from fuzzer.campaign.uploads import UPLOAD_BYTES, Attached

UPLOAD_PATHS = ("/paste", "/api/v1/jobs")


class _LargeFormRequest(Request):
    def form(self, **_: Any) -> Any:
        return super().form(max_part_size=UPLOAD_BYTES)


class LargeFormRoute(APIRoute):
    """FastAPI stops a text field at 1 MiB. The guard limits the whole request, which is enough."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_large_form(request: Request) -> Response:
            return await handle(_LargeFormRequest(request.scope, request.receive))

        return handle_large_form


def pasted(text: str) -> Attached:
    return Attached("", io.BytesIO(text.encode(errors="replace")))


def attached(upload: UploadFile | None) -> Attached | None:
    """A browser sends a file field that was left alone as an empty file with no name."""
    if upload is None or not (upload.filename or upload.size):
        return None
    return Attached(upload.filename or "a file", upload.file)
