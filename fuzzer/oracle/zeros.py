"""Which zeros keep their sign, on a target whose rewrites do not preserve it through arithmetic."""

from collections.abc import Container

import numpy as np

from compiler.hlo.ir import Instruction
from fuzzer.oracle.allowed import wide

# The ops that can tell -0 from +0, with the operands whose zeros they look at.
_SEE_SIGN = {
    "divide": slice(1, 2),
    "power": slice(0, 1),
    **dict.fromkeys(("rsqrt", "atan2", "compare", "bitcast-convert"), slice(None)),
}
_MOVING = frozenset(("broadcast", "reshape", "transpose", "reverse", "slice", "copy"))
_DEPTH = 6  # how many instructions back to look


def _source(i: Instruction) -> Instruction:
    while i.opcode in _MOVING:
        i = i.operands[0]
    return i


def _is_zero(i: Instruction) -> bool:
    return (i := _source(i)).opcode == "constant" and not wide(i.attrs["literal"]).any()


def _is_zero_test(test: Instruction, x: Instruction) -> bool:
    if test.opcode != "compare" or test.attrs["direction"] != "EQ" or test.attrs["type"] == "TOTALORDER":
        return False
    return test.operands[0] is x and _is_zero(test.operands[1])


def _keeps_sign(i: Instruction, arguments: Container[Instruction], depth: int = _DEPTH) -> bool:
    """Whether every zero in `i` is an argument as it was passed, or a +0 that no arithmetic made."""
    i = _source(i)
    if i.opcode == "constant":  # a rewrite that looks for the constant 0 may match -0 too
        literal = wide(i.attrs["literal"])
        return not ((literal == 0) & np.signbit(literal)).any()
    if i.opcode == "select" and depth:
        test, yes, no = i.operands
        # JAX sorts by select(x == 0, 0, x), which never takes a zero from x.
        arms = [yes] if _is_zero_test(test, no) else [yes, no]
        return all(_keeps_sign(arm, arguments, depth - 1) for arm in arms)
    from_integer = i.opcode == "iota" or (i.opcode == "convert" and not i.operands[0].type.is_inexact)
    return from_integer or i in arguments


def sees_only_known_signs(i: Instruction, arguments: Container[Instruction]) -> bool:
    """Whether `i` can tell -0 from +0, and each zero that it may meet has the reference's sign."""
    if i.opcode not in _SEE_SIGN or not i.operands[0].type.is_float:
        return False
    return all(_keeps_sign(operand, arguments) for operand in i.operands[_SEE_SIGN[i.opcode]])
