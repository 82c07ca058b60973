"""The sandbox's near side."""

import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import psutil

from compiler.errors import UserError
from compiler.toolchain.memory_file import memory_file
from fuzzer.targets.sandbox import server

_CHILDREN = 6
_REQUESTS = 600  # then a child is replaced, since compilers leak
_LOG_BYTES = 1 << 22
_IDLE_SECONDS, _POLL_SECONDS = 2, 0.25
# Or glibc gives memory back after each compile, only to fault it in again for the next.
_KEEP_HEAP = {
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_TOP_PAD_": str(4 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
}


class AbandonedError(Exception):
    """The caller no longer wants the answer."""


_should_abandon: ContextVar[Callable[[], bool]] = ContextVar("should_abandon", default=lambda: False)


@contextmanager
def abandoning_when(should_abandon: Callable[[], bool]) -> Iterator[None]:
    """Within the block, a request raises AbandonedError as soon as `should_abandon` says so."""
    token = _should_abandon.set(should_abandon)
    try:
        yield
    finally:
        _should_abandon.reset(token)


@dataclass(frozen=True)
class Reply:
    value: Any = None
    log: str = ""  # what the child printed during this request
    status: int | None = None  # if the child or one of its tools died: its exit code, or -signal
    error: str = ""  # the class of the exception that the driver raised
    message: str = ""
    stalled: bool = False  # it timed out without using its CPU time

    @property
    def failed(self) -> bool:
        return self.status is not None or bool(self.error)

    @property
    def timed_out(self) -> bool:
        return self.status in (-signal.SIGPROF, -signal.SIGXCPU)

    @property
    def phase(self) -> str:
        return self.log.rpartition(server.PHASE)[2].partition("\n")[0] if server.PHASE in self.log else ""


@dataclass
class _Child:
    pid: int
    connection: socket.socket
    log: int
    requests: int = 0
    cpu_seconds: float = 0.0

    def read_log(self) -> str:
        size = os.fstat(self.log).st_size
        return os.pread(self.log, _LOG_BYTES, max(size - _LOG_BYTES, 0)).decode(errors="replace")

    def _spent(self) -> float:
        """By it and its tools; NaN unless they all sleep, since then they may yet get on."""
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            family = [process, *process.children(recursive=True)]
            if all(each.status() == psutil.STATUS_SLEEPING for each in family):
                return sum(sum(each.cpu_times()) for each in family)
        return math.nan

    def answers(self, patience: float) -> bool:
        """Waits for a reply or its end, but not for a deadlock, which a damaged heap often brings."""
        started, spent = time.monotonic(), math.nan
        next_look = started + _IDLE_SECONDS
        self.connection.settimeout(_POLL_SECONDS)
        while time.monotonic() < started + patience:
            with suppress(TimeoutError):
                self.connection.recv(1, socket.MSG_PEEK)
                return True
            if _should_abandon.get()():
                raise AbandonedError
            if time.monotonic() > next_look:
                next_look = time.monotonic() + _IDLE_SECONDS
                if spent == (spent := self._spent()):
                    break
        return False


