"""One hunt, for a time or a number of programs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from fuzzer.check.stats import Stats
from fuzzer.triage.failure import Failure, TargetConfig


@dataclass
class Hunt:
    configs: Sequence[TargetConfig]
    seed: int
    seconds: float = math.inf
    programs: float = math.inf
    cpu_seconds: float = math.inf
    corpus: Sequence[str] = ()
    stats: Stats = field(default_factory=Stats)
    findings: dict[int, float] = field(default_factory=dict)  # those hit, with the CPU time of the first hit
    new: set[int] = field(default_factory=set)  # with those that were thought fixed
    unrepeated: int = 0
    unfinished: Sequence[Failure] = ()  # when it ended
    errors: int = 0  # tasks that were given up, for a fault of ours
    waiting_for: str = ""  # what the workers are doing, if that is taking long
    interrupted: bool = False

    def interrupt(self) -> None:
        """Ends the hunt soon. Unfinished jobs are stored, and the next hunt does them in full."""
        self.interrupted = True
