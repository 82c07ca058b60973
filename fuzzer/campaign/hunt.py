"""One hunt, for a time or a number of programs."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from typing import Any

from fuzzer.campaign import work
from fuzzer.campaign.stats import Stats
from fuzzer.campaign.work import Batch, BatchDone, Failure, Quarry, Triage, TriageDone
from fuzzer.campaign.workers import LocalWorkers
from fuzzer.store.store import Store

BATCH = 32
# Up to this share of the CPU, even a failure that a known finding explains is reduced, in case it is
# another bug after all.
TRIAGE_SHARE = 0.25
_LAST_REDUCTION_SECONDS = 20
_STOP_SECONDS = 5


@dataclass
class Hunt:
    quarries: Sequence[Quarry]
    seed: int
    seconds: float = math.inf
    programs: float = math.inf
    stats: Stats = field(default_factory=Stats)
    findings: dict[int, float] = field(default_factory=dict)  # those hit, with the CPU time of the first hit
    new: set[int] = field(default_factory=set)
    unrepeated: int = 0
    waiting: deque[tuple[int, Failure]] = field(default_factory=deque)  # stored, not yet reduced
    interrupted: bool = False
    _issued: int = 0
    _batches: int = 0

    def _next_batch(self, deadline: float) -> Batch | None:
        if self._issued >= self.programs or time.time() >= deadline:
            return None
        count = int(min(BATCH, self.programs - self._issued))
        batch = Batch(
            self.quarries[self._batches % len(self.quarries)], self.seed, self._issued, count, deadline
        )
        self._issued, self._batches = self._issued + count, self._batches + 1
        return batch

    def _triage(self, store: Store, failure: Failure, deadline: float) -> Triage:
        late = time.time() >= deadline
        thrifty = late or self.stats.triage_seconds > TRIAGE_SHARE * self.stats.cpu_seconds
        known = store.causes(failure.quarry.target) if thrifty else []
        return Triage(
            failure,
            known,
            max(deadline - time.time(), 0) + _LAST_REDUCTION_SECONDS if deadline - time.time() < 100 else 120,
        )

    def _batch_done(self, store: Store, done: BatchDone) -> None:
        for failure in done.failures:
            number = store.add_failure(failure)
            if failure.repeats[0]:
                self.waiting.append((number, failure))
            else:
                self.unrepeated += 1

    def _triage_done(self, store: Store, number: int, done: TriageDone) -> None:
        finding, is_new = store.resolve_failure(number, done.diagnosis, done.repeat_of)
        if finding is None:
            self.unrepeated += 1
        else:
            self.findings.setdefault(finding, self.stats.cpu_seconds)
            self.new |= {finding} if is_new else set()

    def run(
        self, store: Store, workers: LocalWorkers, report: Callable[["Hunt"], None] = lambda _: None
    ) -> None:
        """Setting `interrupted` ends it soon. Failures that are left unreduced are taken up by the next hunt."""
        deadline, give_up = time.time() + self.seconds, math.inf
        self.waiting.extend(store.waiting_failures([quarry.target for quarry in self.quarries]))
        running: dict[Future[Any], int | None] = {}
        while time.time() < give_up:
            while len(running) < workers.count and not self.interrupted:
                if self.waiting:
                    number, failure = self.waiting.popleft()
                    running[workers.submit(work.triage, self._triage(store, failure, deadline))] = number
                elif batch := self._next_batch(deadline):
                    running[workers.submit(work.hunt, batch)] = None
                else:
                    break
            if not running:
                break
            if self.interrupted and give_up == math.inf:
                workers.stop()
                give_up = time.time() + _STOP_SECONDS
            for future in wait(running, 0.25, FIRST_COMPLETED).done:
                failure_number = running.pop(future)
                if isinstance(future.exception(), BrokenProcessPool):
                    continue
                self.stats.add(future.result().stats)
                if failure_number is None:
                    self._batch_done(store, future.result())
                else:
                    self._triage_done(store, failure_number, future.result())
            report(self)
