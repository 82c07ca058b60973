"""Reducers that pick one of their two arguments, such as those that find where a maximum is."""

from collections.abc import Sequence

import numpy as np

from compiler.hlo.ir import Computation
from compiler.hlo.types import Array
from compiler.interpreter.context import Context
from fuzzer.oracle.allowed import errors, undetermined_where, value_of


def choice_in(reducer: Computation) -> Computation | None:
    """When the reducer keeps its first argument, if it always gives the whole of one or of the other."""
    root, count = reducer.root, len(reducer.parameters) // 2
    parts = root.operands if root.opcode == "tuple" else (root,)
    if any(part.opcode != "select" for part in parts):
        return None
    test = parts[0].operands[0]
    wanted = [(test, reducer.parameters[k], reducer.parameters[count + k]) for k in range(count)]
    is_selection = [part.operands for part in parts] == wanted
    return Computation.of(reducer.name, test, reducer.parameters) if is_selection else None


def winners(
    context: Context, test: Computation, arrays: Sequence[Array], inits: Sequence[Array]
) -> list[Array]:
    """An element that beats each of the others and the initial values, from either side, wins in any order.

    A row without such an element is undetermined.
    """
    rows = [np.concatenate(context.alike(x, z[..., None]), -1) for x, z in zip(arrays, inits, strict=True)]

    def keeps_first(first: Array, second: Array) -> Array:
        sides = [np.take_along_axis(x, places, -1) for places in (first, second) for x in rows]
        return context.apply(test, sides)[0]

    left = everyone = np.broadcast_to(np.arange(rows[0].shape[-1]), rows[0].shape)
    while (count := left.shape[-1]) > 1:
        first, second, odd = np.split(left, [count // 2, count // 2 * 2], -1)
        left = np.concatenate([np.where(value_of(keeps_first(first, second)), first, second), odd], -1)
    winner = np.broadcast_to(left, everyone.shape)
    ahead, behind = keeps_first(winner, everyone), keeps_first(everyone, winner)
    beats = value_of(ahead) & ~value_of(behind) & (errors(ahead) + errors(behind) == 0)
    is_certain = (beats | (everyone == winner)).all(-1)
    return [undetermined_where(np.take_along_axis(x, left, -1)[..., 0], ~is_certain) for x in rows]
