"""The tables. `migrations/` must make exactly these."""

import unicodedata
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Double, ForeignKey, Index, LargeBinary, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

MAX_ID = 2**31 - 1
LEASE = timedelta(seconds=60)  # without a heartbeat, after which a campaign's jobs go to others
_NEVER_REUSED = {"sqlite_autoincrement": True}


class Status(StrEnum):
    NEW = "new"
    CONFIRMED = "confirmed"
    REPORTED = "reported"
    FIXED = "fixed"
    MUTED = "muted"
    DUPLICATE = "duplicate"
    INVALID = "invalid"


OPEN = (Status.NEW, Status.CONFIRMED, Status.REPORTED)
SILENCED = (Status.MUTED, Status.INVALID)


class Kind(StrEnum):
    REDUCE = "reduce"  # a failure from a hunt
    UPLOAD = "upload"
    RETEST = "retest"
    STUDY = "study"  # a finding's traces, reproducer, and other settings and versions


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    UNREPEATED = "unrepeated"


def now() -> datetime:
    return datetime.now(UTC)


def folded(text: str) -> str:
    """Text as a search compares it. The databases' own `lower` may know only ASCII."""
    return unicodedata.normalize("NFKC", text).casefold()


class Instant(TypeDecorator[datetime]):
    """Always in UTC. SQLite drops the zone, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: object) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Base(DeclarativeBase):
    type_annotation_map = {  # noqa: RUF012
        str: Text,
        float: Double,
        bytes: LargeBinary,
        dict[str, Any]: JSON,
        list[Any]: JSON,
        datetime: Instant,
    }


class Finding(Base):
    """The failures that share a cause. Its rows are narrow, so that a search can read them all."""

    __tablename__ = "findings"
    __table_args__ = (_NEVER_REUSED,)

    id: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[str] = mapped_column(default=Status.NEW)
    hits: Mapped[int] = mapped_column(BigInteger, default=0)  # with those of findings merged into it
    first_seen: Mapped[datetime] = mapped_column(default=now)
    last_seen: Mapped[datetime] = mapped_column(default=now)
    verdict: Mapped[str]
    component: Mapped[str]
    pass_name: Mapped[str]
    target: Mapped[str]
    spec: Mapped[str]  # the target as the operator gave it, perhaps with a path
    version: Mapped[str]
    arch: Mapped[str] = mapped_column(server_default="")  # empty if its settings name none
    tested_build: Mapped[str]  # of `spec`, when its case last ran
    instructions: Mapped[int]
    title: Mapped[str] = mapped_column(server_default="")
    known: Mapped[str | None]  # its name in the catalogue of known bugs
    essentials: Mapped[str]
    words: Mapped[str]  # what a search looks through, folded
    upstream: Mapped[str] = mapped_column(default="")
    merged_into: Mapped[int | None] = mapped_column(ForeignKey("findings.id"), index=True)
    announce_at: Mapped[datetime | None]  # when a webhook is next due, until one has been delivered
    cause: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    report: Mapped["Report"] = relationship()


class Report(Base):
    """The smallest case of a finding, with all that is known of it."""

    __tablename__ = "reports"

    finding_id: Mapped[int] = mapped_column(ForeignKey(Finding.id), primary_key=True)
    diagnosis: Mapped[str]
    study: Mapped[str | None]


class Artifact(Base):
    __tablename__ = "artifacts"

    finding_id: Mapped[int] = mapped_column(ForeignKey(Finding.id), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class Hit(Base):
    """One failure of a finding. Only the latest are kept, and only the very latest keep their case."""

    __tablename__ = "hits"
    __table_args__ = (Index("ix_hits_finding_id", "finding_id", "number", unique=True), _NEVER_REUSED)

    id: Mapped[int] = mapped_column(primary_key=True)
    finding_id: Mapped[int] = mapped_column(ForeignKey(Finding.id))
    number: Mapped[int] = mapped_column(BigInteger)  # within the finding, from 1
    seen: Mapped[datetime] = mapped_column(default=now)
    target: Mapped[str]
    version: Mapped[str]
    settings: Mapped[dict[str, Any]]
    seed: Mapped[str | None]
    case_text: Mapped[str | None]


class VersionResult(Base):
    """The latest verdict on a finding under one version of a target."""

    __tablename__ = "trials"

    finding_id: Mapped[int] = mapped_column(ForeignKey(Finding.id), primary_key=True)
    target: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str] = mapped_column(primary_key=True)
    verdict: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class Event(Base):
    """A line of a finding's history."""

    __tablename__ = "events"
    __table_args__ = (_NEVER_REUSED,)

    id: Mapped[int] = mapped_column(primary_key=True)
    finding_id: Mapped[int] = mapped_column(ForeignKey(Finding.id), index=True)
    at: Mapped[datetime] = mapped_column(default=now)
    kind: Mapped[str] = mapped_column(index=True)
    old: Mapped[str] = mapped_column(default="")
    new: Mapped[str] = mapped_column(default="")
    text: Mapped[str] = mapped_column(default="")
    words: Mapped[str] = mapped_column(server_default="", deferred=True)  # a note's text, folded


