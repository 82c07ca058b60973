"""Which elements the windows of a gather, a scatter or a select-and-scatter reach."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.shape import other_axes
from compiler.hlo.types import Array
from compiler.interpreter import movement, reductions
from compiler.interpreter.context import Context
from fuzzer.oracle.allowed import errors, join, per_row, value_of


def _index_vectors(indexing: Indexing, indices: Array) -> Array:
    """With the axes (batch, window, component)."""
    listed = indexing.position_axes
    return movement.grouped(indices, listed, other_axes(indexing.indices.rank, listed))


def is_unsorted(i: Instruction, indices: Array) -> Any:
    indexing = Indexing.of(i)
    listed, vectors = indexing.position_axes, _index_vectors(indexing, movement.as_index(indices))
    if vectors.size == 0:
        return False
    steps = np.diff(vectors, axis=1)
    leading = np.take_along_axis(steps, (steps != 0).argmax(-1)[..., None], -1)[..., 0]
    if indexing.indices_batch:  # each batch is sorted by itself
        batches = np.indices([indexing.indices.dims[axis] for axis in listed]).reshape(len(listed), -1)
        ours = [listed.index(axis) for axis in indexing.indices_batch]
        leading = leading * (np.diff(batches[ours], axis=1) == 0).all(0)
    return (leading < 0).any(-1)


def uncertain_windows(i: Instruction, uncertain_indices: Array) -> Array:
    """The elements of a gather's result that come from a window with an uncertain index."""
    indexing = Indexing.of(i)
    windows: Any = _index_vectors(indexing, uncertain_indices).any(-1)
    spread = np.repeat(windows[:, :, None], i.shape.size // windows.shape[1], axis=2)
    return movement.ungroup_slices(indexing, spread, i.dims)


def _hits(offsets: Array, size: int) -> Array:
    """How often each element is named, with the axes (batch, element)."""
    rows, columns = np.nonzero(offsets >= 0)
    counts = np.bincount(rows * size + offsets[rows, columns], minlength=len(offsets) * size)
    return counts.reshape(len(offsets), size)


def _scatter_offsets(i: Instruction, indices: Array) -> Array:
    """Where each update goes, with the axes (batch, update), and -1 for one that is skipped."""
    targets = reductions.scatter_targets(i, value_of(indices))
    return movement.grouped(np.where(targets.fits[:, :, None], targets.offsets, -1), (0, 1))


def has_collisions(i: Instruction, indices: Array) -> Array:
    """The rows of the batch in which some element of a scatter gets more than one update."""
    return per_row(_hits(_scatter_offsets(i, indices), i.operands[0].shape.size) > 1)


def _differing_updates(offsets: Array, updates: Sequence[Array], size: int) -> Array:
    """The elements whose updates are not all the same, with the axes (batch, element)."""
    rows, last = np.arange(len(offsets))[:, None], np.zeros((len(offsets), size + 1), np.int64)
    last[rows, offsets] = np.arange(offsets.shape[1])  # skipped updates go to the spare place at the end
    other = last[rows, offsets]
    differs = np.any([errors(join(x, x[rows, other])) > 0 for x in updates], 0)
    return _hits(np.where(differs & (other != np.arange(offsets.shape[1])), offsets, -1), size) > 0


def scattered_in_open_order(i: Instruction, operands: Sequence[Array]) -> Array:
    """The elements of a scatter's result that get several updates, which are not all the same."""
    count, within = len(operands) // 2, Indexing.of(i).window_axes
    order = other_axes(operands[-1].ndim - 1, within) + within
    updates = [movement.grouped(update, order) for update in operands[count + 1 :]]
    offsets = _scatter_offsets(i, operands[count])
    return _differing_updates(offsets, updates, i.operands[0].shape.size).reshape(operands[0].shape)


def in_partial_windows(i: Instruction, operands: Sequence[Array]) -> Any:
    """The elements of a scatter's result that lie in a window of which another part is outside."""
    indexing, shape = Indexing.of(i), operands[0].shape
    starts = np.array(movement.window_starts(indexing, value_of(operands[len(operands) // 2])), ndmin=3)
    if not starts.size:
        return False
    sizes, dims = (np.reshape(x, (-1, 1, 1)) for x in (indexing.window_sizes(i.operands[-1].dims), shape[1:]))
    low, high = np.clip(starts, 0, dims), np.clip(starts + sizes, 0, dims)
    partial = (high > low).all(0) & (high - low < sizes).any(0)
    if not partial.any():
        return False
    touched = np.zeros(shape, bool)
    for row, window in zip(*np.nonzero(partial), strict=True):
        touched[(row, *map(slice, low[:, row, window], high[:, row, window]))] = True
    return touched


def in_contested_windows(context: Context, i: Instruction, x: Array, only_inexact: bool = False) -> Array:
    """The elements of a select-and-scatter's windows that have no certain winner.

    `select` always gets the earlier element first. So an element that it prefers to each of the others
    wins in any order of search, even if they tie.
    """
    windows, flat = reductions.window_offsets(i), x.reshape(len(x), i.shape.size)
    if x.size == 0 or windows.size == 0:
        return np.zeros(x.shape, bool)
    chosen = reductions.selected_offsets(context, i, value_of(x))
    winners, rivals = np.broadcast_arrays(chosen[..., None], windows)
    rows = np.arange(len(x))[:, None, None]
    pair = [flat[rows, pick(winners, rivals)] for pick in (np.minimum, np.maximum)]
    (takes_earlier,) = context.apply(i.attrs["select"], pair)
    beaten = (value_of(takes_earlier) == (winners < rivals)) & (errors(takes_earlier) == 0)
    contested = (~beaten & (rivals >= 0) & (rivals != winners)).any(-1, keepdims=True)
    if only_inexact:
        contested &= ((errors(flat)[rows, rivals] > 0) & (rivals >= 0)).any(-1, keepdims=True)
    return (_hits(np.where(contested, rivals, -1).reshape(len(x), -1), i.shape.size) > 0).reshape(x.shape)


def selected_in_open_order(context: Context, i: Instruction, x: Array, source: Array) -> Array:
    """The elements that several windows of a select-and-scatter select, with values that differ."""
    offsets = reductions.selected_offsets(context, i, value_of(x))
    return _differing_updates(offsets, [source.reshape(offsets.shape)], i.shape.size).reshape(x.shape)


def selected_without_commuting(
    context: Context, i: Instruction, x: Array, source: Array, init: Array
) -> Array:
    """The elements that get a source value which does not commute with `init` under `scatter`."""
    offsets = reductions.selected_offsets(context, i, value_of(x))
    pair = np.broadcast_arrays(init.reshape(-1, 1), source.reshape(offsets.shape))
    (one_way,), (other_way,) = (context.apply(i.attrs["scatter"], order) for order in (pair, pair[::-1]))
    differs = errors(join(one_way, other_way)) > np.maximum(errors(one_way), errors(other_way))
    return (_hits(np.where(differs, offsets, -1), i.shape.size) > 0).reshape(x.shape)
