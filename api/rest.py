"""The REST routes."""

from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Request, Response, UploadFile

from api import schemas as s
from api.attachments import LargeFormRoute, attached, pasted
from api.parameters import Limit, TheSearch, TheStore, link_with
from fuzzer.campaign import monitoring, uploads
from fuzzer.store.models import Kind, State
from fuzzer.store.statistics import Overview
from fuzzer.triage.study import zipped

_PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": s.Problem}, 503: {"model": s.Problem}}
_TEXT, _BINARY = "text/plain", "application/octet-stream"
router = APIRouter(prefix="/api/v1", responses=_PROBLEMS, route_class=LargeFormRoute)
operations = APIRouter(responses=_PROBLEMS, tags=["operations"])


def _gives(*types: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {name: {} for name in types}}}}


def _file(name: str, data: bytes | str) -> Response:
    """`name` is one of ours."""
    is_binary = name.endswith((".zip", ".npz", ".pb", ".bin"))
    is_script = isinstance(data, bytes) and data.startswith(b"#!")
    disposition = f'{"attachment" if is_binary or is_script else "inline"}; filename="{name}"'
    return Response(data, 200, {"Content-Disposition": disposition}, _BINARY if is_binary else _TEXT)


@router.get("/findings", response_model=s.Page[s.Finding])
def list_findings(request: Request, store: TheStore, search: TheSearch) -> Any:
    items, after = store.search(search)
    return {"items": items, "next": after and link_with(request, after=after)}


@router.get("/findings/{id}")
def get_finding(store: TheStore, id: int) -> s.FindingDetail:
    return s.FindingDetail.of(store.dossier(id))


@router.patch("/findings/{id}")
def amend_finding(store: TheStore, id: int, body: s.Amendment) -> s.FindingDetail:
    """Set the status or the upstream link, or add a note: any of them, at once."""
    store.amend(id, body.status, body.upstream, body.note)
    return get_finding(store, id)


@router.post("/findings/{id}/notes", status_code=201)
def add_note(store: TheStore, id: int, body: s.Note) -> s.FindingDetail:
    store.amend(id, note=body.text)
    return get_finding(store, id)


@router.get("/findings/{id}/history", response_model=s.Page[s.Event])
def get_history(store: TheStore, id: int) -> Any:
    return {"items": store.dossier(id).history}


@router.post("/findings/{id}/merge")
def merge_finding(store: TheStore, id: int, body: s.Merge) -> s.FindingDetail:
    """Make this a duplicate of another, which then counts its hits too."""
    store.merge(id, body.into)
    return get_finding(store, id)


@router.post("/findings/{id}/unmerge")
def unmerge_finding(store: TheStore, id: int) -> s.FindingDetail:
    store.unmerge(id)
    return get_finding(store, id)


@router.get("/findings/{id}/case.hlo", **_gives(_TEXT))
def get_case(store: TheStore, id: int) -> Response:
    """The reduced case."""
    return get_artifact(store, id, "case.hlo")


@router.get("/findings/{id}/case.npz", **_gives(_BINARY))
def get_inputs(store: TheStore, id: int) -> Response:
    """Its inputs, if they are too large for its comments."""
    return get_artifact(store, id, "case.npz")


@router.get("/findings/{id}/cases", response_model=s.Page[s.Hit])
def list_cases(store: TheStore, id: int) -> Any:
    """The latest hits, newest first."""
    return {"items": store.hits(id)}


@router.get("/findings/{id}/cases/{number}", **_gives(_TEXT))
def get_hit_case(store: TheStore, id: int, number: int) -> Response:
    return _file(f"hit{number}.hlo", store.hit_case(id, number))


@router.get("/findings/{id}/artifacts", response_model=s.Page[str])
def list_artifacts(store: TheStore, id: int) -> Any:
    return {"items": store.dossier(id).artifacts}


@router.get("/findings/{id}/artifacts.zip", **_gives(_BINARY))
def get_all_artifacts(store: TheStore, id: int) -> Response:
    return _file(f"finding{id}.zip", zipped(store.artifacts(id)))


@router.get("/findings/{id}/artifacts/{name}", **_gives(_TEXT, _BINARY))
def get_artifact(store: TheStore, id: int, name: str) -> Response:
    return _file(name, store.artifact(id, name))


@router.get("/findings/{id}/traces", **_gives(_BINARY))
def get_traces(store: TheStore, id: int) -> Response:
    """A zip of the protobuf traces that `fuzz replay --trace-dir` writes."""
    return get_artifact(store, id, "traces.zip")


@router.post("/findings/{id}/retest", status_code=202, response_model=s.Job)
def retest_finding(store: TheStore, id: int) -> Any:
    return store.queue_retest(id)


@router.post("/retest", status_code=202)
def retest_all(store: TheStore) -> s.Queued:
    """Queue a retest of every open or fixed finding."""
    return s.Queued(queued=store.queue_retests())


@router.post("/jobs", status_code=202, response_model=s.Job)
def upload_case(
    request: Request,
    response: Response,
    store: TheStore,
    case: Annotated[
        UploadFile | str,
        File(description="A case, HLO, StableHLO as text or bytecode, a jax.export, or a zip of dumps."),
    ],
    target: Annotated[str, Form(description="One of /targets. By default the case's own, or llvm.")] = "",
    inputs: Annotated[UploadFile | None, File(description="An .npz file with arg0, arg1 and so on.")] = None,
    module: Annotated[int | None, Form(description="Which of several: 1 is the first, -1 the last.")] = None,
) -> Any:
    """Check a case, and if it fails, reduce it and file it under a finding."""
    request.app.state.uploads.take()
    program = pasted(case) if isinstance(case, str) else attached(case) or pasted("")
    job = uploads.accept(store, program, target, attached(inputs), module)
    response.headers["Location"] = f"{router.prefix}/jobs/{job.id}"
    return job


@router.get("/jobs", response_model=s.Page[s.Job])
def list_jobs(
    store: TheStore, kind: Kind | None = None, state: State | None = None, limit: Limit = 100
) -> Any:
    """The latest, newest first."""
    return {"items": store.jobs(kind, state, limit)}


@router.get("/jobs/{id}")
def get_job(store: TheStore, id: int) -> s.JobDetail:
    return s.JobDetail.of(store.job(id))


@router.get("/jobs/{id}/case.hlo", **_gives(_TEXT))
def get_reduced_upload(store: TheStore, id: int) -> Response:
    """What the upload was reduced to. Its finding may be shown by a smaller case."""
    return _file(f"job{id}.hlo", store.reduced_upload(id))


@router.get("/targets", response_model=s.Page[str])
def list_targets(store: TheStore) -> Any:
    """Those that an upload may name."""
    return {"items": uploads.offered_targets(store)}


@router.get("/campaigns", response_model=s.Page[s.Campaign])
def list_campaigns(store: TheStore, limit: Limit = 100) -> Any:
    """Those that run, then the latest."""
    return {"items": store.campaigns(limit)}


@router.get("/campaigns/{id}", response_model=s.Campaign)
def get_campaign(store: TheStore, id: int) -> Any:
    return store.campaign(id)


@router.get("/statistics")
def get_statistics(store: TheStore) -> Overview:
    return store.overview()


@operations.get("/healthz")
def health(store: TheStore) -> dict[str, str]:
    store.ping()
    return {"status": "ok"}


@operations.get("/metrics", **_gives(_TEXT))
def metrics(store: TheStore) -> Response:
    return Response(monitoring.metrics(store), media_type=monitoring.METRICS_TYPE)
