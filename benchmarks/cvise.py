"""`fuzz reduce --test` beside C-Vise, with one test: python -m benchmarks.cvise

The failures are programs from a hunt, each of which shows another planted fault. The test asks this
process, which keeps LLVM loaded, so that neither reducer's time is mostly Python starting.
"""

import itertools
import socketserver
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from threading import Lock, Thread

from benchmarks.measure import FUZZ
from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.hlo.pasted import read_module
from compiler.hlo.printer import print_module
from compiler.hlo.verifier import require_runnable
from fuzzer.campaign.plan import Batch, Quarry, plan
from fuzzer.check import Verdict, check
from fuzzer.generate.inputs import choose_inputs
from fuzzer.settings import Settings
from fuzzer.targets.registry import open_target
from fuzzer.targets.target import Job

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
    job = Job(module, settings, choose_inputs(module))
    return check(open_target(spec), job, steps=2000).verdict is Verdict.WRONG


def _failures() -> Iterator[tuple[str, Job]]:
    for seed, spec in enumerate(f"planted:{name}" for name in _FAULTS):
        batches = (Batch(Quarry(spec), seed, first, 8) for first in itertools.count(0, 8))
        groups = (group for batch in batches for group in plan(open_target(spec), batch))
        jobs = (job for group in groups for planned in group for job in planned.jobs)
        yield spec, next(job for job in jobs if _fails(spec, job.module, job.settings))


def _reduce(spec: str, job: Job, command: list[str], output: str) -> tuple[int, float, int]:
    """Test calls, seconds, and instructions left."""
    calls, lock = itertools.count(), Lock()

    class Test(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with lock:
                next(calls)
                try:
                    fails = _fails(
                        spec, read_module(Path(self.rfile.readline().decode().strip())), job.settings
                    )
                except UserError:
                    fails = False
            self.wfile.write(b"0\n" if fails else b"1\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Test) as server, tempfile.TemporaryDirectory() as folder:
        Thread(target=server.serve_forever, daemon=True).start()
        Path(folder, "case.hlo").write_text(print_module(job.module))
        Path(folder, "test.sh").write_text(_TEST.format(port=server.server_address[1]))
        Path(folder, "test.sh").chmod(0o755)
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        seconds = time.perf_counter() - start
        server.shutdown()
        return next(calls), seconds, read_module(Path(folder, output)).instruction_count


def main() -> None:
    rows = []
    for spec, job in _failures():
        ours = _reduce(
            spec, job, [*FUZZ, "reduce", "case.hlo", "-j1", "--test=./test.sh"], "case.reduced.hlo"
        )
        theirs = _reduce(spec, job, ["cvise", "--not-c", "--n=1", "test.sh", "case.hlo"], "case.hlo")
        both = ("{} calls, {:.1f} s, {} left".format(*each) for each in (ours, theirs))
        print(f"{spec}, {job.module.instruction_count} instructions:", " against ".join(both), flush=True)
        rows.append([a / b for a, b in zip(ours, theirs, strict=True)])
    calls, seconds, sizes = zip(*rows, strict=True)
    print(
        f"by geometric mean, {statistics.geometric_mean(calls):.3f} of C-Vise's calls and "
        f"{statistics.geometric_mean(seconds):.3f} of its time; {sum(x > 1 for x in sizes)} results are "
        "larger"
    )


if __name__ == "__main__":
    main()
