"""What the specs leave open. A target lists, in its `Freedoms`, the rules that it does not fix.

Each rule names the section that it rests on, in XLA's operation semantics or the StableHLO spec.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.reductions import combining_op
from compiler.hlo.types import E8M0, F64, PRED, Array, type_of
from compiler.interpreter import elementwise, linalg
from compiler.interpreter.context import Context
from compiler.interpreter.conversion import convert, reduce_precision, widen
from compiler.interpreter.reductions import window_offsets
from fuzzer.oracle import indexing
from fuzzer.oracle.allowed import error_of, precision, provably_differ, value_of, wide
from fuzzer.oracle.freedoms import Mask, OpenRule


def open_rule(ops: str) -> Callable[[Mask], OpenRule]:
    """Make a rule of a function that gives the open elements. Its docstring is what the spec says."""
    return lambda mask: OpenRule(mask.__name__, tuple(ops.split()), mask.__doc__ or "", mask)


# These four change how an op is evaluated, so the evaluator asks for them by name.
_REDUCTIONS = ("reduce", "reduce-window")
reduction_order = OpenRule("reduction_order", _REDUCTIONS, "XLA, Reduce: a back end may reassociate.")
initial_values = OpenRule(
    "initial_values", _REDUCTIONS, "StableHLO, reduce: they may enter any number of times, anywhere."
)
unstable_ties = OpenRule("unstable_ties", ("sort",), "XLA, Sort: only `is_stable` keeps ties in order.")
inconsistent_order = OpenRule("inconsistent_order", ("sort",), "XLA, Sort: every pair must end up in order.")


@open_rule("divide remainder power")
def integer_division(_: Context, i: Instruction, a: Array, b: Array) -> Any:
    """XLA, Element-wise binary arithmetic operations: the implementation chooses what division by zero
    gives, and the least integer divided by -1. A negative power of zero divides by zero too."""
    if i.type.is_inexact:
        return False
    x, y = widen(value_of(a)), widen(value_of(b))
    overflows = i.type.is_signed & (x == i.type.lowest) & (y + 1 == 0)
    return (x == 0) & (y < 0) if i.opcode == "power" else (y == 0) | overflows


@open_rule("power")
def power_overflow(_: Context, i: Instruction, base: Array, exponent: Array) -> Any:
    """StableHLO, Errors: the implementation chooses what an integer overflow gives. XLA wraps, as the
    reference does, but reads only six bits of an exponent, since more overflow unless the base is 0 or ±1."""
    if i.type.is_inexact:
        return False
    return (wide(exponent) >= 64) & (np.abs(wide(base)) > 1)


_EXACT_ARITHMETIC = """add subtract multiply fma divide remainder sqrt negate abs sign maximum minimum
    real imag floor ceil round-nearest-afz round-nearest-even"""


@open_rule(f"convert {_EXACT_ARITHMETIC} {' '.join(elementwise.LIBRARY)}")
def missing_value(_: Context, i: Instruction, *operands: Array) -> Any:
    """StableHLO, convert: nothing is settled for a value that the type cannot represent. Formats without
    infinity have no IEEE rule to fall back on, and arithmetic in them ends in such a conversion."""
    converts = i.opcode == "convert"
    if not i.type.is_float or i.type.has_infinity or (converts and i.operands[0].type is i.type):
        return False
    x = wide(operands[0]).real if converts else elementwise.arithmetic(i.opcode, F64, *map(wide, operands))
    too_small = (i.type is E8M0) & (x < precision(E8M0).normal)  # it has no zero and no sign
    return (np.abs(x) > precision(i.type).largest) | too_small | (np.isnan(x) & (not i.type.has_nan))


@open_rule("convert")
def out_of_range_convert(_: Context, i: Instruction, x: Array) -> Any:
    """StableHLO, convert: a float is truncated, and nothing is settled if the integer type cannot hold
    what is left. XLA saturates, and gives 0 for a NaN."""
    if i.type.is_inexact or i.type is PRED or not i.operands[0].type.is_inexact:
        return False
    low, high = (np.trunc(wide(x).real + side * error_of(x)) for side in (-1, 1))
    return ~((low >= float(i.type.lowest)) & (high < float(i.type.highest + 1)))


@open_rule("reduce-precision")
def reduced_precision(_: Context, i: Instruction, x: Array) -> Any:
    """StableHLO, reduce_precision: it cuts the mantissa, which makes a NaN infinite if none is left, where
    XLA's ReducePrecision keeps it. Both speak of a type's own bits, but formats of 8 bits or fewer are
    worked in a wider one. That changes their subnormals, their overflow, and which exponent is even."""
    if i.type.bits >= 16:
        return i.attrs["mantissa_bits"] == 0 and np.isnan(wide(x))
    p, size, reduced = precision(i.type), np.abs(wide(x)), reduce_precision(wide(x), **i.attrs)
    is_ordinary = (size == 0) | ((size >= p.normal) & (reduced != 0) & (np.abs(reduced) <= p.largest))
    return i.attrs["mantissa_bits"] == 0 or ~is_ordinary


@open_rule("convert")
def imaginary_truth(_: Context, i: Instruction, x: Array) -> Any:
    """StableHLO, convert: a value that is not zero is true, but a complex number loses its imaginary part."""
    applies = i.type is PRED and i.operands[0].type.is_complex
    return applies and (np.abs(wide(x).real) <= error_of(x)) & (wide(x).imag != 0)


@open_rule("dot convolution")
def mixed_product_types(_: Context, i: Instruction, *operands: Array) -> Any:
    """XLA, DotGeneral: it does not say whether the operands are converted to the result's type, or the
    products from theirs. That matters for an operand that the result's type cannot hold."""

    def changed(x: Array) -> Array:
        if (own := type_of(x)) is i.type or not (own.is_inexact or i.type.is_inexact):
            return np.zeros(x.shape, bool)
        return provably_differ(convert(convert(x, i.type), own), x) | (not i.type.is_inexact)

    if all(operand.type is i.type for operand in i.operands):
        return False
    a, b = linalg.as_matrices(i, *(changed(value_of(x)) for x in operands))
    return linalg.from_matrices(i, np.logical_or(a.any(-1, keepdims=True), b.any(-2, keepdims=True)))


