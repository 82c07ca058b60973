"""Files a failure under the finding that shares its cause, or under a new one."""

from typing import Any, NamedTuple

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from fuzzer.case.case import from_file
from fuzzer.check.stats import Stats
from fuzzer.store.codec import encode
from fuzzer.store.database import Database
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
from fuzzer.triage.failure import Failure, TargetConfig
from fuzzer.triage.grouping import has_bug
from fuzzer.triage.report import title
from fuzzer.triage.tasks import TriageDone

HITS_KEPT, CASES_KEPT = 100, 5


class Filed(NamedTuple):
    finding: int
    is_news: bool  # the finding is new, or was thought fixed


def summary_columns(d: Diagnosis) -> dict[str, Any]:
    """Those of a finding's columns that follow from its signature."""
    cause, heading = d.cause, title(d).replace("\0", "")
    essentials = ", ".join(sorted(cause.essentials | cause.incidentals))
    words = " ".join([heading, cause.known, d.verdict, d.target, d.version, cause.site, essentials])
    return {
        "cause": cause.to_json(),
        "title": heading,
        "known": cause.known or None,
        "essentials": essentials,
        "words": " ".join(dict.fromkeys(folded(words).replace("\0", "").split())),
    }


def show_by(finding: Finding, d: Diagnosis) -> None:
    finding.verdict, finding.component, finding.pass_name = d.verdict, d.culprit.component, d.culprit.name
    finding.target, finding.version, finding.instructions = d.target, d.version, d.instructions
    finding.arch = d.settings.get("arch", "")
    for name, value in summary_columns(d).items():
        setattr(finding, name, value)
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


def _same_cause(session: Session, d: Diagnosis, spec: str) -> int | None:
    """The oldest finding that has it."""
    same = [number for number, cause in causes_in(session, spec) if cause.identity == d.cause.identity]
    # A migration runs no compiler, so it cannot name a finding on a release that the catalogue does not list.
    if not same and d.cause.known and not has_bug(d.cause.known, d.version, None):
        unnamed = causes_in(session, spec, Finding.known.is_(None), Finding.version == d.version)
        same = [number for number, cause in unnamed if cause.key == d.cause.key]
    return min(same, default=None)


def file_failure(session: Session, failure: Failure, done: TriageDone, build: str = "") -> Filed | None:
    """None if it did not repeat."""
    d, spec = done.diagnosis, failure.config.target
    known = _same_cause(session, d, spec) if d else done.repeat_of
    if d is None and known is None:
        return None
    finding = Finding(announce_at=now()) if known is None else session.get_one(Finding, known)
    if d and known is None:
        _adopt(session, finding, d, spec, build)
        origin = " The hunt recognized a known bug, so the case is the catalogue's." * done.is_from_catalogue
        session.add(Event(finding_id=finding.id, kind="found", text=f"On {d.target} {d.version}.{origin}"))
    elif (
        d
        and spec == finding.spec
        and (d.instructions < finding.instructions or finding.status == Status.FIXED)
    ):
        _adopt(session, finding, d, spec, build)
    file = d.case if d and not done.is_from_catalogue else failure.case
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


def file_diagnosis(database: Database, config: TargetConfig, d: Diagnosis) -> Filed:
    """For a case that was diagnosed without a job."""
    failure = Failure(config, d.verdict, d.case, d.symptom, d.repeats)
    with database.writing() as session:
        filed = file_failure(session, failure, TriageDone(Stats(), d))
    assert filed
    return filed
