"""The scheduler, kept going for weeks."""

import hashlib
import logging
import math
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Thread

from compiler.errors import UserError
from fuzzer.campaign.config import Config
from fuzzer.campaign.corpus import read_corpus
from fuzzer.campaign.hunt import Hunt
from fuzzer.campaign.scheduler import Role, Scheduler
from fuzzer.campaign.workers import LocalWorkers, Workers
from fuzzer.store.database import UnavailableError
from fuzzer.store.jobs import JobFilter
from fuzzer.store.models import Kind
from fuzzer.store.store import Store
from fuzzer.targets.diagnosis import PLANTED
from fuzzer.targets.registry import close_targets, installed_specs
from fuzzer.triage.retest import build_on_disk

SPARE_WORKERS = 2
_BACKLOG = 32
_IDLE_SECONDS, _RETRY_SECONDS, _PROGRESS_SECONDS, _STALLED_SECONDS = 0.25, 1, 60, 120
_log = logging.getLogger("hlofuzz")


def lasting_store(url: str) -> Store:
    store = Store(url)
    if store.in_memory:
        raise UserError("a database in memory would lose every finding; give --db sqlite:///FILE")
    return store


@dataclass
class Daemon:
    hunt: Hunt
    role: Role
    watch_seconds: float = math.inf  # between looks at the targets' versions
    problem: str = ""  # with the database, while it lasts
    _stepped: float = field(default_factory=time.monotonic)
    _watched: float = field(default_factory=lambda: -math.inf)
    _reported: float = field(default_factory=time.monotonic)

    @staticmethod
    def of(config: Config) -> "Daemon":
        configs, shares = zip(*config.configs(), strict=True)
        close_targets()
        seed = secrets.randbits(31) if config.seed is None else config.seed
        corpus = read_corpus(config.corpus, _log.warning) if config.corpus else []
        identity = (
            [(q.target, sorted(q.pins.items()), q.baseline) for q in configs],
            config.seed,
            config.programs,
            corpus,
        )
        role = Role(
            "daemon",
            JobFilter(list(Kind), [config.target for config in configs], [*installed_specs(), PLANTED]),
            hashlib.sha256(repr(identity).encode()).hexdigest(),
            _BACKLOG,
            dict(enumerate(shares)),
            patient=True,
        )
        programs = math.inf if config.programs is None else config.programs
        return Daemon(Hunt(configs, seed, programs=programs, corpus=corpus), role, config.watch_seconds)

    def trouble(self) -> str:
        """Empty while it is healthy."""
        return self.problem or "the scheduler has stalled" * (
            time.monotonic() - self._stepped > _STALLED_SECONDS
        )

    @staticmethod
    def _saw_build(scheduler: Scheduler, spec: str, build: str) -> None:
        if (before := scheduler.builds.get(spec)) != build:
            if before:
                scheduler.workers.renew()
            retests = scheduler.store.queue_retests(spec, build)
            scheduler.builds[spec] = build
            _log.info("target version", extra={"target": spec, "build": build, "retests": retests})

    def _chores(self, scheduler: Scheduler) -> None:
        instant, stats = time.monotonic(), self.hunt.stats
        if instant - self._watched > self.watch_seconds and scheduler.workers.count:
            for spec in set(self.role.job_filter.hunted):
                scheduler.start_unstored(build_on_disk, spec, partial(self._saw_build, scheduler, spec))
            self._watched = instant
        if self.hunt.configs and instant - self._reported > _PROGRESS_SECONDS:
            counts = {
                "programs": stats.programs,
                "checks": stats.checks,
                "hidden": stats.hidden,
                "cpu_seconds": round(stats.cpu_seconds),
            }
            _log.info("progress", extra=counts)
            self._reported = instant

    def _step(self, scheduler: Scheduler) -> bool:
        """False once a hunt for a number of programs is complete."""
        try:
            self._chores(scheduler)
            busy = scheduler.step()
        except UnavailableError as error:
            if not self.problem:
                _log.error("waiting for the database", extra={"problem": str(error)})
            self.problem = str(error)
            time.sleep(_RETRY_SECONDS)
            return True
        if self.problem:
            _log.info("the database is back")
        self.problem, self._stepped = "", time.monotonic()
        time.sleep(0 if busy else _IDLE_SECONDS)
        return busy or not self.hunt.configs

    def enrol(self, store: Store, workers: Workers) -> Scheduler:
        store.retry_failed(list(self.role.job_filter.hunted))
        scheduler = Scheduler(self.hunt, self.role, store, workers)
        facts = {"campaign": scheduler.campaign, "seed": self.hunt.seed, "workers": workers.count}
        _log.info("started", extra=facts)
        return scheduler

    def run(self, scheduler: Scheduler) -> None:
        while not self.hunt.interrupted and self._step(scheduler):
            pass
        with suppress(UnavailableError):  # its lease then runs out
            scheduler.leave()
        _log.info("stopped", extra={"programs": self.hunt.stats.programs, "checks": self.hunt.stats.checks})


@contextmanager
def working_through_jobs(store: Store, jobs: int) -> Iterator[None]:
    """A daemon that does not hunt, in a thread: what lets the server do without one."""
    if not jobs:
        yield
        return
    job_filter = JobFilter([Kind.UPLOAD, Kind.RETEST, Kind.STUDY], (), [*installed_specs(), PLANTED])
    daemon = Daemon(Hunt([], 0), Role("serve", job_filter, "serve", patient=True))
    with closing(LocalWorkers(jobs, SPARE_WORKERS)) as workers:
        thread = Thread(target=daemon.run, args=[daemon.enrol(store, workers)], name="jobs")
        thread.start()
        try:
            yield
        finally:
            daemon.hunt.interrupt()
            thread.join()
