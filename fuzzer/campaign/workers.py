"""Worker processes on this machine."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.synchronize import Event
from typing import Any, TypeVar

from fuzzer.campaign.work import StopSignal
from fuzzer.targets.sandbox.server import die_with_parent

T = TypeVar("T")
_stop: Event | None = None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def _start_worker(stop: Event) -> None:
    global _stop
    _stop = stop
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent()


def _work(function: Callable[[Any, StopSignal], T], task: Any) -> T:
    assert _stop
    return function(task, _stop.is_set)


class LocalWorkers:
    """If a worker dies, every task under way raises BrokenProcessPool, and the next starts new ones."""

    def __init__(self, count: int) -> None:
        self.count, self._context = count, multiprocessing.get_context("spawn")
        self._stop = self._context.Event()
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self.count, self._context, _start_worker, (self._stop,))

    def submit(self, function: Callable[[Any, StopSignal], T], task: Any) -> Future[T]:
        # A worker that is still starting must not take the terminal's Ctrl-C, and inherits this mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._pool.submit(_work, function, task)
        except BrokenProcessPool:
            self._stop = self._context.Event()  # the dead worker may have held the old one's lock
            self._pool = self._new_pool()
            return self._pool.submit(_work, function, task)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        """Have every task give back what it has so far."""
        self._stop.set()

    def close(self) -> None:
        for process in multiprocessing.active_children():
            process.kill()
        self._pool.shutdown(cancel_futures=True)
