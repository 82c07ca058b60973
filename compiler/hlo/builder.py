"""Builds instructions with their shapes inferred, so that whatever is built is valid."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from compiler.hlo.attributes import Range
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops import OPS
from compiler.hlo.shape import Dims, Shape, pick
from compiler.hlo.types import OPAQUE, Array, ElementType, type_of
from compiler.hlo.verifier import infer_shape

_OPEN = Shape(OPAQUE)
_DEFAULTS = {op.name: {a.name: a.default for a in op.attrs.values()} for op in OPS.values()}


def make(opcode: str, /, *operands: Instruction, shape: Shape = _OPEN, **attrs: Any) -> Instruction:
    """`shape` is needed only for what the op's rule leaves open. Raises InvalidHloError."""
    attrs = {**_DEFAULTS[opcode], **attrs}
    inferred = infer_shape(Instruction(opcode, shape, operands, attrs))
    if inferred.layout is not None and inferred is not shape:
        inferred = Shape(inferred.type, inferred.dims, dynamic=inferred.dynamic)
    return Instruction(opcode, inferred, operands, attrs)


def remake(old: Instruction, *operands: Instruction, **attrs: Any) -> Instruction:
    """The same op on other operands."""
    return make(old.opcode, *operands, shape=old.shape, **{**old.attrs, **attrs})


def parameter(number: int, shape: Shape) -> Instruction:
    return Instruction("parameter", shape, (), {"number": number})


def constant(value: Array) -> Instruction:
    return Instruction("constant", Shape(type_of(value), value.shape), (), {"literal": value})


def scalar(value: complex, type_: ElementType) -> Instruction:
    with np.errstate(all="ignore"):
        return constant(np.array(value).astype(type_.dtype))


def broadcast(x: Instruction, dims: Dims, axes: Iterable[int] = ()) -> Instruction:
    axes = tuple(axes)
    if axes == tuple(range(len(dims))):
        return x
    return make("broadcast", x, shape=Shape(x.type, dims), dimensions=axes)


def full(value: complex, shape: Shape) -> Instruction:
    return broadcast(scalar(value, shape.type), shape.dims)


def iota(shape: Shape, axis: int) -> Instruction:
    return make("iota", shape=shape, iota_dimension=axis)


def convert(x: Instruction, type_: ElementType) -> Instruction:
    return x if x.type is type_ else make("convert", x, shape=Shape(type_))


def bitcast_convert(x: Instruction, type_: ElementType) -> Instruction:
    return x if x.type is type_ else make("bitcast-convert", x, shape=Shape(type_))


def reshape(x: Instruction, dims: Iterable[int]) -> Instruction:
    shape = x.shape.with_dims(dims)
    return x if shape == x.shape else make("reshape", x, shape=shape)


def transpose(x: Instruction, axes: Iterable[int]) -> Instruction:
    axes = tuple(axes)
    return x if list(axes) == sorted(axes) else make("transpose", x, dimensions=axes)


def slice_axis(x: Instruction, axis: int, start: int, limit: int, stride: int = 1) -> Instruction:
    ranges = [Range(0, size) for size in x.dims]
    ranges[axis] = Range(start, limit, stride)
    return make("slice", x, slice=tuple(ranges))


def compare(direction: str, x: Instruction, y: Instruction) -> Instruction:
    return make("compare", x, y, direction=direction)


def element(x: Instruction, index: int) -> Instruction:
    return make("get-tuple-element", x, index=index)


def elements(x: Instruction) -> list[Instruction]:
    """The parts of a variadic result, which is a bare array when there is one."""
    if x.opcode == "tuple":
        return list(x.operands)
    return [element(x, k) for k in range(len(x.shape.elements))] if x.shape.is_tuple else [x]


def leaves(x: Instruction) -> list[Instruction]:
    """The arrays in a value, depth first."""
    return [leaf for part in elements(x) for leaf in leaves(part)] if x.shape.is_tuple else [x]


def nested(shape: Shape, arrays: Iterator[Instruction]) -> Instruction:
    """The inverse of `leaves`."""
    return (
        make("tuple", *(nested(part, arrays) for part in shape.elements)) if shape.is_tuple else next(arrays)
    )


def pack(parts: Sequence[Instruction]) -> Instruction:
    """The inverse of `elements`."""
    return parts[0] if len(parts) == 1 else make("tuple", *parts)


def computation(name: str, shapes: Iterable[Shape], body: Callable[..., Instruction]) -> Computation:
    parameters = [parameter(number, shape) for number, shape in enumerate(shapes)]
    return Computation.of(name, body(*parameters), parameters)


def reducer(opcode: str, type_: ElementType) -> Computation:
    return computation(f"{opcode}_{type_}", [Shape(type_)] * 2, lambda a, b: make(opcode, a, b))


def total(x: Instruction, axes: Iterable[int]) -> Instruction:
    zero, add = scalar(0, x.type), reducer("add", x.type)
    return make("reduce", x, zero, dimensions=tuple(axes), to_apply=add)


def spread(x: Instruction, like: Instruction, axes: Dims) -> Instruction:
    """Broadcast `x`, whose elements run along `axes` of `like`, to the dimensions of `like`."""
    return broadcast(reshape(x, pick(like.dims, axes)), like.dims, axes)


def counted_loop(
    counter: ElementType,
    count: int,
    state: Sequence[Instruction],
    step: Callable[..., Sequence[Instruction]],
) -> list[Instruction]:
    """A while loop that replaces `state` with `step(k, *state)` for each k below `count`."""
    start = make("tuple", scalar(0, counter), *state)

    def body(carried: Instruction) -> Instruction:
        k, *rest = elements(carried)
        return make("tuple", make("add", k, scalar(1, counter)), *step(k, *rest))

    def condition(carried: Instruction) -> Instruction:
        return compare("LT", element(carried, 0), scalar(count, counter))

    loop = make(
        "while",
        start,
        condition=computation("condition", [start.shape], condition),
        body=computation("body", [start.shape], body),
    )
    return elements(loop)[1:]
