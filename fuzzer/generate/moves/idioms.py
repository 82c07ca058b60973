"""Patterns that optimizers recognize, and near misses of them."""

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.attributes import Padding
from compiler.hlo.ir import Instruction
from compiler.hlo.shape import Shape
from compiler.hlo.term import Term
from compiler.hlo.types import PRED, ElementType, Kind, integer_type
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.elementwise import shift_amount


def nearly(g: Draft, number: int) -> int:
    """Usually the number that makes the pattern, and sometimes one that must not match it."""
    return number + g.rng.choice((-1, 1)) if g.chance(0.15) else number


def wider(g: Draft, type_: ElementType) -> ElementType:
    bits = min(max(type_.bits * g.rng.choice((2, 2, 4, 8)), 8), 64)
    return integer_type(bits, type_.is_signed != g.chance(0.25))


def _number(x: Term, number: int) -> Term:
    return x.like(number % (1 << 64) if number > 0 else max(number, -(1 << 63)))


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
    return b.make(
        "select", mask, first, x if g.chance(0.2) else g.varied(x if g.chance(0.8) else g.partner(x))
    )


@move(rank=1)
def work_per_part(g: Draft, x: Instruction) -> Instruction | None:
    """Pieces of the last axis get different work, and may change places."""
    axis, size = x.shape.rank - 1, x.dims[-1]
    if size < 2:
        return None
    cuts = (
        [size // 2]
        if g.chance(0.4)
        else sorted(g.rng.sample(range(1, size), min(size - 1, g.rng.randint(1, 3))))
    )
    parts = [b.slice_axis(x, axis, *ends) for ends in zip([0, *cuts], [*cuts, size], strict=True)]
    parts = [g.varied(parts[k], g.rng.choice((0, 1, 1, 2))) for k in g.shuffled(len(parts), 0.3)]
    return b.make("concatenate", *parts, dimensions=(axis,))


@move(Kind.INTEGER, scalar=True)
def saturate(g: Draft, x: Instruction) -> Instruction:
    form, a = g.rng.randrange(4), Term(x)
    if form == 0:  # without widening
        y = Term(g.partner(x))
        if g.chance(0.5):
            return (a - y).where(a.compare(g.rng.choice(("GT", "GE")), y), 0).i
        return (a + y).where((a + y).compare(g.rng.choice(("GE", "GT")), a), _number(a, x.type.highest)).i
    if form == 1:  # packing
        narrow = integer_type(max(x.type.bits // g.rng.choice((2, 2, 4)), 8), g.chance(0.5))
    else:
        narrow, wide = x.type, wider(g, x.type)
        a = a.to(wide).op(g.rng.choice(("add", "subtract", "add", "multiply")), Term(g.partner(x)).to(wide))
    limits = [("maximum", narrow.lowest), ("minimum", narrow.highest)]
    for opcode, limit in g.rng.sample(limits, g.rng.choice((2, 2, 2, 1))):
        a = a.op(opcode, _number(a, nearly(g, limit)))
    return a.to(narrow).i


@move(Kind.INTEGER, scalar=True)
def rotate(g: Draft, x: Instruction) -> Instruction:
    amount, low = Term(shift_amount(g, x)), Term(x if g.chance(0.6) else g.partner(x))
    rest = -amount & x.type.bits - 1 if g.chance(0.5) else amount.like(nearly(g, x.type.bits)) - amount
    return (
        (Term(x) << amount)
        .op(g.rng.choice(("or", "or", "xor", "add")), low.op("shift-right-logical", rest))
        .i
    )


@move(Kind.INTEGER, scalar=True)
def widened(g: Draft, x: Instruction) -> Instruction:
    """Averages, high halves of products, and other work in a wider type whose result is narrow."""
    wide = wider(g, x.type)
    other = g.partner(x, x.shape.with_type(integer_type(x.type.bits, x.type.is_signed != g.chance(0.2))))
    a, y, form = Term(x).to(wide), Term(other).to(wide), g.rng.randrange(4)
    if form == 0:
        result = (a + y + 1 if g.chance(0.6) else a + y) >> nearly(g, 1)
    elif form == 1:
        bits = nearly(g, x.type.bits)
        result = (
            (a * y + _number(a, 1 << bits - 2) >> bits - 1) if bits > 2 and g.chance(0.3) else a * y >> bits
        )
    else:
        result = Term(g.varied(a.op(g.rng.choice(("add", "subtract", "multiply")), y).i, form - 1))
    return result.to(x.type).i


@move(Kind.INTEGER | Kind.FLOAT, scalar=True)
def absolute_difference(g: Draft, x: Instruction) -> Instruction:
    a, y, form = Term(x), Term(g.partner(x)), g.rng.randrange(3)
    if form == 0:
        return (a - y).where(a.compare(g.rng.choice(("GT", "GE", "LT")), y), y - a).i
    if form == 1 or x.type.is_float:
        return (a.op("maximum", y) - a.op("minimum", y)).i
    wide = integer_type(wider(g, x.type).bits, signed=True)
    return abs(a.to(wide) - y.to(wide)).to(x.type if g.chance(0.5) else wide).i


@move(Kind.INTEGER, scalar=True)
def bit_trick(g: Draft, x: Instruction) -> Instruction:
    a, bits = Term(x), x.type.bits
    k, top = g.rng.choice((bits // 2, g.rng.randrange(bits))), nearly(g, bits - 1)

    def partner() -> Term:
        return Term(g.partner(x))

    def sign_mask() -> Term:
        return a.op("shift-right-arithmetic", top)

    def blend(mask: Term) -> Term:
        return a & mask | partner() & mask.op("not")

    tricks = (
        lambda: a.op(g.rng.choice(("and", "or", "xor")), a - 1),
        lambda: a & -a,
        lambda: (a << k).op("shift-right-arithmetic", nearly(g, k)),
        lambda: a >> k & _number(a, (1 << g.rng.randint(1, bits)) - 1),
        lambda: a & _number(a, nearly(g, (1 << k) - 1)),
        lambda: (a ^ sign_mask()) - sign_mask(),
        lambda: sign_mask() & partner(),
        lambda: blend(-Term(g.predicate(x)).to(x.type) if g.chance(0.5) else partner()),
        lambda: a.op(g.rng.choice(("add", "subtract", "multiply")), Term(g.predicate(x)).to(x.type)),
        lambda: a.compare("GT", y := partner()).to(x.type) - a.compare("LT", y).to(x.type),
        lambda: partner().where((a & _number(a, 1 << k)).compare(g.rng.choice(("EQ", "NE")), 0), a),
        lambda: (a - Term(g.constant(x.shape, x))).to(integer_type(bits, False)).compare("LT", k + 1),
        lambda: ((a & -a) - 1).op("popcnt"),
    )
    return g.rng.choice(tricks)().i


@move(Kind.ORDERED, rank=1)
def with_position(g: Draft, x: Instruction) -> Instruction:
    """Work that depends on the loop counter, often in a type narrow enough to wrap."""
    type_ = x.type if x.type is not PRED and g.chance(0.5) else g.index_type()
    position = g.varied(b.iota(x.shape.with_type(type_), g.rng.randrange(x.shape.rank)), g.rng.randrange(3))
    if x.type is PRED or g.chance(0.3):
        limit = g.small_constant(position.shape, 0, max(x.dims))
        mask = b.compare(g.rng.choice(("LT", "GE", "GT", "EQ", "NE")), position, limit)
        return b.make("select", mask, x, g.partner(x))
    return b.make(
        g.rng.choice(("add", "add", "multiply", "subtract", "maximum")), x, b.convert(position, x.type)
    )


def _combine(g: Draft, x: Instruction, y: Instruction) -> Instruction:
    opcodes = ("add", "subtract", "multiply") + ("maximum", "minimum") * (not x.type.is_complex)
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
    padding = tuple(Padding(step * (a == axis), -step * (a == axis)) for a in range(x.shape.rank))
    return _combine(g, x, b.make("pad", x, g.partner(x, Shape(x.type)), padding=padding))


@move(rank=1)
def interleave(g: Draft, x: Instruction) -> Instruction:
    parts = [x, *(g.varied(x) if g.chance(0.6) else g.partner(x) for _ in range(g.rng.choice((1, 1, 2, 3))))]
    columns = [b.reshape(part, (*x.dims, 1)) for part in parts]
    return b.make("concatenate", *columns, dimensions=(x.shape.rank,))
