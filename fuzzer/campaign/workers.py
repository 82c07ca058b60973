"""Where tasks run: on this machine, unless a cluster is named."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from compiler.errors import UserError
from fuzzer.campaign.process import Crew
from fuzzer.campaign.work import StopSignal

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

    def stop(self) -> None:  # noqa: B027
        """Have every task give back what it has so far, where that can be done."""

    @abstractmethod
    def close(self) -> None: ...


class LocalWorkers(Workers):
    def __init__(self, count: int) -> None:
        self._count, self._crew, self._threads = count, Crew(), ThreadPoolExecutor(count)
        self._futures: list[Future[Any]] = []

    @property
    def count(self) -> int:
        return self._count

    def submit(self, function: Task[T], task: Any, seconds: float = TASK_SECONDS) -> Future[T]:
        future = self._threads.submit(self._crew.call, function, task, seconds, self.born_after)
        self._futures = [future, *(other for other in self._futures if not other.done())]
        return future

    def stop(self) -> None:
        for process in list(self._crew.processes.values()):
            process.ask_to_stop()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        # A thread may be starting its process just now, so one round of kills might miss it.
        while busy := [future for future in self._futures if not future.done()]:
            for process in list(self._crew.processes.values()):
                process.kill()
            wait(busy, 0.05)
        for process in self._crew.processes.values():
            process.close()


def open_workers(jobs: int | None, scheduler: str | None = None) -> Workers:
    if scheduler is None:
        return LocalWorkers(jobs or usable_cores())
    # Given less, Dask hangs or starts a cluster of its own.
    if not re.fullmatch(r"(?:[a-z]+://)?(?:[\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}", scheduler):
        raise UserError(f"{scheduler!r} is not a scheduler's address; write it as tcp://HOST:PORT")
    try:
        from fuzzer.campaign.cluster import ClusterWorkers
    except ImportError:
        raise UserError("--scheduler needs Dask; `pip install 'hlofuzz[cluster]'`") from None
    return ClusterWorkers(scheduler, jobs)
