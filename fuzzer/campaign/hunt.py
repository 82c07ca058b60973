"""One hunt, for a time or a number of programs."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fuzzer.campaign.plan import Quarry
from fuzzer.campaign.scheduler import Role, Scheduler
from fuzzer.campaign.stats import Stats
from fuzzer.campaign.workers import Workers
from fuzzer.store.jobs import Reach
from fuzzer.store.models import Kind
from fuzzer.store.store import Store

_STOP_SECONDS = 5


@dataclass
class Hunt:
    quarries: Sequence[Quarry]
    seed: int
    seconds: float = math.inf
    programs: float = math.inf
    cpu_seconds: float = math.inf
    corpus: Sequence[str] = ()
    stats: Stats = field(default_factory=Stats)
    findings: dict[int, float] = field(default_factory=dict)  # those hit, with the CPU time of the first hit
    new: set[int] = field(default_factory=set)  # with those that were thought fixed
    unrepeated: int = 0
    interrupted: bool = False

    def run(self, store: Store, workers: Workers, report: Callable[["Hunt"], None] = lambda _: None) -> None:
        """Setting `interrupted` ends it soon. The next hunt takes up failures that are left unreduced."""
        role = Role("run", Reach([Kind.REDUCE], [quarry.target for quarry in self.quarries]))
        scheduler, give_up = Scheduler(self, role, store, workers), math.inf
        while time.time() < give_up and scheduler.step():
            if self.interrupted:
                workers.stop()
                give_up = min(give_up, time.time() + _STOP_SECONDS)
            report(self)
        scheduler.leave()