class Sandbox:
    """Not for several threads at once. It starts on first use, and again after `close`."""

    def __init__(
        self,
        driver: str,
        arguments: Sequence[Any],
        memory: int,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._setup = sys.path if python == sys.executable else None, (driver, arguments)
        self._python, self._memory, self._environment = python, memory, environment or {}
        self._process: subprocess.Popen[bytes] | None = None
        self._control: socket.socket | None = None
        self._children: dict[Hashable, _Child] = {}
        self.cpu_seconds = 0.0

    def _connect(self) -> socket.socket:
        if self._control is None:
            ours, theirs = socket.socketpair()
            command = [self._python, server.__file__, str(theirs.fileno())]
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            try:
                with theirs:
                    self._process = subprocess.Popen(
                        command,
                        env={**_KEEP_HEAP, **os.environ, **self._environment},
                        pass_fds=[theirs.fileno()],
                        start_new_session=True,
                        **quiet,
                    )  # type: ignore[call-overload]
                self._control = ours
                ours.settimeout(120)
                for message in self._setup:
                    server.send(ours, message)
                problem, seconds = server.receive(ours)
                self.cpu_seconds += seconds
            except (OSError, EOFError) as error:
                problem = getattr(error, "strerror", None) or "it ended at once"
            if problem:
                ours.close()
                self.close()
                raise UserError(f"cannot start {self._python} for the target: {problem}")
        assert self._control
        return self._control

    def _fork(self) -> _Child:
        control, (ours, theirs), log = self._connect(), socket.socketpair(), memory_file("log")
        with theirs:
            server.send(control, ("fork", self._memory))
            socket.send_fds(control, [b"f"], [theirs.fileno(), log])
        return _Child(server.receive(control), ours, log)

    def _end(self, child: _Child) -> Reply:
        control = self._connect()
        server.send(control, ("end", child.pid))
        status, seconds = server.receive(control)
        self.cpu_seconds += max(seconds - child.cpu_seconds, 0)
        reply = Reply(log=child.read_log(), status=status)
        child.connection.close()
        os.close(child.log)
        return reply

    def _ask(self, child: _Child, method: str, arguments: Sequence[Any], patience: float) -> Reply | None:
        """None if the child has died, or is stuck without using the CPU."""
        child.connection.settimeout(patience)
        try:
            server.send(child.connection, (method, arguments))
            if not child.answers(patience):
                return None
            child.connection.settimeout(patience)
            error, value, seconds = server.receive(child.connection)
        except (OSError, EOFError):
            return None
        except AbandonedError:
            self._end(child)
            raise
        self.cpu_seconds += seconds - child.cpu_seconds
        child.requests, child.cpu_seconds = child.requests + 1, seconds
        if error is None:
            return Reply(value, child.read_log())
        name, details, trace = error
        if name == "ToolCrashError":
            return Reply(log=child.read_log(), status=details[0], message=details[1])
        return Reply(log=child.read_log() + trace, error=name, message=str(details[0]))

    def call(
        self,
        flags: tuple[str, ...],
        method: str,
        *arguments: Any,
        seconds: float = 60,
        fresh: bool = False,
    ) -> Reply:
        """Ask the child that has these flags; or a `fresh` one, whose log comes back too.

        `seconds` is the request's CPU limit in all. Waiting far longer than that also counts as
        exceeding it.
        """
        if _should_abandon.get()():
            raise AbandonedError
        try:
            return self._call(flags, method, arguments, 5 * seconds + 30, fresh)
        except (OSError, EOFError):  # something outside ended the server: not the compiler's doing
            self.close()
            return self._call(flags, method, arguments, 5 * seconds + 30, fresh)
        except BaseException:
            self.close()
            raise

    def _call(
        self, flags: tuple[str, ...], method: str, arguments: Sequence[Any], patience: float, fresh: bool
    ) -> Reply:
        child = None if fresh else self._children.pop(flags, None)
        reply: Reply | None = Reply()
        if child is None:
            child = self._fork()
            reply = self._ask(child, "start", [flags], patience)
        if reply and not reply.failed:
            reply = self._ask(child, method, arguments, patience)
        if reply is None:
            stuck = self._is_waiting(child)
            ended = self._end(child)
            return Reply(log=ended.log, status=-signal.SIGPROF, stalled=True) if stuck else ended
        if fresh or reply.error == "MemoryError" or child.requests > _REQUESTS:
            log = self._end(child).log
            return reply if reply.failed else Reply(reply.value, log)
        self._children[flags] = child
        if len(self._children) > _CHILDREN:
            self._end(self._children.pop(next(iter(self._children))))
        return reply

    @staticmethod
    def _is_waiting(child: _Child) -> bool:
        child.connection.settimeout(0)
        try:
            child.connection.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        for child in self._children.values():
            child.connection.close()
            os.close(child.log)
        if self._control:
            self._control.close()
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.5)
            self._process.kill()
            self._process.wait()
        self._children, self._control, self._process = {}, None, None
