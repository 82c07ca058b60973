"""What each elementwise op may give, from what its operands may be."""

from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops import OPS
from compiler.hlo.types import F64, PRED, Array, ElementType, type_of
from compiler.interpreter import conversion
from compiler.interpreter import elementwise as reference
from compiler.interpreter.elementwise import like
from fuzzer.oracle import arithmetic, functions, signs
from fuzzer.oracle.allowed import (
    UNDETERMINED,
    Chain,
    allowed,
    as_records,
    error_of,
    errors,
    is_plain,
    join,
    undetermined_where,
    value_of,
    wide,
)
from fuzzer.oracle.chains import chain_of, is_exact, lowest_bit
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import either_zero, finalize, growth, precision_of, rounding


def _exact_unless(value: Array, uncertain: Any) -> Array:
    return allowed(value, np.where(uncertain, UNDETERMINED, 0.0))


def _integer(i: Instruction, value: Array, *operands: Array) -> Array:
    uncertain: Any = False
    for x in operands:
        uncertain = uncertain | (like(errors(x), value) > 0)
    if i.opcode in ("and", "or") and i.type is PRED:
        for x in operands:
            uncertain = uncertain & ~((errors(x) == 0) & (value_of(x) == (i.opcode == "or")))
    return _exact_unless(value, uncertain)


def select(test: Array, yes: Array, no: Array) -> Array:
    if not (is_plain(yes) and is_plain(no)):
        yes, no = as_records(yes), as_records(no)
    choice = like(value_of(test), yes)
    chosen = np.where(choice, yes, no)
    if is_plain(test):
        return chosen
    either = as_records(join(chosen, np.where(choice, no, yes)))
    return np.where(like(test["error"], yes) > 0, either, as_records(chosen))


def _compare(f: Freedoms, i: Instruction, value: Array, a: Array, b: Array) -> Array:
    x, y, total_order = wide(a), wide(b), i.attrs["type"] == "TOTALORDER"
    if total_order:
        a, b = either_zero(f, a), either_zero(f, b)
    reach = error_of(a) + error_of(b)
    uncertain = reach == np.inf
    if i.operands[0] is not i.operands[1]:  # x != x is the usual test for NaN
        uncertain = uncertain | ((reach > 0) & (np.abs(x - y) <= reach))
    for operand, values in zip(i.operands, (x, y), strict=True):
        if total_order and not signs.has_only_canonical_nans(operand):
            uncertain = uncertain | np.isnan(values)
    return _exact_unless(value, uncertain)


def extreme(f: Freedoms, opcode: str, value: Array, a: Array, b: Array) -> Array:
    x, y, ea, eb = wide(a), wide(b), error_of(a), error_of(b)
    apart = np.abs(x - y) > ea + eb
    error = np.where(apart, np.where((x > y) == (opcode == "maximum"), ea, eb), np.maximum(ea, eb))
    is_nan = np.isnan(x) | np.isnan(y)
    return finalize(f, value, np.where(is_nan, np.where(ea + eb < np.inf, 0, UNDETERMINED), error))


def _clamp(f: Freedoms, i: Instruction, value: Array, low: Array, x: Array, high: Array) -> Array:
    low, high = like(low, x), like(high, x)
    raised = reference.arithmetic("maximum", i.type, value_of(x), value_of(low))
    return extreme(f, "minimum", value, extreme(f, "maximum", raised, x, low), high)


def _stepwise(f: Freedoms, value: Array, x: Array, step: Callable[[Array], Array]) -> Array:
    """For a function that never decreases: what it gives at both ends of the interval bounds it."""
    centre, radius = wide(x), error_of(x)
    low, high = step(centre - radius), step(centre + radius)
    if not type_of(value).is_inexact:
        return _exact_unless(value, (radius > 0) & ((low != high) | (radius == np.inf)))
    result = wide(value)
    error = np.maximum(np.abs(wide(low) - result), np.abs(wide(high) - result))
    error = error + np.where((np.abs(centre) <= radius) | (error > 0), precision_of(value, f).tiny, 0)
    return finalize(f, value, np.where(radius > 0, np.where(radius < np.inf, error, np.inf), 0.0))


def _rounded(f: Freedoms, i: Instruction, value: Array, x: Array) -> Array:
    return _stepwise(f, value, x, lambda end: reference.arithmetic(i.opcode, F64, end))


def _reduce_precision(f: Freedoms, i: Instruction, value: Array, x: Array) -> Array:
    def step(end: Array) -> Array:
        return conversion.reduce_precision(conversion.convert(end, i.type), **i.attrs)

    return _stepwise(f, value, x, step)


def convert(f: Freedoms, value: Array, x: Array) -> Array:
    source, to, radius = type_of(value_of(x)), type_of(value), error_of(x)
    if source is to:
        return x
    if to is PRED and source.is_inexact:
        return _exact_unless(value, (radius == np.inf) | ((radius > 0) & (np.abs(wide(x)) <= radius)))
    if source.is_complex and not to.is_complex:
        return convert(f, value, allowed(value_of(x).real, radius))
    if not to.is_inexact:
        if not source.is_float:
            return allowed(value, radius)
        return _stepwise(f, value, x, lambda end: conversion.convert(end, to))
    return _convert_to_float(f, value, x, to)


