"""Which zeros and NaNs have a known sign, though arithmetic and its rewrites need not preserve one."""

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


def _is_number_with(y: Instruction, x: Instruction) -> bool:
    """Whether `y` is no NaN wherever `x` is none."""
    if y.opcode == "select":
        return all(arm is x or _is_zero(arm) for arm in y.operands[1:])
    return y is x


def has_only_canonical_nans(i: Instruction) -> bool:
    """JAX sorts by select(x != x, nan, x), whose NaNs all have one place in the total order."""
    if i.opcode != "select" or i.type.bits < 16:
        return False
    test, constant, other = i.operands[0], _source(i.operands[1]), i.operands[2]
    if test.opcode != "compare" or test.attrs["direction"] != "NE" or test.attrs["type"] == "TOTALORDER":
        return False
    if constant.opcode != "constant" or test.operands[0] is not test.operands[1]:
        return False
    literal = constant.attrs["literal"]
    is_canonical = literal.tobytes() == np.full_like(literal, np.nan).tobytes()
    return is_canonical and _is_number_with(other, test.operands[0])
