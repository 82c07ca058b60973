"""The JSON that the REST routes take and give."""

from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from api.parameters import TEXT
from fuzzer.store.findings import Dossier
from fuzzer.store.models import Kind, State, Status, StoredJob
from fuzzer.store.statuses import LINK, NOTE_CHARACTERS
from fuzzer.store.uploads import Sent, outcome_of, sent_of
from fuzzer.targets.grid import Grid
from fuzzer.targets.result import Verdict
from fuzzer.triage.examine import Outcome
from fuzzer.triage.study import Study

T = TypeVar("T")
NoteText = Annotated[str, Field(max_length=NOTE_CHARACTERS, pattern=TEXT)]


class _Out(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class _In(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Problem(_Out):
    detail: str


class Page(_Out, Generic[T]):
    items: list[T]
    next: str | None = Field(None, description="The path and query of the next page.")


class Finding(_Out):
    id: int
    title: str
    known: str | None = Field(description="Its name in the catalogue of known bugs.")
    verdict: Verdict
    component: str
    pass_name: str = Field(validation_alias=AliasChoices("pass_name", "pass"), serialization_alias="pass")
    instructions: int
    hits: int
    status: Status
    target: str
    version: str
    arch: str = Field(description="Empty if its settings name none.")
    essentials: str = Field(description="The ops that its case could not do without.")
    first_seen: datetime
    last_seen: datetime
    upstream: str
    merged_into: int | None


class Event(_Out):
    at: datetime
    kind: str = Field(
        description="found, status, note, upstream, retest, merged, unmerged, absorbed or released"
    )
    old: str
    new: str
    text: str


class VersionResult(_Out):
    target: str
    version: str
    verdict: Verdict
    at: datetime


class Hit(_Out):
    number: int
    seen: datetime
    target: str
    version: str
    settings: dict[str, Any]
    seed: str | None
    case_text: str | None = Field(serialization_alias="case", description="Kept for the latest few.")


class FindingDetail(Finding):
    case: str
    settings: dict[str, Any]
    symptom: str
    evidence: list[str]
    repeats: tuple[int, int] = Field(description="It failed k times in n fresh processes.")
    grid: Grid | None
    study: Study | None = Field(description="Null until a worker has replayed it.")
    versions: list[VersionResult]
    history: list[Event]
    merged: list[int]
    artifacts: list[str]
    reproducers: list[str] = Field(description="The artifacts that are scripts to run.")

    @staticmethod
    def of(dossier: Dossier) -> "FindingDetail":
        d = dossier.diagnosis
        return FindingDetail.model_validate(
            {
                **dict(Finding.model_validate(dossier.finding)),
                **{name: getattr(d, name) for name in ("settings", "symptom", "repeats", "grid")},
                **{name: getattr(dossier, name) for name in ("study", "history", "merged", "artifacts")},
                "reproducers": dossier.reproducers,
                "case": d.case.text,
                "evidence": d.culprit.evidence,
                "versions": dossier.trials,
            }
        )


class Amendment(_In):
    status: Status | None = None
    upstream: Annotated[str, Field(pattern=LINK, description="Empty to remove it.")] | None = None
    note: NoteText | None = None


class Note(_In):
    text: Annotated[NoteText, Field(min_length=1)]


class Merge(_In):
    into: int


class Job(_Out):
    id: int
    kind: Kind
    state: State
    created: datetime
    attempts: int
    verdict: Verdict | None
    detail: str
    finding_id: int | None
    progress: str = Field(description="The step that its worker reported last.")


class JobDetail(Job):
    sent: Sent | None = Field(description="For an upload.")
    outcome: Outcome | None = Field(description="For an upload that is done.")

    @staticmethod
    def of(job: StoredJob) -> "JobDetail":
        return JobDetail(**dict(Job.model_validate(job)), sent=sent_of(job), outcome=outcome_of(job))


class Queued(_Out):
    queued: int


class Campaign(_Out):
    id: int
    command: str
    host: str
    targets: list[str]
    seed: str
    alive: bool
    workers: int
    started: datetime
    heartbeat: datetime
    programs: int
    checks: int
    cpu_seconds: float