class Campaign(Base):
    """A `run`, a daemon or a server, across its restarts."""

    __tablename__ = "campaigns"
    __table_args__ = (_NEVER_REUSED,)

    id: Mapped[int] = mapped_column(primary_key=True)
    command: Mapped[str]
    signature: Mapped[str]  # of what it hunts: only the same hunt may resume it
    targets: Mapped[list[Any]]
    seed: Mapped[str]
    host: Mapped[str]
    process: Mapped[str]
    workers: Mapped[int] = mapped_column(default=0)
    started: Mapped[datetime] = mapped_column(default=now)
    heartbeat: Mapped[datetime] = mapped_column(default=now)
    running: Mapped[bool] = mapped_column(index=True)
    # Every batch below `next_batch` is stored, but for the `gaps`.
    next_batch: Mapped[int] = mapped_column(BigInteger, default=0)
    gaps: Mapped[list[Any]] = mapped_column(default=list)
    programs: Mapped[int] = mapped_column(BigInteger, default=0)
    checks: Mapped[int] = mapped_column(BigInteger, default=0)
    cpu_seconds: Mapped[float] = mapped_column(default=0.0)

    @property
    def alive(self) -> bool:
        return self.running and now() - self.heartbeat < LEASE


class StoredJob(Base):
    """Work that must not be lost."""

    __tablename__ = "jobs"
    __table_args__ = (_NEVER_REUSED,)

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    state: Mapped[str] = mapped_column(default=State.WAITING, index=True)
    spec: Mapped[str]
    owner: Mapped[int | None] = mapped_column(ForeignKey(Campaign.id))
    attempts: Mapped[int] = mapped_column(default=0)
    created: Mapped[datetime] = mapped_column(default=now)
    finding_id: Mapped[int | None] = mapped_column(ForeignKey(Finding.id), index=True)
    verdict: Mapped[str | None]
    detail: Mapped[str] = mapped_column(default="")
    payload: Mapped[str] = mapped_column(default="", deferred=True)
    reduced: Mapped[str | None] = mapped_column(deferred=True)
    progress: Mapped[str] = mapped_column(server_default="")  # what its worker said last
    sent: Mapped[str | None] = mapped_column(deferred=True)  # a description of an upload
    outcome: Mapped[str | None] = mapped_column(deferred=True)  # what checking an upload showed


class JobPart(Base):
    """A piece of an upload's file, kept until its job ends. A whole file may be too large for one value."""

    __tablename__ = "job_parts"

    job_id: Mapped[int] = mapped_column(ForeignKey(StoredJob.id), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class Period(Base):
    """Ten minutes of all campaigns' work."""

    __tablename__ = "periods"

    start: Mapped[datetime] = mapped_column(primary_key=True)
    checks: Mapped[int] = mapped_column(BigInteger)


class Totals(Base):
    """One row: all campaigns' statistics."""

    __tablename__ = "totals"

    id: Mapped[int] = mapped_column(primary_key=True)
    stats: Mapped[str]
