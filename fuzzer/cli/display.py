"""Output that several commands share."""

import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from compiler.errors import UserError

_LOG_INTERVAL = 10  # seconds between progress lines, where they cannot overwrite each other


def complain(problem: object) -> None:
    print(f"error: {problem}", file=sys.stderr)


def explain(error: Exception) -> str:
    """One line for any error. Set FUZZ_DEBUG to see the traceback of one that is hlofuzz's own."""
    if isinstance(error, UserError | OSError | MemoryError):
        return "out of memory" if isinstance(error, MemoryError) else str(error)
    if os.environ.get("FUZZ_DEBUG"):
        traceback.print_exception(error)
    return f"an error in hlofuzz itself ({type(error).__name__}: {error}); FUZZ_DEBUG=1 shows where"


def note(text: str) -> None:
    print(text, file=sys.stderr)


def print_json(record: Mapping[str, Any]) -> None:
    print(json.dumps(record), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """On standard error: one line that is kept up to date, or without a terminal a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape

        with Console(stderr=True).status("starting") as status:
            yield lambda text: status.update(escape(text))
        return
    last = time.monotonic()

    def log(text: str) -> None:
        nonlocal last
        if time.monotonic() - last > _LOG_INTERVAL:
            last = time.monotonic()
            note(text)

    yield log


@contextmanager
def on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM calls `stop`. A second does not wait."""

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
