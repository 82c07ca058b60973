"""The same workers, behind the threads of a Dask cluster."""

import logging
import math
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from uuid import uuid4

from distributed import Client

from compiler.errors import UserError
from fuzzer.campaign.process import ProcessPool, WorkerError
from fuzzer.campaign.workers import TASK_SECONDS, T, Task, Workers

_CONNECT_SECONDS, _COUNT_SECONDS = 5, 2
_log = logging.getLogger("hlofuzz")
_processes = ProcessPool()


def _on_worker(*call: Any) -> Any:
    """Runs on the Dask worker, whose own processes these are."""
    return _processes.call(*call)


class ClusterWorkers(Workers):
    """Dask itself moves a task from a worker that dies. A scheduler that goes away is waited for."""

    def __init__(self, address: str, most: int | None) -> None:
        self._address, self._most = address, most
        self._threads, self._counted = -1, -math.inf
        self._pending: dict[Future[Any], Any] = {}
        try:
            self._client = self._connect()
        except (OSError, ValueError) as error:
            raise UserError(f"cannot reach the Dask scheduler at {address}: {error}") from None

    def _connect(self) -> Any:
        return Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)

    def _count_threads(self) -> int:
        try:
            if self._client.status == "running":
                return int(sum(self._client.nthreads().values()))
            self.close()
            self._client = self._connect()
        except Exception as error:  # Dask has no one class for a connection that breaks
            _log.warning("the Dask scheduler is unreachable", extra={"problem": str(error)})
        return 0

    @property
    def count(self) -> int:
        if time.monotonic() - self._counted > _COUNT_SECONDS:
            before, self._threads, self._counted = self._threads, self._count_threads(), time.monotonic()
            if before and not self._threads:
                _log.warning("the Dask cluster has no workers; waiting for one")
        return min(self._threads, self._most or self._threads)

    def _settle(self, future: Future[Any], remote: Any) -> None:
        if self._pending.pop(future, None) is not None:
            try:
                future.set_result(remote.result(_CONNECT_SECONDS))
            except ImportError as error:
                future.set_exception(UserError(f"a Dask worker lacks this release of hlofuzz: {error}"))
            except BaseException as error:  # a cancellation too
                future.set_exception(error if isinstance(error, Exception) else WorkerError(repr(error)))

    def submit(self, function: Task[T], task: Any, seconds: float = TASK_SECONDS) -> Future[T]:
        future: Future[T] = Future()
        try:
            # In a closure, so that Dask does not search the task for keys and futures of its own.
            call = function, task, seconds, self.born_after
            self._pending[future] = remote = self._client.submit(
                lambda: _on_worker(*call), key=f"hlofuzz-{uuid4().hex}", pure=False
            )
            remote.add_done_callback(lambda remote: self._settle(future, remote))
        except Exception as error:
            future.set_exception(WorkerError(f"the Dask scheduler is unreachable: {error}"))
        return future

    def close(self) -> None:
        for future in list(self._pending):
            if self._pending.pop(future, None) is not None:
                future.set_exception(WorkerError("the connection to the Dask scheduler was closed"))
        with suppress(Exception):
            self._client.close(_CONNECT_SECONDS)
