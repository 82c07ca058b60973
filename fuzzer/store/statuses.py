"""What people and retests change about a finding. Each change leaves a line in its history."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compiler.errors import UserError
from fuzzer.store.database import ConflictError, Database, existing
from fuzzer.store.models import OPEN, Event, Finding, Hit, Status, VersionResult, folded, now
from fuzzer.targets.result import Verdict
from fuzzer.triage.retest import Retested

NOTE_CHARACTERS = 10_000
LINK = r"^(https?://[!-~]{1,2000})?$"
_ANNOUNCE_AGAIN, _ANNOUNCE_WITHIN = timedelta(minutes=1), timedelta(days=1)
_DOUBLE_CLICK = timedelta(seconds=60)  # long enough for a browser to give up on an answer, and try again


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


def family(session: Session, finding: Finding) -> list[Finding]:
    """The finding, and all that are merged into it, however indirectly."""
    members = [finding]
    for member in members:
        members += session.scalars(select(Finding).filter_by(merged_into=member.id))
    return members


def note_retest(session: Session, number: int, sentence: str, verdict: str = "") -> None:
    session.add(Event(finding_id=number, kind="retest", new=verdict, text=sentence))


def _fails_on(session: Session, finding: Finding, done: Retested) -> bool:
    """Whether the finding is on record as failing on the version that `done` tested."""
    trial = session.get(VersionResult, (finding.id, done.target, done.version))
    return trial is not None and Verdict(trial.verdict).is_failure


def _duplicate_that_fails(session: Session, finding: Finding, done: Retested) -> Finding | None:
    same_build = (
        f for f in family(session, finding)[1:] if (f.spec, f.tested_build) == (done.spec, done.build)
    )
    return next((each for each in same_build if _fails_on(session, each, done)), None)


def _retest_sentence(finding: Finding, done: Retested) -> str:
    where = f"{done.target} {done.version}"
    if done.verdict.is_pass:
        return f"It passes on {where}."
    if not done.verdict.is_failure:
        return f"It could not be judged on {where}, so that says nothing about the bug."
    change = "" if done.verdict == finding.verdict else f", but as a {done.verdict}, not a {finding.verdict}"
    is_same_failure = done.spec == finding.spec and finding.status != Status.FIXED
    return f"It {'still fails' if is_same_failure else 'fails'} on {where}{change}."


def apply_retest(session: Session, number: int, done: Retested) -> str:
    """Only a finding's own target says whether it is fixed. Gives a sentence on what the retest showed."""
    finding = existing(session, Finding, number)
    *_, parent = lineage(session, finding)
    is_own, sentence = done.spec == finding.spec, _retest_sentence(finding, done)
    # An old release that was known to have the bug says nothing against its fix in another.
    counts_against_parent = done.spec == parent.spec or (is_own and not _fails_on(session, parent, done))
    is_fix = is_own and done.verdict.is_pass and finding.status in OPEN
    if is_fix and (duplicate := _duplicate_that_fails(session, finding, done)):
        is_fix, sentence = False, f"{sentence} Its duplicate #{duplicate.id} fails there, so it stays open."
    note_version(session, number, done.target, done.version, done.verdict)
    note_retest(session, number, sentence, done.verdict)
    if is_own:
        finding.tested_build = done.build
    if is_fix:
        change_status(session, finding, Status.FIXED, f"Its case passes on {done.target} {done.version}.")
    elif done.verdict.is_failure and parent.status == Status.FIXED and counts_against_parent:
        reopen(session, parent, done.target, done.version)
    return sentence


def _add_note(session: Session, number: int, text: str) -> None:
    """Unless it has just been added."""
    notes = select(Event).filter_by(finding_id=number, kind="note").order_by(Event.id.desc())
    latest = session.scalar(notes.limit(1))
    if not (latest and latest.text == text and now() - latest.at < _DOUBLE_CLICK):
        session.add(Event(finding_id=number, kind="note", text=text, words=folded(text)))


