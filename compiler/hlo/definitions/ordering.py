"""Ops that only say when work happens, or where. Here it happens at once."""

from collections.abc import Callable

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.asynchronous import RESULT_PLACE, result_place, synchronous
from compiler.hlo.shape import Shape
from compiler.hlo.types import TOKEN


def _zeros(shape: Shape) -> Instruction:
    if shape.is_tuple:
        return b.make("tuple", *map(_zeros, shape.elements))
    return b.make("after-all") if shape.type is TOKEN else b.full(0, shape)


def _start(i: Instruction) -> Instruction:
    """Only the result can be read from the state, so the rest is filled with zeros."""
    work, place = synchronous(i), result_place(i)
    if place is None:
        return work
    return b.make("tuple", *(work if k == place else _zeros(part) for k, part in enumerate(i.shape.elements)))


def _done(i: Instruction) -> Instruction:
    place = result_place(i)
    return i.operands[0] if place is None else b.element(i.operands[0], place)


DEFINITIONS: dict[str, Callable[[Instruction], Instruction]] = {
    **{f"{work}-start": _start for work in RESULT_PLACE},
    **{f"{work}-done": _done for work in RESULT_PLACE},
    **dict.fromkeys(("async-update", "domain", "add-dependency"), lambda i: i.operands[0]),
}
