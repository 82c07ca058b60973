"""A rotation, a rounding and a comparison."""

from collections.abc import Callable

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.term import Term
from compiler.hlo.types import F32


def _shuffle(i: Instruction) -> Instruction:
    """A positive shift moves elements toward lower indices."""
    (x,) = i.operands
    for axis, shift in zip(i.attrs["dimensions"], i.attrs["shifts"], strict=True):
        size = x.dims[axis]
        if first := shift % max(size, 1):
            parts = b.slice_axis(x, axis, first, size), b.slice_axis(x, axis, 0, first)
            x = b.make("concatenate", *parts, dimensions=(axis,))
    return x


def _stochastic_convert(i: Instruction) -> Instruction:
    """Rounds away from zero if the random bits, read as a fraction, are below the operand's fraction."""
    x, random = map(Term, i.operands)
    x = x.to(F32) if x.i.type.is_narrow_float else x
    whole = abs(x).op("floor")
    threshold = ((abs(x) - whole) * 2.0**random.i.type.bits).to(random.i.type)
    size = (whole + 1).where(random.compare("LT", threshold), whole)
    return (-size).where(x.compare("LT", 0), size).to(i.type).i


def _weak_compare(i: Instruction) -> Instruction:
    (x, y), direction = map(Term, i.operands), i.attrs["direction"]
    x_is_nan, y_is_nan = x.compare("NE", x), y.compare("NE", y)
    return x_is_nan.compare(direction, y_is_nan).where(x_is_nan | y_is_nan, x.compare(direction, y)).i


DEFINITIONS: dict[str, Callable[[Instruction], Instruction]] = {
    "shuffle": _shuffle,
    "stochastic-convert": _stochastic_convert,
    "weak-compare": _weak_compare,
}
