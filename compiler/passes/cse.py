"""Common subexpression elimination."""

from collections.abc import Hashable

from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.rewrite import map_computations, rewrite
from compiler.hlo.shape import flatten


def _key(i: Instruction) -> Hashable:
    if i.opcode == "constant":  # by bits, to keep -0 from 0
        return i.shape, *(leaf.tobytes() for leaf in flatten(i.attrs["literal"]))
    return i.opcode, i.shape, i.shape.layout, i.operands, *sorted(i.attrs.items())


def _eliminate(computation: Computation) -> Computation:
    first: dict[Hashable, Instruction] = {}
    return rewrite(computation, lambda i: first.setdefault(_key(i), i))


def run(module: Module) -> Module:
    return map_computations(module, _eliminate)
