"""What it costs to read StableHLO: python -m benchmarks.reading [SECTION...]"""

import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import FUZZ, sections
from compiler.hlo.printer import print_module
from fuzzer.case.forms import read_program
from fuzzer.targets.stablehlo.converter import converter_for

_TYPE = "tensor<8xf32>"


def _function(lines: list[str], result: str, type_: str) -> bytes:
    body = "\n".join(lines)
    return f"func.func @main(%v0: {type_}) -> {type_} {{\n{body}\n  return {result} : {type_}\n}}\n".encode()


def many_ops(size: int) -> bytes:
    """A chain of ops with locations, of about `size` bytes."""
    count = size // 77
    lines = [
        f'  %v{k + 1} = stablehlo.add %v{k}, %v0 : {_TYPE} loc("model.py":{k % 500 + 1}:4)'
        for k in range(count)
    ]
    return _function(lines, f"%v{count}", _TYPE)


def one_constant(size: int) -> bytes:
    """Random weights in hexadecimal, as MLIR prints them, of about `size` bytes."""
    weights = np.random.default_rng(0).standard_normal(size // 8, np.float32)
    type_ = f"tensor<{weights.size}xf32>"
    lines = [
        f'  %w = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : {type_}',
        f"  %v1 = stablehlo.add %v0, %w : {type_}",
    ]
    return _function(lines, "%v1", type_)


def _family_seconds() -> float:
    """The CPU time of this process, of its sandboxes, and of their children that have ended."""
    return time.process_time() + sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children())


def _reading_seconds(data: bytes) -> float:
    start = _family_seconds()
    read_program(data, "benchmark", None, converter_for(None))
    return _family_seconds() - start


def _command_seconds(path: Path) -> float:
    """The least CPU time of five runs of `fuzz eval`, with the processes that it starts."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = []
    for _ in range(5):
        start = spent()
        subprocess.run([*FUZZ, "eval", str(path)], check=True, stdout=subprocess.DEVNULL)
        times.append(spent() - start)
    return min(times)


def command() -> None:
    """One command on a program of 100 ops, as StableHLO and as the HLO that it converts to."""
    data = many_ops(7700)
    with tempfile.TemporaryDirectory() as folder:
        stablehlo, hlo = Path(folder, "f.mlir"), Path(folder, "f.hlo")
        stablehlo.write_bytes(data)
        hlo.write_text(print_module(read_program(data, "benchmark", None, converter_for(None)).module))
        print(f"StableHLO {_command_seconds(stablehlo):.2f} s, HLO {_command_seconds(hlo):.2f} s")


def growth() -> None:
    """From the file's bytes to a verified module, in a warm sandbox."""
    _reading_seconds(many_ops(1000))
    kinds: tuple[Callable[[int], bytes], ...] = many_ops, one_constant
    for kind in kinds:
        for megabytes in (1, 5, 20):
            data = kind(megabytes * 10**6)
            seconds, size = _reading_seconds(data), len(data) / 1e6
            print(f"{kind.__name__} {size:.1f} MB: {seconds:.2f} s, {seconds / size:.2f} s a MB", flush=True)


if __name__ == "__main__":
    sections(__doc__, command, growth)
