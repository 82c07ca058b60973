"""Variants of dot."""

from collections.abc import Callable
from dataclasses import replace

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.composite import as_dot
from compiler.hlo.shape import Shape, other_axes
from compiler.hlo.term import Term
from compiler.hlo.types import F32, F64, S64


def _scaled(x: Instruction, scale: Instruction) -> Instruction:
    type_ = F64 if F64 in (x.type, scale.type) else F32
    counts = scale.dims or (1,) * x.shape.rank
    blocks = tuple(n for size, count in zip(x.dims, counts, strict=True) for n in (count, size // count))
    scales = b.broadcast(b.reshape(b.convert(scale, type_), counts), blocks, range(0, len(blocks), 2))
    return b.make("multiply", b.convert(x, type_), b.reshape(scales, x.dims))


def _scaled_dot(i: Instruction) -> Instruction:
    lhs, rhs = _scaled(*i.operands[::2]), _scaled(*i.operands[1::2])
    return b.convert(as_dot(replace(i, shape=Shape(lhs.type)), lhs, rhs), i.type)


def _in_group(x: Instruction, axis: int, sizes: Instruction, group: int) -> Instruction:
    """`x`, with zeros outside one group of places along `axis`."""
    start, end = (
        b.total(b.slice_axis(b.convert(sizes, S64), 0, 0, count), [0]) for count in (group, group + 1)
    )
    place = Term(b.iota(Shape(S64, x.dims), axis))
    inside = place.compare("GE", Term(b.broadcast(start, x.dims))) & place.compare(
        "LT", Term(b.broadcast(end, x.dims))
    )
    return Term(x).where(inside, 0).i


def _ragged_dot(i: Instruction) -> Instruction:
    """Rows past the last group are zero."""
    (lhs, rhs, sizes), (ragged,) = i.operands, i.attrs["lhs_ragged_dims"]
    summed, groups = i.attrs["lhs_contracting_dims"], range(sizes.dims[0])
    if ragged in summed:
        rhs_axis = i.attrs["rhs_contracting_dims"][summed.index(ragged)]
        products = (
            as_dot(i, _in_group(lhs, ragged, sizes, g), _in_group(rhs, rhs_axis, sizes, g)) for g in groups
        )
        parts = [b.reshape(product, (1, *product.dims)) for product in products]
        return b.make("concatenate", *parts, dimensions=(0,)) if parts else b.full(0, i.shape)
    rows, result = other_axes(lhs.shape.rank, summed).index(ragged), b.full(0, i.shape)
    for group in groups:
        product = as_dot(i, lhs, b.slice_axis(rhs, i.attrs["rhs_group_dims"][0], group, group + 1))
        result = b.make("add", result, _in_group(b.reshape(product, i.dims), rows, sizes, group))
    return result


DEFINITIONS: dict[str, Callable[[Instruction], Instruction]] = {
    "dot-general": lambda i: as_dot(i, *i.operands),
    "scaled-dot": _scaled_dot,
    "ragged-dot": _ragged_dot,
}
