"""Spells out a scatter as a loop that updates one window at a time, first to last."""

import math
from collections.abc import Sequence

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.rewrite import inline, rewrite
from compiler.hlo.shape import Dims, Shape, other_axes, pick
from compiler.hlo.term import Term
from compiler.hlo.types import PRED, S64
from compiler.passes.blocks import map_blocks
from compiler.passes.op_expander import take


def _rows(x: Instruction, inner: Dims, dims: Dims) -> Instruction:
    """`x` as one row for each window, with its `inner` axes last."""
    return b.reshape(b.transpose(x, other_axes(x.shape.rank, inner) + inner), dims)


def _corner(
    indexing: Indexing, sizes: Dims, indices: Instruction, k: Instruction
) -> tuple[Instruction, list[Instruction]]:
    """Whether window `k` lies within the operand, and where it starts."""
    starts, fits = [b.scalar(0, S64)] * len(sizes), Term(b.scalar(True, PRED))
    for component, axis in enumerate(indexing.index_map):
        raw = b.slice_axis(take(indices, 0, k), 1, component, component + 1)
        # A u64 too large for s64 turns negative, and is out of bounds either way.
        start = Term(b.reshape(raw, ())).to(S64)
        fits &= start.compare("GE", 0) & start.compare("LE", indexing.operand.dims[axis] - sizes[axis])
        starts[axis] = start.i
    positions = pick(indexing.indices.dims, indexing.position_axes)
    for axis, theirs in zip(indexing.operand_batch, indexing.indices_batch, strict=True):
        place = indexing.position_axes.index(theirs)
        starts[axis] = (Term(k) / math.prod(positions[place + 1 :])).op("remainder", positions[place]).i
    return fits.i, starts


def _combined(combiner: Computation, windows: Sequence[Instruction]) -> list[Instruction]:
    def result(number: int) -> Computation:
        shapes = [Shape(x.type) for x in windows]
        return b.computation(combiner.name, shapes, lambda *xs: b.elements(inline(combiner, xs))[number])

    axes = tuple(range(windows[0].shape.rank))
    return [b.make("map", *windows, dimensions=axes, to_apply=result(n)) for n in range(len(windows) // 2)]


def _expand(i: Instruction) -> Instruction | None:
    if i.opcode != "scatter":
        return None
    count, indexing = len(i.operands) // 2, Indexing.of(i)
    arrays, indices, updates = i.operands[:count], i.operands[count], i.operands[count + 1 :]
    if not arrays[0].shape.size or not updates[0].shape.size:
        return b.pack(arrays)
    sizes = indexing.window_sizes(updates[0].dims)
    trips = math.prod(pick(indices.dims, indexing.position_axes))

    def windows(operands: Instruction, combine: bool) -> Instruction:
        k, *rest = b.elements(operands)
        starts = rest[2 * count :]
        old = [b.make("dynamic-slice", x, *starts, dynamic_slice_sizes=sizes) for x in rest[:count]]
        new = [b.reshape(take(x, 0, k), sizes) for x in rest[count : 2 * count]]
        return b.pack(_combined(i.attrs["to_apply"], old + new) if combine else old)

    def step(k: Instruction, table: Instruction, *state: Instruction) -> list[Instruction]:
        fits, starts = _corner(indexing, sizes, table, k)
        operands = b.make("tuple", k, *state, *starts)
        # A branch and not a select: under fast-math, the combiner must not see a skipped window.
        chosen = b.make(
            "conditional",
            fits,
            operands,
            operands,
            true_computation=b.computation("update", [operands.shape], lambda x: windows(x, True)),
            false_computation=b.computation("skip", [operands.shape], lambda x: windows(x, False)),
        )
        pairs = zip(state[:count], b.elements(chosen), strict=True)
        return [table, *(b.make("dynamic-update-slice", *pair, *starts) for pair in pairs), *state[count:]]

    vector = (indexing.vector_axis,) if indexing.vector_axis < indices.shape.rank else ()
    table = _rows(indices, vector, (trips, len(indexing.index_map)))
    rows = [_rows(x, indexing.window_axes, (trips, *pick(sizes, indexing.spanned))) for x in updates]
    return b.pack(b.counted_loop(S64, trips, [table, *arrays, *rows], step)[1 : 1 + count])


def run(module: Module) -> Module:
    return map_blocks(module, lambda computation: rewrite(computation, _expand))
