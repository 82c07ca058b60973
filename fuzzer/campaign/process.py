"""One worker process, and the thread that waits on it: a thread of ours, or of a Dask worker."""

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
from typing import Any

from compiler.errors import UserError
from fuzzer.targets.sandbox.server import die_with_parent, receive, send

_MEMORY = 8 << 30
_LIFETIME_SECONDS = 3600  # then it is replaced, with whatever it and its sandboxes have leaked
_SECRETS = ("FUZZ_DB", "FUZZ_TOKEN", "FUZZ_WEBHOOK", "PGPASSWORD")
_START = "import sys; sys.path[:] = sys.argv[3:]; from fuzzer.campaign.process import serve; serve()"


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

    def call(self, function: Callable[..., Any], task: Any, seconds: float) -> Any:
        try:
            self._connection.settimeout(seconds)
            send(self._connection, (function, task))
            error, value = receive(self._connection)
        except (OSError, EOFError) as broken:
            self.close()
            if isinstance(broken, TimeoutError):
                raise OverdueError(f"it took over {seconds:.0f} s") from None
            raise WorkerError("the worker died") from None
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


class ProcessPerThread:
    """A process for each thread that asks, since a target serves one thread."""

    def __init__(self) -> None:
        self.by_thread: dict[int, WorkerProcess] = {}

    def call(self, function: Callable[..., Any], task: Any, seconds: float, born_after: float) -> Any:
        process = self.by_thread.get(thread := threading.get_ident())
        if process and (not process.alive or process.born < max(born_after, time.time() - _LIFETIME_SECONDS)):
            process.close()
            process = None
        self.by_thread[thread] = process = process or WorkerProcess()
        return process.call(function, task, seconds)


def serve() -> None:
    die_with_parent()
    connection = socket.socket(fileno=int(sys.argv[1]))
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
            except OSError as error:
                reply = error, None
            except Exception:
                reply = WorkerError(traceback.format_exc()), None
            send(connection, reply)
