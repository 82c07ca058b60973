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
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import psutil

from compiler.errors import UserError
from fuzzer.campaign import uploads, work
from fuzzer.campaign.corpus import pieces_for
from fuzzer.campaign.hunt import Hunt
from fuzzer.campaign.plan import Batch, program_seed
from fuzzer.campaign.process import OverdueError
from fuzzer.campaign.shares import Shares
from fuzzer.campaign.workers import Workers
from fuzzer.check.stats import Stats
from fuzzer.store.database import UnavailableError
from fuzzer.store.filing import Filed
from fuzzer.store.jobs import ATTEMPTS, JobFilter, failure_of
from fuzzer.store.models import Kind, StoredJob
from fuzzer.store.store import Store, diagnosis_of
from fuzzer.targets.result import Verdict
from fuzzer.triage.examine import Upload
from fuzzer.triage.failure import BatchDone
from fuzzer.triage.retest import FindingTask, retest
from fuzzer.triage.study import study
from fuzzer.triage.tasks import REDUCTION_SECONDS, TriageDone, TriageTask, triage

BATCH = 32
# Up to this share of the CPU, even a failure that a known finding explains is reduced, in case it is
# another bug after all.
TRIAGE_SHARE = 0.07
# After a hunt's budget: when its batches are cut short, and when its reductions are left for the next hunt.
BATCH_GRACE, LAST_GRACE = 2, 7
_HANG_SECONDS = 25  # the least time in which a hang can be confirmed
_SLOW_SECONDS = 3  # a task that takes longer is named in the progress
_LONG_SECONDS = 5  # after which a task no longer keeps users waiting, while there is a spare worker
_STUDY_WEIGHT = 0.02  # studies can wait: only a server shows them, and it does them too
_BEAT_SECONDS, _ATTEND_SECONDS, _TICK_SECONDS, _LONGEST_PAUSE = 5, 1, 0.25, 30
_HUNT = "hunt"
_log = logging.getLogger("hlofuzz")


def _cpu_seconds_of_workers() -> float:
    """Of this machine's workers and sandboxes, with the tasks that are still under way."""
    total = 0.0
    for member in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            times = member.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


@dataclass(frozen=True)
class Role:
    command: str
    job_filter: JobFilter
    signature: str = ""  # with one, a stopped campaign that has the same is resumed
    backlog: int = 0  # with more failures than this waiting, hunting waits for them
    shares: Mapping[int, float] = field(default_factory=dict)  # by config; without, they take turns
    patient: bool = False  # whether to outlast a target that cannot be opened


@dataclass
class _Running:
    queue: str
    save: Callable[[Any], None]
    give_back: Callable[[str, int], None]  # takes the problem, and how many attempts it counts for
    job: int | None = None
    config: int | None = None
    title: str = "a batch of programs"
    progress: str = ""  # as it is stored
    started: float = field(default_factory=time.monotonic)


