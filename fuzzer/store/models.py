"""The tables. `migrations/` must make exactly these."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, DateTime, LargeBinary, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


def now() -> datetime:
    return datetime.now(UTC)


class Base(DeclarativeBase):
    type_annotation_map = {  # noqa: RUF012
        str: Text,
        bytes: LargeBinary,
        dict[str, Any]: JSON,
        list[str]: JSON,
        datetime: DateTime(timezone=True),
    }


class Finding(Base):
    """The failures that share a cause, shown by the smallest."""

    __tablename__ = "findings"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[str] = mapped_column(default="new")
    hits: Mapped[int] = mapped_column(default=1)
    first_seen: Mapped[datetime] = mapped_column(default=now)
    last_seen: Mapped[datetime] = mapped_column(default=now)
    verdict: Mapped[str]
    component: Mapped[str]
    pass_name: Mapped[str]
    cause: Mapped[dict[str, Any]]
    target: Mapped[str]
    version: Mapped[str]
    settings: Mapped[dict[str, Any]]
    instructions: Mapped[int]
    failed_runs: Mapped[int]
    runs: Mapped[int]
    evidence: Mapped[list[str]]
    back_end: Mapped[bool]
    symptom: Mapped[str] = mapped_column(deferred=True)
    case_text: Mapped[str] = mapped_column(deferred=True)
    case_sidecar: Mapped[bytes | None] = mapped_column(deferred=True)
    before: Mapped[str] = mapped_column(deferred=True)
    after: Mapped[str] = mapped_column(deferred=True)


class StoredFailure(Base):
    """A failure that waits to be reduced, or one that never repeated."""

    __tablename__ = "failures"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    seen: Mapped[datetime] = mapped_column(default=now)
    quarry: Mapped[dict[str, Any]]
    verdict: Mapped[str]
    failed_runs: Mapped[int]
    runs: Mapped[int]
    symptom: Mapped[str]
    case_text: Mapped[str]
    case_sidecar: Mapped[bytes | None]
