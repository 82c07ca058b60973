"""Ahead-of-time compilation: how long the command takes, and how fast its code runs beside XLA's.

    python -m benchmarks.aot
    python -m benchmarks.aot ../shared/corpus/jax/*.before.hlo

Each run time is the least CPU time of many batches, on one core, so that other load hardly shows.
"""

import argparse
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from compiler.hlo.ir import Module
from compiler.hlo.types import Array
from compiler.toolchain.cpus import default_cpu
from fuzzer.case.case import load_case
from fuzzer.check.check import one_input
from fuzzer.targets.aot.request import ClassFlags, CompileRequest, Source, compile_request
from fuzzer.targets.registry import close_targets, parse_assignment
from fuzzer.targets.settings import Values
from fuzzer.targets.xla import request as xla_request

_MATMUL = Path(__file__).resolve().parent.parent / "examples" / "matmul" / "matmul.hlo"
_BATCH_MICROSECONDS, _BATCHES = 300, 40
_TIMER = f"""
#include <ctime>
void Time(hlofuzz::CompiledFunction&& f) {{
  for (int k = 0; k < f.num_args(); ++k) {{
    if (std::fread(f.arg_data(k), 1, f.arg_size(k), stdin) != f.arg_size(k)) throw 1;
  }}
  const auto batch = [&](int runs) {{
    const std::clock_t began = std::clock();
    while (runs--) f.Run();
    return 1e6 * (std::clock() - began) / CLOCKS_PER_SEC;
  }};
  int runs = 1;
  while (batch(runs) < {_BATCH_MICROSECONDS}) runs *= 2;
  double least = batch(runs);
  for (int k = 1; k < {_BATCHES}; ++k) least = std::min(least, batch(runs));
  std::printf("%f\\n", least / runs);
}}
"""


def _command_seconds(folder: Path) -> tuple[float, float]:
    """Wall and CPU time of the whole process and its children."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command = [sys.executable, "-m", "fuzzer", "compile", str(_MATMUL), "--cpp_class=foo::bar::MatMulComp"]
    command += [f"--out_header={folder}/matmul.h", f"--out_function_object={folder}/matmul.o"]
    times = []
    for _ in range(7):
        began = time.perf_counter(), cpu()
        subprocess.run(command, check=True)
        times.append((time.perf_counter() - began[0], cpu() - began[1]))
    return min(wall for wall, _ in times), min(seconds for _, seconds in times)


def _our_microseconds(
    files: Sequence[Path], inputs: Sequence[Sequence[Array]], pins: Values, folder: Path
) -> list[float]:
    names = [f"P{k}" for k in range(len(files))]
    for file, name in zip(files, names, strict=True):
        flags = ClassFlags(name, folder / f"{name}.h", folder / f"{name}.o")
        compile_request(CompileRequest(Source(file), flags, pins))
    includes, calls = ("".join(map(line.format, names)) for line in ('#include "{}.h"\n', "Time({}());"))
    (folder / "main.cc").write_text(f"{includes}{_TIMER}int main() {{ {calls} }}\n")
    subprocess.run(["g++", "-O1", "main.cc", *(f"{name}.o" for name in names)], cwd=folder, check=True)
    given = b"".join(x.tobytes() for arguments in inputs for x in arguments)
    return [float(word) for word in subprocess.check_output([folder / "a.out"], input=given).split()]


def _xla_microseconds(module: Module, arguments: Sequence[Array]) -> tuple[float, float]:
    """A call from Python, and the same call to a program that only writes zeros."""
    import jax

    from fuzzer.targets.xla.driver import Driver, Program
    from fuzzer.targets.xla.settings import XlaSettings

    driver, settings = Driver("cpu"), XlaSettings()
    placed = [jax.device_put(x) for x in arguments]
    requests = [
        xla_request.request_for(m, settings, xla_request.Release())
        for m in (module, xla_request.signature_only(module))
    ]
    executables = [driver.compile(lambda *_: None, Program(**r.program(), options={})) for r in requests]
    timers = [timeit.Timer(partial(e.execute_sharded, placed), timer=time.process_time) for e in executables]
    runs = math.ceil(_BATCH_MICROSECONDS / 1e6 / min(timers[0].repeat(5, 1)))
    rounds = [[timer.timeit(runs) for timer in timers] for _ in range(_BATCHES)]
    whole, empty = (min(times) / runs * 1e6 for times in zip(*rounds, strict=True))
    return whole, empty


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", type=Path, nargs="*", help="programs to run; with none, the command is timed"
    )
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of ours")
    options = parser.parse_args()
    files, pins = options.files, {"cpu": default_cpu().name, **dict(map(parse_assignment, options.set))}
    cases = [load_case(file) for file in files]
    inputs = [one_input(case).row(0) for case in cases]
    with tempfile.TemporaryDirectory() as folder:
        if not files:
            print("matmul: {:.2f} s wall, {:.2f} s CPU".format(*_command_seconds(Path(folder))))
            return
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        ours = _our_microseconds(files, inputs, pins, Path(folder))
    close_targets()
    print(f"{'microseconds':24} {'ours':>8} {'XLA':>8} {'XLA net':>8} {'ours/XLA':>9} {'ours/net':>9}")
    ratios = []
    for file, case, arguments, mine in zip(files, cases, inputs, ours, strict=True):
        whole, empty = _xla_microseconds(case.module, arguments)
        net = max(whole - empty, 0.1)  # below this the difference is noise
        ratios.append((mine / whole, mine / net))
        name, mark = file.name.removesuffix(".before.hlo"), "  over 3x" * (mine > 3 * net)
        print(f"{name:24} {mine:8.2f} {whole:8.2f} {net:8.2f} {mine / whole:9.2f} {mine / net:9.2f}{mark}")
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    print(f"{'geometric mean':51}", *(f"{mean:9.2f}" for mean in means))


if __name__ == "__main__":
    main()
