"""Idioms that a partitioner recognizes as a whole, to spare the devices an exchange of data."""

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.shape import Shape, other_axes
from compiler.hlo.types import S32, Kind
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.indexing import indices
from fuzzer.generate.moves.reductions import combiner


@move(rank=1)
def wrap_around(g: Draft, x: Instruction) -> Instruction | None:
    """A rotation, or padding with the elements from the other end."""
    axis = g.rng.randrange(x.shape.rank)
    if (size := x.dims[axis]) < 2:
        return None
    tail = b.slice_axis(x, axis, cut := g.rng.randrange(1, size), size)
    if g.chance(0.5):
        return b.make("concatenate", tail, b.slice_axis(x, axis, 0, cut), dimensions=(axis,))
    head, steps = b.slice_axis(x, axis, 0, g.rng.randrange(1, size)), g.rng.choice((0, 0, 1))
    return b.make("concatenate", g.varied(tail, steps), x, g.varied(head, steps), dimensions=(axis,))


@move(rank=2)
def index_each_row(g: Draft, x: Instruction) -> Instruction | None:
    """A gather or scatter in which an iota picks the row, as `vmap` wrote them before batching dimensions."""
    if not x.shape.size:
        return None
    row, column = g.rng.sample(range(x.shape.rank), 2)
    rows = x.dims[row] if g.chance(0.8) else g.rng.randint(1, x.dims[row] + 2)
    shape = Shape(S32, (rows, g.rng.randint(1, 4), 1))
    parts = b.iota(shape, 0), indices(g, shape, x.dims[column])
    at, kept = b.make("concatenate", *parts, dimensions=(2,)), other_axes(x.shape.rank, (row, column))
    within, collapsed = tuple(range(2, 2 + len(kept))), tuple(sorted((row, column)))
    indexing = Indexing(within, collapsed, (row, column), (), (), 2, x.shape, at.shape)
    sizes = tuple(size if axis in kept else 1 for axis, size in enumerate(x.dims))
    if g.chance(0.6):
        return b.make("gather", x, at, slice_sizes=sizes, **indexing.attrs("gather"))
    update = g.partner(x, x.shape.with_dims(indexing.slices_dims(sizes)))
    return b.make("scatter", x, at, update, to_apply=combiner(g, x.type)[0], **indexing.attrs("scatter"))


@move(Kind.FLOAT, rank=1)
def sorted_prefix(g: Draft, x: Instruction) -> Instruction | None:
    """The largest elements and their places, by a sort of them all."""
    axis = x.shape.rank - 1 if g.chance(0.7) else g.rng.randrange(x.shape.rank)
    if x.dims[axis] < 2:
        return None

    def descending(first: Instruction, second: Instruction, *_: Instruction) -> Instruction:
        return b.make("compare", first, second, direction="GT", type="TOTALORDER")

    order = b.computation("descending", [Shape(x.type)] * 2 + [Shape(S32)] * 2, descending)
    places = b.iota(x.shape.with_type(S32), axis)
    ranked = b.make("sort", x, places, dimensions=(axis,), is_stable=True, to_apply=order)
    return b.slice_axis(g.rng.choice(b.elements(ranked)), axis, 0, g.rng.randint(1, x.dims[axis] // 2))
