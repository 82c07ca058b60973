"""Replaces a conditional by its branch, where only one can run."""

from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops.control import branches
from compiler.hlo.rewrite import inline, rewrite_module
from compiler.hlo.types import PRED
from compiler.passes.algebraic_simplifier import splat


def _simplify(i: Instruction) -> Instruction | None:
    if i.opcode != "conditional":
        return None
    arms, selector = list(zip(branches(i), i.operands[1:], strict=True)), splat(i.operands[0])
    if len(set(arms)) == 1:
        number = 0
    elif selector is None:
        return None
    else:
        number = int(not selector) if i.operands[0].type is PRED else int(selector)
    branch, operand = arms[number if 0 <= number < len(arms) else -1]
    return inline(branch, [operand])


def run(module: Module) -> Module:
    return rewrite_module(module, _simplify)