def _set_status(session: Session, finding: Finding, status: Status) -> None:
    if status != finding.status and finding.merged_into is not None:
        raise ConflictError(
            f"finding {finding.id} is merged into {finding.merged_into}; change that one, or unmerge it"
        )
    if status != finding.status and status is Status.DUPLICATE:
        raise ConflictError("a finding becomes a duplicate by being merged into another")
    change_status(session, finding, status)


def _merge(session: Session, finding: Finding, into: int) -> None:
    """Both keep their ids, cases and causes, so `unmerge` can undo it exactly."""
    if finding.merged_into is not None:
        raise ConflictError(f"finding {finding.id} is already merged into {finding.merged_into}")
    for ancestor in lineage(session, existing(session, Finding, into)):
        if ancestor is finding:
            raise ConflictError(f"that would merge finding {finding.id} into itself")
        ancestor.hits += finding.hits
        ancestor.last_seen = max(ancestor.last_seen, finding.last_seen)
    session.add(Event(finding_id=finding.id, kind="merged", old=finding.status, new=str(into)))
    session.add(Event(finding_id=into, kind="absorbed", new=str(finding.id)))
    finding.status, finding.merged_into = Status.DUPLICATE, into


def _last_hit(session: Session, finding: Finding) -> datetime:
    members = [member.id for member in family(session, finding)]
    return session.scalar(select(func.max(Hit.seen)).where(Hit.finding_id.in_(members))) or finding.first_seen


class Statuses(Database):
    def amend(
        self,
        number: int,
        status: str | None = None,
        upstream: str | None = None,
        note: str | None = None,
        into: int | None = None,
    ) -> None:
        """All of it or none; `into` merges it. The same call twice changes no more than once does."""
        if upstream and not re.fullmatch(LINK, upstream):
            raise UserError("the upstream link must start with http:// or https://, and have no spaces")
        if note and (len(note) > NOTE_CHARACTERS or re.search("[\0\ud800-\udfff]", note)):
            raise UserError(f"a note is text of at most {NOTE_CHARACTERS:,} characters")
        with self.writing() as session:
            finding = existing(session, Finding, number)
            is_merged_already = into is not None and into == finding.merged_into
            if status and not is_merged_already:
                _set_status(session, finding, Status(status))
            if upstream is not None and upstream != finding.upstream:
                session.add(Event(finding_id=number, kind="upstream", old=finding.upstream, new=upstream))
                finding.upstream = upstream
            if note and note.strip():
                _add_note(session, number, note.strip())
            if into is not None and not is_merged_already:
                _merge(session, finding, into)

    def mute(self, number: int, muted: bool = True, note: str | None = None) -> None:
        """Unmuting gives back the status from before."""
        with self.reading() as session:
            if not muted and existing(session, Finding, number).status != Status.MUTED:
                raise ConflictError(f"finding {number} is not muted")
            before = _status_before(session, number, "status")
        self.amend(number, Status.MUTED if muted else before, note=note)

    def merge(self, number: int, into: int) -> None:
        self.amend(number, into=into)

    def unmerge(self, number: int) -> None:
        with self.writing() as session:
            finding, *ancestors = lineage(session, existing(session, Finding, number))
            if not ancestors:
                raise ConflictError(f"finding {number} is not merged into another")
            finding.status, finding.merged_into = _status_before(session, number, "merged"), None
            for ancestor in ancestors:
                ancestor.hits, ancestor.last_seen = ancestor.hits - finding.hits, _last_hit(session, ancestor)
            session.add(Event(finding_id=number, kind="unmerged", old=str(ancestors[0].id)))
            session.add(Event(finding_id=ancestors[0].id, kind="released", old=str(number)))

    def record_retest(self, number: int, done: Retested) -> Finding:
        with self.writing() as session:
            apply_retest(session, number, done)
            return existing(session, Finding, number)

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
