"""Work that differs from lane to lane, and elements that meet others of the same array."""

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.attributes import Padding
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.shape import Shape
from compiler.hlo.term import Term
from compiler.hlo.types import PRED, S32, Kind
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.elementwise import one_of

_MOST_SHUFFLED = 64


@move(rank=1)
def alternate_lanes(g: Draft, x: Instruction) -> Instruction:
    """Neighbouring elements get different work."""
    period = g.rng.choice((2, 2, 2, 3, 4, 8))
    pattern = [True, False] if period == 2 else [g.chance(0.5) for _ in range(period)]
    if x.shape.size > 512 or g.chance(0.15):
        position = Term(b.iota(x.shape.with_type(g.index_type()), x.shape.rank - 1))
        mask = position.op("remainder", period).compare("EQ", 0).i
    else:
        mask = b.constant(np.resize(np.array(pattern), x.dims))
    first = g.varied(x, g.rng.choice((1, 1, 2)))
    second = x if g.chance(0.2) else g.varied(x if g.chance(0.8) else g.partner(x))
    return b.make("select", mask, first, second)


@move(rank=1)
def work_per_part(g: Draft, x: Instruction) -> Instruction | None:
    """Pieces of the last axis get different work, and may change places."""
    axis, size = x.shape.rank - 1, x.dims[-1]
    if size < 2:
        return None
    cuts = [size // 2]
    if not g.chance(0.4):
        cuts = sorted(g.rng.sample(range(1, size), min(size - 1, g.rng.randint(1, 3))))
    parts = [b.slice_axis(x, axis, *ends) for ends in zip([0, *cuts], [*cuts, size], strict=True)]
    parts = [g.varied(parts[k], g.rng.choice((0, 1, 1, 2))) for k in g.shuffled(len(parts), 0.3)]
    return b.make("concatenate", *parts, dimensions=(axis,))


def _combine(g: Draft, x: Instruction, y: Instruction) -> Instruction:
    opcodes = ("add", "subtract", "multiply") + (() if x.type.is_complex else ("maximum", "minimum"))
    return b.make(g.rng.choice(("and", "or", "xor") if x.type is PRED else opcodes), x, y)


@move(rank=1)
def reuse_element(g: Draft, x: Instruction) -> Instruction | None:
    """One lane of a value is also used by itself."""
    axis, source = g.rng.randrange(x.shape.rank), g.rng.choice([x, *(y for y in g.pool if y.dims == x.dims)])
    if x.shape.size == 0:
        return None
    at = g.rng.choice((0, x.dims[axis] - 1, g.rng.randrange(x.dims[axis])))
    lane = b.convert(g.varied(b.slice_axis(source, axis, at, at + 1), g.rng.randrange(2)), x.type)
    if g.chance(0.4):
        return lane
    return _combine(g, x, b.spread(lane, x, tuple(a for a in range(x.shape.rank) if a != axis)))


@move(rank=1)
def neighbours(g: Draft, x: Instruction) -> Instruction | None:
    """Each element meets another of the same array."""
    axis, form = x.shape.rank - 1 if g.chance(0.8) else 0, g.rng.randrange(4)
    size, step = x.dims[axis], g.rng.choice((1, 1, 2, 3, 4))
    if size <= step:
        return None
    if form == 0:
        stride = step + 1
        end = size // stride * stride
        return _combine(g, *(b.slice_axis(x, axis, k, end, stride) for k in g.rng.sample(range(stride), 2)))
    head, tail = b.slice_axis(x, axis, 0, size - step), b.slice_axis(x, axis, step, size)
    if form == 1:
        return _combine(g, head, tail)
    if form == 2:
        return _combine(g, x, b.make("concatenate", tail, b.slice_axis(x, axis, 0, step), dimensions=(axis,)))
    padding = tuple(Padding(step, -step) if a == axis else Padding() for a in range(x.shape.rank))
    return _combine(g, x, b.make("pad", x, g.partner(x, Shape(x.type)), padding=padding))


@move(rank=1)
def interleave(g: Draft, x: Instruction) -> Instruction:
    parts = [x, *(g.varied(x) if g.chance(0.6) else g.partner(x) for _ in range(g.rng.choice((1, 1, 2, 3))))]
    columns = [b.reshape(part, (*x.dims, 1)) for part in parts]
    return b.make("concatenate", *columns, dimensions=(x.shape.rank,))


def _lane_order(g: Draft, size: int, sources: int) -> list[int]:
    """Places in `sources` arrays of `size` that lie end to end: the patterns that machines have
    instructions for, often with one lane out of line."""
    count, whole = g.rng.choice((size, size, size, size, max(size // 2, 2), 2 * size)), size * sources
    step, start, group = g.rng.choice((1, 2, 2, 3, 4)), g.rng.randrange(whole), g.rng.choice((2, 2, 4, 4, 8))
    within = [g.rng.randrange(group) + size * g.rng.randrange(sources) for _ in range(group)]
    patterns = (
        lambda _: g.rng.randrange(whole),
        g.shuffled(whole).__getitem__,
        lambda k: k ^ step,
        lambda k: k + start,
        lambda k: k // group + start // group * group,
        lambda k: k * (step + 1) + start % (step + 1),
        lambda k: k // 2 + k % 2 * (whole // 2) + start % 2 * (whole // 4),
        lambda k: k // group * group + within[k % group],
        lambda k: k + size * g.rng.randrange(sources),
        lambda k: k % group,
    )
    pattern = g.rng.choice(patterns)
    order = [pattern(k % whole) % whole for k in range(count)]
    if g.chance(0.3):
        order[g.rng.randrange(count)] = g.rng.randrange(whole)
    return order


@move(rank=1)
def shuffle(g: Draft, x: Instruction) -> Instruction | None:
    """Lanes of one or two arrays, in a fixed order that may repeat some."""
    axis, size, sources = x.shape.rank - 1, x.dims[-1], g.rng.choice((1, 1, 2))
    if not 1 < size <= _MOST_SHUFFLED or not x.shape.size:
        return None
    order = b.constant(np.array(_lane_order(g, size, sources), S32.dtype))
    source = x
    if sources == 2:
        other = b.full(0, x.shape) if g.chance(0.2) else g.varied(x) if g.chance(0.4) else g.partner(x)
        source = b.make("concatenate", x, other, dimensions=(axis,))
    indexing = Indexing(tuple(range(axis)), (axis,), (axis,), (), (), 1, source.shape, order.shape)
    moved = b.make("gather", source, order, slice_sizes=(*x.dims[:-1], 1), **indexing.attrs("gather"))
    return _combine(g, x, moved) if moved.dims == x.dims and g.chance(0.3) else moved


@move(Kind.ORDERED, rank=1)
def odd_lanes(g: Draft, x: Instruction) -> Instruction | None:
    """A few lanes come from elsewhere: constants, one scalar, or values of another type."""
    if not 1 < x.shape.size <= _MOST_SHUFFLED:
        return None
    share, form = g.rng.choice((0.0, 0.25, 0.5)), g.rng.randrange(4)
    odd = np.array([g.chance(share) for _ in range(x.shape.size)])
    odd[g.rng.randrange(len(odd))] = True
    shape = x.shape.with_type(g.type(Kind.ORDERED) or x.type)
    if form == 0:
        other = g.constant(x.shape)
    elif form == 1:
        other = b.broadcast(g.partner(x, shape.with_dims(())), x.dims)
    else:
        other = g.partner(x, shape)
    return b.make("select", b.constant(odd.reshape(x.dims)), b.convert(other, x.type), x)


@move(Kind.INTEGER | Kind.FLOAT, rank=1)
def lane_constants(g: Draft, x: Instruction) -> Instruction | None:
    """An operand that makes the op vanish in some lanes, and turn into a cheaper one in others."""
    if not 1 < x.shape.size <= _MOST_SHUFFLED:
        return None
    top = x.type.bits - 1
    numbers = (0, 0, 1, 1, -1, 2, 3, 4, top, 1 << g.rng.randint(0, top), (1 << g.rng.randint(1, top + 1)) - 1)
    few = g.rng.sample(numbers, g.rng.choice((2, 2, 3, 5)))
    period = g.rng.choice((2, 4, x.shape.size, x.shape.size))
    words = np.array([g.rng.choice(few) % (1 << 64) for _ in range(period)], np.uint64).view(np.int64)
    operand = b.constant(np.resize(words.astype(x.type.dtype), x.dims))
    shifts = "shift-left shift-left shift-right-logical shift-right-arithmetic"
    opcodes = f"add add subtract multiply multiply divide remainder and or xor maximum minimum {shifts}"
    return one_of(g, x, opcodes, operand)
