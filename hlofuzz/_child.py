"""The process that does the checking. It starts on first use and stays, since starting takes seconds."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_QUIET_SECONDS = 10  # between lines of progress
# Our packages come first, and the caller's folders last: they may hold jax, but also a `compiler`.
_START = """
import sys
sys.path = [sys.argv[1], *sys.path, *sys.argv[2:]]
from fuzzer.cli.python_child import main
main()
"""
_one_at_a_time = threading.Lock()


@cache
def _child(owner: int) -> "subprocess.Popen[bytes]":
    """One for each `owner` process, so that a fork does not share its parent's."""
    ours = str(Path(__file__).resolve().parent.parent)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))}
    process = subprocess.Popen(
        [sys.executable, "-I", "-c", _START, ours, *(os.path.abspath(folder) for folder in sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**environment, "OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is the caller's to handle
    )
    atexit.register(_end, process, owner)
    return process


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if owner == os.getpid():
        with suppress(OSError), process:  # closes its pipes, and waits
            process.terminate()


def _converse(process: "subprocess.Popen[bytes]", request: Mapping[str, Any]) -> dict[str, Any]:
    assert process.stdin and process.stdout
    pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
    process.stdin.flush()
    last = time.monotonic()
    while isinstance(reply := pickle.load(process.stdout), str):
        if time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            print(f"hlofuzz: {reply}", file=sys.stderr)
    return dict(reply)


def ask(request: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `Result`. Raises ValueError for a request that cannot be honoured."""
    with _one_at_a_time:
        if _child(os.getpid()).poll() is not None:
            _child.cache_clear()
        process = _child(os.getpid())
        try:
            reply = _converse(process, {**request, "folder": os.getcwd()})
        except BaseException as error:
            _child.cache_clear()
            _end(process, os.getpid())
            if isinstance(error, EOFError | BrokenPipeError):
                raise RuntimeError(f"hlofuzz's own process ended with status {process.returncode}") from None
            raise
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply
