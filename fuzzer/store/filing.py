"""Files a failure under the finding that shares its cause, or under a new one."""

from typing import NamedTuple

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from fuzzer.case.case import from_file
from fuzzer.store.codec import encode
from fuzzer.store.findings import causes_in
from fuzzer.store.models import (
    Artifact,
    Event,
    Finding,
    Hit,
    Kind,
    Report,
    Status,
    StoredJob,
    VersionResult,
    folded,
    now,
)
from fuzzer.store.statuses import lineage, note_version, reopen
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.triage.failure import Failure
from fuzzer.triage.grouping import closest
from fuzzer.triage.report import title
from fuzzer.triage.tasks import TriageDone

HITS_KEPT, CASES_KEPT = 100, 5


class Filed(NamedTuple):
    finding: int
    is_news: bool  # the finding is new, or was thought fixed


def show_by(finding: Finding, d: Diagnosis) -> None:
    finding.verdict, finding.component, finding.pass_name = d.verdict, d.culprit.component, d.culprit.name
    finding.target, finding.version, finding.instructions = d.target, d.version, d.instructions
    finding.cause, finding.essentials = d.cause.to_json(), ", ".join(sorted(d.cause.essentials))
    finding.arch = d.settings.get("arch", "")
    finding.title, finding.known = title(d).replace("\0", ""), d.known or None
    words = (finding.title, d.known, d.verdict, d.target, d.version, d.cause.site, finding.essentials)
    finding.words = " ".join(dict.fromkeys(folded(" ".join(words)).replace("\0", "").split()))
    finding.report = finding.report or Report()
    finding.report.diagnosis, finding.report.study = encode(d), None


def _adopt(session: Session, finding: Finding, d: Diagnosis, spec: str, build: str) -> None:
    """Makes `d` the finding's case. What was learnt from the one before goes, and is learnt anew."""
    show_by(finding, d)
    finding.spec, finding.tested_build = spec, build or d.version
    session.add(finding)
    session.flush()
    session.execute(delete(Artifact).filter_by(finding_id=finding.id))
    session.execute(delete(StoredJob).filter_by(finding_id=finding.id, kind=Kind.STUDY))
    session.add(StoredJob(kind=Kind.STUDY, spec=spec, finding_id=finding.id))


def _add_hit(session: Session, finding: Finding, hit: Hit) -> None:
    own = Hit.finding_id == finding.id
    hit.finding_id, hit.number = (
        finding.id,
        (session.scalar(select(func.max(Hit.number)).where(own)) or 0) + 1,
    )
    session.add(hit)
    session.execute(delete(Hit).where(own, Hit.number <= hit.number - HITS_KEPT))
    session.execute(update(Hit).where(own, Hit.number == hit.number - CASES_KEPT).values(case_text=None))


def file_failure(session: Session, failure: Failure, done: TriageDone, build: str = "") -> Filed | None:
    """None if it did not repeat."""
    d, spec = done.diagnosis, failure.config.target
    known = closest(d.cause, causes_in(session, spec)) if d else done.repeat_of
    if d is None and known is None:
        return None
    finding = Finding(announce_at=now()) if known is None else session.get_one(Finding, known)
    if d and known is None:
        _adopt(session, finding, d, spec, build)
        session.add(Event(finding_id=finding.id, kind="found", text=f"On {d.target} {d.version}."))
    elif (
        d
        and spec == finding.spec
        and (d.instructions < finding.instructions or finding.status == Status.FIXED)
    ):
        _adopt(session, finding, d, spec, build)
    file = d.case if d else failure.case
    case = from_file(file)
    target, seed = case.target or spec, None if case.seed is None else str(case.seed)
    hit = Hit(target=target, version=case.version, settings=dict(case.settings or {}), seed=seed)
    hit.case_text = None if file.sidecar else file.text
    _add_hit(session, finding, hit)
    for ancestor in lineage(session, finding):
        ancestor.hits, ancestor.last_seen = ancestor.hits + 1, now()
    # An old release that was known to have the bug says nothing against its fix in another.
    earlier = session.get(VersionResult, (ancestor.id, target, case.version))
    expected = spec != ancestor.spec and earlier is not None and earlier.verdict == failure.verdict
    returned = ancestor.status == Status.FIXED and not expected
    if returned:
        reopen(session, ancestor, target, case.version)
    note_version(session, finding.id, target, case.version, failure.verdict)
    return Filed(ancestor.id, known is None or returned)
