"""Calls, loops and branches. Rows of the batch may part ways, and are put together afterwards."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.control import branches
from compiler.hlo.shape import Shape, flatten
from compiler.hlo.types import Array
from compiler.interpreter.context import Context, Value, one_or_tuple


def take_rows(value: Value, rows: Array) -> Value:
    if type(value) is tuple:
        return tuple(take_rows(part, rows) for part in value)
    return value if len(value) == 1 else value[rows]


def reunite(context: Context, shape: Shape, parts: Sequence[tuple[Array, Value]]) -> Value:
    """One value from those of groups of rows."""
    if len(parts) == 1:
        return parts[0][1]
    order = np.argsort(np.concatenate([rows for rows, _ in parts]))
    leaves = []
    for pieces in zip(*(flatten(value) for _, value in parts), strict=True):
        sized = zip(parts, context.alike(*pieces), strict=True)
        whole = [np.broadcast_to(x, (len(rows), *x.shape[1:])) for (rows, _), x in sized]
        leaves.append(np.concatenate(whole)[order])
    return shape.nest(iter(leaves))


def _while(context: Context, i: Instruction, state: Value) -> Value:
    batch = max(map(len, flatten(state)), default=1)
    running = np.arange(batch)
    finished: list[tuple[Array, Value]] = []
    while True:
        with context.on_rows(running, batch):
            going = context.decide(context.call(i.attrs["condition"], [state]))
        if going.any() and not going.all():
            finished.append((running[~going], take_rows(state, ~going)))
            running, state = running[going], take_rows(state, going)
        with context.on_rows(running, batch):
            if not going.any() or not context.take_step():
                return reunite(context, i.shape, [*finished, (running, state)])
            state = context.call(i.attrs["body"], [state])


def _conditional(context: Context, i: Instruction, selector: Array, *operands: Value) -> Value:
    selector, last = context.decide(selector), len(operands) - 1
    taken = ~selector if selector.dtype == bool else np.where(selector < 0, last, selector.clip(max=last))
    parts = []
    for number, branch in enumerate(branches(i)):
        rows = np.flatnonzero(taken == number)
        if len(rows) == len(taken):
            return context.call(branch, [operands[number]])
        if len(rows):
            with context.on_rows(rows, len(taken)):
                parts.append((rows, context.call(branch, [take_rows(operands[number], rows)])))
    return reunite(context, i.shape, parts)


def _scan(context: Context, i: Instruction, *operands: Value) -> Value:
    count, axis = len(operands) - i.attrs["num_carries"], i.attrs["dimensions"][0] + 1
    arrays, carries, body = operands[:count], list(operands[count:]), i.attrs["to_apply"]
    shapes = i.shape.elements if i.shape.is_tuple else [i.shape]
    batch = max(map(len, flatten(operands)))
    outputs = [np.zeros((batch, *s.dims), s.type.dtype) for s in shapes[: len(shapes) - len(carries)]]
    steps = range(arrays[0].shape[axis])
    for k in reversed(steps) if i.attrs["is_reverse"] else steps:
        if not context.take_step():
            break
        result = context.call(body, [*(x.take(k, axis) for x in arrays), *carries])
        parts = list(result) if body.root.shape.is_tuple else [result]
        carries = parts[len(outputs) :]
        for n, part in enumerate(parts[: len(outputs)]):
            outputs[n], part = context.alike(outputs[n], part)
            np.moveaxis(outputs[n], axis, 0)[k] = part
    return one_or_tuple([*outputs, *carries])


def _call(context: Context, i: Instruction, *operands: Value) -> Value:
    return context.call(i.called()[0], operands)


RULES: dict[str, Callable[..., Any]] = {
    "call": _call,
    "fusion": _call,
    "while": _while,
    "conditional": _conditional,
    "scan": _scan,
}
