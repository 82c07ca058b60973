"""Which elements the windows of a gather, a scatter or a select-and-scatter reach."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.ops.reductions import combining_op
from compiler.hlo.shape import other_axes
from compiler.hlo.types import Array
from compiler.interpreter import movement, reductions
from compiler.interpreter.context import Context
from fuzzer.oracle import folds
from fuzzer.oracle.allowed import errors, per_row, value_of, wide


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


def collisions(i: Instruction, operands: Sequence[Array]) -> Array:
    """The elements of a scatter's result that get more than one update."""
    targets = reductions.scatter_targets(i, value_of(operands[len(operands) // 2]))
    offsets = movement.grouped(np.where(targets.fits[:, :, None], targets.offsets, -1), (0, 1))
    return (_hits(offsets, i.operands[0].shape.size) > 1).reshape(operands[0].shape)


def in_partial_windows(i: Instruction, operands: Sequence[Array]) -> Any:
    targets = reductions.scatter_targets(i, value_of(operands[len(operands) // 2]))
    return (targets.overlaps & ~targets.fits).any(-1)


def uncertain_selection(context: Context, i: Instruction, x: Array, init: Array) -> Array:
    """The elements of a select-and-scatter that depend on its order of search, or on repeating `init`."""
    chosen, windows = reductions.selected_offsets(context, i, x), reductions.window_offsets(i)
    if x.size == 0 or windows.size == 0:
        return np.zeros(x.shape, bool)
    winners, rivals = np.broadcast_arrays(chosen[..., None], windows)
    flat = x.reshape(len(x), -1)
    ours, theirs = (np.take_along_axis(flat, at.reshape(len(x), -1), 1) for at in (winners, rivals))
    stays, yields = (context.apply(i.attrs["select"], pair)[0] for pair in ((ours, theirs), (theirs, ours)))
    beaten = value_of(stays) & ~value_of(yields) & (errors(stays) + errors(yields) == 0)
    ties = ~beaten.reshape(rivals.shape) & (rivals >= 0) & (rivals != winners)
    tied = _hits(np.where(ties, [winners, rivals], -1).swapaxes(0, 1).reshape(len(x), -1), i.shape.size)
    opcode = combining_op(i.attrs["scatter"])
    affected = folds.is_not_identity(opcode, init) if opcode else np.ones(len(x), bool)
    affected = affected | (chosen < 0).any(-1) | per_row(np.isnan(wide(x)))
    return np.asarray((tied > 0) | affected[:, None]).reshape(x.shape)
