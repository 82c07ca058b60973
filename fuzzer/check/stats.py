"""What a hunt has done."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields

from fuzzer.targets.registry import sandbox_cpu_seconds


@dataclass
class Stats:
    programs: int = 0
    instructions: int = 0
    checks: int = 0
    hidden: int = 0  # failures that the baseline has too
    own_seconds: float = 0.0  # CPU time in our own code, hunting
    target_seconds: float = 0.0  # and in the sandboxes
    triage_seconds: float = 0.0  # in both, confirming, blaming and reducing
    verdicts: Counter[str] = field(default_factory=Counter)
    # Result elements by "float exact", "float bounded", "other undetermined" and so on.
    elements: Counter[str] = field(default_factory=Counter)
    ops: Counter[str] = field(default_factory=Counter)  # programs that have each opcode
    settings: Counter[str] = field(default_factory=Counter)  # checks by "name=value"
    watched: Counter[str] = field(default_factory=Counter)  # checks by what the target watched for
    happened: Counter[str] = field(default_factory=Counter)  # and those in which it happened

    @property
    def cpu_seconds(self) -> float:
        return self.own_seconds + self.target_seconds + self.triage_seconds

    def watch(self, events: Sequence[tuple[str, bool]]) -> None:
        self.watched.update(event for event, _ in events)
        self.happened.update(event for event, happened in events if happened)

    def describe_watched(self) -> list[str]:
        return [
            f"{event} in {self.happened[event]:,} of {total:,} checks ({self.happened[event] / total:.1%})."
            for event, total in self.watched.items()
        ]

    def add(self, other: "Stats") -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))


@contextmanager
def charged(stats: Stats, triage: bool = False) -> Iterator[None]:
    """Adds the CPU time that the block takes, here and in the sandboxes."""
    own, theirs = time.process_time(), sandbox_cpu_seconds()
    yield
    own, theirs = time.process_time() - own, sandbox_cpu_seconds() - theirs
    stats.add(Stats(triage_seconds=own + theirs) if triage else Stats(own_seconds=own, target_seconds=theirs))
