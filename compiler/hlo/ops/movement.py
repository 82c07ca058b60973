"""Ops that make arrays from nothing, or rearrange elements in a fixed way."""

from compiler.hlo.attributes import INLINE, INT, INTS, PADDING, RANGES
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.table import (
    RESULT,
    Attr,
    Family,
    declare,
    require,
    require_axes,
    require_rank,
    require_reinterpretable,
)
from compiler.hlo.shape import Shape, other_axes, pick

MOVES = Family.MOVEMENT
AXES = Attr("dimensions", INTS, axes_of=0)


@declare("parameter", Family.SOURCE, 0, Attr("number", INLINE))
@declare("constant", Family.SOURCE, 0, Attr("literal", INLINE))  # None where a dump elided it
def _as_written(i: Instruction) -> Shape:
    return i.shape


@declare("iota", Family.SOURCE, 0, Attr("iota_dimension", INT, axes_of=RESULT))
def _iota(i: Instruction) -> Shape:
    require_axes([i.attrs["iota_dimension"]], i.shape.rank, "iota_dimension")
    return i.shape


@declare("broadcast", MOVES, 1, Attr("dimensions", INTS, axes_of=RESULT))
def _broadcast(i: Instruction) -> Shape:
    source, axes = i.operands[0].shape, i.attrs["dimensions"]
    require_rank(axes, source.rank, "dimensions")
    require_axes(axes, i.shape.rank, "dimensions")
    fits = pick(i.dims, axes) == source.dims
    require(fits, "dimensions {} of {} must have the sizes of {}", axes, i.shape, source)
    return source.with_dims(i.dims)


@declare("reshape", MOVES, 1)
def _reshape(i: Instruction) -> Shape:
    source = i.operands[0].shape
    require(source.size == i.shape.size, "{} and {} differ in element count", source, i.shape)
    return source.with_dims(i.dims)


@declare("bitcast", MOVES, 1)
def _bitcast(i: Instruction) -> Shape:
    """The operand's bytes under the result's type and layout."""
    source = i.operands[0].shape
    require_reinterpretable(source, i.shape)
    fits = source.size * source.type.bits == i.shape.size * i.type.bits
    require(fits, "{} and {} differ in size", source, i.shape)
    return i.shape


@declare("transpose", MOVES, 1, AXES)
def _transpose(i: Instruction) -> Shape:
    source, axes = i.operands[0].shape, i.attrs["dimensions"]
    require_rank(axes, source.rank, "dimensions")
    require_axes(axes, source.rank, "dimensions")
    return source.with_dims(pick(source.dims, axes))


@declare("reverse", MOVES, 1, AXES)
def _reverse(i: Instruction) -> Shape:
    require_axes(i.attrs["dimensions"], i.operands[0].shape.rank, "dimensions")
    return i.operands[0].shape


@declare("slice", MOVES, 1, Attr("slice", RANGES, per_axis=True))
def _slice(i: Instruction) -> Shape:
    source, ranges = i.operands[0].shape, i.attrs["slice"]
    require_rank(ranges, source.rank, "slice")
    for size, (start, limit, stride) in zip(source.dims, ranges, strict=True):
        fits = 0 <= start <= limit <= size and stride > 0
        require(fits, "[{}:{}:{}] is not a range within size {}", start, limit, stride, size)
    return source.with_dims(len(range(*bounds)) for bounds in ranges)


@declare("pad", MOVES, 2, Attr("padding", PADDING, per_axis=True))
def _pad(i: Instruction) -> Shape:
    source, filler, padding = i.operands[0].shape, i.operands[1].shape, i.attrs["padding"]
    require(filler == Shape(source.type), "the filler must be {}[], got {}", source.type, filler)
    require(source.rank, "cannot pad a scalar")
    require_rank(padding, source.rank, "padding")
    require(all(p.interior >= 0 for p in padding), "interior padding must not be negative")
    dims = [p.padded(size) for p, size in zip(padding, source.dims, strict=True)]
    require(min(dims) >= 0, "padding leaves negative sizes {}", dims)
    return source.with_dims(dims)


@declare("concatenate", MOVES, None, AXES)
def _concatenate(i: Instruction) -> Shape:
    require(i.operands, "needs at least one operand")
    first, axes = i.operands[0].shape, i.attrs["dimensions"]
    require_rank(axes, 1, "dimensions")
    require_axes(axes, first.rank, "dimensions")
    rest = other_axes(first.rank, axes)
    for shape in (operand.shape for operand in i.operands):
        fits = (shape.type, shape.rank) == (first.type, first.rank)
        fits = fits and pick(shape.dims, rest) == pick(first.dims, rest)
        require(fits, "{} and {} may differ only in dimension {}", first, shape, axes[0])
    total = sum(operand.dims[axes[0]] for operand in i.operands)
    return first.with_dims(total if k == axes[0] else size for k, size in enumerate(first.dims))
