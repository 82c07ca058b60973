"""Elements of the ops that move data: each is an operand's element at another index."""

from collections.abc import Callable, Sequence
from functools import partial

from compiler.codegen import conversion
from compiler.codegen.elements import Element, Elements, rule
from compiler.codegen.index import SCALAR, Coordinate, Index, Truth
from compiler.codegen.values import Value
from compiler.hlo.attributes import Padding
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.shape import inverse, other_axes
from compiler.hlo.types import ElementType, integer_type


@rule("iota")
def _iota(e: Elements, i: Instruction, index: Index) -> Element:
    position = e.loops.value(e.loops.coordinates(index)[i.attrs["iota_dimension"]])
    return conversion.convert(e.f, position, integer_type(position.bits, signed=True), i.type)


@rule("broadcast")
def _broadcast(e: Elements, i: Instruction, index: Index) -> Element:
    axes = i.attrs["dimensions"]
    return e.of(i.operands[0], [e.loops.coordinates(index)[axis] for axis in axes])


@rule("reshape")
def _reshape(e: Elements, i: Instruction, index: Index) -> Element:
    (x,) = i.operands
    if index.coordinates is not None and [d for d in x.dims if d != 1] == [d for d in i.dims if d != 1]:
        kept = (c for c, size in zip(index.coordinates, i.dims, strict=True) if size != 1)
        return e.of(x, [0 if size == 1 else next(kept) for size in x.dims])
    return e.at(x, Index(x.dims, None, e.loops.offset(index)))


@rule("transpose")
def _transpose(e: Elements, i: Instruction, index: Index) -> Element:
    at = e.loops.coordinates(index)
    return e.of(i.operands[0], [at[axis] for axis in inverse(i.attrs["dimensions"])])


@rule("reverse")
def _reverse(e: Elements, i: Instruction, index: Index) -> Element:
    at = list(e.loops.coordinates(index))
    for axis in i.attrs["dimensions"]:
        at[axis] = e.loops.subtract(i.dims[axis] - 1, at[axis])
    return e.of(i.operands[0], at)


@rule("slice")
def _slice(e: Elements, i: Instruction, index: Index) -> Element:
    pairs = zip(e.loops.coordinates(index), i.attrs["slice"], strict=True)
    return e.of(i.operands[0], [e.loops.add(e.loops.scale(c, r.stride), r.start) for c, r in pairs])


@rule("bitcast-convert")
def _bitcast_convert(e: Elements, i: Instruction, index: Index) -> Element:
    """Between widths. The narrow side's last axis runs from the least significant part."""
    f, (x,), at = e.f, i.operands, e.loops.coordinates(index)
    if x.type.is_complex:
        return _bitcast_complex(e, i, at)
    if x.type.bits > i.type.bits:
        whole = conversion.to_bits(f, e.of(x, at[:-1]))
        amount = f.resize(e.loops.value(e.loops.scale(at[-1], i.type.bits)), whole.bits)
        bits = f.resize(f.binary("lshr", whole, amount), i.type.bits)
    else:
        pieces = [conversion.to_bits(f, e.of(x, (*at, k))) for k in range(x.dims[-1])]
        bits = f.resize(pieces[0], i.type.bits)
        for k, piece in enumerate(pieces[1:], 1):
            bits = f.binary("or", bits, f.binary("shl", f.resize(piece, bits.bits), k * piece.bits))
    return conversion.from_bits(f, bits, i.type)


def _bitcast_complex(e: Elements, i: Instruction, at: Sequence[Coordinate]) -> Value:
    """Each half of a c128 holds a c64."""
    f, (x,) = e.f, i.operands
    if x.type.bits > i.type.bits:
        first = f.icmp("eq", e.loops.value(at[-1]), 0)
        half = f.select(first, *conversion.parts(f, e.of(x, at[:-1])))
        bits = conversion.to_bits(f, half)  # and not a vector, whose lanes' order depends on the machine
        words = (f.resize(word, 32) for word in (bits, f.binary("lshr", bits, 32)))
        return conversion.make_complex(f, *(f.cast("bitcast", word, "float") for word in words))

    def joined(z: Value) -> Value:
        low, high = (f.resize(conversion.to_bits(f, part), 64) for part in conversion.parts(f, z))
        return f.cast("bitcast", f.binary("or", low, f.binary("shl", high, 32)), "double")

    return conversion.make_complex(f, *(joined(e.of(x, (*at, k))) for k in range(2)))


def unpadded(
    e: Elements, at: Sequence[Coordinate], padding: Sequence[Padding], dims: Sequence[int]
) -> tuple[Truth, list[Coordinate]]:
    """Whether a place in a padded array holds an element of the original, and which."""
    inside: Truth = 0 not in dims
    found = []
    for coordinate, (low, high, interior), size in zip(at, padding, dims, strict=True):
        shifted = e.loops.subtract(coordinate, low)
        if low > 0 or high > 0:
            inside = e.loops.both(inside, e.loops.within(shifted, (size - 1) * (interior + 1) + 1))
        inside = e.loops.both(
            inside, not interior or e.loops.within(e.loops.remainder(shifted, interior + 1), 1)
        )
        found.append(e.loops.divide(shifted, interior + 1))
    return inside, found


