"""The oracle on single ops of a real model's size: python -m benchmarks.large_ops [NAME...]

For each it gives CPU time, peak memory beyond the operands, and how much of the result would show a fault
of 0.1% in f32 or 5% in bf16. The freedoms are XLA's, and the operands are exact and normally distributed.
"""

import sys
import time
import tracemalloc

import numpy as np

from compiler.hlo.parser import parse
from compiler.interpreter import Interpreter
from compiler.interpreter.conversion import convert
from fuzzer.case.inputs import Inputs
from fuzzer.oracle.allowed import wide
from fuzzer.oracle.judge import expect, outside
from fuzzer.targets.xla.freedoms import XLA

_REDUCERS = """
sum { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }
most { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] maximum(a, b) }
"""


def _dot(type_: str, m: int, k: int, n: int) -> str:
    return f"""a = {type_}[{m},{k}] parameter(0) b = {type_}[{k},{n}] parameter(1)
        c = {type_}[{m},{n}] dot(a, b), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"""


def _sum(rows: int, length: int) -> str:
    return f"""a = f32[{rows},{length}] parameter(0) z = f32[] constant(0)
        c = f32[{rows}] reduce(a, z), dimensions={{1}}, to_apply=sum"""


def _gelu(s: str) -> str:
    return f"""a = {s} parameter(0) b = {s} parameter(1) c = {s} add(a, b) d = {s} multiply(c, c)
        e = {s} tanh(d) f = {s} multiply(e, c) g = {s} add(f, a) h = {s} maximum(g, b)"""


PROGRAMS = {
    "dot_1024": _dot("f32", 1024, 1024, 1024),
    "dot_4096": _dot("f32", 64, 4096, 4096),
    "dot_bf16": _dot("bf16", 64, 4096, 4096),
    "convolution": """a = f32[8,56,56,64] parameter(0) b = f32[3,3,64,64] parameter(1)
        c = f32[8,56,56,64] convolution(a, b), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f""",
    "sum_rows": _sum(4096, 1024),
    "sum_all": _sum(1, 1 << 23),
    "pool": """a = f32[8,112,112,32] parameter(0) e = f32[8,112,112,32] tanh(a) z = f32[] constant(-inf)
        c = f32[8,56,56,32] reduce-window(e, z), window={size=1x3x3x1 stride=1x2x2x1 pad=0_0x0_1x0_1x0_0},
        to_apply=most""",
    "elementwise": _gelu("f32[4096,1024]"),
    "elementwise_bf16": _gelu("bf16[4096,1024]"),
}


def measure(name: str) -> None:
    module = parse(f"HloModule m {_REDUCERS} ENTRY main {{ {PROGRAMS[name]} }}")
    rng, type_ = np.random.default_rng(0), module.entry.root.type
    inputs = Inputs.single(
        [convert(rng.standard_normal(s.dims, "f4"), s.type) for s in module.argument_shapes]
    )
    start = time.process_time()
    Interpreter().run(module, inputs.arrays, 1)
    middle = time.process_time()
    (result,) = expect(module, inputs, XLA).results
    plain, seconds = middle - start, time.process_time() - middle
    faulty = convert(wide(result) * (1.05 if type_.is_narrow_float else 1.001), type_)
    seen = outside(result, faulty, XLA).mean()
    tracemalloc.start()
    expect(module, inputs, XLA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    operands = sum(x.nbytes for x in inputs.arrays)
    print(
        f"{name}: {seconds:.2f} s (interpreter {plain:.2f} s), {peak >> 20} MB for {operands >> 20} MB "
        f"of operands, a fault seen in {seen:.1%} of elements"
    )


if __name__ == "__main__":
    for chosen in sys.argv[1:] or PROGRAMS:
        measure(chosen)
