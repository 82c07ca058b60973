"""Worker processes. While one works, a thread waits on it: a thread of ours, or of a Dask worker."""

import os
import resource
import select
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from compiler.errors import UserError
from fuzzer.check.model.examine import Report, quiet
from fuzzer.targets.sandbox.server import die_with_parent, receive, send

_MEMORY = 8 << 30
_LIFETIME_SECONDS = 3600  # then it is replaced, with whatever it and its sandboxes have leaked
_SECRETS = ("FUZZ_DB", "FUZZ_TOKEN", "FUZZ_WEBHOOK", "PGPASSWORD")
_START = "import sys; sys.path[:] = sys.argv[3:]; from fuzzer.campaign.process import serve; serve()"
_coordinator: ContextVar[socket.socket] = ContextVar("coordinator")


class WorkerError(Exception):
    """The worker died, or met a fault of ours."""


class OverdueError(WorkerError):
    """The task ran out of time."""


class WorkerProcess:
    def __init__(self) -> None:
        self.born = time.time()
        self._connection, theirs = socket.socketpair()
        self._stop, their_stop = socket.socketpair()
        environment = {name: value for name, value in os.environ.items() if name not in _SECRETS}
        with theirs, their_stop:
            # In a session of its own, so that a terminal's Ctrl-C reaches only the coordinator.
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), str(their_stop.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), their_stop.fileno()],
                env={"OPENBLAS_NUM_THREADS": "1", **environment},
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., Any], task: Any, seconds: float, report: Report) -> Any:
        deadline = time.monotonic() + seconds
        try:
            self._connection.settimeout(seconds)
            send(self._connection, (function, task))
            while isinstance(reply := receive(self._connection), str):
                report(reply)
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                self._connection.settimeout(left)
        except (OSError, EOFError) as broken:
            self.close()
            if isinstance(broken, TimeoutError):
                raise OverdueError(f"it took over {seconds:.0f} s") from None
            raise WorkerError("the worker died") from None
        error, value = reply
        if error:
            raise error
        return value

    def ask_to_stop(self) -> None:
        self._stop.close()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()
        self._stop.close()


class ProcessPool:
    """As many processes as there are calls at once. The last to finish goes next, since it is warm."""

    def __init__(self) -> None:
        self._all: list[WorkerProcess] = []
        self._idle: list[WorkerProcess] = []
        self._lock = threading.Lock()

    def processes(self) -> list[WorkerProcess]:
        return list(self._all)

    def _take(self, born_after: float) -> WorkerProcess:
        oldest = max(born_after, time.time() - _LIFETIME_SECONDS)
        with self._lock:
            for spent in [each for each in self._idle if not each.alive or each.born < oldest]:
                spent.close()
                self._idle.remove(spent)
                self._all.remove(spent)
            if self._idle:
                return self._idle.pop()
            self._all.append(process := WorkerProcess())
            return process

    def call(
        self,
        function: Callable[..., Any],
        task: Any,
        seconds: float,
        born_after: float,
        report: Report = quiet,
    ) -> Any:
        process = self._take(born_after)
        try:
            return process.call(function, task, seconds, report)
        finally:
            with self._lock:
                self._idle.append(process)


def report_progress(text: str) -> None:
    """Tells the coordinator what the task is doing. Outside a worker's main thread it does nothing."""
    if connection := _coordinator.get(None):
        send(connection, text)


def serve() -> None:
    die_with_parent()
    connection = socket.socket(fileno=int(sys.argv[1]))
    _coordinator.set(connection)
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY if hard < 0 else min(_MEMORY, hard), hard))

    stop = select.poll()  # nothing is ever sent on it, so it is ready only once the far end is closed
    stop.register(int(sys.argv[2]), select.POLLIN)
    with suppress(EOFError, ConnectionError):
        while True:
            function, task = receive(connection)
            reply: tuple[Exception | None, Any]
            try:
                reply = None, function(task, lambda: bool(stop.poll(0)))
            except UserError as error:
                reply = UserError(str(error)), None
            except MemoryError:
                reply = UserError(f"it needs more than a worker's {_MEMORY >> 30} GiB of memory"), None
            except OSError as error:
                reply = error, None
            except Exception:
                reply = WorkerError(traceback.format_exc()), None
            send(connection, reply)
