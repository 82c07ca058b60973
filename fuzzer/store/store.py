"""Every query."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import sessionmaker, undefer

import migrations
from compiler.errors import UserError
from fuzzer.blame.cause import Cause, closest
from fuzzer.blame.culprit import Blame
from fuzzer.campaign.work import Failure, Quarry
from fuzzer.case import CaseFile
from fuzzer.check import Verdict
from fuzzer.diagnose import Diagnosis
from fuzzer.settings import validated
from fuzzer.store.models import Finding, StoredFailure, now


def summary(finding: Finding) -> dict[str, Any]:
    names = ("id", "verdict", "component", "instructions", "hits", "status", "target", "version")
    return {**{name: getattr(finding, name) for name in names}, "pass": finding.pass_name}


def diagnosis_of(f: Finding) -> Diagnosis:
    return Diagnosis(
        Verdict(f.verdict),
        f.target,
        f.version,
        f.settings,
        CaseFile(f.case_text, f.case_sidecar),
        f.instructions,
        Blame(f.component, f.pass_name, tuple(f.evidence), f.before, f.after, f.back_end),
        Cause.from_json(f.cause),
        f.symptom,
        (f.failed_runs, f.runs),
    )


def _show_by(f: Finding, d: Diagnosis) -> None:
    f.verdict, f.target, f.version, f.settings = d.verdict.value, d.target, d.version, dict(d.settings)
    f.component, f.pass_name, f.cause = d.culprit.component, d.culprit.name, d.cause.to_json()
    f.evidence, f.before, f.after, f.back_end = (
        list(d.culprit.evidence),
        d.culprit.before,
        d.culprit.after,
        d.culprit.back_end,
    )
    f.case_text, f.case_sidecar, f.instructions, f.symptom = (
        d.case.text,
        d.case.sidecar,
        d.instructions,
        d.symptom,
    )
    f.failed_runs, f.runs = d.repeats


def _is_planted(target: str) -> bool:
    return target.startswith("planted:")


class Store:
    def __init__(self, url: str) -> None:
        try:
            self._engine = create_engine(url)
            config = Config()
            config.set_main_option("script_location", str(Path(migrations.__file__).parent))
            with self._engine.begin() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except SQLAlchemyError as error:
            raise UserError(f"cannot open the database: {getattr(error, 'orig', error)}") from None
        self._session = sessionmaker(self._engine, expire_on_commit=False)

    def findings(self, ids: Sequence[int] | None = None) -> list[Finding]:
        query = select(Finding).order_by(Finding.id)
        with self._session() as session:
            return list(session.scalars(query if ids is None else query.where(Finding.id.in_(ids))))

    def finding(self, number: int) -> Finding:
        with self._session() as session:
            found = session.get(Finding, number, options=[undefer("*")]) if 0 < number < 2**31 else None
        if found is None:
            raise UserError(f"there is no finding {number}")
        return found

    def set_status(self, number: int, status: str) -> None:
        with self._session.begin() as session:
            session.merge(self.finding(number)).status = status

    def causes(self, target: str) -> list[tuple[int, Cause]]:
        """Those that a failure on this target may share. Planted faults are kept from real bugs."""
        with self._session() as session:
            rows = session.execute(select(Finding.id, Finding.cause, Finding.target))
            return [
                (n, Cause.from_json(cause))
                for n, cause, seen_on in rows
                if _is_planted(seen_on) == _is_planted(target)
            ]

    def add_failure(self, failure: Failure) -> int:
        quarry = failure.quarry
        row = StoredFailure(
            quarry={"target": quarry.target, "pins": dict(quarry.pins), "baseline": quarry.baseline},
            verdict=failure.verdict.value,
            failed_runs=failure.repeats[0],
            runs=failure.repeats[1],
            symptom=failure.symptom,
            case_text=failure.case.text,
            case_sidecar=failure.case.sidecar,
        )
        with self._session.begin() as session:
            session.add(row)
        return row.id

    def _failures(self, repeated: bool) -> list[tuple[int, Failure]]:
        query = (
            select(StoredFailure)
            .where((StoredFailure.failed_runs > 0) == repeated)
            .order_by(StoredFailure.id)
        )
        with self._session() as session:
            rows = list(session.scalars(query))
        found = []
        for row in rows:
            pins = {name: validated(name, value) for name, value in row.quarry["pins"].items()}
            quarry, case = (
                Quarry(row.quarry["target"], pins, row.quarry["baseline"]),
                CaseFile(row.case_text, row.case_sidecar),
            )
            found.append(
                (
                    row.id,
                    Failure(quarry, Verdict(row.verdict), case, row.symptom, (row.failed_runs, row.runs)),
                )
            )
        return found

    def waiting_failures(self, targets: Sequence[str]) -> list[tuple[int, Failure]]:
        return [
            (number, failure) for number, failure in self._failures(True) if failure.quarry.target in targets
        ]

    def unrepeated_failures(self) -> list[tuple[int, Failure]]:
        return self._failures(False)

    def resolve_failure(
        self, number: int, diagnosis: Diagnosis | None, repeat_of: int | None
    ) -> tuple[int | None, bool]:
        """The finding that the failure belongs to, and whether that is new."""
        known = closest(diagnosis.cause, self.causes(diagnosis.target)) if diagnosis else repeat_of
        with self._session.begin() as session:
            failure = session.get_one(StoredFailure, number)
            if diagnosis is None and known is None:
                failure.failed_runs = 0
                return None, False
            session.delete(failure)
            finding = Finding() if known is None else session.get_one(Finding, known)
            if diagnosis and (known is None or diagnosis.instructions < finding.instructions):
                _show_by(finding, diagnosis)
            if known is not None:
                finding.hits, finding.last_seen = finding.hits + 1, now()
            session.add(finding)
        return finding.id, known is None
