"""The one ordering that says which of two cases is the simpler."""

from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops import OPS
from compiler.hlo.shape import flatten
from compiler.hlo.types import TYPES, Array
from compiler.toolchain.cpus import CPUS
from fuzzer.targets.target import Trial

# Earlier is simpler; what is not listed comes last.
TYPE_ORDER = [
    TYPES[name] for name in ("s32", "f32", "u32", "s64", "u64", "f64", "s8", "u8", "s16", "u16", "pred")
]
OP_ORDER = ["parameter", "constant", "negate", "add", "multiply"]


def _rank(item: Any, order: list[Any]) -> int:
    return order.index(item) if item in order else len(order)


def _magnitude(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_magnitude, value))
    return abs(value) if isinstance(value, int) else 0


def _attributes(i: Instruction) -> int:
    declared = OPS[i.opcode].attrs
    unusual = [
        value
        for name, value in i.attrs.items()
        if name not in ("literal", "number") and value != declared[name].default
    ]
    return (
        len(unusual)
        + _magnitude(tuple(unusual))
        + len(i.annotations)
        + (i.shape.layout is not None)
        + len(i.operands)
    )


def _values(x: Array) -> int:
    """Zeros cost nothing, and ones little."""
    with np.errstate(all="ignore"):
        nonzero = (x != 0) | (np.signbit(x.real.astype(np.float64)))
        return int(np.count_nonzero(nonzero) + np.count_nonzero(nonzero & (x != 1)))


def complexity(trial: Trial) -> tuple[int, ...]:
    instructions = list(trial.module.all_instructions())
    shapes = [leaf for i in instructions for leaf in i.shape.leaves()]
    literals = [
        x
        for i in instructions
        if i.opcode == "constant"
        for x in flatten(i.attrs["literal"])
        if x is not None
    ]
    settings = trial.settings.unusual()
    return (
        len(instructions),
        len(trial.module.computations),
        sum(shape.size for shape in shapes),
        sum(shape.rank for shape in shapes),
        sum(_rank(i.opcode, OP_ORDER) for i in instructions),
        sum(_rank(shape.type, TYPE_ORDER) for shape in shapes),
        sum(map(_attributes, instructions)) + len(trial.module.annotations) + bool(trial.module.stack_frames),
        sum(map(_values, literals)),
        sum(
            len(str(value)) + 100
            for name, value in settings.items()
            if name not in ("cpu", "passes_off", "passes_only")
        ),
        _cpu_rank(trial),
        -len(trial.settings.hlo.disabled),
        sum(map(_values, trial.inputs.arrays)),
    )


def _cpu_rank(trial: Trial) -> int:
    return _rank(trial.settings.llvm.cpu, [cpu.name for cpu in CPUS if cpu.arch == trial.settings.llvm.arch])
