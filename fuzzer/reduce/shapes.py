"""Reduction passes that change sizes, ranks, types and attributes, consistently across the graph."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from compiler.hlo import attributes
from compiler.hlo import builder as b
from compiler.hlo.attributes import Padding, Range, Window
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.table import REQUIRED, RESULT
from compiler.hlo.rewrite import with_callees
from compiler.hlo.shape import Dims, Shape, flatten, pick
from compiler.hlo.types import Array, ElementType, Kind, type_of
from compiler.interpreter.context import Value
from compiler.interpreter.conversion import convert
from fuzzer.case.inputs import Inputs
from fuzzer.reduce.edit import Editor, Proposal
from fuzzer.reduce.order import TYPE_ORDER
from fuzzer.targets.settings import Settings
from fuzzer.targets.target import Trial

Attrs = dict[str, Any]


def _unchanged(i: Instruction, operands: Sequence[Instruction], attrs: Attrs) -> Attrs:
    return attrs


@dataclass(frozen=True)
class Change:
    """What happens to each array's shape, and to the attributes that depend on shapes."""

    array: Callable[[Shape], Shape] = lambda shape: shape
    attrs: Callable[[Instruction, Sequence[Instruction], Attrs], Attrs] = _unchanged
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
            x = x[
                (slice(None), *(slice(old - new, old) if self.from_end else slice(new) for old, new in pairs))
            ]
        with np.errstate(all="ignore"):
            return convert(x.reshape(1, *shape.dims), shape.type)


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


def rebuilt(e: Editor, change: Change) -> Trial:
    """Infer every shape anew. Raises InvalidHloError if the graph cannot follow the change."""
    done: dict[Computation, Computation] = {}
    given: dict[Instruction, Value] = {}

    def one(i: Instruction, operands: Sequence[Instruction]) -> Instruction:
        hint = change.shape(i.shape)
        if i.opcode == "parameter":
            new = replace(i, shape=hint)
            if i in e.arguments:
                given[new] = i.shape.nest(map(change.data, flatten(e.arguments[i])))
            return new
        attrs = change.attrs(i, operands, dict(with_callees(i, done.__getitem__).attrs))
        if i.opcode == "constant" and attrs["literal"] is not None:
            attrs["literal"] = i.shape.nest(
                change.data(x[None])[0, ...].copy() for x in flatten(attrs["literal"])
            )
        new = b.make(i.opcode, *operands, shape=_fitted_hint(i, operands, attrs, hint), **attrs)
        if new.opcode in ("convert", "reshape") and new.shape == operands[0].shape != i.shape:
            return operands[0]
        return replace(
            new, shape=i.shape if new.shape == i.shape else new.shape, name=i.name, annotations=i.annotations
        )

    for computation in e.module.computations:
        new: dict[Instruction, Instruction] = {}
        for i in dict.fromkeys((*computation.parameters, *computation.live)):
            new[i] = one(i, [new[operand] for operand in i.operands])
        done[computation] = Computation.of(
            computation.name, new[computation.root], [new[p] for p in computation.parameters]
        )
    return e.with_root(done[e.entry].root, given)


def _fitted_attrs(
    resize: Callable[[Shape], Shape], i: Instruction, operands: Sequence[Instruction], attrs: Attrs
) -> Attrs:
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


def _resizing(size: Callable[[int, int], int], from_end: bool = False) -> Change:
    """`size` maps a dimension's size, and its axis counted from the last, to a new size."""

    def array(shape: Shape) -> Shape:
        return shape.with_dims(size(old, axis - shape.rank) for axis, old in enumerate(shape.dims))

    return Change(array, partial(_fitted_attrs, array), from_end)


def _arrays(e: Editor) -> list[Shape]:
    return list(
        dict.fromkeys(leaf for i in e.module.all_instructions() for leaf in i.shape.leaves() if leaf.is_array)
    )


def _one_size(old: int, axis: int | None, new: int, size: int, at: int) -> int:
    return new if size == old and axis in (None, at) else size


def _capping(cap: int) -> Change:
    return _resizing(lambda size, _: min(size, cap))


def _changed(module: Module, change: Change) -> Module:
    return rebuilt(Editor(Trial(module, Settings(), Inputs([], 0))), change).module


def capped(module: Module, cap: int) -> Module:
    return _changed(module, _capping(cap))


def retyped(module: Module, old: ElementType, new: ElementType) -> Module:
    return _changed(module, Change(partial(_retyped, old, new)))


