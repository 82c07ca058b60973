"""The pages. Each form posts to a route that makes its change and redirects."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response, UploadFile

from api.attachments import LargeFormRoute, attached, pasted
from api.errors import explain
from api.parameters import TheSearch, TheStore
from api.rendering import redirect, render
from compiler.errors import UserError
from compiler.hlo.pasted import SeveralModulesError
from fuzzer.campaign import uploads
from fuzzer.campaign.staffing import Staffing
from fuzzer.store.database import ConflictError, UnavailableError
from fuzzer.store.models import Kind, Status
from fuzzer.store.search import Search
from fuzzer.store.store import Store
from fuzzer.store.uploads import outcome_of, sent_of

router = APIRouter(include_in_schema=False, route_class=LargeFormRoute)
Text = Annotated[str, Form()]


@router.get("/")
def dashboard(request: Request, store: TheStore) -> Response:
    latest, _ = store.search(Search(status=[Status.NEW], sort="-id", limit=8))
    shown = {"o": store.overview(), "latest": latest, "campaigns": store.campaigns(8)}
    return render(request, "dashboard.html", staffing=Staffing(store), **shown)


@router.get("/findings")
def findings(request: Request, store: TheStore, search: TheSearch) -> Response:
    search = search if "sort" in request.query_params else replace(search, sort="-id")
    rows, after = store.search(search)
    count = store.count(search) if after or search.after else len(rows)
    shown = {"rows": rows, "after": after, "count": count, "search": search, "facets": store.facets()}
    return render(request, "findings.html", staffing=Staffing(store), **shown)


@router.get("/findings/{number}")
def finding(request: Request, store: TheStore, number: int, did: str = "") -> Response:
    shown = {**vars(store.dossier(number)), "likely": store.likely_duplicates(number), "did": did}
    return render(request, "finding.html", staffing=Staffing(store), **shown)


@router.get("/findings/{number}/preview")
def preview(request: Request, store: TheStore, number: int) -> Response:
    """A fragment, for the merge field."""
    return render(request, "preview.html", f=store.finding(number))


@dataclass(frozen=True)
class _Edits:
    """The triage form. Each of its buttons saves all of it."""

    status: Annotated[Status | None, Form()] = None
    shown_status: Text = ""
    upstream: Text = ""
    shown_upstream: Text = ""
    note: Text = ""
    into: Annotated[int | None, Form()] = None

    def save(self, store: Store, number: int) -> None:
        # Only what was edited, so that a page left open does not undo what others have done since.
        status = None if self.status == self.shown_status else self.status
        link = None if self.upstream == self.shown_upstream else self.upstream.strip()
        store.amend(number, status, link, self.note.replace("\r\n", "\n"), self.into)


Edits = Annotated[_Edits, Depends()]


@router.post("/findings/{number}")
def amend(store: TheStore, number: int, edits: Edits) -> Response:
    edits.save(store, number)
    return redirect(f"/findings/{number}?did={'save' if edits.into is None else 'merge'}")


@router.post("/findings/{number}/merge")
def merge(
    store: TheStore, number: int, edits: Edits, suggested: Annotated[int | None, Form()] = None
) -> Response:
    if (into := suggested or edits.into) is None:
        raise UserError("give the number of the finding to merge this one into")
    return amend(store, number, replace(edits, into=into))


@router.post("/findings/{number}/unmerge")
def unmerge(store: TheStore, number: int, edits: Edits) -> Response:
    edits.save(store, number)
    with suppress(ConflictError):  # it is unmerged already, as after a double click
        store.unmerge(number)
    return redirect(f"/findings/{number}?did=unmerge")


@router.post("/findings/{number}/retest")
def retest(store: TheStore, number: int, edits: Edits) -> Response:
    edits.save(store, number)
    store.queue_retest(number)
    return redirect(f"/findings/{number}?did=retest")


def _paste_page(request: Request, store: Store, status: int = 200, **typed: Any) -> Response:
    jobs, targets = [], [typed["target"]] if typed.get("target") else []
    with suppress(UnavailableError):  # what was typed must come back even so
        jobs, targets = store.jobs(Kind.UPLOAD, limit=10), uploads.offered_targets(store)
    return render(request, "paste.html", status, jobs=jobs, targets=targets, typed=typed)


@router.get("/paste")
def paste(request: Request, store: TheStore) -> Response:
    return _paste_page(request, store)


@router.post("/paste")
def upload(
    request: Request,
    store: TheStore,
    case: Text = "",
    target: Text = "",
    module: Annotated[int | None, Form()] = None,
    program: UploadFile | None = None,
    inputs: UploadFile | None = None,
    lost_inputs: Text = "",  # the name of a file that came with a refused try; only without page.js
) -> Response:
    file, npz = attached(program), attached(inputs)
    try:
        if bool(file) == bool(case.strip()):
            raise UserError("paste a program or choose a file, but not both")
        if lost_inputs and not npz:
            raise UserError(f"attach {lost_inputs} again, or untick it to go without")
        request.app.state.uploads.take()
        job = uploads.accept(store, file or pasted(case), target, npz, module, once=True)
    except UserError as error:
        status, problem = explain(error)
        modules = error.labels if isinstance(error, SeveralModulesError) else ()
        typed = {"case": case, "target": target, "lost_inputs": npz.name if npz else lost_inputs}
        return _paste_page(request, store, status, problem=problem, modules=modules, **typed)
    return redirect(f"/jobs/{job.id}")


@router.get("/jobs/{number}")
def job(request: Request, store: TheStore, number: int) -> Response:
    job = store.job(number)
    shown = {"job": job, "sent": sent_of(job), "outcome": outcome_of(job)}
    return render(request, "job.html", staffing=Staffing(store), **shown)
