"""Reduce, windows, map and scatter. Each step applies the computation to whole arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.ops.reductions import combining_op
from compiler.hlo.shape import other_axes
from compiler.hlo.types import Array, type_of
from compiler.interpreter import movement
from compiler.interpreter.context import Context, Value, one_or_tuple
from compiler.interpreter.conversion import convert, widen
from compiler.interpreter.elementwise import UFUNCS, arithmetic
from compiler.interpreter.linalg import ORDERED_TERMS
from compiler.interpreter.movement import grouped, windows

# An arbitrary reducer is applied first to last over up to this many elements, and beyond that to
# neighbouring pairs, which takes a logarithmic number of steps.
ORDERED_LENGTH = 1024


def native_op(reducer: Computation) -> str | None:
    """The reducer's opcode, if numpy can reduce by it in one call."""
    opcode = combining_op(reducer)
    return None if opcode == "multiply" and reducer.root.type.is_complex else opcode


def keeps_order(reducer: Computation, x: Array) -> bool:
    """Whether `fold` gives what a first-to-last loop gives."""
    opcode, type_ = native_op(reducer), reducer.root.type
    if opcode is None:
        return bool(x.shape[-1] <= ORDERED_LENGTH)
    rounds = type_.is_inexact and opcode in ("add", "multiply")
    return not rounds or type_.is_narrow_float or x[:1].size <= ORDERED_TERMS


def fold_natively(opcode: str, x: Array, init: Array, in_order: bool) -> Array:
    type_, ufunc = type_of(x), UFUNCS[opcode]
    if x.shape[-1] == 0:
        return init
    if type_.is_inexact and opcode in ("add", "multiply") and in_order:
        terms = np.concatenate([init[..., None], x], axis=-1)
        return np.asarray(ufunc.accumulate(terms, axis=-1, dtype=x.dtype)[..., -1])
    wide = widen(x)
    # numpy would start a sum from +0, which loses the sign of a sum of -0.
    start: dict[str, Any] = {"initial": -wide.dtype.type(0)} if opcode == "add" and type_.is_inexact else {}
    total = ufunc.reduce(wide, axis=-1, dtype=wide.dtype, **start)
    if type_.is_float and opcode in ("maximum", "minimum") and not total.all():
        negative = opcode == "minimum"  # the zero that wins, if there is one
        winning = ((wide == 0) & (np.signbit(wide) == negative)).any(axis=-1)
        total = np.where(total == 0, np.where(winning == negative, -0.0, 0.0).astype(wide.dtype), total)
    return arithmetic(opcode, type_, init, convert(total, type_))


def fold_in_order(
    context: Context, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]
) -> list[Array]:
    totals = list(inits)
    for k in range(arrays[0].shape[-1]):
        totals = context.apply(reducer, [*totals, *(x[..., k] for x in arrays)])
    return totals


def fold_in_pairs(
    context: Context, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]
) -> list[Array]:
    while (length := arrays[0].shape[-1]) > 1:
        even = length - length % 2
        halves = [x[..., start:even:2] for start in (0, 1) for x in arrays]
        merged = zip(context.apply(reducer, halves), arrays, strict=True)
        arrays = [np.concatenate(context.alike(new, x[..., even:]), axis=-1) for new, x in merged]
    return fold_in_order(context, reducer, arrays, inits)


def _fold_rows(context: Context, i: Instruction, rows: list[Array], inits: Sequence[Array]) -> Value:
    starts = [np.repeat(init[:, None], rows[0].shape[1], axis=1) for init in inits]
    dims = i.shape.leaves()[0].dims
    totals = context.fold(i.attrs["to_apply"], rows, starts)
    return one_or_tuple([total.reshape(len(total), *dims) for total in totals])


def _reduce(context: Context, i: Instruction, *operands: Array) -> Value:
    count, axes = len(operands) // 2, sorted(i.attrs["dimensions"])
    kept = other_axes(operands[0].ndim - 1, axes)
    return _fold_rows(context, i, [grouped(x, kept, axes) for x in operands[:count]], operands[count:])


def _window_rows(x: Array, filler: Array, i: Instruction) -> Array:
    rank = x.ndim - 1
    return grouped(windows(x, filler, i.attrs["window"]), range(rank), range(rank, 2 * rank))


def _reduce_window(context: Context, i: Instruction, *operands: Array) -> Value:
    """Padding and the holes of a dilated base hold the initial value."""
    count = len(operands) // 2
    pairs = zip(operands[:count], operands[count:], strict=True)
    rows = [_window_rows(x, init, i) for x, init in (context.alike(*pair) for pair in pairs)]
    return _fold_rows(context, i, rows, operands[count:])