def sizes(e: Editor) -> Iterator[Proposal]:
    """Dimensions of one size are taken to be linked; failing that, those at one place too."""
    places = {(size, axis - s.rank) for s in _arrays(e) for axis, size in enumerate(s.dims) if size > 1}
    distinct = sorted({size for size, _ in places}, reverse=True)
    for cap in (2, 4, 16) if len(distinct) > 1 else ():
        yield partial(rebuilt, e, _capping(cap))
    if len(distinct) > 1:
        yield partial(
            rebuilt, e, _resizing(lambda size, _: size // 2 if size > 2 and size % 2 == 0 else size)
        )
    for old in distinct:
        axes = sorted(axis for size, axis in places if size == old)
        power = 1 << (old - 1).bit_length() - 1
        for axis in [None, *axes] if len(axes) > 1 else [None]:
            for new in dict.fromkeys(
                n
                for n in (1, 2, 4, 16, old // 2, power, old - 1 if old <= 8 else power + power // 2)
                if 0 < n < old
            ):
                for from_end in (False, True) if new >= old // 2 else (False,):
                    yield partial(rebuilt, e, _resizing(partial(_one_size, old, axis, new), from_end))


def _squeezed_attrs(i: Instruction, _: Sequence[Instruction], attrs: Attrs) -> Attrs:
    def kept(dims: Dims) -> list[int]:
        return [axis for axis, size in enumerate(dims) if size != 1]

    for attr in OPS[i.opcode].attrs.values():
        value = attrs[attr.name]
        if attr.per_axis and value:
            attrs[attr.name] = tuple(value[axis] for axis in kept(i.operands[0].dims))
        elif attr.axes_of is not None:
            axes = kept(i.dims if attr.axes_of == RESULT else i.operands[attr.axes_of].dims)
            listed = tuple(axes.index(axis) for axis in np.atleast_1d(value).tolist() if axis in axes)
            attrs[attr.name] = listed if isinstance(value, tuple) else (*listed, -1)[0]
    return attrs


def ranks(e: Editor) -> Iterator[Proposal]:
    arrays = _arrays(e)
    if any(1 in shape.dims for shape in arrays):
        yield partial(rebuilt, e, Change(lambda s: s.with_dims(d for d in s.dims if d != 1), _squeezed_attrs))
    if any(shape.rank > 1 for shape in arrays):
        yield partial(rebuilt, e, Change(lambda s: s.with_dims([s.size]) if s.dims else s))


def _retyped(old: ElementType, new: ElementType, shape: Shape) -> Shape:
    return shape.with_type(new) if shape.type is old else shape


def types(e: Editor) -> Iterator[Proposal]:
    for old in dict.fromkeys(shape.type for shape in _arrays(e)):
        earlier = TYPE_ORDER[: TYPE_ORDER.index(old)] if old in TYPE_ORDER else TYPE_ORDER[:6]
        for new in (
            [t for k, t in enumerate(earlier) if k < 2 or t.kind is old.kind][:3]
            if old.kind is not Kind.PRED
            else ()
        ):
            yield partial(rebuilt, e, Change(partial(_retyped, old, new)))


def _plainer_values(i: Instruction, name: str) -> Iterator[Any]:
    attr, value = OPS[i.opcode].attrs[name], i.attrs[name]
    if attr.default is not REQUIRED and value != attr.default:
        yield attr.default
    if attr.codec in (attributes.WINDOW, attributes.PADDING):
        plain: Any = Window() if attr.codec is attributes.WINDOW else Padding()
        for axis, entry in enumerate(value):
            for field in (field for field in entry._fields if getattr(entry, field) != getattr(plain, field)):
                was = getattr(entry, field)
                for number in dict.fromkeys(
                    (getattr(plain, field), int(was / 2) if field in ("low", "high") else min(was, 2))
                ):
                    yield (*value[:axis], entry._replace(**{field: number}), *value[axis + 1 :])
    elif attr.codec is attributes.RANGES:
        yield tuple(Range(0, len(range(*r))) for r in value)
    elif name == "dimensions" and i.opcode in ("reverse", "reduce"):
        yield from (value[:k] + value[k + 1 :] for k in range(len(value)) if len(value) > 1)


def _set(
    target: Instruction, name: str, value: Any, i: Instruction, _: Sequence[Instruction], attrs: Attrs
) -> Attrs:
    return {**attrs, name: value} if i is target else attrs


def attribute_values(e: Editor) -> Iterator[Proposal]:
    for _, i in e.instructions():
        for name in i.attrs if OPS[i.opcode].family not in (Family.SOURCE, Family.CONTROL) else ():
            for value in _plainer_values(i, name):
                yield partial(rebuilt, e, Change(attrs=partial(_set, i, name, value)))
