"""The user's own test of whether a candidate is interesting."""

import math
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from compiler.errors import UserError
from fuzzer.case import arrays
from fuzzer.case.case import Case, serialize, write_files
from fuzzer.reduce.reducer import Interestingness
from fuzzer.targets.trial import Trial

_POLL_SECONDS = 0.05
_FOLDER_VARIABLE = "FUZZ_START_FOLDER"


class Command(Interestingness):
    """Runs as in C-Vise: in a scratch folder that holds the candidate under the file's own name.

    Exit status 0 means that the candidate is interesting. Its path is `{}`, or else the last argument.
    """

    def __init__(
        self,
        command: str,
        name: str,
        width: int,
        as_case: Callable[[Trial], Case],
        should_stop: Callable[[], bool],
    ) -> None:
        self._name, self.width, self._as_case, self._should_stop = name, width, as_case, should_stop
        self._command, self._seconds = command, math.inf
        names_the_file = "{}" in command or name in command or "$1" in command
        self._line = _anchored(command if names_the_file else f"{command} {{}}")

    def __call__(self, trial: Trial, slot: int, vary_inputs: bool) -> Trial | None:
        file = serialize(self._as_case(trial))
        if trial.inputs.arrays and file.sidecar is None:
            named = {f"arg{k}": x for k, x in enumerate(trial.inputs.row(0))}
            file = replace(file, sidecar=arrays.to_npz(named))
        with tempfile.TemporaryDirectory(prefix="hlofuzz-") as folder:
            # The path that goes into the command is safe however the command quotes it.
            path = Path(folder, re.sub(r"[^\w.-]", "_", self._name, flags=re.ASCII))
            for each in {path, Path(folder, self._name)}:
                write_files(each, file)
            return trial if self._run(path) == 0 else None

    def _run(self, path: Path) -> int | None:
        """None if it was stopped or ran out of time."""
        started, quiet = time.monotonic(), subprocess.DEVNULL
        process = psutil.Popen(
            ["sh", "-c", self._line.replace("{}", shlex.quote(str(path))), "sh", path],
            cwd=path.parent,
            env={**os.environ, _FOLDER_VARIABLE: os.getcwd()},
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
        status: int | None = None
        try:
            while status is None and not self._should_stop() and time.monotonic() - started < self._seconds:
                with suppress(psutil.TimeoutExpired):
                    status = process.wait(_POLL_SECONDS)
        finally:
            _end(process)
        if self._seconds == math.inf:  # the first run is the original's
            self._seconds = 10 * (time.monotonic() - started) + 10
            if status in (126, 127):
                raise UserError(f"the test command cannot be run: {self._command}")
        return status


def _end(process: psutil.Popen) -> None:
    """Ends its process group, and descendants that have left the group, as `timeout` does."""
    descendants = []
    with suppress(psutil.Error):
        descendants = process.children(recursive=True)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    process.wait()


def _anchored(command: str) -> str:
    """Scripts that the command names relative to this folder are still found from the scratch one."""

    def anchor(word: re.Match[str]) -> str:
        path = Path(word[0])
        is_script = path.suffix not in (".hlo", ".npz", ".txt") and (
            "/" in word[0] or "." in word[0] or word.start() == 0
        )
        return f'"${_FOLDER_VARIABLE}"/{path}' if is_script and os.path.isfile(path) else word[0]

    return re.sub(r"(?<!\S)[\w.][\w./-]*(?!\S)", anchor, command)
