"""The queue. A job's result is stored in the transaction that ends it, so it counts exactly once."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, delete, func, or_, select, true, update
from sqlalchemy.orm import Session, undefer

from compiler.errors import UserError
from fuzzer.store.codec import decode, encode
from fuzzer.store.database import Database, existing
from fuzzer.store.filing import Filed, file_failure
from fuzzer.store.models import OPEN, Artifact, Finding, JobPart, Kind, Report, State, Status, StoredJob
from fuzzer.store.statistics import add_stats
from fuzzer.store.statuses import apply_retest, note_retest, note_version
from fuzzer.targets.diagnosis import PLANTED
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import with_tuples
from fuzzer.triage.failure import Failure
from fuzzer.triage.retest import Retested
from fuzzer.triage.study import Studied
from fuzzer.triage.tasks import TriageDone

ATTEMPTS = 3
ENDED_KEPT = 1000  # of each kind and state
UNFINISHED = StoredJob.state.in_((State.WAITING, State.RUNNING))


class BusyError(UserError):
    """Too much has been asked for at once."""


@dataclass(frozen=True)
class JobFilter:
    """The jobs that a campaign can do."""

    kinds: Collection[Kind]
    hunted: Collection[str]
    others: Collection[str] = ()  # targets for all but hunts' failures; PLANTED stands for every fault
    hangs: bool = True  # whether there is time to make sure of one

    def condition(self, campaign: int) -> ColumnElement[bool]:
        spec = StoredJob.spec
        others = or_(spec.in_(self.others), *[spec.startswith(PLANTED)] * (PLANTED in self.others))
        return (
            (StoredJob.state == State.WAITING)
            & StoredJob.kind.in_(self.kinds)
            & (true() if self.hangs else StoredJob.verdict.is_distinct_from(Verdict.TIMEOUT))
            & (StoredJob.owner.is_(None) | (StoredJob.owner == campaign))
            & (spec.in_(self.hunted) | ((StoredJob.kind != Kind.REDUCE) & others))
        )


def failure_of(job: StoredJob) -> Failure:
    failure = decode(Failure, job.payload)
    return replace(failure, config=replace(failure.config, pins=with_tuples(failure.config.pins)))


def end(session: Session, job: StoredJob, state: State, detail: str = "") -> None:
    job.state, job.owner, job.detail = state, None, detail.replace("\0", "")
    session.execute(delete(JobPart).filter_by(job_id=job.id))
    alike = (StoredJob.kind == job.kind) & (StoredJob.state == state) & (StoredJob.id != job.id)
    old = select(StoredJob.id).where(alike).order_by(StoredJob.id.desc()).offset(ENDED_KEPT - 1)
    session.execute(
        delete(StoredJob).where(StoredJob.id.in_(old)).execution_options(synchronize_session=False)
    )


def add_failure(session: Session, failure: Failure, campaign: int) -> None:
    """It is kept for the campaign that found it, whose machine is sure to show it, while that lives."""
    job = StoredJob(kind=Kind.REDUCE, spec=failure.config.target, owner=campaign, verdict=failure.verdict)
    job.payload = encode(failure)
    session.add(job)
    if not failure.repeats.failed:
        session.flush()
        end(session, job, State.UNREPEATED)


def _queue_retests(session: Session, *conditions: ColumnElement[bool]) -> list[StoredJob]:
    """A finding whose retest is waiting already gets no second one."""
    values = {"kind": Kind.RETEST, "state": State.WAITING}
    waiting = {job.finding_id: job for job in session.scalars(select(StoredJob).filter_by(**values))}
    due = session.execute(select(Finding.id, Finding.spec).where(*conditions).order_by(Finding.id))
    jobs = [waiting.get(number) or StoredJob(finding_id=number, spec=spec, **values) for number, spec in due]
    session.add_all(jobs)
    return jobs


class Jobs(Database):
    def job(self, number: int) -> StoredJob:
        with self.reading() as session:
            results = StoredJob.reduced, StoredJob.sent, StoredJob.outcome
            return existing(session, StoredJob, number, *map(undefer, results))

    def jobs(self, kind: Kind | None = None, state: State | None = None, limit: int = 50) -> list[StoredJob]:
        wanted = {name: value for name, value in (("kind", kind), ("state", state)) if value}
        with self.reading() as session:
            query = select(StoredJob).filter_by(**wanted).order_by(StoredJob.id.desc())
            return list(session.scalars(query.limit(limit)))

    def unrepeated_failures(self) -> list[tuple[int, Failure]]:
        """With those on which reduction itself kept failing."""
        query = select(StoredJob).filter_by(kind=Kind.REDUCE).where(~UNFINISHED).order_by(StoredJob.id)
        with self.reading() as session:
            return [(job.id, failure_of(job)) for job in session.scalars(query)]

    def unfinished_failures(self, specs: Sequence[str]) -> list[Failure]:
        query = select(StoredJob).filter_by(kind=Kind.REDUCE).where(UNFINISHED, StoredJob.spec.in_(specs))
        with self.reading() as session:
            return [failure_of(job) for job in session.scalars(query)]

    def queue_retest(self, number: int) -> StoredJob:
        """Or gives the one that is waiting or under way."""
        pending = select(StoredJob).filter_by(kind=Kind.RETEST, finding_id=number).where(UNFINISHED)
        with self.writing() as session:
            existing(session, Finding, number)
            return session.scalar(pending.limit(1)) or _queue_retests(session, Finding.id == number)[0]

    def queue_retests(self, spec: str | None = None, build: str = "") -> int:
        """Of open and fixed findings: all, or a target's that last ran on another build."""
        stale = [Finding.spec == spec, Finding.tested_build != build] if spec else []
        with self.writing() as session:
            return len(_queue_retests(session, Finding.status.in_((*OPEN, Status.FIXED)), *stale))

    def waiting(self, campaign: int, job_filter: JobFilter) -> dict[str, int]:
        query = (
            select(StoredJob.kind, func.count())
            .where(job_filter.condition(campaign))
            .group_by(StoredJob.kind)
        )
        with self.reading() as session:
            return dict(session.execute(query).all())

    def claim(self, campaign: int, job_filter: JobFilter, kind: str) -> StoredJob | None:
        query = select(StoredJob).where(job_filter.condition(campaign), StoredJob.kind == kind)
        query = query.order_by(StoredJob.id).options(undefer(StoredJob.payload))
        with self.writing() as session:
            if job := session.scalar(query.limit(1)):
                job.state, job.owner, job.progress = State.RUNNING, campaign, ""
            return job

    def note_progress(self, number: int, text: str) -> None:
        with self.writing() as session:
            session.execute(update(StoredJob).filter_by(id=number).values(progress=text.replace("\0", "")))

    @contextmanager
    def _finishing(self, number: int) -> Iterator[tuple[Session, StoredJob | None]]:
        """No job if it has been finished already: by another, or by a commit whose answer was lost."""
        with self.writing() as session:
            yield session, session.scalar(select(StoredJob).where(StoredJob.id == number, UNFINISHED))

    def give_back(self, number: int, problem: str, attempts: int = 1) -> None:
        with self._finishing(number) as (session, job):
            if job:
                job.attempts, job.state = job.attempts + attempts, State.WAITING
                if job.attempts >= ATTEMPTS:
                    end(session, job, State.FAILED, problem)
                    if job.kind == Kind.RETEST and job.finding_id:
                        note_retest(session, job.finding_id, f"The retest could not be run: {job.detail}")

    def retry_failed(self, specs: Sequence[str]) -> None:
        failed = update(StoredJob).filter_by(state=State.FAILED).where(StoredJob.spec.in_(specs))
        with self.writing() as session:
            session.execute(
                failed.where(StoredJob.kind.in_((Kind.REDUCE, Kind.STUDY))).values(
                    state=State.WAITING, attempts=ATTEMPTS - 1
                )
            )

    def finish_reduction(self, number: int, done: TriageDone, build: str = "") -> Filed | None:
        with self._finishing(number) as (session, job):
            if job is None:
                return None
            add_stats(session, job.owner, done.stats)
            if (filed := file_failure(session, failure_of(job), done, build)) or done.stats.hidden:
                session.delete(job)
            else:
                end(session, job, State.UNREPEATED)
            return filed

    def finish_retest(self, number: int, done: Retested) -> None:
        with self._finishing(number) as (session, job):
            if job and job.finding_id:
                sentence = apply_retest(session, job.finding_id, done)
                job.verdict = done.verdict
                end(session, job, State.DONE, f"{sentence}\n{done.detail}".strip())

    def finish_study(self, number: int, done: Studied) -> None:
        with self._finishing(number) as (session, job):
            if job and (finding := job.finding_id):
                session.get_one(Report, finding).study = encode(done.study)
                session.add_all(Artifact(finding_id=finding, name=k, data=v) for k, v in done.files.items())
                for other in done.versions:
                    note_version(session, finding, other.target, other.version, other.verdict)
                session.delete(job)
