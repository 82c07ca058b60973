"""Spells arithmetic on floats narrower than f32 as the CPU does it: widen, compute, round.

Every result is still rounded. A dot's or a convolution's operands are now widened once, and not
once for each product.
"""

from dataclasses import replace

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.linalg import accumulator_type
from compiler.hlo.rewrite import rewrite
from compiler.hlo.types import F32
from compiler.passes.blocks import map_blocks

_ON_BITS = frozenset(("convert", "bitcast-convert", "reduce-precision", "select"))


def _widen(i: Instruction) -> Instruction | None:
    if not any(x.type.is_narrow_float for x in i.operands):
        return None
    if i.opcode in ("dot", "convolution"):
        wide = accumulator_type(i)
    elif OPS[i.opcode].family is Family.ELEMENTWISE and i.opcode not in _ON_BITS:
        wide = F32
    else:
        return None
    operands = (b.convert(x, wide) for x in i.operands)
    result = b.make(i.opcode, *operands, shape=i.shape.with_type(wide), **i.attrs)
    return b.convert(replace(result, annotations=i.annotations), i.type)


def run(module: Module) -> Module:
    """Reducers stay as they are, so that they can still be told for what they compute."""
    return map_blocks(module, lambda computation: rewrite(computation, _widen))
