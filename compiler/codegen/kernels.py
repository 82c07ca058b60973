"""The loops that write one instruction's results to memory."""

from collections.abc import Callable, Sequence
from functools import partial

from compiler.codegen.elements import Elements, is_lanewise
from compiler.codegen.index import SCALAR, Coordinate, Index
from compiler.codegen.loops import State
from compiler.codegen.memory import Stored
from compiler.codegen.movement import dynamic_starts, operand_place
from compiler.codegen.sums import window_place
from compiler.codegen.values import Value, constant
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.shape import flatten, inverse, other_axes, pick

# Takes the arrays to write: the results, then for a sort as many again as scratch.
Kernel = Callable[[Elements, Instruction, Sequence[Stored]], None]


def _needs_no_coordinates(i: Instruction) -> bool:
    if i.opcode == "fusion":
        return all(map(_needs_no_coordinates, i.attrs["calls"].instructions))
    splat = i.opcode == "broadcast" and not i.operands[0].dims
    return splat or is_lanewise(i) or i.opcode in ("parameter", "constant", "reshape", "tuple", "copy")


def fill(e: Elements, i: Instruction, outputs: Sequence[Stored]) -> None:
    """The general kernel: one loop nest that asks for each element."""

    def visit(index: Index) -> None:
        for output, value in zip(outputs, flatten(e.at(i, index)), strict=True):
            output.store(e.loops, index, value)

    body = i.attrs["calls"].instructions if i.opcode == "fusion" else (i, *i.operands)
    scalar_only = any(
        x.type.is_complex or (x.shape.is_tuple and x.opcode not in ("tuple", "fusion")) for x in body
    )
    lanes = 1 if scalar_only else e.f.style.vector_lanes
    flat = not e.f.style.column_major and _needs_no_coordinates(i)
    e.loops.each(outputs[0].shape.dims, visit, lanes, flat)


def _write_at(e: Elements, x: Instruction, output: Stored, starts: Sequence[Coordinate]) -> None:
    def visit(index: Index) -> None:
        pairs = zip(starts, e.loops.coordinates(index), strict=True)
        place = Index(output.shape.dims, tuple(e.loops.add(*pair) for pair in pairs))
        output.store(e.loops, place, e.at(x, index))

    e.loops.each(x.dims, visit)


def _concatenate(e: Elements, i: Instruction, outputs: Sequence[Stored]) -> None:
    axis, starts = i.attrs["dimensions"][0], [0] * i.shape.rank
    for x in i.operands:
        _write_at(e, x, outputs[0], starts)
        starts[axis] += x.dims[axis]


def _dynamic_update_slice(e: Elements, i: Instruction, outputs: Sequence[Stored]) -> None:
    _write_at(e, i.operands[1], outputs[0], dynamic_starts(e, i, i.operands[1].dims))


def _combine(
    e: Elements,
    i: Instruction,
    combiner: str,
    outputs: Sequence[Stored],
    place: Index,
    updates: Sequence[Value],
) -> State:
    old = [output.load(e.loops, place) for output in outputs]
    for output, new in zip(outputs, e.apply(i.attrs[combiner], [*old, *updates]), strict=True):
        output.store(e.loops, place, new)
    return ()


def _scatter(e: Elements, i: Instruction, outputs: Sequence[Stored]) -> None:
    indexing, updates = Indexing.of(i), i.operands[len(outputs) + 1 :]
    dims = updates[0].dims
    order = other_axes(len(dims), indexing.window_axes) + indexing.window_axes

    def step(counters: tuple[Coordinate, ...], state: State) -> State:
        at = [counters[k] for k in inverse(order)]
        fits, place = operand_place(e, i, indexing.window_sizes(dims), at)
        target = Index(indexing.operand.dims, tuple(place))
        values = [e.of(update, at) for update in updates]
        return e.loops.either(fits, partial(_combine, e, i, "to_apply", outputs, target, values), tuple)

    e.loops.nest(pick(dims, order), step)


