"""How a browser shows that it knows the token."""

import hmac
import re
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request, Response

from api.rendering import redirect, render
from fuzzer.campaign.listening import is_same_secret

router = APIRouter(include_in_schema=False)
_COOKIE_SECONDS = 30 * 86400
_OWN_LINK = re.compile(r"/(?!/)[!-\[\]-~]*")  # browsers read //host and /\host as another site


def _cookie(request: Request) -> tuple[str, str]:
    """Its name and value. Cookies go to every port of a host, so each server has its own, and neither
    part holds the token."""
    token, host = request.app.state.token.encode(), request.headers.get("host", "").encode()
    name, value = (hmac.new(token, part + host, "sha256").hexdigest() for part in (b"name ", b"browser "))
    return f"hlofuzz-{name[:12]}", value


def is_signed_in(request: Request) -> bool:
    name, value = _cookie(request)
    return is_same_secret(request.cookies.get(name, ""), value)


def to_sign_in(request: Request) -> Response:
    """And then back to the page that was asked for."""
    link = request.scope["raw_path"] + b"?" + request.scope["query_string"]
    return redirect(f"/login?{urlencode({'then': link.rstrip(b'?') if request.method == 'GET' else '/'})}")


def _is_over_tls(request: Request) -> bool:
    """Only a proxy on loopback is believed about the scheme, but the browser's Origin tells it too."""
    return request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")


@router.get("/login")
def login_page(request: Request, then: str = "/") -> Response:
    return render(request, "login.html", then=then, wrong=False) if request.app.state.token else redirect("/")


@router.post("/login")
def login(
    request: Request, token: Annotated[str, Form()] = "", then: Annotated[str, Form()] = "/"
) -> Response:
    if not is_same_secret(token.strip(), request.app.state.token):
        return render(request, "login.html", 401, then=then, wrong=True)
    response = redirect(then if _OWN_LINK.fullmatch(then) else "/")
    response.set_cookie(*_cookie(request), _COOKIE_SECONDS, httponly=True, secure=_is_over_tls(request))
    return response


@router.post("/logout")
def logout(request: Request) -> Response:
    response = redirect("/login")
    response.delete_cookie(_cookie(request)[0], httponly=True, secure=_is_over_tls(request))
    return response
