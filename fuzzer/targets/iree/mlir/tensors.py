"""The ops that only move the elements of tensors, in MLIR's tensor dialect and in IREE's own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo.types import Array
from fuzzer.targets.iree.mlir.reader import Op, Type
from fuzzer.targets.iree.mlir.scalars import garbage, signed, wrapped

_DYNAMIC = -(2**63)  # in a list of offsets or sizes, for one that an operand gives


class OutOfBoundsError(Exception):
    """The IR itself has undefined behaviour on these inputs."""


def static_dims(type_: Type) -> Any:
    if None in type_.dims:
        raise UnsupportedError("a tensor of dynamic size is not interpreted")
    return type_.dims


def uninitialized(type_: Type) -> Array:
    return np.full(static_dims(type_), garbage(type_))


def read(x: Array, place: Sequence[Any], type_: Type) -> Array:
    """Garbage outside the tensor. That is harmless if nothing uses it, as in a branch that is not taken."""
    inside: Any = True
    for index, size in zip(place, x.shape, strict=True):
        inside = inside & (index >= 0) & (index < size)
    if np.all(inside):
        return np.asarray(x[tuple(place)])
    found = x[tuple(np.where(inside, index, 0) for index in place)] if x.size else garbage(type_)
    return np.where(inside, found, garbage(type_))


def window(
    op: Op, x: Array, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int] = ()
) -> Any:
    steps = strides or [1] * x.ndim
    ranges = [start + np.arange(n) * step for start, n, step in zip(offsets, sizes, steps, strict=True)]
    for axis, indices in enumerate(ranges):
        if all(sizes) and not 0 <= indices.min() <= indices.max() < x.shape[axis]:
            raise OutOfBoundsError(f"{op.name} reaches outside its tensor")
    return np.ix_(*ranges)


def _integers(values: Sequence[Array]) -> list[int]:
    return [int(signed(value)) for value in values]


def mixed_lists(op: Op, names: str, operands: Sequence[Array]) -> list[list[int]]:
    """Lists of numbers that are partly attributes, and partly the op's last operands."""
    lists = [op.numbers(f"static_{name}") for name in names.split()]
    count = sum(numbers.count(_DYNAMIC) for numbers in lists)
    given = iter(_integers(operands[len(operands) - count :]))
    return [[next(given) if number == _DYNAMIC else number for number in numbers] for numbers in lists]


def _slice_of(op: Op, x: Array, operands: Sequence[Array]) -> Any:
    return window(op, x, *mixed_lists(op, "offsets sizes strides", operands))


def _put(x: Array, where: Any, update: Array) -> Array:
    x[where] = update.reshape(np.shape(x[where]))
    return x


def _extract_slice(op: Op, x: Array, *rest: Array) -> Array:
    return np.array(x[_slice_of(op, x, rest)]).reshape(static_dims(op.result_types[0]))


def _flow_slice(op: Op, x: Array, *rest: Array) -> Any:
    return x[window(op, x, _integers(rest[: x.ndim]), _integers(rest[x.ndim : 2 * x.ndim]))]


def _flow_update(op: Op, x: Array, *rest: Array) -> Array:
    update = rest[x.ndim]
    return _put(x.copy(), window(op, x, _integers(rest[: x.ndim]), update.shape), update)


def _store_in_binding(op: Op, update: Array, binding: Array, *rest: Array) -> None:
    _put(binding, _slice_of(op, binding, rest), update)


def _insert(op: Op, element: Array, x: Array, *place: Array) -> Array:
    return _put(x.copy(), window(op, x, _integers(place), [1] * x.ndim), element)


_RESHAPES = "tensor.collapse_shape tensor.expand_shape tensor.reshape flow.tensor.reshape"
_IDENTITIES = """tensor.cast hal.tensor.export flow.tensor.clone flow.tensor.encode iree_encoding.set_encoding
    iree_encoding.unset_encoding iree_tensor_ext.compute_barrier.start iree_tensor_ext.compute_barrier.end
    iree_tensor_ext.dispatch.workload.ordinal"""

# Each takes the op and its operands, and gives the op's result if it has one.
RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_RESHAPES.split(), lambda op, x, *_: x.reshape(static_dims(op.result_types[0]))),
    **dict.fromkeys(_IDENTITIES.split(), lambda _, x, *_rest: x),
    **dict.fromkeys(("tensor.empty", "flow.tensor.empty"), lambda op, *_: uninitialized(op.result_types[0])),
    **dict.fromkeys(
        ("tensor.splat", "flow.tensor.splat"), lambda op, x, *_: np.full(static_dims(op.result_types[0]), x)
    ),
    **dict.fromkeys(
        ("tensor.extract", "flow.tensor.load"),
        lambda op, x, *place: read(x, list(map(signed, place)), op.result_types[0]),
    ),
    **dict.fromkeys(("tensor.insert", "flow.tensor.store"), _insert),
    **dict.fromkeys(("tensor.extract_slice", "iree_tensor_ext.dispatch.tensor.load"), _extract_slice),
    "tensor.insert_slice": lambda op, update, x, *rest: _put(x.copy(), _slice_of(op, x, rest), update),
    "tensor.from_elements": lambda op, *xs: np.stack(xs).reshape(static_dims(op.result_types[0])),
    "tensor.concat": lambda op, *xs: np.concatenate(xs, op.number("dim")),
    "tensor.dim": lambda _, x, axis: wrapped(x.shape[int(axis)], 64),
    "affine.apply": lambda op, *xs: wrapped(op.affine_maps("map")[0].apply(list(map(signed, xs)))[0], 64),
    "flow.tensor.slice": _flow_slice,
    "flow.tensor.update": _flow_update,
    "iree_tensor_ext.dispatch.tensor.store": _store_in_binding,
}
