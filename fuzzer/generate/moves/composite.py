"""Fused products, random bits, and the other ops that stand for several simpler ones."""

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.elementwise import DIRECTIONS
from compiler.hlo.shape import Shape, tuple_shape
from compiler.hlo.term import Term
from compiler.hlo.types import F32, S32, U32, U64, Kind, integer_type
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.movement import some_size


@move(Kind.FLOAT, scalar=True)
def fma(g: Draft, x: Instruction) -> Instruction:
    """Back ends fold negations into it, and can tell it from a multiply and an add when the two cancel."""
    y = g.partner(x)
    if g.chance(0.15):
        return b.make("fma", x, y, (-(Term(x) * Term(y))).i)
    operands = [b.make("negate", v) if g.chance(0.2) else v for v in (x, y, g.partner(x))]
    return b.make("fma", *g.rng.sample(operands, 3))


@move(Kind.INTEGER, scalar=True)
def mulhi(g: Draft, x: Instruction) -> Instruction:
    return b.make("mulhi", *g.rng.sample((x, g.partner(x)), 2))


@move(Kind.FLOAT, scalar=True)
def weak_compare(g: Draft, x: Instruction) -> Instruction:
    return b.make("weak-compare", x, g.partner(x), direction=g.rng.choice(DIRECTIONS), order="WEAK")


@move(Kind.FLOAT)
def stochastic_convert(g: Draft, x: Instruction) -> Instruction | None:
    type_ = g.type(Kind.SIGNED, lambda t: t.bits >= 8)
    if type_ is None or x.type.bits < 16:
        return None
    random = g.partner(x, x.shape.with_type(integer_type(x.type.bits, signed=False)))
    return b.make("stochastic-convert", x, random, shape=Shape(type_))


@move(Kind.INTEGER)
def random_bits(g: Draft, x: Instruction) -> Instruction:
    algorithm = g.rng.choice(("rng_three_fry", "rng_philox", "rng_default"))
    state = g.fit(x, Shape(U64, (2 if algorithm == "rng_three_fry" or g.chance(0.5) else 3,)))
    bits = x.shape.with_type(g.type(Kind.UNSIGNED, lambda t: t.bits >= 8) or U32)
    drawn = b.make("rng-bit-generator", state, shape=tuple_shape([state.shape, bits]), algorithm=algorithm)
    return b.element(drawn, 1 if g.chance(0.85) else 0)


@move(rank=1)
def roll(g: Draft, x: Instruction) -> Instruction:
    axes = g.axes(x.shape.rank)
    shifts = tuple(g.rng.randint(-9, 9) for _ in axes)
    return b.make("shuffle", x, dimensions=axes, mode="rotate", shifts=shifts)


@move(Kind.FLOAT, rank=1)
def dot_variant(g: Draft, x: Instruction) -> Instruction | None:
    if not x.shape.size or x.type.bits < 16:
        return None
    lhs, columns = b.reshape(x, (x.shape.size // x.dims[-1], x.dims[-1])), some_size(g)
    (rows, terms), sums = lhs.dims, {"lhs_contracting_dims": (1,), "rhs_contracting_dims": (0,)}
    rhs, variant = g.partner(x, x.shape.with_dims((terms, columns))), g.rng.randrange(4)
    if variant == 0:
        return b.make("dot-general", lhs, rhs, shape=Shape(x.type), **sums)
    if variant == 1:
        blocks = g.rng.choice([count for count in (1, 2, terms) if terms % count == 0])
        scales = (g.partner(x, x.shape.with_dims(dims)) for dims in ((rows, blocks), (blocks, columns)))
        return b.make("scaled-dot", lhs, rhs, *scales, shape=Shape(F32), **sums)
    axis = variant - 2
    sizes = g.small_constant(Shape(S32, (2,)), 0, lhs.dims[axis] // 2)
    if axis == 0:
        rhs, sums["rhs_group_dims"] = g.partner(x, x.shape.with_dims((terms, columns, 2))), (2,)
    return b.make("ragged-dot", lhs, rhs, sizes, shape=Shape(x.type), lhs_ragged_dims=(axis,), **sums)


@move()
def asynchronous(g: Draft, x: Instruction) -> Instruction:
    context = Shape(U32)
    if g.chance(0.4):
        return b.make("copy-done", b.make("copy-start", x, shape=tuple_shape([x.shape, x.shape, context])))
    work = g.body("work", [x], lambda inner, p: inner.varied(p))
    state = b.make(
        "async-start", x, shape=tuple_shape([tuple_shape([x.shape]), x.shape, context]), calls=work
    )
    return b.make("async-done", b.make("async-update", state) if g.chance(0.3) else state)
