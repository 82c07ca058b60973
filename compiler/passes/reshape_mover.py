"""Moves reshapes and transposes below elementwise ops, where they meet and cancel."""

from dataclasses import replace

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.rewrite import rewrite_module
from compiler.passes.algebraic_simplifier import splat


def _same_move(x: Instruction, move: Instruction) -> bool:
    return (x.opcode, x.attrs) == (move.opcode, move.attrs) and x.operands[0].dims == move.operands[0].dims


def _sink(i: Instruction) -> Instruction | None:
    """f(move(x), move(y), splat) = move(f(x, y, splat))"""
    if OPS[i.opcode].family is not Family.ELEMENTWISE or not i.dims:
        return None
    move = next((x for x in i.operands if x.opcode in ("reshape", "transpose") and x.dims == i.dims), None)
    if move is None:
        return None
    dims = move.operands[0].dims
    operands = []
    for x in i.operands:
        if not x.dims:  # a bound of a clamp, or the predicate of a select
            operands.append(x)
        elif _same_move(x, move):
            operands.append(x.operands[0])
        elif splat(x) is not None:
            operands.append(b.broadcast(x.operands[0], dims))
        else:
            return None
    inner = replace(b.remake(i, *operands), annotations=i.annotations)
    return b.make(move.opcode, inner, shape=i.shape.with_dims(i.dims), **move.attrs)


def run(module: Module) -> Module:
    return rewrite_module(module, _sink)