def guarded(
    e: Elements,
    inside: Truth,
    x: Instruction,
    at: Sequence[Coordinate],
    otherwise: Callable[[], Value],
    type_: ElementType | None = None,
) -> Value:
    """The element of `x`, converted to `type_`, at a place that is valid only if `inside`."""

    def read(place: Sequence[Coordinate] = at) -> Value:
        return conversion.convert(e.f, e.of(x, place), x.type, type_ or x.type)

    if isinstance(inside, bool):
        return read() if inside else otherwise()
    if e.may_branch:
        return e.branch(inside, read, otherwise)
    safe = [c if isinstance(c, int) else e.loops.choose(inside, c, 0) for c in at]
    return e.f.select(inside, read(safe), otherwise())


@rule("pad")
def _pad(e: Elements, i: Instruction, index: Index) -> Element:
    x, filler = i.operands
    inside, at = unpadded(e, e.loops.coordinates(index), i.attrs["padding"], x.dims)
    return guarded(e, inside, x, at, partial(e.at, filler, SCALAR))


@rule("concatenate")
def _concatenate(e: Elements, i: Instruction, index: Index) -> Element:
    axis, at = i.attrs["dimensions"][0], e.loops.coordinates(index)
    start, value = 0, None
    for x in (operand for operand in i.operands if operand.dims[axis]):
        shifted = e.loops.subtract(at[axis], start)
        inside = e.loops.within(shifted, x.dims[axis])
        start += x.dims[axis]
        if inside is False:
            continue
        if value is None:  # the first candidate stands for whatever no later one claims
            value = e.of(x, (*at[:axis], e.loops.choose(inside, shifted, 0), *at[axis + 1 :]))
        else:
            value = guarded(e, inside, x, (*at[:axis], shifted, *at[axis + 1 :]), partial(_same, value))
    return value


def _same(value: Value) -> Value:
    return value


def clamped_start(e: Elements, raw: Value, signed: bool, last: int) -> tuple[Coordinate, Truth]:
    """A start index forced into [0, last], and whether it was there already."""
    if raw.ref.removeprefix("-").isdigit():
        start = int(raw.ref) if signed else int(raw.ref) % (1 << raw.bits)
        return min(max(start, 0), last), 0 <= start <= last
    f = e.f
    wide = f.resize(raw, max(raw.bits, f.style.index_bits), signed)
    raised = f.select(f.icmp("slt", wide, 0), wide.like(0), wide) if signed else wide
    lowered = f.select(f.icmp("ugt", raised, last), wide.like(last), raised)
    return f.resize(lowered, f.style.index_bits) if last else 0, f.icmp("ule", wide, last)


def dynamic_starts(e: Elements, i: Instruction, sizes: Sequence[int]) -> list[Coordinate]:
    starts = i.operands[len(i.operands) - len(sizes) :]
    return [
        clamped_start(e, e.at(start, SCALAR), start.type.is_signed, whole - size)[0]
        for start, whole, size in zip(starts, i.operands[0].dims, sizes, strict=True)
    ]


@rule("dynamic-slice")
def _dynamic_slice(e: Elements, i: Instruction, index: Index) -> Element:
    pairs = zip(dynamic_starts(e, i, i.dims), e.loops.coordinates(index), strict=True)
    return e.of(i.operands[0], [e.loops.add(start, offset) for start, offset in pairs])


def operand_place(
    e: Elements, i: Instruction, sizes: Sequence[int], at: Sequence[Coordinate]
) -> tuple[Truth, list[Coordinate]]:
    """For a place in gather's result or scatter's updates: whether its window fits unclamped, and
    the place in the operand."""
    indexing, indices = Indexing.of(i), i.operands[len(i.operands) // 2]
    listed = [at[axis] for axis in other_axes(len(at), indexing.window_axes)]
    place: list[Coordinate] = [0] * len(sizes)
    fits: Truth = True
    for component, axis in enumerate(indexing.index_map):
        vector = listed[: indexing.vector_axis] + [component] + listed[indexing.vector_axis :]
        raw = e.of(indices, vector if indexing.vector_axis < indices.shape.rank else listed)
        last = indexing.operand.dims[axis] - sizes[axis]
        place[axis], unclamped = clamped_start(e, raw, indices.type.is_signed, last)
        fits = e.loops.both(fits, unclamped)
    for axis, theirs in zip(indexing.operand_batch, indexing.indices_batch, strict=True):
        place[axis] = listed[indexing.position_axes.index(theirs)]
    for axis, within in zip(indexing.spanned, indexing.window_axes, strict=True):
        place[axis] = e.loops.add(place[axis], at[within])
    return fits, place


@rule("gather")
def _gather(e: Elements, i: Instruction, index: Index) -> Element:
    _, place = operand_place(e, i, i.attrs["slice_sizes"], e.loops.coordinates(index))
    return e.of(i.operands[0], place)