class Scheduler:
    def __init__(self, hunt: Hunt, role: Role, store: Store, workers: Workers) -> None:
        self.hunt, self.role, self.store, self.workers = hunt, role, store, workers
        self.builds: dict[str, str] = {}  # of the targets, where someone watches them
        self._deadline = time.time() + hunt.seconds
        self._cpu_at_start = _cpu_seconds_of_workers() if hunt.cpu_seconds < math.inf else 0
        self._queues, self._configs = Shares[str]({Kind.STUDY: _STUDY_WEIGHT}), Shares(dict(role.shares))
        self._running: dict[Future[Any], _Running] = {}
        self._beaten = self._attended = self._paused_until = -math.inf
        self._charged_until = time.monotonic()
        self._failures_in_a_row = 0
        self._enrol()

    def _enrol(self) -> None:
        hunt, role = self.hunt, self.role
        campaign = self.store.enrol(role.command, [q.target for q in hunt.configs], hunt.seed, role.signature)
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
        return bool(self.hunt.configs) and more and self.seconds_left() > 0

    def seconds_left(self) -> float:
        """Of the nearer budget. It is negative once that is spent."""
        spent = self.hunt.stats.cpu_seconds
        if self.hunt.cpu_seconds < math.inf:
            spent = max(spent, _cpu_seconds_of_workers() - self._cpu_at_start)
        return min(self._deadline - time.time(), self.hunt.cpu_seconds - spent)

    def _is_thrifty(self) -> bool:
        return self.hunt.stats.triage_seconds > TRIAGE_SHARE * self.hunt.stats.cpu_seconds

    def _start_batch(self) -> None:
        hunt, configs = self.hunt, range(len(self.hunt.configs))
        number = self._gaps.popleft() if self._gaps else self._next_batch
        self._next_batch = max(self._next_batch, number + 1)
        config = self._configs.choose(configs) if self.role.shares else number % len(configs)
        count = int(min(BATCH, hunt.programs - number * BATCH))
        pieces = pieces_for(hunt.corpus, hunt.seed, number * BATCH)
        known, deadline = self.store.causes(hunt.configs[config].target), self._deadline + BATCH_GRACE
        batch = Batch(
            hunt.configs[config],
            hunt.seed,
            number * BATCH,
            count,
            deadline,
            pieces,
            known,
            self._is_thrifty(),
        )
        self._running[self.workers.submit(work.hunt, batch)] = _Running(
            _HUNT, partial(self._save_batch, number), partial(self._retry_batch, number), config=config
        )

    def _save_batch(self, number: int, done: BatchDone) -> None:
        self.store.finish_batch(self.campaign, number, done)
        self._attempts.pop(number, None)
        self.hunt.stats.add(done.stats)
        self.hunt.unrepeated += sum(not failure.repeats.failed for failure in done.failures)

    def _retry_batch(self, number: int, _: str, attempts: int) -> None:
        if self._attempts[number] + attempts < ATTEMPTS:
            self._attempts[number] += attempts
            self._gaps.append(number)
        else:
            self._save_batch(number, BatchDone(Stats(), []))
            self.hunt.errors += 1
            _log.error("a batch was skipped", extra={"seed": self.hunt.seed, "first": number * BATCH})

    def _triage(self, job: StoredJob) -> TriageTask:
        left = self.seconds_left()
        skips_known = left <= 0 or job.verdict == Verdict.TIMEOUT or self._is_thrifty()
        seconds: float = REDUCTION_SECONDS
        if job.verdict == Verdict.TIMEOUT:  # a hang is grouped by its pass alone, so it may stay unreduced
            seconds = min(seconds, left - 2 * _HANG_SECONDS)
        elif job.attempts:  # or hunts that are too short for it would never get past it
            seconds = min(seconds, max(left, 0) + BATCH_GRACE)
        return TriageTask(
            failure_of(job), self.store.causes(job.spec, only_silenced=not skips_known), seconds
        )

    def _note(self, filed: Filed | None) -> None:
        if filed:
            self.hunt.findings.setdefault(filed.finding, self.hunt.stats.cpu_seconds)
        if filed and filed.is_news:
            self.hunt.new.add(filed.finding)
            _log.info("new finding", extra={"finding": filed.finding})

    def _save_reduction(self, job: StoredJob, done: TriageDone) -> None:
        filed = self.store.finish_reduction(job.id, done, self.builds.get(job.spec, ""))
        self.hunt.stats.add(done.stats)
        self.hunt.unrepeated += filed is None and not done.stats.hidden
        self._note(filed)

    def _submit(self, job: StoredJob) -> tuple[Future[Any], Callable[[Any], None]]:
        store, submit = self.store, self.workers.submit
        if job.kind == Kind.REDUCE:
            return submit(triage, self._triage(job)), partial(self._save_reduction, job)
        if job.kind == Kind.UPLOAD:
            upload = Upload(job.spec, store.uploaded_case(job), uploads.STEP_SECONDS)
            future = submit(uploads.examine, upload, uploads.JOB_SECONDS)
            return future, lambda done: self._note(store.finish_upload(job.id, done))
        assert job.finding_id
        subject = FindingTask(job.spec, diagnosis_of(store.finding(job.finding_id)))
        if job.kind == Kind.RETEST:
            return submit(retest, subject), partial(store.finish_retest, job.id)
        return submit(study, subject), partial(store.finish_study, job.id)

    def start_unstored(self, function: Callable[..., Any], task: Any, save: Callable[[Any], None]) -> None:
        """A task that is not stored, and is not tried again."""
        self._running[self.workers.submit(function, task)] = _Running("unstored", save, lambda *_: None)

    def _has_spare_worker(self) -> bool:
        short = sum(time.monotonic() - task.started < _LONG_SECONDS for task in self._running.values())
        return short < self.workers.count <= len(self._running) < self.workers.count + self.workers.spare

    def _kinds_for_spare_worker(self) -> set[Kind]:
        """Those that someone is watching a page for. Studies come in hundreds, so one at a time must do."""
        is_studying = any(task.queue == Kind.STUDY for task in self._running.values())
        may_study = not self.hunt.configs and not is_studying
        return {Kind.UPLOAD, Kind.RETEST, Kind.STUDY} if may_study else {Kind.UPLOAD, Kind.RETEST}

    def _start_one(self, on_spare: bool = False) -> bool:
        job_filter = replace(self.role.job_filter, hangs=self.seconds_left() + LAST_GRACE > _HANG_SECONDS)
        if on_spare:
            job_filter = replace(job_filter, kinds=set(job_filter.kinds) & self._kinds_for_spare_worker())
        waiting = self.store.waiting(self.campaign, job_filter)
        may_hunt = not on_spare and waiting.get(Kind.REDUCE, 0) <= self.role.backlog and self._has_batch()
        if not (waiting or may_hunt):
            return False
        queue = self._queues.choose([*waiting, *[_HUNT] * may_hunt])
        if queue == _HUNT:
            self._start_batch()
        elif job := self.store.claim(self.campaign, job_filter, queue):
            task = _Running(queue, lambda _: None, partial(self.store.give_back, job.id), job.id)
            task.title = f"the triage of a {job.verdict}"
            with self._failing_alone(task):
                future, task.save = self._submit(job)
                self._running[future] = task
        return True

    def _attend_to_users(self) -> None:
        """Stores the progress of their jobs, and starts one that only long tasks are holding up."""
        if time.monotonic() - self._attended < _ATTEND_SECONDS or self.hunt.interrupted:
            return
        self._attended = time.monotonic()
        for future, task in self._running.items():
            if task.job and (progress := self.workers.progress(future)) != task.progress:
                self.store.note_progress(task.job, progress)
                task.progress = progress
        if self._has_spare_worker():
            self._start_one(on_spare=True)

    def _charge(self) -> None:
        """As tasks run, not as they end, or one queue's long tasks would take every worker."""
        seconds = time.monotonic() - self._charged_until
        self._charged_until += seconds
        for task in self._running.values():
            self._queues.charge(task.queue, seconds)
            if task.config is not None:
                self._configs.charge(task.config, seconds)

    @contextmanager
    def _failing_alone(self, task: _Running) -> Iterator[_Running]:
        """A job that cannot be read, or a result that cannot be stored, must not stop the others."""
        try:
            yield task
        except UnavailableError:
            raise
        except Exception as error:
            self._failed(task, error)

    def _failed(self, task: _Running, error: Exception) -> None:
        if isinstance(error, UserError) and not self.role.patient and task.queue == _HUNT:
            raise error
        attempts = 1
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or self.hunt.interrupted:
            attempts = 0  # no fault of the task's
        elif isinstance(error, UserError | OverdueError) and task.queue not in (_HUNT, Kind.REDUCE):
            attempts = ATTEMPTS  # it would only happen again, and someone is waiting for the answer
        if task.config is not None:  # or a target that fails at once would have every turn
            self._configs.charge(task.config, _LONGEST_PAUSE)
        self.hunt.errors += task.job is not None and attempts > 0
        task.give_back(str(error).strip().rpartition("\n")[2], attempts)
        if not self.hunt.interrupted:
            _log.warning("a %s task failed: %s", task.queue, error, extra={"job": task.job})
        if attempts == ATTEMPTS:  # the job was at fault, so the next need not wait
            return
        self._failures_in_a_row += 1
        self._paused_until = time.monotonic() + min(
            2 ** min(self._failures_in_a_row, 20) / 20, _LONGEST_PAUSE
        )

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
            with self._failing_alone(self._running[future]) as task:
                task.save(future.result())
                self._failures_in_a_row = 0
            del self._running[future]
        self._attend_to_users()
        return True

    def slow_tasks(self) -> str:
        ages = ((task.title, time.monotonic() - task.started) for task in self._running.values())
        return ", ".join(f"{title} ({age:.0f} s)" for title, age in ages if age > _SLOW_SECONDS)

    def cut_short(self) -> None:
        """Counts an attempt against each reduction that is still under way."""
        for task in self._running.values():
            if task.job and time.monotonic() - task.started > LAST_GRACE:
                task.give_back("no hunt was long enough to reduce it", 1)

    def leave(self) -> None:
        """Gives the jobs that are unfinished to whoever comes next."""
        self.store.leave(self.campaign)
