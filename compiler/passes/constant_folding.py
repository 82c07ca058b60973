"""Evaluates, with the reference interpreter, what depends only on constants."""

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.rewrite import rewrite_module
from compiler.interpreter import Interpreter

# Beyond this, a table costs more to write out and load than its elements cost to compute.
_LARGEST = 1024


def _is_constant(i: Instruction) -> bool:
    return i.opcode == "constant" or (i.opcode == "broadcast" and i.operands[0].opcode == "constant")


def _fold(i: Instruction) -> Instruction | None:
    if not i.operands or i.opcode == "broadcast" or not all(map(_is_constant, i.operands)):
        return None
    if OPS[i.opcode].family is Family.CONTROL or not i.shape.is_array:
        return None
    if any(x.shape.size > _LARGEST for x in (i, *i.operands)):
        return None
    if any(x.opcode == "while" for c in i.called() for d in (c, *c.callees) for x in d.instructions):
        return None
    interpreter = Interpreter()

    def value(x: Instruction) -> np.ndarray:
        return np.asarray(interpreter.evaluate(x, [value(operand) for operand in x.operands]))

    with np.errstate(all="ignore"):
        literal = value(i)[0, ...].copy()
    first = literal.reshape(-1)[:1]
    if literal.size and literal.tobytes() == first.tobytes() * literal.size:
        return b.broadcast(b.constant(first.reshape(())), i.dims)
    return b.constant(literal)


def run(module: Module) -> Module:
    return rewrite_module(module, _fold)
