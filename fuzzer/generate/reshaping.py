"""Changes the sizes, types or attributes in a module, and infers every shape anew."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.attributes import Range
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.rewrite import with_callees
from compiler.hlo.shape import Shape, flatten, pick
from compiler.hlo.types import Array, ElementType, type_of
from compiler.interpreter.conversion import convert

Attrs = dict[str, Any]
Reshape = Callable[[Shape], Shape]


@dataclass(frozen=True)
class Change:
    """What happens to each array's shape, and to the attributes that depend on shapes."""

    array: Reshape = lambda shape: shape
    attrs: Callable[[Instruction, Sequence[Instruction], Attrs], Attrs] = lambda _i, _operands, attrs: attrs
    from_end: bool = False  # a smaller array keeps the last elements, not the first

    def shape(self, shape: Shape) -> Shape:
        if shape.is_array:
            return new if (new := self.array(shape)) != shape else shape
        return replace(shape, elements=tuple(map(self.shape, shape.elements)))

    def data(self, x: Array) -> Array:
        """`x` has a batch axis of 1."""
        shape = self.array(Shape(type_of(x), x.shape[1:]))
        if shape.rank == x.ndim - 1:
            pairs = zip(x.shape[1:], shape.dims, strict=True)
            x = x[:, *(slice(old - new, old) if self.from_end else slice(new) for old, new in pairs)]
        with np.errstate(all="ignore"):
            return convert(x.reshape(1, *shape.dims), shape.type)

    def _instruction(self, i: Instruction, operands: Sequence[Instruction], attrs: Attrs) -> Instruction:
        hint = self.shape(i.shape)
        if i.opcode == "parameter":
            return replace(i, shape=hint)
        attrs = self.attrs(i, operands, attrs)
        if i.opcode == "constant" and (literal := attrs["literal"]) is not None:
            attrs["literal"] = i.shape.nest(self.data(x[None])[0, ...].copy() for x in flatten(literal))
        new = b.make(i.opcode, *operands, shape=_fitted_hint(i, operands, attrs, hint), **attrs)
        if new.opcode in ("convert", "reshape") and new.shape == operands[0].shape != i.shape:
            return operands[0]
        shape = i.shape if new.shape == i.shape else new.shape  # equal shapes may differ in layout
        return replace(new, shape=shape, name=i.name, annotations=i.annotations)

    def module(self, module: Module) -> Module:
        """Raises InvalidHloError if the graph cannot follow the change."""
        done: dict[Computation, Computation] = {}
        for old in module.computations:
            new: dict[Instruction, Instruction] = {}
            for i in dict.fromkeys((*old.parameters, *old.live)):
                attrs = dict(with_callees(i, done.__getitem__).attrs)
                new[i] = self._instruction(i, [new[operand] for operand in i.operands], attrs)
            done[old] = Computation.of(old.name, new[old.root], [new[p] for p in old.parameters])
        return module.with_entry(done[module.entry])


def _fitted_hint(i: Instruction, operands: Sequence[Instruction], attrs: Attrs, hint: Shape) -> Shape:
    """The result's shape, for the ops whose rule leaves it open, brought in line with the operand."""
    if i.opcode == "broadcast" and len(attrs["dimensions"]) == operands[0].shape.rank:
        sizes = dict(zip(attrs["dimensions"], operands[0].dims, strict=True))
        return hint.with_dims(sizes.get(axis, size) for axis, size in enumerate(hint.dims))
    if i.opcode in ("reshape", "bitcast") and hint.size != (size := operands[0].shape.size):
        for axis in sorted(range(hint.rank), key=lambda axis: -hint.dims[axis]):
            rest = math.prod(hint.dims[:axis] + hint.dims[axis + 1 :])
            if rest and size % rest == 0:
                return hint.with_dims((*hint.dims[:axis], size // rest, *hint.dims[axis + 1 :]))
    return hint


def _fitted_attrs(resize: Reshape, i: Instruction, operands: Sequence[Instruction], attrs: Attrs) -> Attrs:
    if i.opcode == "slice":
        ranges = []
        sides = zip(attrs["slice"], i.operands[0].dims, operands[0].dims, resize(i.shape).dims, strict=True)
        for (start, limit, stride), old, size, count in sides:
            span = min(max(count - 1, 0) * stride + bool(count), size)
            start = max(size - span, 0) if limit == old and start else min(start, size - span)
            ranges.append(Range(start, start + span, stride))
        attrs["slice"] = tuple(ranges)
    for name in {"dynamic_slice_sizes", "slice_sizes"} & attrs.keys():
        attrs[name] = tuple(map(min, resize(Shape(i.type, attrs[name])).dims, operands[0].dims))
    if i.opcode == "convolution":
        taps = pick(operands[1].dims, attrs["dim_labels"].kernel[2:])
        attrs["window"] = tuple(w._replace(size=size) for w, size in zip(attrs["window"], taps, strict=True))
    if i.opcode == "fft":
        attrs["fft_length"] = operands[0].dims[-len(attrs["fft_length"]) :]
    if i.opcode == "topk":
        attrs["k"] = min(attrs["k"], operands[0].dims[-1])
    return attrs


def resizing(size: Callable[[int, int], int], from_end: bool = False) -> Change:
    """`size` maps a dimension's size, and its axis counted from the last, to a new size."""

    def array(shape: Shape) -> Shape:
        return shape.with_dims(size(old, axis - shape.rank) for axis, old in enumerate(shape.dims))

    return Change(array, partial(_fitted_attrs, array), from_end)


def capping(cap: int) -> Change:
    return resizing(lambda size, _: min(size, cap))


def retyping(old: ElementType, new: ElementType) -> Change:
    return Change(lambda shape: shape.with_type(new) if shape.type is old else shape)
