"""Cancels packing against unpacking."""

from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.passes.algebraic_simplifier import element_of_tuple


def _repacked(i: Instruction) -> Instruction | None:
    """tuple(x[0], x[1], ...) = x"""
    if not i.operands or any(x.opcode != "get-tuple-element" for x in i.operands):
        return None
    whole = i.operands[0].operands[0]
    in_order = all(x.operands[0] is whole and x.attrs["index"] == k for k, x in enumerate(i.operands))
    return whole if in_order and whole.shape == i.shape else None


_RULES = {"tuple": _repacked, "get-tuple-element": element_of_tuple}


def run(module: Module) -> Module:
    return rewrite_module(module, lambda i: _RULES[i.opcode](i) if i.opcode in _RULES else None)
