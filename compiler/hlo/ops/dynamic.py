"""Bounded dynamic dimensions: `f32[<=8]` has up to 8 elements, and how many is known at run time.

An op on such arrays means what it would on static arrays of those sizes. This file says how each op
passes a dynamic size on; an op that it does not list cannot take one.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from compiler.hlo.attributes import INTS, Range
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.ops.linalg import dot_axes
from compiler.hlo.ops.table import OPS, Attr, Family, declare, require, require_axes, require_rank
from compiler.hlo.shape import Shape, other_axes
from compiler.hlo.types import S32

AXIS = Attr("dimensions", INTS, axes_of=0)


def _require_sizes(sizes: Iterable[Instruction]) -> None:
    for size in sizes:
        require(size.shape == Shape(S32), "a size must be s32[], got {}", size.shape)


@declare("get-dimension-size", Family.DYNAMIC, 1, AXIS)
def _get_dimension_size(i: Instruction) -> Shape:
    require_rank(i.attrs["dimensions"], 1, "dimensions")
    require_axes(i.attrs["dimensions"], i.operands[0].shape.rank, "dimensions")
    return Shape(S32)


@declare("set-dimension-size", Family.DYNAMIC, 2, AXIS)
def _set_dimension_size(i: Instruction) -> Shape:
    """A constant size that equals the bound may make the dimension static again."""
    _get_dimension_size(i)
    _require_sizes(i.operands[1:])
    (x, size), (axis,) = i.operands, i.attrs["dimensions"]
    is_bound = size.opcode == "constant" and size.attrs["literal"] == x.dims[axis]
    if is_bound and axis not in i.shape.dynamic:
        return x.shape.with_dynamic(set(x.shape.dynamic) - {axis})
    return x.shape.with_dynamic({*x.shape.dynamic, axis})


@declare("dynamic-reshape", Family.DYNAMIC, None)
def _dynamic_reshape(i: Instruction) -> Shape:
    require(i.operands, "needs an operand")
    require_rank(i.operands[1:], i.shape.rank, "the list of sizes")
    _require_sizes(i.operands[1:])
    return OPS["reshape"].rule(i).with_dynamic(i.shape.dynamic)


class Link(NamedTuple):
    """Axes of operands that have one size at run time, and the result's axis that depends on it."""

    places: list[tuple[int, int]]  # (operand, axis)
    result: int | None = None


def _aligned(i: Instruction, operands: Iterable[int], kept: Iterable[int]) -> list[Link]:
    """For operands whose dimensions match, of which the result keeps some."""
    operands, kept = [k for k in operands if i.operands[k].dims], list(kept)
    return [
        Link([(k, axis) for k in operands], kept.index(axis) if axis in kept else None)
        for axis in range(max((i.operands[k].shape.rank for k in operands), default=0))
    ]


def _in_place(i: Instruction) -> list[Link]:
    return _aligned(i, range(len(i.operands)), range(max(x.shape.rank for x in i.operands)))


def _except(links: list[Link], axes: Iterable[int]) -> list[Link]:
    return [links[axis] for axis in other_axes(len(links), axes)]


def _reduce(i: Instruction) -> list[Link]:
    kept = other_axes(i.operands[0].shape.rank, i.attrs["dimensions"])
    return _aligned(i, range(len(i.operands)), kept)


def _concatenate(i: Instruction) -> list[Link]:
    (axis,) = i.attrs["dimensions"]
    return _except(_in_place(i), [axis]) + [Link([(k, axis)], axis) for k in range(len(i.operands))]


def _whole_axes(i: Instruction) -> list[Link]:
    """XLA's releases differ on the size of a part of a dynamic dimension, so a slice must take it all."""
    source = i.operands[0].dims
    ranges = (
        i.attrs["slice"]
        if i.opcode == "slice"
        else [Range(0, size) for size in i.attrs["dynamic_slice_sizes"]]
    )
    return [Link([(0, axis)], axis) for axis, size in enumerate(source) if ranges[axis] == Range(0, size)]