def combine_at(
    context: Context,
    combiner: Computation,
    arrays: Sequence[Array],
    offsets: Array,
    updates: Sequence[Array],
) -> list[Array]:
    """Combine each update into the element at its offset, in order. A negative offset is skipped.

    `offsets` and `updates` have the axes (batch, update).
    """
    size = math.prod(arrays[0].shape[1:])
    rows, columns = np.nonzero(offsets >= 0)
    places = rows * size + offsets[rows, columns]
    # Updates that collide take turns: the nth update of every element goes in round n.
    order = np.argsort(places, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    by_turn = order[np.argsort(turns, kind="stable")]
    flat = [x.flatten() for x in arrays]
    for now in np.split(by_turn, np.cumsum(np.bincount(turns))[:-1]) if len(order) else ():
        at, update = places[now], (rows[now], columns[now])
        with context.on_rows(rows[now], len(offsets)):
            new = context.apply(combiner, [*(x[at] for x in flat), *(u[update] for u in updates)])
        for k, values in enumerate(new):
            flat[k], values = context.alike(flat[k], values)
            flat[k][at] = values
    return [x.reshape(arrays[0].shape) for x in flat]


class Targets(NamedTuple):
    """Where a scatter's updates go."""

    offsets: Array  # (batch, window, place in it), clamped into the operand
    fits: Array  # (batch, window): false for a window that is skipped because some of it is outside
    overlaps: Array  # (batch, window): some of it is inside


def scatter_targets(i: Instruction, indices: Array) -> Targets:
    indexing = Indexing.of(i)
    dims, sizes = indexing.operand.dims, indexing.window_sizes(i.operands[-1].dims)
    starts = movement.window_starts(indexing, indices)
    fits = np.ones((len(indices), movement.window_count(indexing)), bool)
    overlaps = fits.copy()
    for start, size, whole in zip(starts, sizes, dims, strict=True):
        fits &= (start >= 0) & (start <= whole - size)
        overlaps &= (start > -size) & (start < whole)
    return Targets(movement.window_offsets(starts, sizes, dims, fits.shape), fits, overlaps)


def _scatter(context: Context, i: Instruction, *operands: Array) -> Value:
    count, within = len(operands) // 2, Indexing.of(i).window_axes
    targets = scatter_targets(i, operands[count])
    offsets = grouped(np.where(targets.fits[:, :, None], targets.offsets, -1), (0, 1))
    order = other_axes(operands[-1].ndim - 1, within) + within
    updates = [grouped(update, order) for update in operands[count + 1 :]]
    return one_or_tuple(combine_at(context, i.attrs["to_apply"], operands[:count], offsets, updates))


def window_offsets(i: Instruction) -> Array:
    """The elements in each window of a select-and-scatter, with -1 for padding."""
    return _window_rows(np.arange(math.prod(i.dims)).reshape(1, *i.dims), np.array([-1]), i)


def selected_offsets(context: Context, i: Instruction, x: Array) -> Array:
    """The element that each window of a select-and-scatter picks, or -1 if it is all padding."""
    candidates = window_offsets(i)
    chosen = np.full((len(x), candidates.shape[1]), -1)
    if x.size == 0:
        return chosen
    flat, rows = x.reshape(len(x), -1), np.arange(len(x))[:, None]
    for k in range(candidates.shape[2]):
        candidate = np.broadcast_to(candidates[:, :, k], chosen.shape)
        stays = candidate < 0
        contest = np.nonzero((chosen >= 0) & ~stays)
        if len(contest[0]):
            pair = [flat[rows, offsets][contest] for offsets in (chosen, candidate)]
            with context.on_rows(contest[0], len(x)):
                stays[contest] = context.decide(context.apply(i.attrs["select"], pair)[0])
        chosen = np.where(stays, chosen, candidate)
    return chosen


def _select_and_scatter(context: Context, i: Instruction, x: Array, source: Array, init: Array) -> Value:
    start = np.repeat(init, math.prod(i.dims)).reshape(x.shape)
    offsets = selected_offsets(context, i, x)
    return combine_at(context, i.attrs["scatter"], [start], offsets, [source.reshape(offsets.shape)])[0]


RULES: dict[str, Callable[..., Any]] = {
    "reduce": _reduce,
    "reduce-window": _reduce_window,
    "map": lambda context, i, *operands: context.apply(i.attrs["to_apply"], operands)[0],
    "scatter": _scatter,
    "select-and-scatter": _select_and_scatter,
}
