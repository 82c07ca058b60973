"""Patterns that optimizers recognize, and near misses of them."""

import math
from collections.abc import Callable

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.elementwise import DIRECTIONS
from compiler.hlo.term import Term
from compiler.hlo.types import PRED, ElementType, Kind, integer_type
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.elementwise import SHIFTS, one_of, shift_amount


def nearly(g: Draft, number: int) -> int:
    """Usually the number that makes the pattern, and sometimes one that must not match it."""
    return number + g.rng.choice((-1, 1)) if g.chance(0.1) else number


def wider(g: Draft, type_: ElementType) -> ElementType:
    bits = min(max(type_.bits * g.rng.choice((2, 2, 4, 8)), 8), 64)
    return integer_type(bits, type_.is_signed != g.chance(0.25))


def _number(x: Term, number: int) -> Term:
    return x.like(number % (1 << 64) if number > 0 else max(number, -(1 << 63)))


def _saturate_unwidened(g: Draft, x: Instruction) -> Instruction:
    a = Term(x).to(integer_type(x.type.bits, signed=g.chance(0.1)))
    y, above = Term(g.partner(a.i)), g.rng.choice(("GT", "GE"))
    forms = (
        lambda: (a - y).where(a.compare(above, y), 0),
        lambda: a.op("maximum", y) - y,
        lambda: (a + y).where((a + y).compare(above, a), _number(a, a.i.type.highest)),
        lambda: a.op("minimum", y.op("not")) + y,
    )
    return g.rng.choice(forms)().i


