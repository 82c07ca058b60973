"""What the passes on while loops need to know about one, and how they change its state."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops import OPS, Family
from compiler.interpreter import Interpreter

# What an instruction is known to give: an array, None if nothing is known, or a tuple of these.
Known = Any


def _known(i: Instruction, operands: Sequence[Known]) -> Known:
    """Follows only integer scalars, which are what loops count with, and exact under any settings."""
    if i.opcode == "tuple":
        return tuple(operands)
    if any(operand is None for operand in operands):
        return None
    if i.opcode == "get-tuple-element":
        return operands[0][i.attrs["index"]]
    simple = i.opcode == "constant" or OPS[i.opcode].family is Family.ELEMENTWISE
    if not simple or not i.shape.is_array or i.dims or i.type.is_inexact:
        return None
    with np.errstate(all="ignore"):
        return Interpreter().evaluate(i, list(operands))


def _apply(computation: Computation, state: Known) -> Known:
    values = {computation.parameters[0]: state}
    for i in computation.live:
        if i not in values:
            values[i] = _known(i, [values[operand] for operand in i.operands])
    return values[computation.root]


def first_tests(loop: Instruction) -> tuple[bool | None, bool | None]:
    """What the condition gives before and after the first iteration, where that is certain."""

    def start(x: Instruction) -> Known:
        if x.opcode == "tuple":
            return tuple(map(start, x.operands))
        return _known(x, ()) if x.opcode == "constant" else None

    def test(state: Known) -> bool | None:
        value = _apply(loop.attrs["condition"], state)
        return None if value is None else bool(value.item())

    state = start(loop.operands[0])
    first = test(state)
    return first, test(_apply(loop.attrs["body"], state)) if first else None


def is_unpacked(loop: Instruction) -> bool:
    """Whether the state is a tuple that the loop only ever handles element by element."""
    parts = loop.called()
    users = (user for part in parts for user in part.users[part.parameters[0]])
    return loop.attrs["body"].root.opcode == "tuple" and all(u.opcode == "get-tuple-element" for u in users)


def state_index(i: Instruction) -> int | None:
    """Which element of the state this is, in a condition or a body."""
    reads_state = i.opcode == "get-tuple-element" and i.operands[0].opcode == "parameter"
    return i.attrs["index"] if reads_state else None


def unchanged(loop: Instruction) -> set[int]:
    return {k for k, x in enumerate(loop.attrs["body"].root.operands) if state_index(x) == k}


def copied(
    instructions: Sequence[Instruction], given: Callable[[Instruction], Instruction | None]
) -> dict[Instruction, Instruction]:
    """Unnamed copies of `instructions`, apart from those that `given` has a stand-in for."""
    new: dict[Instruction, Instruction] = {}
    for i in instructions:
        if i.opcode != "parameter":
            new[i] = given(i) or Instruction(
                i.opcode, i.shape, tuple(new[x] for x in i.operands), i.attrs, "", i.annotations
            )
    return new


def restate(
    loop: Instruction, kept: Sequence[int], added: Mapping[Instruction, Instruction] | None = None
) -> Instruction:
    """An unpacked loop with only the `kept` elements in its state; the others stay as they start.

    `added` maps instructions of the body to values from outside, which join the state to replace them.
    """
    added, starts = added or {}, b.elements(loop.operands[0])
    start = b.make("tuple", *(starts[k] for k in kept), *added.values())

    def rebuilt(part: Computation, is_body: bool) -> Computation:
        state = b.parameter(0, start.shape)
        elements = b.elements(state)
        by_index = dict(zip(kept, elements, strict=False))
        extra = dict(zip(added, elements[len(kept) :], strict=True))

        def given(i: Instruction) -> Instruction | None:
            k = state_index(i)
            return extra.get(i) if k is None else by_index.get(k, starts[k])

        new = copied(part.live, given)
        root = new[part.root]
        if is_body:
            root = b.make("tuple", *(root.operands[k] for k in kept), *extra.values())
        return Computation.of(part.name, root, [state])

    condition, body = rebuilt(loop.attrs["condition"], False), rebuilt(loop.attrs["body"], True)
    ends = dict(zip(kept, b.elements(b.make("while", start, condition=condition, body=body)), strict=False))
    return b.make("tuple", *(ends.get(k, x) for k, x in enumerate(starts)))
