"""What people and retests change about a finding. Each change leaves a line in its history."""

import re
from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from compiler.errors import UserError
from fuzzer.store.database import ConflictError, Database, existing
from fuzzer.store.models import OPEN, Event, Finding, Status, VersionResult, now
from fuzzer.triage.retest import Retested

NOTE_CHARACTERS = 10_000
LINK = r"^(https?://[!-~]{1,2000})?$"
_ANNOUNCE_AGAIN, _ANNOUNCE_WITHIN = timedelta(minutes=1), timedelta(days=1)


def change_status(session: Session, finding: Finding, status: str, why: str = "") -> None:
    if finding.status != status:
        session.add(Event(finding_id=finding.id, kind="status", old=finding.status, new=status, text=why))
        finding.status = status


def reopen(session: Session, finding: Finding, target: str, version: str) -> None:
    change_status(session, finding, Status.NEW, f"It fails again, on {target} {version}.")
    finding.announce_at = now()


def lineage(session: Session, finding: Finding) -> Iterator[Finding]:
    """The finding, the one that it is merged into, and so on."""
    yield finding
    while finding.merged_into is not None:
        finding = session.get_one(Finding, finding.merged_into)
        yield finding


def note_version(session: Session, number: int, target: str, version: str, verdict: str) -> None:
    session.merge(VersionResult(finding_id=number, target=target, version=version, verdict=verdict, at=now()))


def apply_retest(session: Session, number: int, done: Retested) -> Finding:
    finding = existing(session, Finding, number)
    note_version(session, number, done.target, done.version, done.verdict)
    if done.spec != finding.spec:  # only its own target says whether it is fixed
        return finding
    finding.tested_build = done.build
    if done.verdict.is_failure and finding.status == Status.FIXED:
        reopen(session, finding, done.target, done.version)
    elif done.verdict.is_pass and finding.status in OPEN:
        change_status(session, finding, Status.FIXED, f"Its case passes on {done.target} {done.version}.")
    return finding


class Statuses(Database):
    def amend(
        self, number: int, status: str | None = None, upstream: str | None = None, note: str | None = None
    ) -> None:
        """All of it or none."""
        if upstream and not re.fullmatch(LINK, upstream):
            raise UserError("the upstream link must start with http:// or https://, and have no spaces")
        if note and (len(note) > NOTE_CHARACTERS or re.search("[\0\ud800-\udfff]", note)):
            raise UserError(f"a note is text of at most {NOTE_CHARACTERS:,} characters")
        with self.writing() as session:
            finding = existing(session, Finding, number)
            if status not in (None, finding.status) and finding.merged_into is not None:
                raise ConflictError(
                    f"finding {number} is merged into {finding.merged_into}; change that one, or unmerge it"
                )
            change_status(session, finding, Status(status or finding.status))
            if upstream is not None and upstream != finding.upstream:
                session.add(Event(finding_id=number, kind="upstream", old=finding.upstream, new=upstream))
                finding.upstream = upstream
            if note and note.strip():
                session.add(Event(finding_id=number, kind="note", text=note.strip()))

    def mute(self, number: int, muted: bool = True, note: str | None = None) -> None:
        """Unmuting gives back the status from before."""
        with self.reading() as session:
            if not muted and existing(session, Finding, number).status != Status.MUTED:
                raise ConflictError(f"finding {number} is not muted")
            before = _status_before(session, number, "status")
        self.amend(number, Status.MUTED if muted else before, note=note)

    def merge(self, number: int, into: int) -> None:
        """Both keep their ids, cases and causes, so `unmerge` can undo it exactly."""
        with self.writing() as session:
            finding, ancestors = (
                existing(session, Finding, number),
                lineage(session, existing(session, Finding, into)),
            )
            if finding.merged_into is not None:
                raise ConflictError(f"finding {number} is already merged into {finding.merged_into}")
            for ancestor in ancestors:
                if ancestor is finding:
                    raise ConflictError(f"that would merge finding {number} into itself")
                ancestor.hits += finding.hits
                ancestor.last_seen = max(ancestor.last_seen, finding.last_seen)
            session.add(Event(finding_id=number, kind="merged", old=finding.status, new=str(into)))
            session.add(Event(finding_id=into, kind="absorbed", new=str(number)))
            finding.status, finding.merged_into = Status.DUPLICATE, into

    def unmerge(self, number: int) -> None:
        with self.writing() as session:
            finding, *ancestors = lineage(session, existing(session, Finding, number))
            if not ancestors:
                raise ConflictError(f"finding {number} is not merged into another")
            for ancestor in ancestors:
                ancestor.hits -= finding.hits
            finding.status, finding.merged_into = _status_before(session, number, "merged"), None
            session.add(Event(finding_id=number, kind="unmerged", old=str(ancestors[0].id)))
            session.add(Event(finding_id=ancestors[0].id, kind="released", old=str(number)))

    def record_retest(self, number: int, done: Retested) -> Finding:
        with self.writing() as session:
            return apply_retest(session, number, done)

    def claim_announcement(self) -> Finding | None:
        """A new or reopened finding. Unless `announced` follows, it is offered again in a minute."""
        due = select(Finding).where(
            Finding.announce_at.between(now() - _ANNOUNCE_WITHIN, now()), Finding.status.in_(OPEN)
        )
        with self.writing() as session:
            if finding := session.scalar(due.order_by(Finding.announce_at).limit(1)):
                finding.announce_at = now() + _ANNOUNCE_AGAIN
            return finding

    def announced(self, number: int) -> None:
        with self.writing() as session:
            existing(session, Finding, number).announce_at = None


def _status_before(session: Session, number: int, kind: str) -> str:
    latest = select(Event.old).filter_by(finding_id=number, kind=kind).order_by(Event.id.desc())
    return session.scalar(latest.limit(1)) or Status.NEW
