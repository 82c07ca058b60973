"""Bounded dynamic dimensions. An array with one holds only its live elements, so it is simply smaller.

Sizes may differ from row to row of the batch, so a computation with such arrays runs one row at a time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.attributes import Range
from compiler.hlo.ir import Instruction
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.dynamic import dynamic_places, links, passes_sizes_on
from compiler.hlo.shape import Dims, Shape, flatten
from compiler.hlo.types import Array
from compiler.interpreter.context import Context, Value


class UndefinedSizeError(Exception):
    """The sizes at run time break a rule that the bounds could not show."""


def _require(condition: bool, i: Instruction, rule: str) -> None:
    if not condition:
        raise UndefinedSizeError(f"{i.name or i.opcode}: {rule}")


def _resized(context: Context, x: Array, dims: Dims, shape: Shape) -> Array:
    """`x` cut to `dims`, or extended with elements that may be anything."""
    if x.shape[1:] == dims:
        return x
    out, x = context.alike(context.anything(shape.with_dims(dims)), x)
    common = (slice(None), *(slice(min(old, new)) for old, new in zip(x.shape[1:], dims, strict=True)))
    out[common] = x[common]
    return out


def padded(context: Context, value: Value, shape: Shape) -> Value:
    """At its bounds. As in the buffers that XLA gives back, the live elements come first."""

    def leaf(x: Array, bounds: Shape) -> Array:
        if not bounds.dynamic:
            return x
        return _resized(context, x.reshape(1, x.size), (bounds.size,), bounds).reshape(1, *bounds.dims)

    return shape.nest(map(leaf, flatten(value), shape.leaves()))


def _size(context: Context, i: Instruction, size: Array, axis: int) -> int:
    number = int(context.decide(size)[0])
    _require(0 <= number <= i.dims[axis], i, f"size {number} is outside the bound {i.dims[axis]}")
    _require(axis in i.shape.dynamic or number == i.dims[axis], i, f"static dimension {axis} is not {number}")
    return number


def _set_dimension_size(context: Context, i: Instruction, x: Array, size: Array) -> Array:
    (axis,), dims = i.attrs["dimensions"], x.shape[1:]
    if axis not in i.shape.dynamic:  # the size is the bound, and the batch may have several rows
        return _resized(context, x, (*dims[:axis], i.dims[axis], *dims[axis + 1 :]), i.shape)
    return _resized(context, x, (*dims[:axis], _size(context, i, size, axis), *dims[axis + 1 :]), i.shape)


def _dynamic_reshape(context: Context, i: Instruction, x: Array, *sizes: Array) -> Array:
    dims = [_size(context, i, size, axis) for axis, size in enumerate(sizes)]
    _require(math.prod(dims) == x[0].size, i, f"{x[0].size} elements do not fill dimensions {dims}")
    return x.reshape(len(x), *dims)


RULES: dict[str, Callable[..., Any]] = {
    "get-dimension-size": lambda _, i, x: np.array([x.shape[i.attrs["dimensions"][0] + 1]], np.int32),
    "set-dimension-size": _set_dimension_size,
    "dynamic-reshape": _dynamic_reshape,
}


def at_run_time(i: Instruction, operands: Sequence[Array]) -> tuple[Instruction, Sequence[Array]]:
    """The static instruction that `i` is on these operands, and the operands for it."""
    dynamic = dynamic_places(i)
    if not dynamic or passes_sizes_on(i):
        return i, operands
    dims = [list(x.shape[1:]) for x in operands]
    result = list(i.shape.leaves()[0].dims)
    # These ops cut a static operand, such as a broadcast constant or an iota, to match a dynamic one.
    cuts = OPS[i.opcode].family is Family.ELEMENTWISE or i.opcode in ("map", "reduce", "sort")
    for link in links(i):
        if dynamic.intersection(link.places):
            sizes = {dims[k][axis] for k, axis in link.places if (k, axis) in dynamic or not cuts}
            _require(len(sizes) == 1, i, f"dimensions that must match have sizes {sorted(sizes)}")
            (size,) = sizes
            for k, axis in link.places:
                dims[k][axis] = size
            if link.result is not None:
                result[link.result] = size
    attrs: dict[str, Any] = {}
    if i.opcode == "reshape":
        (axis,), count = i.shape.dynamic, math.prod(dims[0])
        result[axis] = count // max(math.prod(i.dims[:axis] + i.dims[axis + 1 :]), 1)
        _require(math.prod(result) == count, i, f"{count} elements do not fill {i.shape}")
    elif i.opcode == "slice":
        ranges = enumerate(i.attrs["slice"])
        attrs["slice"] = tuple(Range(0, result[k]) if (0, k) in dynamic else r for k, r in ranges)
    elif i.opcode == "dynamic-slice":
        attrs["dynamic_slice_sizes"] = tuple(result)
    elif i.opcode == "pad":
        sizes_left = (p.padded(size) for p, size in zip(i.attrs["padding"], dims[0], strict=True))
        _require(min(sizes_left) >= 0, i, "padding leaves a negative size")
    sources = [b.parameter(k, x.shape.with_dims(dims[k])) for k, x in enumerate(i.operands)]
    static = b.make(i.opcode, *sources, shape=i.shape.with_dims(result), **{**i.attrs, **attrs})
    cut = [x[(slice(None), *map(slice, sizes))] for x, sizes in zip(operands, dims, strict=True)]
    return replace(static, name=i.name, annotations=i.annotations), cut
