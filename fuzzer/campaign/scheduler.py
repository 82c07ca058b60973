"""Keeps the workers busy and stores what they give back, for `run`, the daemon and the server alike.

All that must survive is in the store: a campaign's place among its batches, and the jobs. If the store
fails, `step` raises and may be called again: a result stays here until it has been stored.
"""

import errno
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from compiler.errors import UserError
from fuzzer.campaign import tasks, work
from fuzzer.campaign.corpus import pieces_for
from fuzzer.campaign.plan import Batch, program_seed
from fuzzer.campaign.process import OverdueError
from fuzzer.campaign.shares import Shares
from fuzzer.campaign.stats import Stats
from fuzzer.campaign.work import BatchDone
from fuzzer.campaign.workers import Workers
from fuzzer.check.check import Verdict
from fuzzer.store.database import UnavailableError
from fuzzer.store.filing import Filed
from fuzzer.store.jobs import ATTEMPTS, Reach, failure_of, upload_of
from fuzzer.store.models import Kind, StoredJob
from fuzzer.store.store import Store, diagnosis_of
from fuzzer.triage.triage import REDUCTION_SECONDS, Triage, TriageDone, triage

if TYPE_CHECKING:
    from fuzzer.campaign.hunt import Hunt

BATCH = 32
# Up to this share of the CPU, even a failure that a known finding explains is reduced, in case it is
# another bug after all.
TRIAGE_SHARE = 0.1
_LAST_REDUCTION_SECONDS = 20
_UPLOAD_SECONDS = 600
_STUDY_WEIGHT = 0.02  # studies can wait: only a server shows them, and it does them too
_BEAT_SECONDS, _TICK_SECONDS, _LONGEST_PAUSE = 5, 0.25, 30
_HUNT = "hunt"
_log = logging.getLogger("hlofuzz")


@dataclass(frozen=True)
class Role:
    command: str
    reach: Reach
    signature: str = ""  # with one, a stopped campaign that has the same is resumed
    backlog: int = 0  # with more failures than this waiting, hunting waits for them
    shares: Mapping[int, float] = field(default_factory=dict)  # by quarry; without, they take turns
    patient: bool = False  # whether to outlast a target that cannot be opened


@dataclass
class _Running:
    lane: str
    save: Callable[[Any], None]
    give_back: Callable[[str, int], None]  # takes the problem, and how many attempts it counts for
    job: int | None = None
    quarry: int | None = None