def _narrowed_arithmetic(f: Freedoms, result: Array, x: Array) -> Array:
    """LLVM does arithmetic in the narrow type where that gives the same. It may then fuse or regroup it."""
    p, value, before = precision_of(result, f), value_of(result), wide(x)
    if f.distribute and not is_plain(x):
        chain = chain_of(x)
        exact = is_exact(p, chain) | ~np.isfinite(before)
        roundoff = np.where(exact, 0, chain.abs_sum * growth(p, chain.terms) + p.tiny)
        return finalize(f, value, error_of(result) + roundoff, chain)
    # Only a value of at most twice the digits can be a product of two narrow ones.
    fusable = (before != wide(value)) & (np.abs(before) * (p.ulp / 2) ** 2 < lowest_bit(before))
    roundoff = np.where(fusable & (errors(result) == 0), rounding(p, np.abs(wide(value))), 0)
    return finalize(f, value, error_of(result) + roundoff)


def _convert_to_float(f: Freedoms, value: Array, x: Array, to: ElementType) -> Array:
    p, radius, before, after = precision_of(value, f), error_of(x), wide(x), wide(value)
    source, may_skip = type_of(value_of(x)), f.excess_precision and to.is_narrow_float
    if to.is_float and not may_skip and not is_plain(x):
        result = _stepwise(f, value, x, lambda end: conversion.convert(end, to))
    else:
        changed = may_skip & (before != after) & ~np.isnan(before)
        rounds = changed | ((radius > 0) & (may_skip or to.bits <= source.bits))
        result = finalize(f, value, radius + np.where(rounds, rounding(p, np.abs(after) + radius), 0))
    if f.contract and source.is_inexact and to.component.bits < source.component.bits:
        return _narrowed_arithmetic(f, result, x)
    return result


def _reinterpret(f: Freedoms, i: Instruction, value: Array, x: Array) -> Array:
    source = i.operands[0].type
    uncertain: Any = errors(x) > 0
    if source.is_inexact:
        z = wide(x)
        zero = (z.real == 0) | (source.is_complex & (z.imag == 0))
        uncertain = uncertain | np.isnan(z) | (f.unsigned_zeros & zero)
    if source.bits < i.type.bits:
        uncertain = uncertain.any(axis=-1)
    return undetermined_where(finalize(f, value, 0.0) if i.type.is_inexact else value, uncertain)


def _part(f: Freedoms, i: Instruction, value: Array, x: Array) -> Array:
    """Ops that keep an error as it is, and that a regrouping compiler sees through."""
    chain = chain_of(x) if f.regroup and not is_plain(x) and i.opcode != "abs" else None
    return allowed(value, error_of(x), chain)


def _complex(f: Freedoms, _: Instruction, value: Array, real: Array, imag: Array) -> Array:
    chain = None
    if f.distribute:
        a, b = chain_of(real), chain_of(imag)
        chain = Chain(a.abs_sum + b.abs_sum, np.minimum(a.lsb, b.lsb), np.maximum(a.terms, b.terms))
    return finalize(f, value, error_of(real) + error_of(imag), chain)


def _remainder(f: Freedoms, _: Instruction, value: Array, a: Array, b: Array) -> Array:
    size, ea, eb = np.abs(wide(value)), error_of(a), error_of(b)
    same_quotient = (eb == 0) & (size > ea) & (size + ea < np.abs(wide(b)))
    return finalize(f, value, np.where((ea + eb == 0) | same_quotient, ea, UNDETERMINED))


# Each takes the freedoms, the instruction, the reference's value and the operands.
_FLOAT: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("floor", "ceil", "round-nearest-afz", "round-nearest-even", "sign"), _rounded),
    **dict.fromkeys(("negate", "abs", "real", "imag"), _part),
    **dict.fromkeys(("maximum", "minimum"), lambda f, i, *rest: extreme(f, i.opcode, *rest)),
    "clamp": _clamp,
    "compare": _compare,
    "complex": _complex,
    "remainder": _remainder,
    "reduce-precision": _reduce_precision,
    "is-finite": lambda _f, _i, value, x: _exact_unless(value, error_of(x) == np.inf),
}


def is_approximate(i: Instruction) -> bool:
    """Whether even exact operands and strict settings leave the last bits open."""
    type_ = i.operands[0].type
    if type_.is_complex:
        return i.opcode in reference.COMPLEX_LIBRARY
    return type_.is_float and OPS[i.opcode].library


def evaluate(f: Freedoms, i: Instruction, *operands: Array) -> Array:
    if i.opcode == "select":
        return select(*operands)
    plain = all(map(is_plain, operands))
    value: Array = reference.RULES[i.opcode](i, *(operands if plain else map(value_of, operands)))
    type_, opcode = i.operands[0].type, i.opcode
    if opcode == "bitcast-convert":
        return _reinterpret(f, i, value, *operands)
    if not (type_.is_inexact or i.type.is_inexact):
        return value if plain else _integer(i, value, *operands)
    if type_.is_inexact and is_approximate(i):
        function = functions.complex_function if type_.is_complex else functions.real_function
        return function(f, opcode, value, operands)
    if plain and not f.relaxed and i.attrs.get("type") != "TOTALORDER":
        return value
    if opcode == "convert":
        return convert(f, value, *operands)
    if opcode == "sqrt":
        return functions.real_function(f, opcode, value, operands)
    if opcode in arithmetic.RULES:
        return arithmetic.RULES[opcode](f, value, *operands)
    return _FLOAT[opcode](f, i, value, *operands)
