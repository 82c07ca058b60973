"""Spellings from older and newer XLA releases, turned into ours as they are read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from compiler.errors import InvalidHloError
from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.types import Kind
from compiler.hlo.verifier import verify_instruction

_COMPARISONS = {
    "equal-to": "EQ",
    "not-equal-to": "NE",
    "less-than": "LT",
    "less-than-or-equal-to": "LE",
    "greater-than": "GT",
    "greater-than-or-equal-to": "GE",
}
RENAMED: dict[str, tuple[str, dict[str, Any]]] = {
    **{old: ("compare", {"direction": new}) for old, new in _COMPARISONS.items()},
    "cross-replica-sum": ("all-reduce", {}),
    "optimization-barrier": ("opt-barrier", {}),
}


def read_order(opcode: str, given: dict[str, tuple[str, int]], operands: Sequence[Instruction]) -> str:
    """Turn a compare's newer `order` into the `type` that every release reads. Gives the opcode."""
    order, at = given.get("order", ("", 0))
    if opcode != "compare" or "type" in given or order not in ("TOTAL", "PARTIAL", "WEAK") or not operands:
        return opcode
    if operands[0].type.is_float and order == "WEAK":
        return "weak-compare"
    del given["order"]
    if operands[0].type.is_float and order == "TOTAL":
        given["type"] = "TOTALORDER", at
    return opcode


def modernize(i: Instruction) -> list[Instruction]:
    """Valid instructions that mean what the invalid `i` once did, or none.

    Dynamic slices used to take their start indices as one vector.
    """
    arrays = {"dynamic-slice": 1, "dynamic-update-slice": 2}.get(i.opcode)
    if arrays is None or len(i.operands) != arrays + 1:
        return []
    starts, rank = i.operands[-1], i.operands[0].shape.rank
    if starts.dims != (rank,) or starts.type.kind not in Kind.INTEGER:
        return []
    slices = [b.slice_axis(starts, 0, axis, axis + 1) for axis in range(rank)]
    scalars = [b.reshape(one, ()) for one in slices]
    modern = replace(i, operands=(*i.operands[:arrays], *scalars))
    try:
        verify_instruction(modern)
    except InvalidHloError:
        return []
    return [*slices, *scalars, modern]
