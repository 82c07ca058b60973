"""Ops that read or write at places given by an operand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from compiler.hlo.attributes import BOOL, COMPUTATION, INT, INTS
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.table import (
    Attr,
    Family,
    declare,
    require,
    require_axes,
    require_rank,
    require_same_dims,
    require_signature,
    scalars,
)
from compiler.hlo.shape import Dims, Shape, one_or_tuple, other_axes, pick

SORTED = Attr("indices_are_sorted", BOOL, False)
# Gather and scatter describe the same thing under different names, in the order of `Indexing`.
_NAMES = {
    "gather": (
        "offset_dims",
        "collapsed_slice_dims",
        "start_index_map",
        "operand_batching_dims",
        "start_indices_batching_dims",
    ),
    "scatter": (
        "update_window_dims",
        "inserted_window_dims",
        "scatter_dims_to_operand_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
    ),
}


@dataclass(frozen=True)
class Indexing:
    """How gather's result or scatter's updates (the *slices*) map to the operand."""

    window_axes: Dims  # axes of the slices that run within one window
    collapsed: Dims  # operand axes where a window has size 1 and no axis in the slices
    index_map: Dims  # the operand axis that each component of an index addresses
    operand_batch: Dims
    indices_batch: Dims
    vector_axis: int  # the axis of the indices that holds the components
    operand: Shape
    indices: Shape

    @staticmethod
    def of(i: Instruction) -> "Indexing":
        window, collapsed, index_map, ours, theirs = (i.attrs[name] for name in _NAMES[i.opcode])
        shapes = i.operands[0].shape, i.operands[len(i.operands) // 2].shape
        vector_axis = i.attrs["index_vector_dim"]
        return Indexing(window, collapsed, index_map, ours, theirs, vector_axis, *shapes)

    def attrs(self, opcode: str) -> dict[str, Any]:
        lists = self.window_axes, self.collapsed, self.index_map
        values = (*lists, self.operand_batch, self.indices_batch)
        named = dict(zip(_NAMES[opcode], values, strict=True))
        return {**named, "index_vector_dim": self.vector_axis}

    @property
    def position_axes(self) -> Dims:
        """The axes of the indices that list windows."""
        return other_axes(self.indices.rank, [self.vector_axis])

    @property
    def spanned(self) -> Dims:
        """The operand axis of each of `window_axes`."""
        return other_axes(self.operand.rank, self.collapsed, self.operand_batch)

    def window_sizes(self, slices: Dims) -> Dims:
        sizes = dict(zip(self.spanned, pick(slices, self.window_axes), strict=True))
        return tuple(sizes.get(axis, 1) for axis in range(self.operand.rank))

    def slices_dims(self, window_sizes: Dims) -> Dims:
        within = iter(pick(window_sizes, self.spanned))
        listed = iter(pick(self.indices.dims, self.position_axes))
        rank = len(self.window_axes) + len(self.position_axes)
        return tuple(next(within if axis in self.window_axes else listed) for axis in range(rank))

    def verify(self, names: Sequence[str]) -> None:
        operand, indices, vector = self.operand, self.indices, self.vector_axis
        require(indices.type.is_integer, "indices must be integers, got {}", indices)
        require(0 <= vector <= indices.rank, "index_vector_dim {} is outside {}", vector, indices)
        require_rank(self.index_map, (*indices.dims, 1)[vector], names[2])
        for axes, name in ((self.collapsed, names[1]), (self.index_map, names[2])):
            require_axes(axes + self.operand_batch, operand.rank, f"{name} and {names[3]}")
        require_axes(self.indices_batch, indices.rank, names[4])
        require(vector not in self.indices_batch, "{} includes index_vector_dim", names[4])
        ours, theirs = pick(operand.dims, self.operand_batch), pick(indices.dims, self.indices_batch)
        require(ours == theirs, "batching dimensions differ in size: {} and {}", ours, theirs)
        require_rank(self.window_axes, len(self.spanned), names[0])
        require_axes(self.window_axes, len(self.window_axes) + len(self.position_axes), names[0])
        require(list(self.window_axes) == sorted(self.window_axes), "{} must be sorted", names[0])


def _indexing_attrs(opcode: str) -> list[Attr]:
    names = _NAMES[opcode]
    optional = [Attr(name, INTS, ()) for name in names[3:]]
    return [*(Attr(name, INTS) for name in names[:3]), *optional, Attr("index_vector_dim", INT)]


def _require_fit(sizes: Dims, operand: Shape) -> None:
    require_rank(sizes, operand.rank, "the slice")
    fits = all(0 <= size <= whole for size, whole in zip(sizes, operand.dims, strict=True))
    require(fits, "a slice of sizes {} does not fit in {}", sizes, operand)


def _require_starts(starts: Sequence[Instruction], operand: Shape) -> None:
    require_rank(starts, operand.rank, "the list of start indices")
    for start in starts:
        fits = start.type.is_integer and start.shape == Shape(starts[0].type)
        require(fits, "start indices must be integer scalars of one type, got {}", start.shape)


@declare("dynamic-slice", Family.INDEXING, None, Attr("dynamic_slice_sizes", INTS, per_axis=True))
def _dynamic_slice(i: Instruction) -> Shape:
    require(i.operands, "needs an operand")
    operand, sizes = i.operands[0].shape, i.attrs["dynamic_slice_sizes"]
    _require_starts(i.operands[1:], operand)
    _require_fit(sizes, operand)
    return operand.with_dims(sizes)


@declare("dynamic-update-slice", Family.INDEXING, None)
def _dynamic_update_slice(i: Instruction) -> Shape:
    require(len(i.operands) >= 2, "needs an operand and an update")
    operand, update = i.operands[0].shape, i.operands[1].shape
    require(operand.type is update.type, "cannot update {} with {}", operand, update)
    _require_starts(i.operands[2:], operand)
    _require_fit(update.dims, operand)
    return operand


@declare(
    "gather",
    Family.INDEXING,
    2,
    *_indexing_attrs("gather"),
    Attr("slice_sizes", INTS, per_axis=True),
    SORTED,
)
def _gather(i: Instruction) -> Shape:
    indexing, sizes = Indexing.of(i), i.attrs["slice_sizes"]
    indexing.verify(_NAMES["gather"])
    _require_fit(sizes, indexing.operand)
    dims = indexing.slices_dims(sizes)
    dropped = set(pick(sizes, indexing.collapsed + indexing.operand_batch))
    fits = dropped <= ({0, 1} if 0 in dims else {1})
    require(fits, "collapsed and batching dimensions must have slice size 1, got {}", sizes)
    return indexing.operand.with_dims(dims)


@declare(
    "scatter",
    Family.REDUCTION,
    None,
    *_indexing_attrs("scatter"),
    SORTED,
    Attr("unique_indices", BOOL, False),
    Attr("to_apply", COMPUTATION),
)
def _scatter(i: Instruction) -> Shape:
    count = len(i.operands) // 2
    require(count and len(i.operands) % 2, "needs n arrays, the indices, and n updates")
    arrays, updates = i.operands[:count], i.operands[count + 1 :]
    require_same_dims(arrays)
    require_same_dims(updates)
    indexing, dims = Indexing.of(i), updates[0].dims
    indexing.verify(_NAMES["scatter"])
    require_rank(dims, len(indexing.window_axes) + len(indexing.position_axes), "updates' shape")
    sizes = indexing.window_sizes(dims)
    fits = all(sizes[axis] <= indexing.operand.dims[axis] for axis in indexing.spanned)
    require(fits, "a window of sizes {} does not fit in {}", sizes, indexing.operand)
    wanted = indexing.slices_dims(sizes)
    require(dims == wanted, "updates must have dimensions {}, got {}", wanted, dims)
    require(scalars(arrays) == scalars(updates), "updates must have the arrays' element types")
    require_signature(i.attrs["to_apply"], scalars(arrays) * 2, one_or_tuple(scalars(arrays)))
    return one_or_tuple(array.shape for array in arrays)
