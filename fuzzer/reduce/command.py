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
from pathlib import Path

from compiler.errors import UserError
from fuzzer.case import arrays
from fuzzer.case.case import Case, serialize, sidecar_path, write_files
from fuzzer.reduce.reducer import Interestingness
from fuzzer.targets.trial import Trial


class Command(Interestingness):
    """As in C-Vise: the command runs in a scratch folder that holds the candidate under the file's
    own name, and exit status 0 means that it is interesting. The path is also `{}`, or else the last
    argument."""

    def __init__(self, command: str, name: str, width: int, as_case: Callable[[Trial], Case]) -> None:
        self._name, self.width, self._as_case = name, width, as_case
        self._command, self._seconds = _anchored(command), math.inf

    def __call__(self, trial: Trial, slot: int, vary_inputs: bool) -> Trial | None:
        with tempfile.TemporaryDirectory(prefix="hlofuzz-") as folder:
            path = Path(folder, self._name)
            file = serialize(self._as_case(trial))
            write_files(path, file)
            if trial.inputs.arrays and file.sidecar is None:
                sidecar_path(path).write_bytes(
                    arrays.to_npz({f"arg{k}": x for k, x in enumerate(trial.inputs.row(0))})
                )
            quoted = shlex.quote(str(path))
            if "{}" in self._command:
                line = self._command.replace("{}", quoted)
            else:
                line = (
                    self._command
                    if self._name in self._command or "$1" in self._command
                    else f"{self._command} {quoted}"
                )
            return trial if self._run(line, folder, path) == 0 else None

    def _run(self, line: str, folder: str, path: Path) -> int | None:
        started, quiet = time.monotonic(), subprocess.DEVNULL
        process = subprocess.Popen(
            ["sh", "-c", line, "sh", path],
            cwd=folder,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
        try:
            status = process.wait(None if self._seconds == math.inf else self._seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if self._seconds == math.inf:  # the first run is the original's
            self._seconds = 10 * (time.monotonic() - started) + 10
            if status in (126, 127):
                raise UserError(f"the test command cannot be run: {self._command}")
        return status


def _anchored(command: str) -> str:
    """Scripts that the command names relative to this folder are still found from the scratch one."""

    def anchor(word: re.Match[str]) -> str:
        path = Path(word[0])
        is_script = path.suffix not in (".hlo", ".npz", ".txt") and (
            "/" in word[0] or "." in word[0] or word.start() == 0
        )
        return shlex.quote(str(path.absolute())) if is_script and os.path.isfile(path) else word[0]

    return re.sub(r"(?<!\S)[\w.][\w./-]*(?!\S)", anchor, command)
