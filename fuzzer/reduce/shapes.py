"""Reduction passes that change sizes, ranks, types and attributes, consistently across the graph."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from compiler.hlo import attributes
from compiler.hlo.attributes import Padding, Range, Window
from compiler.hlo.ir import Instruction
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.table import REQUIRED, RESULT
from compiler.hlo.shape import Dims, Shape, flatten
from compiler.hlo.types import Kind
from fuzzer.generate.reshaping import Attrs, Change, capping, resizing, retyping
from fuzzer.reduce.edit import Editor, Proposal
from fuzzer.reduce.order import TYPE_ORDER
from fuzzer.targets.trial import Trial


def rebuilt(e: Editor, change: Change) -> Trial:
    module = change.module(e.module)
    given = {
        new: old.shape.nest(map(change.data, flatten(value)))
        for new, (old, value) in zip(module.entry.parameters, e.arguments.items(), strict=False)
    }
    return e.with_root(module.entry.root, given)


def _arrays(e: Editor) -> list[Shape]:
    leaves = (leaf for i in e.module.all_instructions() for leaf in i.shape.leaves())
    return list(dict.fromkeys(leaf for leaf in leaves if leaf.is_array))


def _one_size(old: int, axis: int | None, new: int, size: int, at: int) -> int:
    return new if size == old and axis in (None, at) else size


def sizes(e: Editor) -> Iterator[Proposal]:
    """Dimensions of one size are taken to be linked; failing that, those at one place too."""
    places = {(size, axis - s.rank) for s in _arrays(e) for axis, size in enumerate(s.dims) if size > 1}
    distinct = sorted({size for size, _ in places}, reverse=True)
    if len(distinct) > 1:
        halving = resizing(lambda size, _: size // 2 if size > 2 and size % 2 == 0 else size)
        yield from (partial(rebuilt, e, change) for change in (*map(capping, (2, 4, 16)), halving))
    for old in distinct:
        axes = sorted(axis for size, axis in places if size == old)
        power = 1 << (old - 1).bit_length() - 1
        candidates = (1, 2, 4, 16, old // 2, power, old - 1 if old <= 8 else power + power // 2)
        for axis in [None, *axes] if len(axes) > 1 else [None]:
            for new in dict.fromkeys(size for size in candidates if 0 < size < old):
                for from_end in (False, True) if new >= old // 2 else (False,):
                    yield partial(rebuilt, e, resizing(partial(_one_size, old, axis, new), from_end))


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


def types(e: Editor) -> Iterator[Proposal]:
    for old in dict.fromkeys(shape.type for shape in _arrays(e) if shape.type.kind is not Kind.PRED):
        earlier = TYPE_ORDER[: TYPE_ORDER.index(old)] if old in TYPE_ORDER else TYPE_ORDER[:6]
        for new in [t for k, t in enumerate(earlier) if k < 2 or t.kind is old.kind][:3]:
            yield partial(rebuilt, e, retyping(old, new))


def _plainer_values(i: Instruction, name: str) -> Iterator[Any]:
    attr, value = OPS[i.opcode].attrs[name], i.attrs[name]
    if attr.default is not REQUIRED and value != attr.default:
        yield attr.default
    if attr.codec in (attributes.WINDOW, attributes.PADDING):
        plain: Any = Window() if attr.codec is attributes.WINDOW else Padding()
        for axis, entry in enumerate(value):
            for field in (field for field in entry._fields if getattr(entry, field) != getattr(plain, field)):
                was = getattr(entry, field)
                smaller = int(was / 2) if field in ("low", "high") else min(was, 2)
                for number in dict.fromkeys((getattr(plain, field), smaller)):
                    yield (*value[:axis], entry._replace(**{field: number}), *value[axis + 1 :])
    elif attr.codec is attributes.RANGES:
        yield tuple(Range(0, len(range(*r))) for r in value)
    elif name == "dimensions" and i.opcode in ("reverse", "reduce"):
        yield from (value[:k] + value[k + 1 :] for k in range(len(value)) if len(value) > 1)


def _setting(target: Instruction, name: str, value: Any) -> Change:
    return Change(attrs=lambda i, _, attrs: {**attrs, name: value} if i is target else attrs)


def attribute_values(e: Editor) -> Iterator[Proposal]:
    for _, i in e.instructions():
        for name in i.attrs if OPS[i.opcode].family not in (Family.SOURCE, Family.CONTROL) else ():
            for value in _plainer_values(i, name):
                yield partial(rebuilt, e, _setting(i, name, value))