class Scheduler:
    def __init__(self, hunt: "Hunt", role: Role, store: Store, workers: Workers) -> None:
        self.hunt, self.role, self.store, self.workers = hunt, role, store, workers
        self.builds: dict[str, str] = {}  # of the targets, where someone watches them
        self._deadline = time.time() + hunt.seconds
        self._lanes, self._quarries = Shares[str]({Kind.STUDY: _STUDY_WEIGHT}), Shares(dict(role.shares))
        self._running: dict[Future[Any], _Running] = {}
        self._beaten = self._paused_until = -math.inf
        self._charged_until = time.monotonic()
        self._troubles = 0  # tasks that have failed in a row
        self._enrol()

    def _enrol(self) -> None:
        hunt, role = self.hunt, self.role
        campaign = self.store.enrol(
            role.command, [q.target for q in hunt.quarries], hunt.seed, role.signature
        )
        self.campaign, hunt.seed = campaign.id, int(campaign.seed)
        self._gaps, self._next_batch = deque[int](campaign.gaps), campaign.next_batch
        self._attempts = Counter[int]()

    def _beat(self) -> None:
        if time.monotonic() - self._beaten < _BEAT_SECONDS:
            return
        jobs = [task.job for task in self._running.values() if task.job]
        if not self.store.beat(self.campaign, self.workers.count, jobs):
            _log.warning("another process has resumed this campaign", extra={"campaign": self.campaign})
            self._running = {future: task for future, task in self._running.items() if task.job}
            self.hunt.seed = program_seed(self.hunt.seed, -1)
            self._enrol()
        self._beaten = time.monotonic()

    def _has_batch(self) -> bool:
        more = bool(self._gaps) or self._next_batch * BATCH < self.hunt.programs
        return bool(self.hunt.quarries) and more and self._seconds_left() > 0

    def _seconds_left(self) -> float:
        return min(self._deadline - time.time(), self.hunt.cpu_seconds - self.hunt.stats.cpu_seconds)

    def _start_batch(self) -> None:
        hunt, quarries = self.hunt, range(len(self.hunt.quarries))
        number = self._gaps.popleft() if self._gaps else self._next_batch
        self._next_batch = max(self._next_batch, number + 1)
        quarry = self._quarries.choose(quarries) if self.role.shares else number % len(quarries)
        count = int(min(BATCH, hunt.programs - number * BATCH))
        pieces = pieces_for(hunt.corpus, hunt.seed, number * BATCH)
        batch = Batch(hunt.quarries[quarry], hunt.seed, number * BATCH, count, self._deadline, pieces)
        self._running[self.workers.submit(work.hunt, batch)] = _Running(
            _HUNT, partial(self._save_batch, number), partial(self._retry_batch, number), quarry=quarry
        )

    def _save_batch(self, number: int, done: BatchDone) -> None:
        self.store.finish_batch(self.campaign, number, done)
        self._attempts.pop(number, None)
        self.hunt.stats.add(done.stats)
        self.hunt.unrepeated += sum(not failure.repeats[0] for failure in done.failures)

    def _retry_batch(self, number: int, _: str, attempts: int) -> None:
        if self._attempts[number] + attempts < ATTEMPTS:
            self._attempts[number] += attempts
            self._gaps.append(number)
        else:
            self._save_batch(number, BatchDone(Stats(), []))
            _log.error("a batch was skipped", extra={"seed": self.hunt.seed, "first": number * BATCH})

    def _triage(self, job: StoredJob) -> Triage:
        stats, left = self.hunt.stats, self._seconds_left()
        thrifty = (
            left <= 0
            or job.verdict == Verdict.TIMEOUT
            or stats.triage_seconds > TRIAGE_SHARE * stats.cpu_seconds
        )
        seconds = min(max(left, 0) + _LAST_REDUCTION_SECONDS, REDUCTION_SECONDS)
        return Triage(failure_of(job), self.store.causes(job.spec, only_silenced=not thrifty), seconds)

    def _note(self, filed: Filed | None) -> None:
        if filed:
            self.hunt.findings.setdefault(filed.finding, self.hunt.stats.cpu_seconds)
        if filed and filed.is_news:
            self.hunt.new.add(filed.finding)
            _log.info("new finding", extra={"finding": filed.finding})

    def _save_reduction(self, job: StoredJob, done: TriageDone) -> None:
        filed = self.store.finish_reduction(job.id, done, self.builds.get(job.spec, ""))
        self.hunt.stats.add(done.stats)
        self.hunt.unrepeated += filed is None
        self._note(filed)

    def _submit(self, job: StoredJob) -> tuple[Future[Any], Callable[[Any], None]]:
        store, submit = self.store, self.workers.submit
        if job.kind == Kind.REDUCE:
            return submit(triage, self._triage(job)), partial(self._save_reduction, job)
        if job.kind == Kind.UPLOAD:
            future = submit(tasks.examine, tasks.Upload(job.spec, upload_of(job)), _UPLOAD_SECONDS)
            return future, lambda done: self._note(store.finish_upload(job.id, done))
        assert job.finding_id
        subject = tasks.Subject(job.spec, diagnosis_of(store.finding(job.finding_id)))
        if job.kind == Kind.RETEST:
            return submit(tasks.retest, subject), partial(store.finish_retest, job.id)
        return submit(tasks.study, subject), partial(store.finish_study, job.id)

    def start_errand(self, function: Callable[..., Any], task: Any, save: Callable[[Any], None]) -> None:
        """A task that is not stored, and is not tried again."""
        self._running[self.workers.submit(function, task)] = _Running("errand", save, lambda *_: None)

    def _start_one(self) -> bool:
        waiting = self.store.waiting(self.campaign, self.role.reach)
        may_hunt = waiting.get(Kind.REDUCE, 0) <= self.role.backlog and self._has_batch()
        if not (waiting or may_hunt):
            return False
        lane = self._lanes.choose([*waiting, *[_HUNT] * may_hunt])
        if lane == _HUNT:
            self._start_batch()
        elif job := self.store.claim(self.campaign, self.role.reach, lane):
            task = _Running(lane, lambda _: None, partial(self.store.give_back, job.id), job.id)
            with self._on_account_of(task):
                future, task.save = self._submit(job)
                self._running[future] = task
        return True

    def _charge(self) -> None:
        """As tasks run, not as they end, or one lane's long tasks would take every worker."""
        seconds = time.monotonic() - self._charged_until
        self._charged_until += seconds
        for task in self._running.values():
            self._lanes.charge(task.lane, seconds)
            if task.quarry is not None:
                self._quarries.charge(task.quarry, seconds)

    @contextmanager
    def _on_account_of(self, task: _Running) -> Iterator[_Running]:
        """A job that cannot be read, or a result that cannot be stored, must not stop the others."""
        try:
            yield task
        except UnavailableError:
            raise
        except Exception as error:
            self._failed(task, error)

    def _failed(self, task: _Running, error: Exception) -> None:
        if isinstance(error, UserError) and not self.role.patient and task.lane == _HUNT:
            raise error
        attempts = 1
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or self.hunt.interrupted:
            attempts = 0  # no fault of the task's
        elif isinstance(error, UserError | OverdueError) and task.lane not in (_HUNT, Kind.REDUCE):
            attempts = ATTEMPTS  # it would only happen again, and someone is waiting for the answer
        if task.quarry is not None:  # or a target that fails at once would have every turn
            self._quarries.charge(task.quarry, _LONGEST_PAUSE)
        task.give_back(str(error).strip().rpartition("\n")[2], attempts)
        if not self.hunt.interrupted:
            _log.warning("a %s task failed: %s", task.lane, error, extra={"job": task.job})
        self._troubles += 1
        self._paused_until = time.monotonic() + min(2 ** min(self._troubles, 20) / 20, _LONGEST_PAUSE)

    def step(self) -> bool:
        """Starts what it can, waits a moment, and stores what has ended. False if there was nothing to do."""
        self._beat()
        idle = self.hunt.interrupted
        while not idle and len(self._running) < self.workers.count and time.monotonic() > self._paused_until:
            self._charge()
            idle = not self._start_one()
        if not self._running:
            if idle or (not self.workers.count and time.time() > self._deadline):
                return False
            time.sleep(_TICK_SECONDS)
        ended = wait(self._running, _TICK_SECONDS, FIRST_COMPLETED).done
        self._charge()
        for future in ended:
            with self._on_account_of(self._running[future]) as task:
                task.save(future.result())
                self._troubles = 0
            del self._running[future]
        return True

    def leave(self) -> None:
        """Gives the jobs that are unfinished to whoever comes next."""
        self.store.leave(self.campaign)
