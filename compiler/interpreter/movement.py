"""Ops that only move elements. They never look inside one, so any dtype passes through them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.errors import LimitError, UnsupportedError
from compiler.hlo import limits
from compiler.hlo.attributes import Padding, Window
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.shape import Dims, inverse, other_axes, pick
from compiler.hlo.types import Array, type_of
from compiler.interpreter.conversion import convert, reinterpret

ALL = slice(None)


def permute(x: Array, axes: Sequence[int]) -> Array:
    """Transpose, leaving the batch first."""
    return x.transpose(0, *[axis + 1 for axis in axes])


def grouped(x: Array, *groups: Sequence[int]) -> Array:
    """Bring each group of axes together, as one axis."""
    sizes = [math.prod(x.shape[axis + 1] for axis in group) for group in groups]
    return permute(x, [axis for group in groups for axis in group]).reshape(len(x), *sizes)


def _stretch(x: Array, dims: Dims, axes: Sequence[int]) -> Array:
    if list(axes) != sorted(axes):
        x = permute(x, inverse(axes))
    x = x.reshape(len(x), *[size if axis in axes else 1 for axis, size in enumerate(dims)])
    if x.size and len(x) * math.prod(dims) <= 4096:  # then a copy is quicker to make than a view
        out = np.empty((len(x), *dims), x.dtype)
        out[...] = x
        return out
    return np.broadcast_to(x, (len(x), *dims))


def _iota(i: Instruction) -> Array:
    axis = i.attrs["iota_dimension"]
    return _stretch(convert(np.arange(i.dims[axis], dtype=np.int64)[None], i.type), i.dims, [axis])


def _constant(i: Instruction) -> Any:
    def batched(value: Any) -> Any:
        if value is None:
            raise UnsupportedError(f"the dump left out the values of constant {i.name}")
        return tuple(map(batched, value)) if type(value) is tuple else value[None]

    return batched(i.attrs["literal"])


def _bitcast(i: Instruction, x: Array) -> Array:
    source, order = i.operands[0].shape, i.shape.major_to_minor
    memory = permute(x, source.major_to_minor)
    if source.type is not i.type:
        if source.type.bits < i.type.bits:
            memory = memory.reshape(len(x), i.shape.size, i.type.bits // source.type.bits)
        memory = reinterpret(memory, i.type)
    return permute(memory.reshape(len(x), *pick(i.dims, order)), inverse(order))


def pad(x: Array, filler: Array, padding: Sequence[Padding]) -> Array:
    dims = [max(p.padded(size), 0) for p, size in zip(padding, x.shape[1:], strict=True)]
    require_room(dims, x)
    out = np.empty((len(x), *dims), x.dtype)
    out[...] = filler.reshape(-1, *[1] * len(dims))
    taken, placed = [ALL], [ALL]
    for (low, _, interior), size, padded in zip(padding, x.shape[1:], dims, strict=True):
        step = interior + 1
        first, last = max(-(low // step), 0), min((padded - 1 - low) // step, size - 1)
        if first > last:
            return out
        taken.append(slice(first, last + 1))
        placed.append(slice(low + first * step, low + last * step + 1, step))
    out[tuple(placed)] = x[tuple(taken)]
    return out


def require_room(dims: Sequence[int], like: Array) -> None:
    if (size := math.prod(dims) * like.itemsize) > 2 * limits.ARRAY_BYTES:
        raise LimitError(
            f"interpreting a window takes {size:,} bytes; the limit is {2 * limits.ARRAY_BYTES:,}"
        )


def windows(x: Array, filler: Array, window: Sequence[Window]) -> Array:
    """A view with the axes (batch, *positions, *places in the window)."""
    positions = [w.positions(size) for w, size in zip(window, x.shape[1:], strict=True)]
    dims = [*positions, *(w.size for w in window)]
    require_room(dims, x)
    if 0 in positions:
        return np.empty((len(x), *dims), x.dtype)
    if any(w.padding != Padding() for w in window):
        x = pad(x, filler, [w.padding for w in window])
    x = np.ascontiguousarray(x)
    steps = list(zip(window, x.strides[1:], strict=True))
    strides = [w.stride * step if count > 1 else 0 for (w, step), count in zip(steps, positions, strict=True)]
    strides += [w.dilation * step if w.size > 1 else 0 for w, step in steps]
    return np.ndarray((len(x), *dims), x.dtype, x.reshape(-1).view(np.uint8), 0, (x.strides[0], *strides))


def as_index(x: Array) -> Array:
    """As s64, with values too large for that made merely too large for any array."""
    if type_of(x).bits == 64:
        return np.asarray(np.maximum(np.minimum(x, 1 << 60).astype(np.int64), -(1 << 60)))
    return x.astype(np.int64)


def _along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape([-1 if k == axis else 1 for k in range(rank)])


def _window_at(x: Array, starts: Sequence[Array], sizes: Dims) -> tuple[Array, ...]:
    """The index of a window in each row, with its start clamped so that it fits."""
    index = [_along(np.arange(len(x)), 0, x.ndim)]
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True), 1):
        first = np.maximum(np.minimum(as_index(start), x.shape[axis] - size), 0)
        index.append(_along(first, 0, x.ndim) + _along(np.arange(size), axis, x.ndim))
    return tuple(index)


def _dynamic_update_slice(_: Instruction, x: Array, update: Array, *starts: Array) -> Array:
    out = x.copy()
    out[_window_at(x, starts, update.shape[1:])] = update
    return out


def window_starts(indexing: Indexing, indices: Array) -> list[Array]:
    """Where each window starts on each operand axis, as arrays of (batch, windows)."""
    listed, positions = indexing.position_axes, pick(indexing.indices.dims, indexing.position_axes)
    vectors = grouped(as_index(indices), listed, other_axes(indexing.indices.rank, listed))
    starts = [np.zeros(vectors.shape[:2], np.int64)] * indexing.operand.rank
    for component, axis in enumerate(indexing.index_map):
        starts[axis] = vectors[:, :, component]
    for axis, theirs in zip(indexing.operand_batch, indexing.indices_batch, strict=True):
        starts[axis] = starts[axis] + np.indices(positions)[listed.index(theirs)].ravel()
    return starts


def window_offsets(starts: Sequence[Array], sizes: Dims, dims: Dims, shape: Dims) -> Array:
    """Row-major offsets into an array of `dims`, with the axes (batch, window, place in it)."""
    first, within = np.zeros(shape, np.int64), np.zeros(1, np.int64)
    for start, size, whole in zip(starts, sizes, dims, strict=True):
        first = first * whole + np.maximum(np.minimum(start, whole - size), 0)
        within = (within[:, None] * whole + np.arange(size)).ravel()
    return first[:, :, None] + within


def window_count(indexing: Indexing) -> int:
    return math.prod(pick(indexing.indices.dims, indexing.position_axes))


def ungroup_slices(indexing: Indexing, slices: Array, dims: Dims) -> Array:
    """From (batch, window, place in it) to the shape of gather's result."""
    order = other_axes(len(dims), indexing.window_axes) + indexing.window_axes
    return permute(slices.reshape(len(slices), *pick(dims, order)), inverse(order))


