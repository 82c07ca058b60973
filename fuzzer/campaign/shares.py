"""Dividing the workers' time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Lane = TypeVar("Lane", bound=Hashable)


@dataclass
class Shares(Generic[Lane]):
    """The next turn goes to the lane that has had least for its weight. An idle lane saves nothing up."""

    weights: dict[Lane, float] = field(default_factory=dict)  # 1 unless given
    _spent: dict[Lane, float] = field(default_factory=dict)
    _floor: float = 0.0

    def choose(self, ready: Sequence[Lane]) -> Lane:
        for lane in ready:
            self._spent[lane] = max(self._spent.get(lane, 0), self._floor)
        chosen = min(ready, key=self._spent.__getitem__)
        self._floor = self._spent[chosen]
        return chosen

    def charge(self, lane: Lane, seconds: float) -> None:
        self._spent[lane] = self._spent.get(lane, self._floor) + seconds / self.weights.get(lane, 1)
