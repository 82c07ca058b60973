"""Loops, branches and calls."""

from typing import Any

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.shape import Shape
from compiler.hlo.term import Term
from compiler.hlo.types import PRED, S32, S64, Kind
from compiler.passes.op_expander import put, take
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.elementwise import one_of
from fuzzer.generate.moves.indexing import indices

_LONGEST_SWEEP = 70  # the reference runs each trip in Python
_JOINS = "add add subtract multiply xor maximum minimum"


def _worked(g: Draft, x: Instruction) -> Instruction:
    """A few moves of any kind on `x`, ending in its own shape."""
    if g.outer is None or g.outer.outer or g.chance(0.6):
        return g.varied(x, g.rng.randint(1, 3))
    g.ends = [x]
    g.grow(len(g.kept) + g.rng.randint(1, 4))
    return g.fit(g.ends[-1], x.shape)


def _function(g: Draft, operands: list[Instruction], results: int = 1) -> Computation:
    def body(inner: Draft, x: Instruction, *_: Instruction) -> Instruction:
        worked = _worked(inner, x)
        others = [g.rng.choice((x, worked, inner.partner(x), inner.varied(x))) for _ in range(results - 1)]
        return b.pack(g.rng.sample([worked, *others], results))

    return g.body("function", operands, body)


@move()
def loop(g: Draft, x: Instruction) -> Instruction:
    """A counter with any start, step and test, so that some loops run once or never."""
    type_, step = g.index_type(), g.rng.choice((1, 1, 1, 2, 3, -1, -2))
    walks = bool(x.dims) and x.shape.size > 0 and g.chance(0.5)
    trips = min(x.dims[0], 40) if walks and g.chance(0.7) else g.rng.choice((0, 1, 2, 3, 4, 5, 9))
    low = g.rng.choice((0, 0, 1, 5) if step > 0 else (2, 3, 5))
    first, limit = (low, low + trips * step) if step > 0 else (low - trips * step, low)
    limit += g.rng.choice((0, 0, 0, -1, 1))
    direction = g.rng.choice(("LT", "LT", "LE") if step > 0 else ("GT", "GE"))
    if (limit - first) % step == 0 and (limit - first) * step >= 0 and g.chance(0.2):
        direction = "NE"
    bound = b.scalar(max(limit, 0), type_)
    known = g.chance(0.7)
    if not known:
        bound = g.argument(bound.shape, g.integers(bound.shape, max(limit - 2, 2), max(limit + 2, 2)))
        direction = "LT" if step > 0 else "GT"
    other = g.partner(x, x.shape.with_dims((1, *x.dims[1:]) if walks else x.dims))
    start = b.make("tuple", b.scalar(first, type_), x, other, *([] if known else [bound]))

    def condition(state: Instruction) -> Instruction:
        k, end = b.element(state, 0), bound if known else b.element(state, 3)
        mirrored = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE"}[direction]
        return b.compare(mirrored, end, k) if g.chance(0.15) else b.compare(direction, k, end)

    def body(inner: Draft, state: Instruction) -> Instruction:
        parts = b.elements(state)
        inner.adopt(parts[:3], inner.value(state)[:3])
        k, whole, carried, *rest = parts
        if walks:  # row by row, with a value carried from each to the next
            row = take(whole, 0, k)
            inner.start(row)
            joined = b.make(g.rng.choice(("add", "multiply", "add")), carried, row)
            new = inner.varied(joined, g.rng.randrange(2))
            whole, carried = put(whole, 0, k, new), new if g.chance(0.6) else row
        else:
            whole, carried = _worked(inner, whole), whole if g.chance(0.3) else carried
        following = Term(k) + step if step > 0 or g.chance(0.5) else Term(k) - -step
        return b.make("tuple", following.i, whole, carried, *rest)

    test, trip = b.computation("condition", [start.shape], condition), g.body("body", [start], body)
    return b.element(b.make("while", start, condition=test, body=trip), g.rng.choice((1, 1, 1, 1, 2, 0)))


