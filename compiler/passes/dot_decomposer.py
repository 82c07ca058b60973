"""Brings each dot to the form [batch..., m..., k] x [batch..., k, n...], with one summed axis.

The products are added in the same order as before. Free axes are not merged: the emitter nests a
loop for each, and a merged index would have to be divided apart again.
"""

import math

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import Dims, pick
from compiler.passes.dots import Side, dot, sides


def _arranged(side: Side, order: Dims) -> Side:
    return side.renumbered(b.transpose(side.x, order), order.index)


def _merged(side: Side) -> Side:
    if (count := len(side.contracting)) < 2:
        return side
    if side.contracting != tuple(range(side.contracting[0], side.contracting[0] + count)):
        side = _arranged(side, side.batch + side.free + side.contracting)
    first, dims = side.contracting[0], side.x.dims
    x = b.reshape(side.x, (*dims[:first], math.prod(pick(dims, side.contracting)), *dims[first + count :]))
    return side._replace(contracting=(first,)).renumbered(x, lambda k: k if k <= first else k - count + 1)


def _decompose(i: Instruction) -> Instruction | None:
    if i.opcode != "dot":
        return None
    lhs, rhs = map(_merged, sides(i))
    return dot(
        i,
        _arranged(lhs, lhs.batch + lhs.free + lhs.contracting),
        _arranged(rhs, rhs.batch + rhs.contracting + rhs.free),
    )


def run(module: Module) -> Module:
    return rewrite_module(module, _decompose)
