"""Drops a dot's batch dimensions of size 1."""

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import other_axes, pick
from compiler.passes.dots import Side, dot, sides


def _squeezed(side: Side) -> Side:
    dims = side.x.dims
    kept = other_axes(len(dims), (axis for axis in side.batch if dims[axis] == 1))
    rest = side._replace(batch=tuple(axis for axis in side.batch if axis in kept))
    return rest.renumbered(b.reshape(side.x, pick(dims, kept)), kept.index)


def _simplify(i: Instruction) -> Instruction | None:
    return b.reshape(dot(i, *map(_squeezed, sides(i))), i.dims) if i.opcode == "dot" else None


def run(module: Module) -> Module:
    return rewrite_module(module, _simplify)
