"""Cuts empty arrays off from whatever made them, and removes the work on them."""

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.passes.algebraic_simplifier import splat


def _is_empty(i: Instruction) -> bool:
    return 0 in i.dims


def _eliminate(i: Instruction) -> Instruction | None:
    if _is_empty(i):
        return b.full(0, i.shape) if i.operands and splat(i) is None else None
    if not any(map(_is_empty, i.operands)):
        return None
    if i.opcode == "concatenate":
        return i.with_operands(x for x in i.operands if not _is_empty(x))
    if i.opcode == "pad":
        return b.broadcast(i.operands[1], i.dims)
    if i.opcode == "dynamic-update-slice":
        return i.operands[0]
    if i.opcode == "dot":
        return b.full(0, i.shape)
    if i.opcode == "reduce":
        inits = i.operands[len(i.operands) // 2 :]
        return b.pack([b.broadcast(init, i.shape.leaves()[0].dims) for init in inits])
    return None


def run(module: Module) -> Module:
    return rewrite_module(module, _eliminate)
