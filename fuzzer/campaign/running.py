"""What `fuzz run` does: one hunt, which ends within ten seconds of its budget."""

import math
import time
from collections.abc import Callable

from fuzzer.campaign.hunt import Hunt
from fuzzer.campaign.scheduler import BATCH_GRACE, LAST_GRACE, Role, Scheduler
from fuzzer.campaign.workers import Workers
from fuzzer.store.jobs import JobFilter
from fuzzer.store.models import SILENCED, Kind
from fuzzer.store.store import Store
from fuzzer.targets.result import Verdict

_ANSWER_SECONDS = 1.5  # by the clock, for stopped batches to give back their failures


def run_hunt(
    hunt: Hunt, store: Store, workers: Workers, report: Callable[[Hunt], None] = lambda _: None
) -> None:
    """The next hunt takes up the failures that are left unreduced."""
    started, specs = time.process_time(), [config.target for config in hunt.configs]
    scheduler = Scheduler(hunt, Role("run", JobFilter([Kind.REDUCE], specs)), store, workers)
    stopped_at = math.inf
    while scheduler.step():
        overdue = -scheduler.seconds_left()
        if hunt.interrupted or overdue > BATCH_GRACE:
            workers.stop()
            stopped_at = min(stopped_at, time.monotonic())
        if (hunt.interrupted or overdue > LAST_GRACE) and time.monotonic() > stopped_at + _ANSWER_SECONDS:
            break
        hunt.waiting_for = scheduler.slow_tasks()
        report(hunt)
    if not hunt.interrupted:
        scheduler.cut_short()
    scheduler.leave()
    hunt.unfinished, hunt.waiting_for = store.unfinished_failures(specs), ""
    hunt.stats.own_seconds += time.process_time() - started


def exit_status(hunt: Hunt, store: Store, only_new: bool) -> int:
    """1 for a finding that counts, or a confirmed failure that no muted finding could explain."""
    found = [
        f for f in store.findings(list(hunt.new if only_new else hunt.findings)) if f.status not in SILENCED
    ]
    confirmed = [f for f in hunt.unfinished if f.is_screened and f.verdict is not Verdict.TIMEOUT]
    if found or any(not store.causes(f.config.target, only_silenced=not only_new) for f in confirmed):
        return 1
    return 2 if hunt.errors else 0
