"""Where tasks run: on this machine, unless a cluster is named."""

import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from fuzzer.campaign.process import ProcessPool
from fuzzer.triage.failure import StopSignal

T = TypeVar("T")
Task = Callable[[Any, StopSignal], T]
TASK_SECONDS = 3600


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class Workers(ABC):
    """A worker that dies takes only its own task with it, and is replaced."""

    born_after = 0.0
    spare = 0  # how many more than `count` it can run, so that a long task does not hold up a short one

    @property
    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def submit(self, function: Task[T], task: Any, seconds: float = TASK_SECONDS) -> Future[T]: ...

    def progress(self, future: Future[Any]) -> str:
        """What a task under way has said last, where that can be heard."""
        return ""

    def renew(self) -> None:
        """Have every later task run in a process that starts after now."""
        self.born_after = time.time()

    def stop(self) -> None:
        """Have every task give back what it has so far, where that can be done."""

    @abstractmethod
    def close(self) -> None: ...


class LocalWorkers(Workers):
    def __init__(self, count: int, spare: int = 0) -> None:
        self.spare = spare
        self._count, self._pool, self._threads = count, ProcessPool(), ThreadPoolExecutor(count + spare)
        self._said: dict[Future[Any], deque[str]] = {}  # by each task that may be under way

    @property
    def count(self) -> int:
        return self._count

    def submit(self, function: Task[T], task: Any, seconds: float = TASK_SECONDS) -> Future[T]:
        said = deque([""], maxlen=1)
        future = self._threads.submit(self._pool.call, function, task, seconds, self.born_after, said.append)
        self._said = {future: said} | {other: last for other, last in self._said.items() if not other.done()}
        return future

    def progress(self, future: Future[Any]) -> str:
        return self._said[future][-1] if future in self._said else ""

    def stop(self) -> None:
        for process in self._pool.processes():
            process.ask_to_stop()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        # A thread may be starting its process just now, so one round of kills might miss it.
        while busy := [future for future in self._said if not future.done()]:
            for process in self._pool.processes():
                process.kill()
            wait(busy, 0.05)
        for process in self._pool.processes():
            process.close()