def _dot(i: Instruction) -> list[Link]:
    (batch, free, summed), (rhs_batch, rhs_free, rhs_summed) = dot_axes(i, 0), dot_axes(i, 1)
    kept = [[(0, p), (1, q)] for p, q in zip(batch, rhs_batch, strict=True)]
    kept += [[(0, axis)] for axis in free] + [[(1, axis)] for axis in rhs_free]
    links = [Link(places, axis) for axis, places in enumerate(kept)]
    return links + [Link([(0, p), (1, q)]) for p, q in zip(summed, rhs_summed, strict=True)]


def _convolution(i: Instruction) -> list[Link]:
    labels = i.attrs["dim_labels"]
    links = [Link([(0, p)], q) for p, q in zip(labels.input[2:], labels.output[2:], strict=True)]
    if i.attrs["batch_group_count"] == 1:
        links.append(Link([(0, labels.input[0])], labels.output[0]))
    if i.attrs["feature_group_count"] == 1:
        links.append(Link([(0, labels.input[1]), (1, labels.kernel[1])]))
    return links


def _listed_windows(i: Instruction) -> list[Link]:
    """A gather or a scatter may have a dynamic number of windows."""
    indexing, indices = Indexing.of(i), len(i.operands) // 2
    rank = len(indexing.window_axes) + len(indexing.position_axes)
    pairs = zip(indexing.position_axes, other_axes(rank, indexing.window_axes), strict=True)
    updates = range(indices + 1, len(i.operands))
    return [
        Link([(indices, axis), *((k, listed) for k in updates)], None if updates else listed)
        for axis, listed in pairs
        if axis not in indexing.indices_batch
    ]


def _reshape(i: Instruction) -> list[Link]:
    """The written shape says which one axis of the result takes up the slack."""
    sources, results = i.operands[0].shape.dynamic, i.shape.dynamic
    return [Link([(0, sources[0])], results[0])] if len(sources) == len(results) == 1 else []


_LINKS: dict[str, Callable[[Instruction], list[Link]]] = {
    **dict.fromkeys(("map", "sort", "reverse", "pad", "reduce-window"), _in_place),
    **dict.fromkeys(("slice", "dynamic-slice"), _whole_axes),
    **dict.fromkeys(("gather", "scatter"), _listed_windows),
    "bitcast-convert": lambda i: _in_place(i) if i.type.bits == i.operands[0].type.bits else [],
    "broadcast": lambda i: [Link([(0, k)], axis) for k, axis in enumerate(i.attrs["dimensions"])],
    "transpose": lambda i: _aligned(i, [0], i.attrs["dimensions"]),
    "reduce": _reduce,
    "concatenate": _concatenate,
    "dot": _dot,
    "convolution": _convolution,
    "reshape": _reshape,
}


def links(i: Instruction) -> list[Link]:
    if i.opcode in _LINKS:
        return _LINKS[i.opcode](i)
    return _in_place(i) if OPS[i.opcode].family is Family.ELEMENTWISE else []


def dynamic_places(i: Instruction) -> set[tuple[int, int]]:
    return {(k, axis) for k, operand in enumerate(i.operands) for axis in operand.shape.dynamic}


def passes_sizes_on(i: Instruction) -> bool:
    """Whether the op's own shape rule says which dimensions are dynamic, rather than `links`."""
    return OPS[i.opcode].family in (Family.CONTROL, Family.DYNAMIC)


def takes_its_sizes(i: Instruction) -> bool:
    """Whether the op has a meaning for each dynamic dimension of its operands."""
    return passes_sizes_on(i) or dynamic_places(i) <= {place for link in links(i) for place in link.places}


def with_dynamic_axes(i: Instruction, shape: Shape) -> Shape:
    """`shape`, the result of `i`, with the dimensions marked that depend on a dynamic one."""
    if passes_sizes_on(i):
        return shape
    places = dynamic_places(i)
    axes = {link.result for link in links(i) if link.result is not None and places & set(link.places)}
    if shape.is_tuple:
        return replace(shape, elements=tuple(element.with_dynamic(axes) for element in shape.elements))
    return shape.with_dynamic(axes)
