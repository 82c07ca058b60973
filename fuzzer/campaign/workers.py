"""Where tasks run: on this machine, unless a cluster is named."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from fuzzer.campaign.process import ProcessPerThread
from fuzzer.triage.failure import StopSignal

T = TypeVar("T")
Task = Callable[[Any, StopSignal], T]
TASK_SECONDS = 3600


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class Workers(ABC):
    """A worker that dies takes only its own task with it, and is replaced."""

    born_after = 0.0

    @property
    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def submit(self, function: Task[T], task: Any, seconds: float = TASK_SECONDS) -> Future[T]: ...

    def renew(self) -> None:
        """Have every later task run in a process that starts after now."""
        self.born_after = time.time()

    def stop(self) -> None:
        """Have every task give back what it has so far, where that can be done."""

    @abstractmethod
    def close(self) -> None: ...


class LocalWorkers(Workers):
    def __init__(self, count: int) -> None:
        self._count, self._processes, self._threads = count, ProcessPerThread(), ThreadPoolExecutor(count)
        self._futures: list[Future[Any]] = []

    @property
    def count(self) -> int:
        return self._count

    def submit(self, function: Task[T], task: Any, seconds: float = TASK_SECONDS) -> Future[T]:
        future = self._threads.submit(self._processes.call, function, task, seconds, self.born_after)
        self._futures = [future, *(other for other in self._futures if not other.done())]
        return future

    def stop(self) -> None:
        for process in list(self._processes.by_thread.values()):
            process.ask_to_stop()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        # A thread may be starting its process just now, so one round of kills might miss it.
        while busy := [future for future in self._futures if not future.done()]:
            for process in list(self._processes.by_thread.values()):
                process.kill()
            wait(busy, 0.05)
        for process in self._processes.by_thread.values():
            process.close()