@move(Kind.INTEGER | Kind.FLOAT, rank=1)
def sweep(g: Draft, x: Instruction) -> Instruction | None:
    """A loop over single elements, as C has them: it updates an array in place at some distance from
    where it reads, carries a value along, and may stop at the first element that passes a test."""
    size, type_ = x.shape.size, g.rng.choice((S32, S32, S64, g.index_type()))
    if not 8 <= size <= min(_LONGEST_SWEEP, type_.highest):
        return None
    flat, stride = b.reshape(x, [size]), g.rng.choice((1, 1, 1, 2, 3))
    distance = g.rng.choice((0, 0, 1, 2, 3, 4, 5, 8, 16)) % (size // 2)
    offsets, trips = g.rng.sample((0, distance), 2), (size - 1 - distance) // stride + 1
    backward, searches = g.chance(0.2), g.chance(0.25)
    arrays = flat, g.partner(flat)
    start = b.make("tuple", b.scalar(0, type_), g.partner(x, Shape(x.type)), *arrays)

    def place(k: Instruction, offset: int) -> Instruction:
        steps = Term(k).like(trips - 1) - Term(k) if backward else Term(k)
        scaled = steps * stride if stride > 1 else steps
        return (scaled + offset if offset else scaled).i

    def read(array: Instruction, at: Instruction) -> Instruction:
        return b.reshape(take(array, 0, at), ())

    def condition(state: Instruction) -> Instruction:
        k, _, whole, _ = b.elements(state)
        going = Term(k).compare("LT", trips)
        if searches:
            wanted = g.constant(Shape(x.type), x)
            going &= Term(b.compare(g.rng.choice(("NE", "NE", "NE", "LE")), read(whole, k), wanted))
        return going.i

    def body(inner: Draft, state: Instruction) -> Instruction:
        k, carried, whole, other = parts = b.elements(state)
        inner.adopt(parts[:2], inner.value(state)[:2])
        inner.start(element := read(other if searches else whole, place(k, offsets[0])))
        if not searches:
            inner.start(beside := read(other, k))
            new = inner.varied(one_of(inner, element, _JOINS, g.rng.choice((beside, beside, carried))))
            whole = put(whole, 0, place(k, offsets[1]), b.reshape(new, [1]))
            element = g.rng.choice((element, new, beside))
        total, test = one_of(inner, carried, _JOINS, element), inner.predicate(element)
        last_match = b.make("select", test, g.rng.choice((element, b.convert(k, x.type))), carried)
        following = element, total, last_match, inner.varied(carried)
        return b.make("tuple", (Term(k) + 1).i, g.rng.choice(following), whole, other)

    test, step = b.computation("condition", [start.shape], condition), g.body("body", [start], body)
    k, carried, whole, _ = b.elements(b.make("while", start, condition=test, body=step))
    if searches:
        return b.make("add", b.convert(k, x.type), carried) if g.chance(0.5) else k
    return b.make("add", whole, b.broadcast(carried, whole.dims)) if g.chance(0.5) else whole


@move()
def conditional(g: Draft, x: Instruction) -> Instruction:
    operands = [x if k == 0 or g.chance(0.6) else g.partner(x) for k in range(g.rng.choice((1, 2, 2, 2, 3)))]
    results = g.rng.choice((1, 1, 2, 3))
    arms = tuple(_function(g, [operand], results) for operand in operands)
    attrs: dict[str, Any] = {"branch_computations": arms}
    if len(arms) == 2 and g.chance(0.7):
        test, attrs = g.partner(x, Shape(PRED)), {"true_computation": arms[0], "false_computation": arms[1]}
    else:
        test = indices(g, Shape(S32), len(arms))
    return g.rng.choice(b.elements(b.make("conditional", test, *operands, **attrs)))


@move()
def call(g: Draft, x: Instruction) -> Instruction:
    operands = [x, *(g.partner(x) for _ in range(g.rng.randrange(2)))]
    callee = _function(g, operands)
    if g.chance(0.5):
        return b.make("fusion", *operands, kind="kLoop", calls=callee)
    once = b.make("call", *operands, to_apply=callee)
    return b.remake(once, once, *operands[1:]) if g.chance(0.3) else once


@move(rank=1)
def scan(g: Draft, x: Instruction) -> Instruction | None:
    axis = g.rng.randrange(x.shape.rank)
    if x.dims[axis] > 130:
        return None
    carry = g.partner(x, x.shape.with_dims(x.dims[:axis] + x.dims[axis + 1 :]))

    def step(inner: Draft, row: Instruction, carried: Instruction) -> Instruction:
        new = inner.varied(b.make("add", carried, row), g.rng.randrange(2))
        return b.make("tuple", g.rng.choice((new, new, carried)), new if g.chance(0.7) else row)

    attrs: dict[str, Any] = {"dimensions": (axis,), "num_carries": 1, "is_reverse": g.chance(0.3)}
    scanned = b.make("scan", x, carry, to_apply=g.body("step", [carry, carry], step), **attrs)
    return b.element(scanned, 1 if g.chance(0.2) else 0)
