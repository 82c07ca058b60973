"""Reading findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, LargeBinary, func, select
from sqlalchemy.orm import Session, joinedload

from fuzzer.store.codec import decode
from fuzzer.store.database import Database, NotFoundError, existing
from fuzzer.store.models import SILENCED, Artifact, Event, Finding, Hit, State, StoredJob, VersionResult
from fuzzer.targets.cause import Cause
from fuzzer.targets.diagnosis import PLANTED, Diagnosis
from fuzzer.targets.settings import with_tuples
from fuzzer.triage.export import stored_files
from fuzzer.triage.grouping import likely_duplicates
from fuzzer.triage.study import Study

_COMPARED = 200  # findings, in a search for duplicates; those of the same pass come first


def summary(finding: Finding) -> dict[str, Any]:
    names = ("id", "verdict", "component", "instructions", "hits", "status", "target", "version")
    return {
        **{name: getattr(finding, name) for name in (*names, "title", "known")},
        "pass": finding.pass_name,
    }


def diagnosis_of(finding: Finding) -> Diagnosis:
    diagnosis = decode(Diagnosis, finding.report.diagnosis)
    return replace(diagnosis, settings=with_tuples(diagnosis.settings))


def causes_in(session: Session, spec: str, *conditions: ColumnElement[bool]) -> list[tuple[int, Cause]]:
    """Those that a failure on this target may share. Planted faults are kept from real bugs."""
    planted = Finding.spec.startswith(PLANTED)
    query = select(Finding.id, Finding.cause).where(planted if spec.startswith(PLANTED) else ~planted)
    return [(number, Cause.from_json(cause)) for number, cause in session.execute(query.where(*conditions))]


@dataclass(frozen=True)
class Dossier:
    """Everything about one finding."""

    finding: Finding
    diagnosis: Diagnosis
    report: str
    study: Study | None
    history: Sequence[Event]
    trials: Sequence[VersionResult]
    recent_hits: Sequence[Hit]
    merged: Sequence[int]
    jobs: Sequence[StoredJob]  # unfinished ones
    artifacts: Sequence[str]
    reproducers: Sequence[str]  # those of them that are scripts to run
    parent: Finding | None  # that it is merged into


class Findings(Database):
    def findings(self, ids: Sequence[int] | None = None) -> list[Finding]:
        query = select(Finding).order_by(Finding.id)
        with self.reading() as session:
            return list(session.scalars(query if ids is None else query.where(Finding.id.in_(ids))))

    def finding(self, number: int) -> Finding:
        """With its report, which `diagnosis_of` needs."""
        with self.reading() as session:
            return existing(session, Finding, number, joinedload(Finding.report))

    def causes(self, spec: str, only_silenced: bool = False) -> list[tuple[int, Cause]]:
        with self.reading() as session:
            return causes_in(session, spec, *[Finding.status.in_(SILENCED)] * only_silenced)

    def likely_duplicates(self, number: int) -> list[Finding]:
        """Others that may share its cause, the likeliest first."""
        with self.reading() as session:
            finding = existing(session, Finding, number)
            near = Finding.component == finding.component, Finding.merged_into.is_(None), Finding.id != number
            order = (Finding.pass_name == finding.pass_name).desc(), Finding.last_seen.desc()
            nearest = select(Finding.id).where(*near).order_by(*order).limit(_COMPARED)
            others = causes_in(session, finding.spec, Finding.id.in_(nearest))
            ids = likely_duplicates(Cause.from_json(finding.cause), others)[:3]
            return [session.get_one(Finding, each) for each in ids]

    def dossier(self, number: int) -> Dossier:
        finding = self.finding(number)
        diagnosis, study = diagnosis_of(finding), finding.report.study
        own = stored_files(diagnosis)
        unfinished = StoredJob.state.in_((State.WAITING, State.RUNNING, State.FAILED))
        with self.reading() as session:

            def rows(query: Any) -> list[Any]:
                return list(session.scalars(query))

            versions = select(VersionResult).filter_by(finding_id=number)
            names = select(Artifact.name).filter_by(finding_id=number).order_by(Artifact.name)
            # Where export has shrunk the IR further, its report is the better one.
            exported = session.scalar(select(Artifact.data).filter_by(finding_id=number, name="report.md"))
            return Dossier(
                finding,
                diagnosis,
                (exported or own["report.md"]).decode(),
                decode(Study, study) if study else None,
                rows(select(Event).filter_by(finding_id=number).order_by(Event.id)),
                rows(versions.order_by(VersionResult.target, VersionResult.at)),
                rows(select(Hit).filter_by(finding_id=number).order_by(Hit.number.desc()).limit(10)),
                rows(select(Finding.id).filter_by(merged_into=number).order_by(Finding.id)),
                rows(select(StoredJob).filter_by(finding_id=number).where(unfinished).order_by(StoredJob.id)),
                list(dict.fromkeys([*own, *rows(names)])),
                rows(names.where(func.substr(Artifact.data, 1, 2, type_=LargeBinary) == b"#!")),
                session.get(Finding, finding.merged_into) if finding.merged_into else None,
            )

    def hits(self, number: int) -> list[Hit]:
        with self.reading() as session:
            existing(session, Finding, number)
            return list(session.scalars(select(Hit).filter_by(finding_id=number).order_by(Hit.number.desc())))

    def hit_case(self, number: int, hit: int) -> str:
        if text := next((row.case_text for row in self.hits(number) if row.number == hit), None):
            return text
        raise NotFoundError(f"the case of hit {hit} of finding {number} is not kept")

    def artifacts(self, number: int) -> dict[str, bytes]:
        own = stored_files(diagnosis_of(self.finding(number)))
        with self.reading() as session:
            stored = session.scalars(select(Artifact).filter_by(finding_id=number))
            return own | {row.name: row.data for row in stored}

    def artifact(self, number: int, name: str) -> bytes:
        if (data := self.artifacts(number).get(name)) is None:
            raise NotFoundError(f"finding {number} has no such file")
        return data
