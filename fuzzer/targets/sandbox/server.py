"""The sandbox's far side. It uses only the standard library, since it may run on another Python.

One process loads the driver and does nothing else. For each set of flags it forks a child, which
serves requests until it is closed or dies. A driver is a file with

    def load(*arguments): -> an object whose methods are the requests. `start(flags)` is the first.

Each method takes `enter` first, and calls `enter(phase, seconds)` to start a limit on CPU time.
"""

import ctypes
import os
import pickle
import resource
import runpy
import signal
import socket
import struct
import sys
import traceback
from typing import Any

PHASE = "\n@phase "
FRAMES = "\n@frames\n"
_LENGTH = struct.Struct("<Q")
_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def send(connection: socket.socket, message: Any) -> None:
    data = pickle.dumps(message, protocol=4)
    connection.sendall(_LENGTH.pack(len(data)) + data)


def receive(connection: socket.socket) -> Any:
    def exactly(size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = connection.recv_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data

    return pickle.loads(exactly(*_LENGTH.unpack(exactly(_LENGTH.size))))


def die_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def cpu_seconds() -> float:
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


_frames = (ctypes.c_void_p * 64)()
_alarm, _backtrace, _print_symbols = _libc.alarm, _libc.backtrace, _libc.backtrace_symbols_fd
_backtrace(_frames, 1)  # its first use loads a library, which a damaged heap would not survive


def _print_frames(number: int) -> None:
    _alarm(2)  # in case this waits for a lock that the crashed code holds
    os.write(2, FRAMES.encode())
    _print_symbols(_frames, _backtrace(_frames, len(_frames)), 2)
    _libc.signal(number, None)
    os.kill(os.getpid(), number)


_handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(_print_frames)


def _enter(phase: str, seconds: float) -> None:
    os.write(2, f"{PHASE}{phase}\n".encode())
    signal.setitimer(signal.ITIMER_PROF, seconds)  # whose signal ends the process


def _serve(driver: Any, connection: socket.socket, log: int, memory: int) -> None:
    die_with_parent()
    os.setpgid(0, 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (memory if hard < 0 else min(memory, hard), hard))
    for number in _FATAL:
        _libc.signal(number, _handler)
    while True:
        method, arguments = receive(connection)
        os.ftruncate(log, 0)
        os.lseek(log, 0, os.SEEK_SET)
        try:
            reply: tuple[Any, Any] = None, getattr(driver, method)(_enter, *arguments)
        except Exception as error:
            details = error.args if type(error).__module__.startswith("compiler.") else (str(error),)
            reply = (type(error).__name__, details, traceback.format_exc()), None
        signal.setitimer(signal.ITIMER_PROF, 0)
        send(connection, (*reply, cpu_seconds()))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    control = socket.socket(fileno=int(sys.argv[1]))
    # The search path comes first, since unpickling the arguments may import our modules.
    sys.path[:] = receive(control) or sys.path[1:]
    path, arguments = receive(control)
    try:
        driver = runpy.run_path(path)["load"](*arguments)
    except Exception as error:
        send(control, (f"{type(error).__name__}: {error}", cpu_seconds()))
        return
    send(control, (None, cpu_seconds()))
    children = set()
    try:
        while True:
            command, number = receive(control)
            if command == "fork":
                _, (connection, log), _, _ = socket.recv_fds(control, 1, 2)
                child = os.fork()
                if child == 0:
                    try:
                        control.close()
                        _serve(driver, socket.socket(fileno=connection), log, number)
                    finally:
                        os._exit(0)
                os.close(connection)
                os.close(log)
                children.add(child)
                send(control, child)
            else:
                children.remove(number)
                send(control, _end(number))
    finally:
        for child in children:
            _end(child)


def _end(child: int) -> "tuple[int, float]":
    """Ends the child and whatever it started. One that has died already keeps its status."""
    try:
        os.killpg(child, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        os.kill(child, signal.SIGKILL)
    _, status, usage = os.wait4(child, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # nothing to tidy, and a compiler's own exit handlers can be slow
