"""Users' own cases, from their arrival to the end of their jobs."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session

from fuzzer.case.case import CaseFile
from fuzzer.store.codec import decode, encode
from fuzzer.store.database import NotFoundError
from fuzzer.store.filing import Filed, file_failure
from fuzzer.store.jobs import UNFINISHED, BusyError, Jobs, end
from fuzzer.store.models import JobPart, Kind, State, StoredJob, now
from fuzzer.triage.examine import Examined, Outcome

WAITING_UPLOADS, WAITING_BYTES = 100, 4 << 30
_PART_BYTES = 4 << 20
_JUST_NOW = timedelta(seconds=5)


@dataclass(frozen=True)
class SentFile:
    name: str  # as its sender called it; empty for pasted text
    size: int
    sha256: str


@dataclass(frozen=True)
class Sent:
    """What is kept of an upload once its job has ended."""

    program: SentFile
    module: int | None  # which of the file's modules was chosen
    instructions: int
    inputs: SentFile | None
    text: str  # the start of the program; as HLO, if it came in a binary form


def sent_of(job: StoredJob) -> Sent | None:
    return decode(Sent, job.sent) if job.sent else None


def outcome_of(job: StoredJob) -> Outcome | None:
    return decode(Outcome, job.outcome) if job.outcome else None


def _require_room(session: Session, size: int) -> None:
    count = session.scalars(select(func.count()).where(StoredJob.kind == Kind.UPLOAD, UNFINISHED)).one()
    held = session.scalar(select(func.sum(func.length(JobPart.data)))) or 0
    if count >= WAITING_UPLOADS or held + size > WAITING_BYTES:
        raise BusyError(f"{count} uploads are waiting already; try again when some are done")


def _twin(session: Session, spec: str, sent: str) -> StoredJob | None:
    is_current = UNFINISHED | (StoredJob.created > now() - _JUST_NOW)
    same = select(StoredJob).filter_by(kind=Kind.UPLOAD, spec=spec).where(is_current, StoredJob.sent == sent)
    return session.scalar(same.limit(1))


class Uploads(Jobs):
    def add_upload(
        self, spec: str, case: CaseFile, sent: Sent | None = None, once: bool = False
    ) -> StoredJob:
        """With `once`, the same upload again gives the job that is under way, as a double click needs."""
        files = {"case": case.text.encode(), "inputs": case.sidecar or b""}
        described = encode(sent) if sent else None
        with self.writing() as session:
            if once and described and (twin := _twin(session, spec, described)):
                return twin
            _require_room(session, sum(map(len, files.values())))
            session.add(job := StoredJob(kind=Kind.UPLOAD, spec=spec, sent=described, progress=""))
            session.flush()
            for name, data in files.items():
                for number, start in enumerate(range(0, len(data), _PART_BYTES)):
                    part = {"name": name, "number": number, "data": data[start : start + _PART_BYTES]}
                    session.execute(insert(JobPart), {"job_id": job.id, **part})
        return job

    def uploaded_case(self, job: StoredJob) -> CaseFile:
        if job.payload:  # it was queued before the database had a table for parts
            return decode(CaseFile, job.payload)
        parts = select(JobPart.data).filter_by(job_id=job.id).order_by(JobPart.number)
        with self.reading() as session:
            text, inputs = (b"".join(session.scalars(parts.filter_by(name=n))) for n in ("case", "inputs"))
        return CaseFile(text.decode(), inputs or None)

    def reduced_upload(self, number: int) -> str:
        if text := self.job(number).reduced:
            return text
        raise NotFoundError(f"job {number} has no reduced case")

    def finish_upload(self, number: int, done: Examined) -> Filed | None:
        with self._finishing(number) as (session, job):
            if job is None:
                return None
            filed = file_failure(session, done.failure, done.triage) if done.failure and done.triage else None
            job.finding_id, job.reduced = filed.finding if filed else None, done.reduced
            job.verdict, job.payload = done.verdict, ""
            job.outcome = encode(done.outcome) if done.outcome else None
            end(session, job, State.DONE, done.detail)
            return filed
