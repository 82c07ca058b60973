"""Reading findings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, or_, select, tuple_
from sqlalchemy.orm import Session, joinedload

from compiler.errors import UserError
from fuzzer.store.codec import decode
from fuzzer.store.database import Database, NotFoundError, existing
from fuzzer.store.models import OPEN, SILENCED, Artifact, Event, Finding, Hit, State, StoredJob, VersionResult
from fuzzer.targets.cause import Cause
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.settings import with_tuples
from fuzzer.triage.export import stored_files
from fuzzer.triage.study import Study

Sort = Literal["id", "-id", "hits", "-hits", "instructions", "-instructions", "last_seen", "-last_seen"]
_EPOCH, _TICK = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def summary(finding: Finding) -> dict[str, Any]:
    names = ("id", "verdict", "component", "instructions", "hits", "status", "target", "version")
    return {**{name: getattr(finding, name) for name in names}, "pass": finding.pass_name}


def diagnosis_of(finding: Finding) -> Diagnosis:
    diagnosis = decode(Diagnosis, finding.report.diagnosis)
    return replace(diagnosis, settings=with_tuples(diagnosis.settings))


def causes_in(session: Session, spec: str, *conditions: ColumnElement[bool]) -> list[tuple[int, Cause]]:
    """Those that a failure on this target may share. Planted faults are kept from real bugs."""
    planted = Finding.spec.startswith("planted:")
    query = select(Finding.id, Finding.cause).where(planted if spec.startswith("planted:") else ~planted)
    return [(number, Cause.from_json(cause)) for number, cause in session.execute(query.where(*conditions))]


@dataclass(frozen=True)
class Search:
    q: str = ""  # words that must all occur, in the finding or in one of its notes
    status: Sequence[str] = ()  # "open" stands for those that are
    verdict: str = ""
    component: str = ""
    pass_name: str = ""
    target: str = ""
    sort: Sort = "id"
    after: str = ""  # from the page before
    limit: int = 50

    def conditions(self) -> list[ColumnElement[bool]]:
        names = ("verdict", "component", "pass_name", "target")
        found = [getattr(Finding, name) == getattr(self, name) for name in names if getattr(self, name)]
        if statuses := [s for name in self.status if name for s in (OPEN if name == "open" else [name])]:
            found.append(Finding.status.in_(statuses))
        for word in self.q.lower().split():
            noted = select(Event.finding_id).where(
                Event.kind == "note", func.lower(Event.text).contains(word, autoescape=True)
            )
            found.append(
                or_(
                    Finding.words.contains(word, autoescape=True),
                    func.lower(Finding.upstream).contains(word, autoescape=True),
                    Finding.id.in_(noted),
                )
            )
        return found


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

    def search(self, search: Search) -> tuple[list[Finding], str | None]:
        """A page, and the next one's `after`. That is a place in the order, so new findings shift nothing."""
        name, descending = search.sort.lstrip("-"), search.sort.startswith("-")
        key = getattr(Finding, name), Finding.id
        query = select(Finding).where(*search.conditions())
        if search.after:
            if not (parts := re.fullmatch(r"([0-9]{1,17})-([0-9]{1,9})", search.after)):
                raise UserError("`after` must come from the page before")
            if name in ("id", "instructions"):  # narrower columns, which PostgreSQL will not overflow
                start: Any = min(int(parts[1]), 10**9)
            else:
                start = _EPOCH + int(parts[1]) * _TICK if name == "last_seen" else int(parts[1])
            place = start, int(parts[2])
            query = query.where(tuple_(*key) < place if descending else tuple_(*key) > place)
        query = query.order_by(*(column.desc() if descending else column for column in key))
        with self.reading() as session:
            rows = list(session.scalars(query.limit(search.limit + 1)))
        if len(rows) <= search.limit:
            return rows, None
        value = getattr(rows[-2], name)
        return rows[:-1], f"{(value - _EPOCH) // _TICK if name == 'last_seen' else value}-{rows[-2].id}"

    def dossier(self, number: int) -> Dossier:
        finding = self.finding(number)
        diagnosis, study = diagnosis_of(finding), finding.report.study
        own = stored_files(diagnosis)
        unfinished = StoredJob.state.in_((State.WAITING, State.RUNNING, State.FAILED))
        with self.reading() as session:

            def rows(query: Any) -> list[Any]:
                return list(session.scalars(query))

            versions = select(VersionResult).filter_by(finding_id=number)
            stored = rows(select(Artifact.name).filter_by(finding_id=number).order_by(Artifact.name))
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
                list(dict.fromkeys([*own, *stored])),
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