@move(Kind.INTEGER, scalar=True)
def saturate(g: Draft, x: Instruction) -> Instruction:
    if g.chance(0.35):
        return _saturate_unwidened(g, x)
    if g.chance(0.25):  # packing
        a = Term(x).to(integer_type(x.type.bits, g.chance(0.6)))
        narrow = integer_type(max(x.type.bits // g.rng.choice((2, 2, 4)), 8), g.chance(0.5))
    else:
        narrow = integer_type(min(x.type.bits, 32), g.chance(0.7))
        # An unsigned type could not hold the results that are too low.
        wide, a = integer_type(wider(g, narrow).bits, g.chance(0.9)), Term(x).to(narrow)
        opcode = g.rng.choice(("add", "add", "add", "subtract", "subtract", "multiply"))
        a = a.to(wide).op(opcode, Term(g.partner(a.i)).to(wide))
    limits = [("maximum", narrow.lowest), ("minimum", narrow.highest)]
    for opcode, limit in g.rng.sample(limits, g.rng.choice((2, 2, 2, 2, 1))):
        a = a.op(opcode, _number(a, nearly(g, limit)))
    return a.to(narrow).i


@move(Kind.INTEGER, scalar=True)
def rotate(g: Draft, x: Instruction) -> Instruction:
    amount, low = Term(shift_amount(g, x)), Term(x if g.chance(0.6) else g.partner(x))
    rest = -amount & x.type.bits - 1 if g.chance(0.5) else amount.like(nearly(g, x.type.bits)) - amount
    join = g.rng.choice(("or", "or", "xor", "add"))
    return (Term(x) << amount).op(join, low.op("shift-right-logical", rest)).i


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
        rounds = bits > 2 and g.chance(0.3)
        result = a * y + _number(a, 1 << bits - 2) >> bits - 1 if rounds else a * y >> bits
    else:
        result = Term(g.varied(a.op(g.rng.choice(("add", "subtract", "multiply")), y).i, form - 1))
    return result.to(x.type).i


@move(Kind.BITS, scalar=True)
def promoted(g: Draft, x: Instruction) -> Instruction:
    """As C computes: narrow values of either sign meet in a wide type, and the result is cut back.

    Optimizers then work out how few bits would have done, so constants lie near those widths.
    """
    wide = integer_type(64 if x.type.bits >= 32 else g.rng.choice((16, 32, 32, 32, 64)), g.chance(0.7))

    def narrow() -> ElementType:
        return g.type(Kind.BITS, lambda t: t.bits < wide.bits) or x.type

    def operand() -> Instruction:
        if g.chance(0.6):
            return b.convert(g.partner(x, x.shape.with_type(narrow())), wide)
        limit = g.rng.choice((1, -1)) << g.rng.choice((0, 1, 7, 8, 15, 16, 31, 32))
        return g.small_constant(x.shape.with_type(wide), limit - 2, limit + 1)

    y = b.convert(x, wide)
    for _ in range(g.rng.choice((1, 2, 2, 3))):
        form = g.rng.random()
        if form < 0.65:
            opcodes = "add subtract multiply and or xor maximum minimum maximum minimum abs divide remainder"
            y = one_of(g, y, opcodes, operand())
        elif form < 0.85:
            y = b.make(g.rng.choice(SHIFTS), y, shift_amount(g, y))
        else:
            test = b.compare(g.rng.choice(DIRECTIONS), y, other := operand())
            y = b.convert(test, wide) if g.chance(0.5) else b.make("select", test, other, y)
    return y if g.chance(0.2) else b.convert(y, x.type if g.chance(0.5) else narrow())


@move(Kind.ORDERED, scalar=True)
def as_mask(g: Draft, x: Instruction) -> Instruction:
    """Tests that are combined, and then used as all ones or as a count."""
    test = g.predicate(x)
    for _ in range(g.rng.randrange(3)):
        test = b.make(g.rng.choice(("and", "and", "or", "or", "xor")), test, g.predicate(x))
    if g.chance(0.4):
        return test if x.type is PRED else b.make("select", test, x, g.partner(x))
    ones = Term(test).to(x.type if x.type.is_integer and g.chance(0.5) else g.index_type())
    return (-ones if g.chance(0.6) else ones).i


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
        lambda: a.op("popcnt").compare(g.rng.choice(DIRECTIONS), g.rng.randrange(3)),
        lambda: (a + (y := partner())).compare(g.rng.choice(("LT", "GE")), g.rng.choice((a, y))),
        lambda: (a + _number(a, (1 << k) - 1)) & _number(a, -nearly(g, 1 << k)),
        lambda: a.like(top) - (a | g.rng.randrange(2)).op("count-leading-zeros"),
    )
    return g.rng.choice(tricks)().i


@move(Kind.FLOAT, scalar=True)
def float_trick(g: Draft, x: Instruction) -> Instruction:
    """Rewrites of these hold for most numbers, and turn on a zero's sign, a NaN or a second rounding."""
    a, info, bits = Term(x), x.type.finfo, integer_type(x.type.bits, g.chance(0.5))

    def special() -> Term:
        return a.like(g.rng.choice((0.0, 0.0, -0.0, 1, -1, math.inf, -math.inf, float(info.smallest_normal))))

    def test() -> Term:
        tested = g.rng.choice((a, a, abs(a), -a))
        return tested.compare(g.rng.choice(DIRECTIONS), special() if g.chance(0.85) else tested)

    def arm() -> Term:
        return g.rng.choice((a, a, -a, abs(a), a.like(0) - a, special(), a * special(), a + special()))

    def on_bits() -> Term:
        raw, sign = Term(b.bitcast_convert(x, bits)), 1 << bits.bits - 1
        changed = raw.op(g.rng.choice(("and", "or", "xor")), _number(raw, sign - g.rng.randrange(2)))
        return Term(b.bitcast_convert(changed.i, x.type))

    def in_another_type() -> Term:
        y = a.to(g.type(Kind.FLOAT | Kind.INTEGER) or x.type)
        other = Term(g.partner(x)).to(y.i.type)
        return y.op(g.rng.choice(("add", "subtract", "multiply", "maximum")), other).to(x.type)

    tricks: tuple[Callable[[], Term], ...] = (
        *[lambda: arm().where(test(), arm())] * 3,
        test,
        lambda: test().op(g.rng.choice(("and", "or", "xor")), test()),
        lambda: Term(test().to(x.type).i) * a,
        on_bits,
        in_another_type,
    )
    return g.rng.choice(tricks)().i


@move(Kind.INTEGER)
def by_pieces(g: Draft, x: Instruction) -> Instruction | None:
    """Bytes or halves change places within each element."""
    if x.type.bits < 16:
        return None
    pieces = b.bitcast_convert(x, integer_type(max(x.type.bits // g.rng.choice((2, 4, 8)), 8), False))
    moved = b.make("reverse", pieces, dimensions=(x.shape.rank,)) if g.chance(0.7) else g.varied(pieces)
    return b.bitcast_convert(moved, x.type)


@move(Kind.ORDERED, rank=1)
def with_position(g: Draft, x: Instruction) -> Instruction:
    """Work that depends on the loop counter, often in a type narrow enough to wrap."""
    type_ = x.type if x.type is not PRED and g.chance(0.5) else g.index_type()
    position = g.varied(b.iota(x.shape.with_type(type_), g.rng.randrange(x.shape.rank)), g.rng.randrange(3))
    if x.type is PRED or g.chance(0.3):
        limit = g.small_constant(position.shape, 0, max(x.dims))
        mask = b.compare(g.rng.choice(("LT", "GE", "GT", "EQ", "NE")), position, limit)
        return b.make("select", mask, x, g.partner(x))
    opcode = g.rng.choice(("add", "add", "multiply", "subtract", "maximum"))
    return b.make(opcode, x, b.convert(position, x.type))
