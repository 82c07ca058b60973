"""The ops that apply a region to the elements of tensors: linalg.generic, and IREE's extensions of linalg."""

from collections.abc import Callable, Sequence
from functools import cmp_to_key, partial
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo.types import Array
from fuzzer.targets.iree.mlir.reader import Op
from fuzzer.targets.iree.mlir.scalars import signed, wrapped
from fuzzer.targets.iree.mlir.tensors import mixed_lists, read, static_dims, uninitialized, window

# Runs the op's region on these arguments. The second list is what `linalg.index` gives there.
Body = Callable[[Sequence[Array], Sequence[Any]], list[Array]]


def _generic(op: Op, body: Body, *operands: Array) -> list[Array]:
    """The loops that index every result run at once, as axes of arrays. The others run in order."""
    maps, first_output = op.affine_maps("indexing_maps"), op.numbers("operandSegmentSizes")[0]
    sizes: dict[Any, int] = {}
    for x, each in zip(operands, maps, strict=True):
        sizes |= dict(zip(each.plain_dimensions, x.shape, strict=True))
    loops = range(len(maps[0].variables))
    at_once = [k for k in loops if all(k in each.plain_dimensions for each in maps[first_output:])]
    in_order = [k for k in loops if k not in at_once]
    indices: dict[int, Any] = dict(zip(at_once, np.ix_(*(np.arange(sizes[k]) for k in at_once)), strict=True))
    values = [*operands[:first_output], *(x.copy() for x in operands[first_output:])]
    for step in np.ndindex(*(sizes[k] for k in in_order)):
        indices.update(zip(in_order, step, strict=True))
        point = [indices[k] for k in loops]
        places = [each.apply(point) for each in maps]
        yielded = body(list(map(read, values, places, op.operand_types)), point)
        for x, place, value in zip(values[first_output:], places[first_output:], yielded, strict=True):
            x[place] = value
    return values[first_output:]


def _generated(op: Op, body: Body, *_: Array) -> list[Array]:
    dims = static_dims(op.result_types[0])
    (value,) = body([wrapped(index, 64) for index in np.indices(dims, sparse=True)], ())
    return [np.broadcast_to(value, dims).copy()]


def _pad(op: Op, body: Body, x: Array, *rest: Array) -> list[Array]:
    (result,), (low, _) = _generated(op, body), mixed_lists(op, "low high", rest)
    result[window(op, result, low, x.shape)] = x
    return [result]


def _sorting_order(keys: Sequence[Array], comes_first: Callable[..., Any]) -> Array:
    """A stable order along the last axis. `comes_first` takes two elements of each of the keys."""
    order: Array = np.empty(keys[0].shape, int)

    def compare(row: Any, j: int, k: int) -> int:
        pairs = [(x[row][j, ...], x[row][k, ...]) for x in keys]
        forward, backward = ([x for pair in pairs for x in pair[::step]] for step in (1, -1))
        return int(comes_first(*backward)) - int(comes_first(*forward))

    for row in np.ndindex(order.shape[:-1]):
        order[row] = sorted(range(order.shape[-1]), key=cmp_to_key(partial(compare, row)))
    return order


def _sort(op: Op, body: Body, *operands: Array) -> list[Array]:
    axis = op.number("dimension")
    keys = [np.moveaxis(x, axis, -1) for x in operands[: len(op.results)]]
    order = _sorting_order(keys, lambda *pairs: body(pairs, ())[0])
    return [np.moveaxis(np.take_along_axis(x, order, -1), -1, axis) for x in keys]


def _topk(op: Op, body: Body, *operands: Array) -> list[Array]:
    """The results start with the values that they are given, and an element must beat those to get in."""
    axis = op.number("dimension")
    *inputs, values, positions = (np.moveaxis(x, axis, -1) for x in operands)
    given = (
        inputs[1]
        if inputs[1:]
        else np.broadcast_to(wrapped(np.arange(inputs[0].shape[-1]), 32), inputs[0].shape)
    )
    # A tie goes to the lower position, so the candidates are put in the order of their positions first.
    candidates = [np.concatenate(pair, -1) for pair in ((values, inputs[0]), (positions, given))]
    by_position = np.argsort(signed(candidates[1], 32), -1, kind="stable")
    candidates = [np.take_along_axis(x, by_position, -1) for x in candidates]
    best = _sorting_order(candidates[:1], lambda *pair: body(pair, ())[0])[..., : values.shape[-1]]
    return [np.moveaxis(np.take_along_axis(x, best, -1), -1, axis) for x in candidates]


def _scan(op: Op, body: Body, x: Array, *_: Array) -> list[Array]:
    if op.text("inclusive") != "true":
        raise UnsupportedError("an exclusive scan is not interpreted")
    axis = op.number("dimension")
    totals = np.moveaxis(x, axis, 0).copy()
    for k in range(1, len(totals)):
        (totals[k],) = body([totals[k - 1, ...], totals[k, ...]], ())
    return [
        np.moveaxis(totals, 0, axis),
        totals[-1, ...] if len(totals) else uninitialized(op.result_types[1]),
    ]


def _scatter(op: Op, body: Body, updates: Array, indices: Array, *rest: Array) -> list[Array]:
    """With a mask, which comes before the original, an update whose bit is clear is skipped."""
    axes, result = op.numbers("dimension_map"), rest[-1].copy()
    batch = indices.shape if updates.ndim - result.ndim + len(axes) == indices.ndim else indices.shape[:-1]
    starts = signed(indices, op.operand_types[1].bits).reshape(*batch, len(axes))
    for row in np.ndindex(batch):
        if len(rest) == 1 or rest[0][row]:
            update, offsets = updates[(*row, ...)], dict(zip(axes, starts[row].tolist(), strict=True))
            update = update.reshape((1,) * (result.ndim - update.ndim) + update.shape)
            where = window(op, result, [offsets.get(axis, 0) for axis in range(result.ndim)], update.shape)
            (result[where],) = body([update, result[where]], ())
    return [result]


# Each takes the op, its region and its operands, and gives its results.
RULES: dict[str, Callable[..., list[Array]]] = {
    "linalg.generic": _generic,
    "tensor.generate": _generated,
    "tensor.pad": _pad,
    "iree_linalg_ext.sort": _sort,
    "iree_linalg_ext.topk": _topk,
    "iree_linalg_ext.scan": _scan,
    "iree_linalg_ext.scatter": _scatter,
}