def _gather(i: Instruction, x: Array, indices: Array) -> Array:
    if i.shape.size == 0:
        return np.empty((len(x), *i.dims), x.dtype)
    indexing, rows = Indexing.of(i), np.arange(len(x))[:, None, None]
    starts, shape = window_starts(indexing, indices), (len(x), window_count(indexing))
    offsets = window_offsets(starts, i.attrs["slice_sizes"], x.shape[1:], shape)
    return ungroup_slices(indexing, x.reshape(len(x), -1)[rows, offsets], i.dims)


# Ops with several operands get them with one batch size.
RULES: dict[str, Callable[..., Any]] = {
    "constant": _constant,
    "iota": _iota,
    "broadcast": lambda i, x: _stretch(x, i.dims, i.attrs["dimensions"]),
    "reshape": lambda i, x: x.reshape(len(x), *i.dims),
    "bitcast": _bitcast,
    "transpose": lambda i, x: permute(x, i.attrs["dimensions"]),
    "reverse": lambda i, x: np.flip(x, tuple(axis + 1 for axis in i.attrs["dimensions"])),
    "slice": lambda i, x: x[(ALL, *[slice(*bounds) for bounds in i.attrs["slice"]])],
    "pad": lambda i, x, filler: pad(x, filler, i.attrs["padding"]),
    "concatenate": lambda i, *parts: np.concatenate(parts, i.attrs["dimensions"][0] + 1),
    "dynamic-slice": lambda i, x, *starts: x[_window_at(x, starts, i.dims)],
    "dynamic-update-slice": _dynamic_update_slice,
    "gather": _gather,
    "tuple": lambda _, *parts: parts,
    "get-tuple-element": lambda i, parts: parts[i.attrs["index"]],
    "copy": lambda _, x: x,
    "opt-barrier": lambda _, x: x,
    "after-all": lambda *_: np.zeros(1, bool),  # a token has no value, so any will do
}