@open_rule("cholesky")
def other_triangle(_: Context, i: Instruction, a: Array) -> Any:
    """XLA, Cholesky: the triangle that does not hold the factor may hold anything."""
    lower = np.tri(a.shape[-1], dtype=bool)
    return np.broadcast_to(~(lower if i.attrs["lower"] else lower.T), a.shape)


@open_rule("batch-norm-inference batch-norm-training batch-norm-grad")
def narrow_batch_norm(_: Context, i: Instruction, *_operands: Array) -> Any:
    """XLA, BatchNormTraining: its formula names no type to work in. In 8 bits, ordinary values overflow."""
    return i.operands[0].type.bits <= 8


@open_rule("gather scatter")
def unsorted_indices(_: Context, i: Instruction, *operands: Array) -> Any:
    """XLA, Gather and Scatter: if `indices_are_sorted` is untrue, the implementation chooses the result."""
    return i.attrs["indices_are_sorted"] and indexing.is_unsorted(i, value_of(operands[len(operands) // 2]))


@open_rule("scatter")
def repeated_indices(_: Context, i: Instruction, *operands: Array) -> Any:
    """XLA, Scatter: if `unique_indices` is untrue, the implementation chooses the result."""
    return i.attrs["unique_indices"] and indexing.has_collisions(i, operands[len(operands) // 2])


@open_rule("scatter select-and-scatter")
def colliding_updates(context: Context, i: Instruction, *operands: Array) -> Any:
    """XLA, Scatter and SelectAndScatter: the updates of one element are applied in any order. That does
    not matter if they are all the same, or are combined by one commutative op."""
    if i.opcode == "scatter":
        return not combining_op(i.attrs["to_apply"]) and indexing.scattered_in_open_order(i, operands)
    return not combining_op(i.attrs["scatter"]) and indexing.selected_in_open_order(context, i, *operands[:2])


@open_rule("scatter")
def partial_window(_: Context, i: Instruction, *operands: Array) -> Any:
    """XLA, Scatter: an update whose place is inside the operand is applied. XLA's own code, however, skips
    the whole of a window that is partly outside, and StableHLO's scatter leaves the case open."""
    return indexing.in_partial_windows(i, operands)


@open_rule("select-and-scatter")
def scatter_arguments(context: Context, i: Instruction, *operands: Array) -> Any:
    """StableHLO, select_and_scatter: the initial value and the source are reduced in any order. XLA's CPU
    code gives `scatter` the initial value first, and its evaluator gives it the source first."""
    return not combining_op(i.attrs["scatter"]) and indexing.selected_without_commuting(context, i, *operands)


@open_rule("select-and-scatter")
def window_selection(context: Context, i: Instruction, x: Array, *_operands: Array) -> Any:
    """XLA, SelectAndScatter: a window may be searched in any order, so `select` must be transitive.
    StableHLO, select_and_scatter: what a window does that is all padding is unspecified."""
    return bool((window_offsets(i) < 0).all(-1).any()) or indexing.in_contested_windows(context, i, x)
