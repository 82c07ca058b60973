"""Sort and top-k. Both are stable."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.types import Array
from compiler.interpreter.context import Context, Value, one_or_tuple
from compiler.interpreter.conversion import total_order_key

# Says whether the elements at the first positions go before those at the second.
Less = Callable[[Array, Array], Array]
ALL_PAIRS_LENGTH = 64


def comparer(context: Context, i: Instruction, rows: Sequence[Array]) -> Less:
    def less(first: Array, second: Array) -> Array:
        sides = [np.take_along_axis(x, at, axis=-1) for x in rows for at in (first, second)]
        return context.apply(i.attrs["to_apply"], sides)[0]

    return less


def stable_order(less: Less, shape: tuple[int, ...]) -> Array:
    """Some permutation along the last axis, and the sorting one if `less` is a strict weak order."""
    length, leading = shape[-1], (1,) * (len(shape) - 1)
    if length <= ALL_PAIRS_LENGTH:
        mine, other = np.indices((length, length)).reshape(2, *leading, -1)
        return np.argsort(less(other, mine).reshape(*shape, length).sum(axis=-1), kind="stable")
    place = np.arange(length)
    order = np.broadcast_to(place, shape)
    for level in range((length - 1).bit_length()):
        # Merge neighbouring runs: each element of a right run finds its place in the left one.
        run = 1 << level
        right = place[place & run != 0]
        left_start = right // run * run - run
        mine, passed = order[..., right], np.zeros((*shape[:-1], len(right)), np.int64)
        for step in [1 << bit for bit in reversed(range(level))] + [1]:
            probe = np.take_along_axis(order, left_start + passed + step - 1, axis=-1)
            passed += np.where(less(mine, probe), 0, step)
        keys = np.broadcast_to(2 * place + 1, shape).copy()
        keys[..., right] = 2 * (left_start + passed)
        order = np.take_along_axis(order, np.argsort(keys, kind="stable"), axis=-1)
    return order


def _sort(context: Context, i: Instruction, *operands: Array) -> Value:
    axis = i.attrs["dimensions"][0] + 1
    rows = [x.swapaxes(axis, -1) for x in operands]
    if rows[0].size == 0:
        return one_or_tuple(operands)
    order = stable_order(comparer(context, i, rows), rows[0].shape)
    return one_or_tuple([np.take_along_axis(x, order, axis=-1).swapaxes(axis, -1) for x in rows])


def _topk(_: Context, i: Instruction, x: Array) -> Value:
    key = total_order_key(x)
    order = np.argsort(~key if i.attrs["largest"] else key, kind="stable")[..., : i.attrs["k"]]
    return np.take_along_axis(x, order, axis=-1), order.astype(np.int32)


RULES: dict[str, Callable[..., Any]] = {"sort": _sort, "topk": _topk}
