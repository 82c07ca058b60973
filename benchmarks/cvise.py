"""`fuzz reduce --test` beside C-Vise, with one test: python -m benchmarks.cvise

The failures are programs from a hunt, each of which shows another planted fault. The test asks this
process, which keeps LLVM loaded, so that neither reducer's time is mostly Python starting.
C-Vise can take many minutes over one failure, so it is stopped once it has had `--patience` times both
our calls and our time.
"""

import argparse
import itertools
import math
import os
import signal
import socketserver
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from benchmarks.measure import FUZZ
from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.hlo.pasted import read_module
from compiler.hlo.printer import print_module
from compiler.hlo.verifier import require_runnable
from fuzzer.campaign.plan import Batch, plan
from fuzzer.check.check import check
from fuzzer.generate.inputs import choose_inputs
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import Settings
from fuzzer.targets.trial import Trial
from fuzzer.triage.failure import TargetConfig

_FAULTS = (
    "d74185 sign-extend zero-extend rotate-direction mask-extend reverse-lanes alternate-lanes reused-scalar "
    "remainder-sign back-end-subtract"
).split()
_TEST = """#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/{port}
echo "$PWD/case.hlo" >&3
read status <&3
exit $status
"""


def _fails(spec: str, module: Module, settings: Settings) -> bool:
    require_runnable(module)
    trial = Trial(module, settings, choose_inputs(module))
    return check(open_target(spec), trial, steps=2000).verdict is Verdict.WRONG


def _failures() -> Iterator[tuple[str, Trial]]:
    for seed, spec in enumerate(f"planted:{name}" for name in _FAULTS):
        batches = (Batch(TargetConfig(spec), seed, first, 8) for first in itertools.count(0, 8))
        groups = (group for batch in batches for group in plan(open_target(spec), batch))
        jobs = (trial for group in groups for planned in group for trial in planned.trials)
        yield spec, next(trial for trial in jobs if _fails(spec, trial.module, trial.settings))


class Run(NamedTuple):
    calls: float
    seconds: float
    instructions: int = 0  # that are left
    finished: bool = True

    def __str__(self) -> str:
        return f"{self.calls} calls, {self.seconds:.1f} s, {self.instructions} left" + " (stopped)" * (
            not self.finished
        )


def _reduce(spec: str, trial: Trial, command: list[str], output: str, enough: Run) -> Run:
    calls = []

    class Test(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            calls.append(path := Path(self.rfile.readline().decode().strip()))
            with suppress(OSError):
                try:
                    self.wfile.write(b"0\n" if _fails(spec, read_module(path), trial.settings) else b"1\n")
                except UserError:
                    self.wfile.write(b"1\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Test) as server, tempfile.TemporaryDirectory() as folder:
        Thread(target=server.serve_forever, daemon=True).start()
        Path(folder, "case.hlo").write_text(print_module(trial.module))
        Path(folder, "test.sh").write_text(_TEST.format(port=server.server_address[1]))
        Path(folder, "test.sh").chmod(0o755)
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        with subprocess.Popen(
            command, cwd=folder, stdout=quiet, stderr=quiet, start_new_session=True
        ) as process:
            while process.poll() is None:
                if len(calls) > enough.calls and time.perf_counter() - start > enough.seconds:
                    os.killpg(process.pid, signal.SIGKILL)
                time.sleep(0.01)
        seconds = time.perf_counter() - start
        server.shutdown()
        assert process.returncode <= 0, f"{command[0]} failed"
        return Run(
            len(calls), seconds, read_module(Path(folder, output)).instruction_count, not process.returncode
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patience", type=float, default=15)
    patience, rows = parser.parse_args().patience, []
    for spec, trial in _failures():
        command = [*FUZZ, "reduce", "case.hlo", "-j1", "--test=./test.sh"]
        ours = _reduce(spec, trial, command, "case.reduced.hlo", Run(math.inf, math.inf))
        command = ["cvise", "--not-c", "--n=1", "test.sh", "case.hlo"]
        theirs = _reduce(
            spec, trial, command, "case.hlo", Run(patience * ours.calls, patience * ours.seconds)
        )
        print(f"{spec}, {trial.module.instruction_count} instructions: {ours} against {theirs}", flush=True)
        rows.append([a / b for a, b in zip(ours[:3], theirs[:3], strict=True)])
    calls, seconds, sizes = zip(*rows, strict=True)
    print(f"at most {max(calls):.3f} of C-Vise's calls and {max(seconds):.3f} of its time;", end=" ")
    print(f"{sum(size > 1 for size in sizes)} results are larger")


if __name__ == "__main__":
    main()
