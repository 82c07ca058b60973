"""The pages. Each form posts to a route that makes one change and redirects."""

import re
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response, UploadFile
from fastapi.responses import RedirectResponse

from api.errors import status_of
from api.guard import COOKIE, cookie_for
from api.parameters import TheSearch, TheStore
from api.rendering import render
from compiler.errors import UserError
from fuzzer.campaign import uploads
from fuzzer.campaign.listening import is_same_secret
from fuzzer.store.database import UnavailableError
from fuzzer.store.findings import Search
from fuzzer.store.models import Kind, Status
from fuzzer.targets.blame import OWN_COMPILER
from fuzzer.targets.registry import KINDS

router = APIRouter(include_in_schema=False)
Text = Annotated[str, Form()]
_COOKIE_SECONDS = 30 * 86400


def _to(path: str) -> Response:
    return RedirectResponse(path, 303)


@router.get("/")
def dashboard(request: Request, store: TheStore) -> Response:
    latest, _ = store.search(Search(status=[Status.NEW], sort="-id", limit=8))
    return render(request, "dashboard.html", o=store.overview(), latest=latest, campaigns=store.campaigns(8))


@router.get("/findings")
def findings(request: Request, store: TheStore, search: TheSearch) -> Response:
    search = search if "sort" in request.query_params else replace(search, sort="-id")
    rows, after = store.search(search)
    components = [*dict.fromkeys(kind.component for kind in KINDS.values()), OWN_COMPILER]
    return render(request, "findings.html", rows=rows, after=after, search=search, components=components)


@router.get("/findings/{number}")
def finding(request: Request, store: TheStore, number: int) -> Response:
    return render(request, "finding.html", **vars(store.dossier(number)))


@router.post("/findings/{number}")
def amend(
    store: TheStore,
    number: int,
    status: Annotated[Status, Form()],
    shown_status: Text = "",
    upstream: Text = "",
    shown_upstream: Text = "",
    note: Text = "",
) -> Response:
    # Only what was edited, so that a page left open does not undo what others have done since.
    link = None if upstream == shown_upstream else upstream.strip()
    store.amend(number, None if status == shown_status else status, link, note.replace("\r\n", "\n"))
    return _to(f"/findings/{number}")


@router.post("/findings/{number}/merge")
def merge(store: TheStore, number: int, into: Annotated[int, Form()]) -> Response:
    store.merge(number, into)
    return _to(f"/findings/{number}")


@router.post("/findings/{number}/unmerge")
def unmerge(store: TheStore, number: int) -> Response:
    store.unmerge(number)
    return _to(f"/findings/{number}")


@router.post("/findings/{number}/retest")
def retest(store: TheStore, number: int) -> Response:
    return _to(f"/jobs/{store.queue_retest(number).id}")


def _paste_page(request: Request, store: TheStore, status: int = 200, **typed: str) -> Response:
    jobs, targets = store.jobs(Kind.UPLOAD, limit=10), uploads.offered_targets(store)
    return render(request, "paste.html", status, jobs=jobs, targets=targets, typed=typed)


@router.get("/paste")
def paste(request: Request, store: TheStore) -> Response:
    return _paste_page(request, store)


@router.post("/paste")
def upload(
    request: Request, store: TheStore, case: Text = "", target: Text = "", inputs: UploadFile | None = None
) -> Response:
    try:
        request.app.state.uploads.take()
        job = uploads.accept(
            store, case.encode(errors="replace"), target, inputs.file.read() if inputs else None
        )
    except UnavailableError:
        raise
    except UserError as error:
        return _paste_page(request, store, status_of(error), case=case, target=target, problem=str(error))
    return _to(f"/jobs/{job.id}")


@router.get("/jobs/{number}")
def job(request: Request, store: TheStore, number: int) -> Response:
    return render(request, "job.html", job=store.job(number))


@router.get("/login")
def login_page(request: Request, then: str = "/") -> Response:
    return render(request, "login.html", then=then, wrong=False) if request.app.state.token else _to("/")


@router.post("/login")
def login(request: Request, token: Text = "", then: Text = "/") -> Response:
    if not is_same_secret(token.strip(), request.app.state.token):
        return render(request, "login.html", 401, then=then, wrong=True)
    response = _to(then if re.fullmatch(r"(/[a-z0-9]+)+", then) else "/")
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, cookie_for(token.strip()), _COOKIE_SECONDS, httponly=True, secure=secure)
    return response
