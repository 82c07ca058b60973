"""Reads and writes at computed places, some of them out of range."""

import math

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.shape import Dims, Shape, other_axes
from compiler.hlo.term import Term
from compiler.hlo.types import ElementType
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.movement import slice_, some_size
from fuzzer.generate.moves.reductions import combiner, pair


def indices(g: Draft, shape: Shape, size: int) -> Instruction:
    """Mostly below `size`."""
    spill = g.rng.choice((0, 0, 2, 200))
    data = g.integers(shape, -min(spill, 2), max(size - 1, 0) + spill)
    computed = [y for y in g.pool if y.type.is_integer and y.shape.size >= max(shape.size, 1)]
    if computed and g.chance(0.2):
        return Term(g.fit(g.rng.choice(computed), shape)).op("remainder", min(size + 1, 127)).i
    return b.constant(data[0, ...]) if g.chance(0.35) else g.argument(shape, data)


def _window(g: Draft, x: Instruction) -> Dims:
    return tuple(g.rng.choice((size, min(size, 1), g.rng.randint(min(size, 1), size))) for size in x.dims)


def _starts(g: Draft, x: Instruction) -> list[Instruction]:
    type_ = g.index_type()
    return [indices(g, Shape(type_), size) for size in x.dims]


@move(rank=1)
def dynamic_slice(g: Draft, x: Instruction) -> Instruction:
    return b.make("dynamic-slice", x, *_starts(g, x), dynamic_slice_sizes=_window(g, x))


@move(rank=1)
def dynamic_update_slice(g: Draft, x: Instruction) -> Instruction:
    if g.chance(0.3):
        whole = g.partner(x, x.shape.with_dims(size + g.rng.randrange(3) for size in x.dims))
        return b.make("dynamic-update-slice", whole, x, *_starts(g, whole))
    if g.chance(0.35):  # from the same array, which an update in place must read before it writes
        update = g.varied(g.rng.choice((dynamic_slice, slice_))(g, x) or x, g.rng.randrange(2))
    else:
        update = g.partner(x, x.shape.with_dims(_window(g, x)))
    return b.make("dynamic-update-slice", x, update, *_starts(g, x))


def _indexing(g: Draft, x: Instruction, type_: ElementType) -> tuple[Indexing, Dims]:
    rank, sizes = x.shape.rank, list(_window(g, x))
    batch = (g.rng.randrange(rank),) if rank > 1 and g.chance(0.2) else ()
    free = other_axes(rank, batch)
    index_map = tuple(g.rng.sample(free, g.rng.randint(g.chance(0.9), len(free))))
    collapsed = tuple(axis for axis in free if g.chance(0.6 if axis in index_map else 0.1))
    for axis in collapsed + batch:
        sizes[axis] = 1
    listed = [min(some_size(g), 32) for _ in range(g.rng.choice((0, 1, 1, 1, 2)))]
    place = g.rng.randint(0, len(listed))
    listed[place:place] = [x.dims[axis] for axis in batch]
    vector = len(listed) if g.chance(0.7) else g.rng.randint(0, len(listed))
    implicit = len(index_map) == 1 and vector == len(listed) and g.chance(0.4)
    dims = tuple(listed) if implicit else (*listed[:vector], len(index_map), *listed[vector:])
    spanned = rank - len(collapsed) - len(batch)
    within = tuple(sorted(g.shuffled(spanned + len(listed), 0.4)[len(listed) :]))
    theirs = tuple(place + (place >= vector) for _ in batch)
    indexing = Indexing(within, collapsed, index_map, batch, theirs, vector, x.shape, Shape(type_, dims))
    return indexing, tuple(sizes)


def _reach(indexing: Indexing, sizes: Dims) -> int:
    return max((indexing.operand.dims[axis] - sizes[axis] + 1 for axis in indexing.index_map), default=1)


@move(rank=1)
def gather(g: Draft, x: Instruction) -> Instruction | None:
    if x.shape.size == 0:
        return None
    indexing, sizes = _indexing(g, x, g.index_type())
    at = indices(g, indexing.indices, _reach(indexing, sizes))
    return b.make("gather", x, at, slice_sizes=sizes, **indexing.attrs("gather"))


def _scattered(g: Draft, arrays: list[Instruction], apply: Computation) -> Instruction | None:
    if arrays[0].shape.size == 0:
        return None
    indexing, sizes = _indexing(g, arrays[0], g.index_type())
    dims = indexing.slices_dims(sizes)
    if math.prod(dims) > g.policy.largest:
        return None
    at = indices(g, indexing.indices, _reach(indexing, sizes))
    updates = [g.partner(x, x.shape.with_dims(dims)) for x in arrays]
    scattered = b.make("scatter", *arrays, at, *updates, to_apply=apply, **indexing.attrs("scatter"))
    return g.rng.choice(b.elements(scattered))


@move(rank=1)
def scatter(g: Draft, x: Instruction) -> Instruction | None:
    overwrite = b.computation("overwrite", [Shape(x.type)] * 2, lambda _, update: update)
    return _scattered(g, [x], overwrite if g.chance(0.3) else combiner(g, x.type)[0])


@move(rank=1)
def paired_scatter(g: Draft, x: Instruction) -> Instruction | None:
    arrays, _, apply = pair(g, x)
    return _scattered(g, arrays, apply)


@move(rank=1)
def computed_gather(g: Draft, x: Instruction) -> Instruction | None:
    """Rows in an order that is arithmetic on their position: strided, reversed, wrapping around."""
    size, type_ = x.dims[0], g.index_type()
    if size < 2:
        return None
    count = size if g.chance(0.7) else some_size(g)
    at = Term(b.iota(Shape(type_, (count,)), 0))
    for _ in range(g.rng.choice((1, 1, 2))):
        opcode = g.rng.choice(("multiply", "multiply", "add", "xor", "shift-right-logical", "subtract"))
        at = at.op(opcode, g.rng.choice((1, 2, 3, 3, 5, 7, size - 1, size // 2)))
    wrap = g.rng.choice(("and", "and", "remainder", None))
    modulus = 1 << g.rng.randint(max(size.bit_length() - 3, 1), size.bit_length() - 1)
    if wrap:
        at = at.op(wrap, modulus - 1 if wrap == "and" else g.rng.choice((size, modulus)))
    indexing = Indexing(tuple(range(1, x.shape.rank)), (0,), (0,), (), (), 1, x.shape, at.i.shape)
    if g.chance(0.25):
        update, apply = g.partner(x, x.shape.with_dims((count, *x.dims[1:]))), combiner(g, x.type)[0]
        return b.make("scatter", x, at.i, update, to_apply=apply, **indexing.attrs("scatter"))
    return b.make("gather", x, at.i, slice_sizes=(1, *x.dims[1:]), **indexing.attrs("gather"))
