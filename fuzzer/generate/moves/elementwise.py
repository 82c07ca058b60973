"""Single elementwise ops, with operands that keep them interesting."""

from functools import cache

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.elementwise import DIRECTIONS
from compiler.hlo.shape import Shape
from compiler.hlo.term import Term
from compiler.hlo.types import F32, F64, PRED, TYPES, Kind
from fuzzer.generate.draft import Draft, move
from fuzzer.oracle.open_rules import integer_division

SHIFTS = ("shift-left", "shift-right-logical", "shift-right-arithmetic")
_COMMON_TYPES = "s8 u8 s16 u16 s32 u32 s64 u64 f32 f64".split()
_POSITIVE_DOMAIN = ("sqrt", "rsqrt", "log", "log-plus-one", "power")


@cache
def _defined_on(kind: Kind, opcodes: str) -> list[str]:
    return [opcode for opcode in opcodes.split() if kind in OPS[opcode].kinds]


def one_of(g: Draft, x: Instruction, opcodes: str, other: Instruction | None = None) -> Instruction:
    """Any of the space-separated ops that the op table defines on the type of `x`."""
    opcode = g.rng.choice(_defined_on(x.type.kind, opcodes))
    if opcode in _POSITIVE_DOMAIN and x.type.is_float and g.chance(0.8):
        x = b.make("abs", x)
    if OPS[opcode].arity == 1:
        return b.make(opcode, x)
    y = other or g.partner(x)
    return b.make(opcode, *((x, y) if g.chance(0.75) else (y, x)))


@move(scalar=True)
def convert(g: Draft, x: Instruction) -> Instruction | None:
    type_ = g.type(fits=lambda t: t is not x.type)
    return b.convert(x, type_) if type_ else None


@move(Kind.ORDERED, scalar=True)
def convert_chain(g: Draft, x: Instruction) -> Instruction:
    """Changes of width, sign and kind in a row, which optimizers try to merge or do in a narrower type."""
    usable = [name for name in _COMMON_TYPES if name not in g.policy.scope.without_types]
    for _ in range(g.rng.choice((2, 2, 3))):
        x = b.convert(x, TYPES[g.rng.choice(usable)])
    return x


@move(Kind.BITS, scalar=True)
def integer_unary(g: Draft, x: Instruction) -> Instruction:
    return one_of(g, x, "not not negate negate abs abs sign popcnt count-leading-zeros")


@move(Kind.BITS, scalar=True)
def integer_binary(g: Draft, x: Instruction) -> Instruction:
    return one_of(g, x, "add add add subtract subtract multiply multiply and or xor")


def shift_amount(g: Draft, x: Instruction) -> Instruction:
    bits, roll = x.type.bits, g.rng.random()
    if roll < 0.7:
        return g.small_constant(x.shape, 0, bits - 1 + (roll < 0.05))
    amount = g.partner(x)
    return (Term(amount) & bits - 1).i if roll < 0.92 else amount


@move(Kind.INTEGER, scalar=True)
def shift(g: Draft, x: Instruction) -> Instruction:
    if g.chance(0.1):
        return b.make(g.rng.choice(SHIFTS), g.constant(x.shape), (Term(x) & x.type.bits - 1).i)
    return b.make(g.rng.choice(SHIFTS), x, shift_amount(g, x))


@move(Kind.INTEGER, scalar=True)
def divide(g: Draft, x: Instruction) -> Instruction:
    if g.chance(0.04):
        return b.make("power", x, g.small_constant(x.shape, -1, 5) if g.chance(0.7) else g.partner(x))
    divisor = g.small_constant(x.shape, 1, 17) if g.chance(0.4) else g.partner(x)
    if g.oracle.leaves_open(integer_division) and divisor.opcode not in ("constant", "broadcast"):
        divisor = (Term(divisor) | 1).i
    return b.make(g.rng.choice(("divide", "remainder")), x, divisor)


@move(Kind.INEXACT, scalar=True)
def float_unary(g: Draft, x: Instruction) -> Instruction:
    rounding = "floor ceil round-nearest-afz round-nearest-even"
    return one_of(g, x, f"negate negate negate abs abs abs sign sqrt is-finite {rounding}")


@move(Kind.INEXACT, scalar=True)
def float_binary(g: Draft, x: Instruction) -> Instruction:
    return one_of(g, x, "add subtract multiply " * 6 + "divide divide divide remainder")


_LIBRARY = " ".join(op.name for op in OPS.values() if op.family is Family.ELEMENTWISE and op.library)


@move(Kind.INEXACT, scalar=True)
def library(g: Draft, x: Instruction) -> Instruction:
    if g.chance(0.1):
        return (Term(x).op("power", g.rng.choice((0, 1, 2, 3, -1, -2, 0.5, -0.5)))).i
    return one_of(g, x, f"{_LIBRARY} exponential log tanh")


@move(scalar=True)
def compare(g: Draft, x: Instruction) -> Instruction:
    if x.type is PRED or (x.type.is_float and g.chance(0.1)):
        order = "TOTALORDER" if x.type.is_float else None
        return b.make("compare", x, g.partner(x), direction=g.rng.choice(DIRECTIONS), type=order)
    return g.predicate(x)


@move(scalar=True)
def select(g: Draft, x: Instruction) -> Instruction:
    if x.type is PRED and g.chance(0.8):
        shape = x.shape.with_type(g.type() or PRED)
        return b.make("select", x, g.partner(x, shape), g.partner(x, shape))
    test = g.predicate(x)
    other = g.rng.choice(test.operands) if test.opcode == "compare" and g.chance(0.3) else x
    if other is x or other.shape != x.shape:
        other = g.varied(x) if g.chance(0.4) else g.partner(x)
    return b.make("select", test, *g.rng.sample((x, other), 2))


@move(Kind.ORDERED, scalar=True)
def extreme(g: Draft, x: Instruction) -> Instruction:
    return one_of(g, x, "maximum minimum")


@move(Kind.INTEGER | Kind.FLOAT, scalar=True)
def clamp(g: Draft, x: Instruction) -> Instruction:
    shape = Shape(x.type) if g.chance(0.2) else x.shape
    return b.make("clamp", g.partner(x, shape), x, g.partner(x, shape))


@move(Kind.INTEGER | Kind.FLOAT)
def reinterpret(g: Draft, x: Instruction) -> Instruction | None:
    widths = [x.type.bits] if g.chance(0.6) else [*range(x.type.bits), x.type.bits * (*x.dims[-1:], 1)[0]]
    type_ = g.type(Kind.INTEGER | Kind.FLOAT, lambda t: t.bits in widths and t is not x.type)
    return b.bitcast_convert(x, type_) if type_ else None


@move(Kind.FLOAT, scalar=True)
def reduce_precision(g: Draft, x: Instruction) -> Instruction:
    exponent, mantissa = g.rng.choice((2, 4, 5, 5, 8, 8, 11)), g.rng.choice((0, 1, 3, 7, 10, 23, 30))
    return b.make("reduce-precision", x, exponent_bits=exponent, mantissa_bits=mantissa)


@move(Kind.INEXACT, scalar=True)
def complex_parts(g: Draft, x: Instruction) -> Instruction:
    return one_of(g, x, "complex" if x.type in (F32, F64) and g.chance(0.9) else "real imag")
