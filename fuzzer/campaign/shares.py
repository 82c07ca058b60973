"""Dividing the workers' time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Queue = TypeVar("Queue", bound=Hashable)


@dataclass
class Shares(Generic[Queue]):
    """The next turn goes to the queue that has had least for its weight. An idle queue saves nothing up."""

    weights: dict[Queue, float] = field(default_factory=dict)  # 1 unless given
    _spent: dict[Queue, float] = field(default_factory=dict)
    _floor: float = 0.0

    def choose(self, ready: Sequence[Queue]) -> Queue:
        for queue in ready:
            self._spent[queue] = max(self._spent.get(queue, 0), self._floor)
        chosen = min(ready, key=self._spent.__getitem__)
        self._floor = self._spent[chosen]
        return chosen

    def charge(self, queue: Queue, seconds: float) -> None:
        self._spent[queue] = self._spent.get(queue, self._floor) + seconds / self.weights.get(queue, 1)