def _select_and_scatter(e: Elements, i: Instruction, outputs: Sequence[Stored]) -> None:
    (x, source, init), window, loops = i.operands, i.attrs["window"], e.loops
    loops.each(i.dims, lambda index: outputs[0].store(loops, index, e.at(init, SCALAR)))

    def consider(position: Sequence[Coordinate], within: Sequence[Coordinate], best: State) -> State:
        """`best` is whether an element has been seen, the chosen one, and its offset."""
        inside, at = window_place(e, window, position, within, x.dims)

        def contest() -> State:
            rival = [constant("i1", 1), e.of(x, at), loops.value(loops.flatten(at, x.dims))]
            (wins,) = e.apply(i.attrs["select"], [best[1], rival[1]])
            stays = e.f.select(best[0], wins, best[0])
            return [e.f.select(stays, old, new) for old, new in zip(best, rival, strict=True)]

        return loops.either(inside, contest, lambda: best)

    def step(position: tuple[Coordinate, ...], state: State) -> State:
        nothing = [constant("i1", 0), e.at(init, SCALAR), loops.value(0)]
        seen, _, offset = loops.nest([w.size for w in window], partial(consider, position), nothing)
        target, update = Index(x.dims, None, offset), [e.of(source, position)]
        return loops.either(seen, partial(_combine, e, i, "scatter", outputs, target, update), tuple)

    loops.nest(source.dims, step)


def _sort(e: Elements, i: Instruction, outputs: Sequence[Stored]) -> None:
    """A bottom-up merge sort: stable, and within bounds whatever the comparator says."""
    f, loops, dims, axis = e.f, e.loops, i.operands[0].dims, i.attrs["dimensions"][0]
    results, scratch, length = outputs[: len(i.operands)], outputs[len(i.operands) :], dims[axis]

    def sort_row(row: tuple[Coordinate, ...], state: State) -> State:
        def at(position: Coordinate) -> Index:
            return Index(dims, (*row[:axis], position, *row[axis:]))

        def merge(run: Value, position: Coordinate, heads: State) -> State:
            k, double = loops.value(position), f.binary("shl", run, 1)
            start = f.binary("and", k, f.binary("sub", run.like(0), double))
            middle, fresh = f.binary("add", start, run), f.icmp("eq", k, start)
            left, right = f.select(fresh, start, heads[0]), f.select(fresh, middle, heads[1])
            exists = [f.icmp("ult", head, length) for head in (left, right)]
            places = [at(f.select(ok, head, k)) for ok, head in zip(exists, (left, right), strict=True)]
            pairs = [[x.load(loops, place) for place in places] for x in results]
            (right_first,) = e.apply(i.attrs["to_apply"], [v for pair in pairs for v in pair[::-1]])
            has_right = f.binary("and", exists[1], f.icmp("ult", right, f.binary("add", start, double)))
            take_right = f.binary("and", has_right, f.binary("or", f.icmp("uge", left, middle), right_first))
            for x, pair in zip(scratch, pairs, strict=True):
                x.store(loops, at(k), f.select(take_right, pair[1], pair[0]))
            step = f.resize(take_right, k.bits)
            return [f.binary("sub", f.binary("add", left, 1), step), f.binary("add", right, step)]

        def copy_back(position: Coordinate, state: State) -> State:
            for merged, x in zip(scratch, results, strict=True):
                x.store(loops, at(position), merged.load(loops, at(position)))
            return state

        def level(_: Coordinate, runs: State) -> State:
            loops.rolled(length, partial(merge, runs[0]), [loops.value(0)] * 2)
            loops.rolled(length, copy_back)
            return [f.binary("shl", runs[0], 1)]

        loops.rolled((length - 1).bit_length(), level, [loops.value(1)])
        return state

    loops.nest(dims[:axis] + dims[axis + 1 :], sort_row)


# Ops that cannot be, or are better not, computed element by element.
KERNELS: dict[str, Kernel] = {
    "concatenate": _concatenate,
    "dynamic-update-slice": _dynamic_update_slice,
    "scatter": _scatter,
    "select-and-scatter": _select_and_scatter,
    "sort": _sort,
}
# These find a copy of their leading operands in their results, and change it.
IN_PLACE = frozenset(("dynamic-update-slice", "scatter", "sort"))
