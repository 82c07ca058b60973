"""What a hunt has done."""

from collections import Counter
from dataclasses import dataclass, field, fields


@dataclass
class Stats:
    programs: int = 0
    instructions: int = 0
    checks: int = 0
    own_seconds: float = 0.0  # CPU time in our own code, hunting
    target_seconds: float = 0.0  # and in the sandboxes
    triage_seconds: float = 0.0  # in both, confirming, blaming and reducing
    verdicts: Counter[str] = field(default_factory=Counter)
    # Result elements by "float exact", "float bounded", "other undetermined" and so on.
    elements: Counter[str] = field(default_factory=Counter)
    ops: Counter[str] = field(default_factory=Counter)  # programs that have each opcode
    settings: Counter[str] = field(default_factory=Counter)  # checks by "name=value"

    @property
    def cpu_seconds(self) -> float:
        return self.own_seconds + self.target_seconds + self.triage_seconds

    def add(self, other: "Stats") -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))
