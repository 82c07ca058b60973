"""Chooses how each intermediate array lies in memory.

Loops write in row-major order, so that is the rule, whatever the program asked for. The exception
is an array that is only read by dots and convolutions. They read each element many times, so the
axis along which they sum becomes the contiguous one.
"""

from collections.abc import Iterator
from dataclasses import replace

from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.linalg import dot_axes
from compiler.hlo.shape import Shape, other_axes, tuple_shape
from compiler.passes.blocks import map_blocks, replace_in_order


def _summed_axes(computation: Computation, x: Instruction, fused: bool = False) -> Iterator[int | None]:
    """For each use of `x`, the axis of the innermost sum over it, if there is one."""
    for user in computation.users[x]:
        for side in (k for k, operand in enumerate(user.operands) if operand is x):
            if user.opcode == "fusion":
                yield from _summed_axes(user.attrs["calls"], user.attrs["calls"].parameters[side], True)
            elif user.opcode == "transpose" and fused:
                inner = _summed_axes(computation, user, fused)
                yield from (None if k is None else user.attrs["dimensions"][k] for k in inner)
            elif user.opcode == "dot":
                yield (None, *dot_axes(user, side)[2])[-1]
            else:
                yield user.attrs["dim_labels"][side][1] if user.opcode == "convolution" else None
    if x is computation.root:
        yield None


def _laid_out(shape: Shape, minor: int | None = None) -> Shape:
    if shape.is_tuple:
        return tuple_shape(map(_laid_out, shape.elements))
    first = () if minor is None or shape.dims[minor] == 1 else (minor,)
    return Shape(shape.type, shape.dims, layout=first + other_axes(shape.rank, first)[::-1])


def _assign(computation: Computation) -> Computation:
    def rule(old: Instruction, i: Instruction) -> Instruction:
        if i.opcode in ("parameter", "constant", "tuple", "get-tuple-element"):
            return i  # not theirs to choose
        axes = set(_summed_axes(computation, old)) if i.shape.rank > 1 else set()
        shape = _laid_out(i.shape, axes.pop() if len(axes) == 1 else None)
        pairs = zip(shape.leaves(), i.shape.leaves(), strict=True)
        return i if all(x.major_to_minor == y.major_to_minor for x, y in pairs) else replace(i, shape=shape)

    return replace_in_order(computation, rule)


def run(module: Module) -> Module:
    return map_blocks(module, _assign)
