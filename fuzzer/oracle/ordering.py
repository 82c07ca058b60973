"""Sorts, scatters and gathers: ops where a doubtful key or index, or a tie, moves other elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.ops.reductions import combining_op
from compiler.hlo.shape import other_axes
from compiler.hlo.types import Array
from compiler.interpreter import movement, reductions, sorting
from compiler.interpreter.context import Context
from fuzzer.oracle import folds
from fuzzer.oracle.allowed import errors, join, per_row, undetermined_where, value_of, wide
from fuzzer.oracle.freedoms import Freedoms


def _pairs(length: int) -> tuple[Array, Array]:
    """Positions p < q to compare: all of them, or in a long row a sample at every scale."""
    if length <= sorting.ALL_PAIRS_LENGTH:
        first, second = np.triu_indices(length, 1)
        return first, second
    place = np.arange(length)
    steps = [1 << level for level in range((length - 1).bit_length())]
    firsts = [place[:-step] for step in steps] + [0 * place[1:], place[:-1]]
    seconds = [place[step:] for step in steps] + [place[1:], 0 * place[1:] + length - 1]
    return np.concatenate(firsts), np.concatenate(seconds)


def _covered(spans: Array, first: Array, last: Array, length: int) -> Array:
    """The positions within any of the pairs that `spans` marks."""
    edges = np.zeros((*spans.shape[:-1], length + 1), np.int64)
    *row, pair = np.nonzero(spans)
    np.add.at(edges, (*row, first[pair]), 1)
    np.add.at(edges, (*row, last[pair] + 1), -1)
    return np.asarray(edges.cumsum(-1)[..., :-1] > 0)


def sort(
    context: Context, f: Freedoms, i: Instruction, operands: Sequence[Array]
) -> tuple[list[Array], Array]:
    """The sorted arrays, and the rows of the batch in which the comparator is no strict weak order."""
    axis = i.attrs["dimensions"][0] + 1
    rows = [x.swapaxes(axis, -1) for x in operands]
    shape, length = rows[0].shape, rows[0].shape[-1]
    if rows[0].size == 0 or length == 1:
        return list(operands), np.zeros(1, bool)
    unsorted = sorting.comparer(context, i, rows)
    order = sorting.stable_order(lambda p, q: value_of(unsorted(p, q)), shape)
    rows = [np.take_along_axis(x, order, -1) for x in rows]
    first, second = _pairs(length)
    both = (
        np.concatenate(sides).reshape(*[1] * (len(shape) - 1), -1)
        for sides in ((first, second), (second, first))
    )
    before, after = np.split(sorting.comparer(context, i, rows)(*both), 2, -1)
    unsure = errors(before) + errors(after) > 0
    reach = 0 if length <= sorting.ALL_PAIRS_LENGTH else second - first  # to the next pair sampled
    doubtful = _covered(unsure, np.maximum(first - reach, 0), np.minimum(second + reach, length - 1), length)
    # In a strict weak order, a row is runs of ties, each run before the next.
    adjacent = np.flatnonzero(second - first == 1)[: length - 1]
    steps = value_of(before)[..., adjacent]
    run = np.concatenate([np.zeros((*shape[:-1], 1), np.int64), steps.cumsum(-1)], -1)
    clear = ~(doubtful[..., first] | doubtful[..., second])
    wrong = (value_of(after) & ~unsure) | (clear & (value_of(before) != (run[..., first] < run[..., second])))
    # A certain tie with a doubtful element may be a NaN's, which ties with two that differ.
    broken = (wrong | ~(clear | unsure | value_of(before))).any(-1)
    if f.open_choices:  # even where these numbers happen to be in order, as when all the others are equal
        broken |= _nan_ties(i, rows, steps) | _some_before_themselves(unsorted, shape)
    results = []
    for x in rows:
        unknown = doubtful | broken[..., None]
        if f.open_choices and not i.attrs["is_stable"]:
            unknown = unknown | _differing_ties(x, run, steps)
        results.append(undetermined_where(x, unknown).swapaxes(axis, -1))
    return results, per_row(broken)


def _nan_ties(i: Instruction, rows: Sequence[Array], steps: Array) -> Any:
    """Rows in which a key that is NaN ties with one that is not. Such a comparator is no strict weak
    order on its type, and a sort may assume that it is."""
    keys = {p.attrs["number"] // 2 for p in i.attrs["to_apply"].live if p.opcode == "parameter"}
    nans = [np.isnan(wide(rows[k])) for k in keys if i.operands[k].type.is_inexact]
    return np.any([(~steps & (nan[..., 1:] != nan[..., :-1])).any(-1) for nan in nans], 0)


def _some_before_themselves(less: sorting.Less, shape: tuple[int, ...]) -> Any:
    """Rows on which the comparator is neither strict nor, as `LE` is, the opposite throughout."""
    place = np.arange(shape[-1]).reshape(*[1] * (len(shape) - 1), -1)
    before = value_of(less(place, place))
    return before.any(-1) & ~before.all(-1)


def _differing_ties(x: Array, run: Array, steps: Array) -> Array:
    differs = ~steps & (errors(join(x[..., 1:], x[..., :-1])) > 0)
    spoilt = np.zeros(run.shape, bool)
    *row, place = np.nonzero(differs)
    spoilt[(*row, run[(*row, place)])] = True
    return np.take_along_axis(spoilt, run, -1)


def breaks_sorted_promise(i: Instruction, indices: Array) -> Any:
    indexing = Indexing.of(i)
    listed = indexing.position_axes
    vectors = movement.grouped(movement.as_index(indices), listed, other_axes(indexing.indices.rank, listed))
    if not i.attrs["indices_are_sorted"] or vectors.size == 0:
        return np.zeros(len(indices), bool)
    steps = np.diff(vectors, axis=1)
    leading = np.take_along_axis(steps, (steps != 0).argmax(-1)[..., None], -1)[..., 0]
    if indexing.indices_batch:  # each batch is sorted by itself
        batches = np.indices([indexing.indices.dims[axis] for axis in listed]).reshape(len(listed), -1)
        ours = [listed.index(axis) for axis in indexing.indices_batch]
        leading = leading * (np.diff(batches[ours], axis=1) == 0).all(0)
    return (leading < 0).any(-1)


def doubtful_windows(i: Instruction, doubtful_indices: Array) -> Array:
    """The elements of a gather's result that come from a window with a doubtful index."""
    indexing = Indexing.of(i)
    listed = indexing.position_axes
    windows: Any = movement.grouped(doubtful_indices, listed, other_axes(indexing.indices.rank, listed)).any(
        -1
    )
    spread = np.repeat(windows[:, :, None], i.shape.size // windows.shape[1], axis=2)
    return movement.ungroup_slices(indexing, spread, i.dims)


def _hits(offsets: Array, size: int) -> Array:
    """How often each element is named, with the axes (batch, element)."""
    rows, columns = np.nonzero(offsets >= 0)
    return np.bincount(rows * size + offsets[rows, columns], minlength=len(offsets) * size).reshape(
        len(offsets), size
    )


def open_scatter(i: Instruction, indices: Array) -> Array:
    """The elements of a scatter's result that HLO does not fix."""
    targets, shape = reductions.scatter_targets(i, indices), i.operands[0].shape
    offsets = movement.grouped(np.where(targets.fits[:, :, None], targets.offsets, -1), (0, 1))
    collides = _hits(offsets, shape.size) > 1
    # XLA skips a window that is partly outside, and StableHLO writes the part inside.
    spoilt = (targets.overlaps & ~targets.fits).any(-1) | breaks_sorted_promise(i, indices)
    if i.attrs["unique_indices"]:
        spoilt |= collides.any(-1)
    in_doubt = collides & (combining_op(i.attrs["to_apply"]) is None)
    return np.asarray(in_doubt | spoilt[:, None]).reshape(len(indices), *shape.dims)


def open_select_and_scatter(context: Context, i: Instruction, x: Array, init: Array) -> Array:
    """A window may be searched in any order, and the initial value applied any number of times."""
    chosen, windows = reductions.selected_offsets(context, i, x), reductions.window_offsets(i)
    if x.size == 0 or windows.size == 0:
        return np.zeros(x.shape, bool)
    winners, rivals = np.broadcast_arrays(chosen[..., None], windows)
    ours, theirs = (
        np.take_along_axis(x.reshape(len(x), -1), at.reshape(len(x), -1), 1) for at in (winners, rivals)
    )
    stays, yields = (context.apply(i.attrs["select"], pair)[0] for pair in ((ours, theirs), (theirs, ours)))
    beaten = value_of(stays) & ~value_of(yields) & (errors(stays) + errors(yields) == 0)
    ties = ~beaten.reshape(rivals.shape) & (rivals >= 0) & (rivals != winners)
    tied = _hits(np.where(ties, [winners, rivals], -1).swapaxes(0, 1).reshape(len(x), -1), i.shape.size)
    opcode = combining_op(i.attrs["scatter"])
    spoilt = folds.is_not_identity(opcode, init) if opcode else np.ones(len(x), bool)
    spoilt = spoilt | (chosen < 0).any(-1) | per_row(np.isnan(wide(x)))
    return np.asarray((tied > 0) | spoilt[:, None]).reshape(x.shape)
