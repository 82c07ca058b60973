"""A rough measure of a program's work."""

import math

from compiler.hlo.ir import Instruction, Module
from compiler.hlo.shape import pick

_FREE = frozenset(("parameter", "constant", "broadcast", "reshape", "tuple", "get-tuple-element"))


def operations_of(i: Instruction) -> int:
    size = max(leaf.size for x in (i, *i.operands) for leaf in x.shape.leaves() or [x.shape])
    if i.opcode == "dot":
        return 2 * i.shape.size * math.prod(pick(i.operands[0].dims, i.attrs["lhs_contracting_dims"]))
    if "window" in i.attrs:
        features = i.operands[1].dims[i.attrs["dim_labels"].kernel[1]] if i.opcode == "convolution" else 1
        return 2 * size * features * math.prod(w.size for w in i.attrs["window"])
    if i.opcode in ("sort", "topk", "fft", "cholesky", "triangular-solve"):
        return 64 * size
    return size * (i.opcode not in _FREE)


def operations(module: Module) -> int:
    """On single elements, with each loop's body counted once."""
    return sum(map(operations_of, module.all_instructions()))
