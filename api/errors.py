"""Errors as answers: JSON under /api, and a page elsewhere."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from api.rendering import render
from compiler.errors import LimitError, UserError
from fuzzer.store.database import ConflictError, NotFoundError, UnavailableError
from fuzzer.store.jobs import BusyError

_STATUSES = {NotFoundError: 404, ConflictError: 409, LimitError: 413, BusyError: 429}


def explain(error: UserError) -> tuple[int, str]:
    """The status and the message of the answer."""
    if isinstance(error, UnavailableError):  # the driver's own words are for the operator alone
        logging.getLogger("hlofuzz").error("a request failed", extra={"problem": str(error)})
        return 503, "the database is unavailable; try again soon"
    return _STATUSES.get(type(error), 422), str(error)


def refusal(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    detail = detail.encode(errors="replace").decode()
    if request.scope["path"].startswith(("/api/", "/healthz", "/metrics", "/openapi.json")):
        response: Response = JSONResponse({"detail": detail}, status)
    else:
        response = render(request, "error.html", status, detail=detail)
    response.headers.update({"Retry-After": "60"} if status == 429 else headers or {})
    return response


def _invalid(request: Request, error: RequestValidationError) -> Response:
    problems = (
        f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}" for each in error.errors()
    )
    return refusal(request, 422, "; ".join(problems))


HANDLERS: dict[Any, Any] = {
    UserError: lambda request, error: refusal(request, *explain(error)),
    RequestValidationError: _invalid,
    HTTPException: lambda request, error: refusal(request, error.status_code, error.detail, error.headers),
}
