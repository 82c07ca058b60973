"""Lets a dot read a transposed operand where it lies, by renumbering the dot's axes."""

from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import pick
from compiler.passes.dots import Side, dot, sides


def _folded(side: Side) -> Side:
    if side.x.opcode != "transpose":
        return side
    order = side.x.attrs["dimensions"]
    folded = side.renumbered(side.x.operands[0], order.__getitem__)
    # The result lists the free axes in their order, which no attribute can change.
    return folded if folded.free == pick(order, side.free) else side


def run(module: Module) -> Module:
    def fold(i: Instruction) -> Instruction | None:
        return dot(i, *map(_folded, sides(i))) if i.opcode == "dot" else None

    return rewrite_module(module, fold)
