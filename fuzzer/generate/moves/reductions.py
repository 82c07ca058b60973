"""Reductions, windows and sorts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from compiler.hlo import builder as b
from compiler.hlo.attributes import Window
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops import OPS
from compiler.hlo.ops.reductions import window_positions
from compiler.hlo.shape import Dims, Shape
from compiler.hlo.term import Term
from compiler.hlo.types import PRED, S32, S64, ElementType, Kind
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.idioms import wider
from fuzzer.oracle.folds import identity
from fuzzer.oracle.open_rules import initial_values, reduction_order

_OPCODES = ("add",) * 5 + ("maximum", "minimum") * 2 + ("multiply", "and", "or", "xor")


def _initial(g: Draft, opcode: str, type_: ElementType) -> Instruction:
    if not g.oracle.leaves_open(initial_values) and g.chance(0.35):
        return g.argument(Shape(type_)) if g.chance(0.5) else g.constant(Shape(type_))
    return b.constant(identity(opcode, type_).reshape(()))


def _scalar_body(g: Draft, name: str, types: list[ElementType], build: Callable[..., Any]) -> Computation:
    """A computation on scalars, built on sample values."""
    return g.body(name, [g.constant(Shape(type_)) for type_ in types], build)


def combiner(g: Draft, type_: ElementType) -> tuple[Computation, str]:
    """A reducer, and the op whose identity suits it."""
    opcode = g.rng.choice([op for op in _OPCODES if type_.kind in OPS[op].kinds])
    roll, pair = g.rng.random(), [Shape(type_)] * 2
    if opcode in ("maximum", "minimum") and roll < 0.3:
        direction = g.rng.choice(("GT", "GE") if opcode == "maximum" else ("LT", "LE"))
        pick = b.computation("pick", pair, lambda x, y: b.make("select", b.compare(direction, x, y), x, y))
        return pick, opcode
    if roll > 0.8 and not g.oracle.leaves_open(reduction_order):  # a recurrence: the order is fixed

        def recurrence(inner: Draft, total: Instruction, x: Instruction) -> Instruction:
            if inner.chance(0.5):
                return inner.varied(b.make(opcode, total, x))
            return b.make(opcode, inner.varied(total), x)

        return _scalar_body(g, "step", [type_] * 2, recurrence), opcode
    return b.reducer(opcode, type_), opcode


def _reduced_axes(g: Draft, x: Instruction) -> Dims:
    return g.axes(x.shape.rank, 0.4) if g.chance(0.98) else ()


@move(rank=1)
def reduce(g: Draft, x: Instruction) -> Instruction:
    apply, opcode = combiner(g, x.type)
    return b.make("reduce", x, _initial(g, opcode, x.type), dimensions=_reduced_axes(g, x), to_apply=apply)


def _sum(g: Draft, x: Instruction) -> Instruction:
    subtracts = not g.oracle.leaves_open(reduction_order) and g.chance(0.15)
    apply = b.reducer("subtract" if subtracts else "add", x.type)
    return b.make("reduce", x, _initial(g, "add", x.type), dimensions=_reduced_axes(g, x), to_apply=apply)


@move(Kind.BITS, rank=1)
def widening_sum(g: Draft, x: Instruction) -> Instruction:
    """Of the elements, their products with others, or their distances from others."""
    wide, form = wider(g, x.type), g.rng.randrange(4)
    terms = Term(x).to(wide)
    if form > 1:
        other = g.partner(x, x.shape.with_type(g.type(Kind.BITS, lambda t: t.bits == x.type.bits) or x.type))
        y = Term(other).to(wide)
        terms = terms * y if form == 2 else abs(terms - y) if wide.is_signed else terms - y
    return _sum(g, terms.i)


@move(Kind.NUMBER, rank=1)
def guarded_sum(g: Draft, x: Instruction) -> Instruction:
    mask, form = Term(g.predicate(x)), g.rng.randrange(3)
    if form == 0:
        return reduce(g, mask.i if g.chance(0.5) else mask.to(g.index_type()).i) or x
    return _sum(g, Term(x).where(mask, 0 if form == 1 else Term(g.varied(x))).i)


def _last_match(g: Draft, x: Instruction, axis: int) -> Instruction:
    """Where a test last held, counted from either end; or the element there; or only whether it did."""
    place = Term(b.iota(x.shape.with_type(g.rng.choice((S32, S64, g.index_type()))), axis))
    choices: list[Callable[[], Instruction]] = [
        *[lambda: place.i] * 4,
        lambda: (place.like(min(x.dims[axis], place.i.type.highest)) - place).i,
        lambda: g.varied(place.i),
        lambda: b.broadcast(g.partner(x, Shape(place.i.type)), x.dims),
        lambda: x,
    ]
    kept = g.rng.choice(choices)()
    pairs = [Shape(PRED), Shape(kept.type)] * 2
    last = b.computation("last", pairs, lambda _, at, hit, new: b.pack([hit, b.make("select", hit, new, at)]))
    inits = b.scalar(0, PRED), g.partner(x, Shape(kept.type))
    return b.element(b.make("reduce", g.predicate(x), kept, *inits, dimensions=(axis,), to_apply=last), 1)


@move(Kind.INTEGER | Kind.FLOAT, rank=1)
def position_of(g: Draft, x: Instruction) -> Instruction:
    """Argmax and argmin, and the last place where something holds."""
    axis, type_ = g.rng.randrange(x.shape.rank), g.index_type()
    position, is_open = b.iota(x.shape.with_type(type_), axis), g.oracle.leaves_open(reduction_order)
    opcode, direction = g.rng.choice((("maximum", "GT"), ("minimum", "LT")))
    if not is_open and g.chance(0.5):
        return _last_match(g, x, axis)
    breaks_ties = is_open or g.chance(0.3)
    direction = direction if breaks_ties or g.chance(0.6) else direction[0] + "E"

    def better(*scalars: Instruction) -> Instruction:
        best, at, new, here = map(Term, scalars)
        wins = new.compare(direction, best)
        value = new.where(wins, best) if g.chance(0.6) else best.op(opcode, new)
        wins = wins | new.compare("EQ", best) & here.compare("LT", at) if breaks_ties else wins
        return b.pack([value.i, here.where(wins, at).i])

    inits = _initial(g, opcode, x.type), _initial(g, "minimum" if is_open else "add", type_)
    apply = b.computation("better", [Shape(x.type), Shape(type_)] * 2, better)
    best = b.make("reduce", x, position, *inits, dimensions=(axis,), to_apply=apply)
    return b.element(best, 1 if g.chance(0.85) else 0)


def pair(g: Draft, x: Instruction) -> tuple[list[Instruction], list[str], Computation]:
    """`x` and another array, an op for each, and the reducer that applies both."""
    arrays = [x, g.partner(x, x.shape.with_type(g.type() or x.type)) if g.chance(0.5) else g.varied(x)]
    opcodes = [combiner(g, y.type)[1] for y in arrays]

    def both(*scalars: Instruction) -> Instruction:
        return b.pack([b.make(opcode, *scalars[k::2]) for k, opcode in enumerate(opcodes)])

    return arrays, opcodes, b.computation("both", [Shape(y.type) for y in arrays] * 2, both)


def _paired(g: Draft, x: Instruction, opcode: str, **attrs: Any) -> Instruction:
    arrays, opcodes, apply = pair(g, x)
    inits = [_initial(g, each, y.type) for each, y in zip(opcodes, arrays, strict=True)]
    first, second = b.elements(b.make(opcode, *arrays, *inits, to_apply=apply, **attrs))
    return b.make("add", first, b.convert(second, first.type))


@move(rank=1)
def paired_reduce(g: Draft, x: Instruction) -> Instruction:
    """Two reductions in one loop."""
    return _paired(g, x, "reduce", dimensions=_reduced_axes(g, x))


def window(g: Draft, dims: Dims, dilates: bool = True) -> tuple[Window, ...]:
    found = [Window()] * len(dims)
    for axis in g.axes(len(dims), 0.6):
        size = g.rng.choice((1, 2, 2, 3, 4, min(max(dims[axis], 1), 20)))
        low, high = (g.rng.choice((0, 0, 0, 1, size - 1, -1 if dilates else 0)) for _ in range(2))
        base, dilation = (g.rng.choice((1, 1, 1, 1, 2, 3)) if dilates else 1 for _ in range(2))
        found[axis] = Window(size, g.rng.choice((1, 1, 1, 2, 3, size)), low, high, base, dilation)
        if found[axis].positions(dims[axis]) == 0:
            found[axis] = Window(size, 1, size - 1 + (not dims[axis]))
    return tuple(found)


@move(rank=1)
def reduce_window(g: Draft, x: Instruction) -> Instruction:
    apply, opcode = combiner(g, x.type)
    return b.make("reduce-window", x, _initial(g, opcode, x.type), window=window(g, x.dims), to_apply=apply)


@move(rank=1)
def paired_window(g: Draft, x: Instruction) -> Instruction:
    return _paired(g, x, "reduce-window", window=window(g, x.dims))


@move(rank=1)
def cumulative(g: Draft, x: Instruction) -> Instruction | None:
    """Running totals from either end, as JAX writes them; or with one more, which leaves its element out."""
    axis, windows = g.rng.randrange(x.shape.rank), [Window()] * x.shape.rank
    size = x.dims[axis]
    if not size:
        return None
    low, high = g.rng.sample((size - g.chance(0.75), 0), 2)
    windows[axis] = Window(size, 1, low, high)
    if g.chance(0.15):
        return _paired(g, x, "reduce-window", window=tuple(windows))
    apply, opcode = combiner(g, x.type)
    return b.make("reduce-window", x, _initial(g, opcode, x.type), window=tuple(windows), to_apply=apply)


def _comparator(g: Draft, types: list[ElementType], directions: tuple[str, ...]) -> Computation:
    order = "TOTALORDER" if types[0].is_float and g.chance(0.5) else None
    compare = partial(b.make, "compare", direction=g.rng.choice(directions), type=order)
    shapes = [Shape(type_) for type_ in types for _ in range(2)]
    return b.computation("before", shapes, lambda p, q, *_: compare(p, q))


@move(Kind.INTEGER | Kind.FLOAT, rank=1)
def select_and_scatter(g: Draft, x: Instruction) -> Instruction:
    windows, (apply, opcode) = window(g, x.dims, dilates=False), combiner(g, x.type)
    source = g.partner(x, x.shape.with_dims(window_positions(windows, x.dims)))
    select, init = _comparator(g, [x.type], ("GE", "LE")), _initial(g, opcode, x.type)
    return b.make("select-and-scatter", x, source, init, window=windows, select=select, scatter=apply)


@move()
def map_(g: Draft, x: Instruction) -> Instruction:
    operands = [x, *(g.partner(x) for _ in range(g.rng.randrange(2)))]
    apply = _scalar_body(g, "each", [y.type for y in operands], lambda inner, p, *_: inner.varied(p, 2))
    return b.make("map", *operands, dimensions=tuple(range(x.shape.rank)), to_apply=apply)


@move(Kind.ORDERED, rank=1)
def sort(g: Draft, x: Instruction) -> Instruction:
    axis = g.rng.randrange(x.shape.rank)
    carried = [b.iota(x.shape.with_type(g.index_type()), axis), g.partner(x)]
    operands = [x, *g.rng.sample(carried, g.rng.randrange(3))]
    apply = _comparator(g, [y.type for y in operands], ("LT", "GT"))
    ranked = b.make("sort", *operands, dimensions=(axis,), is_stable=g.chance(0.6), to_apply=apply)
    return g.rng.choice(b.elements(ranked))


@move(Kind.ORDERED, rank=1)
def topk(g: Draft, x: Instruction) -> Instruction:
    k = g.rng.randint(min(x.dims[-1], 1), min(x.dims[-1], 8))
    return g.rng.choice(b.elements(b.make("topk", x, k=k, largest=g.chance(0.8))))
