"""Bounds for float and complex add, subtract and multiply, and for real division."""

from typing import Any

import numpy as np

from compiler.hlo.types import Array
from fuzzer.oracle.allowed import UNDETERMINED, Chain, error_of, wide
from fuzzer.oracle.chains import MOST_TERMS, chain_of, is_exact, lowest_bit
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import either_zero, finalize, growth, immoderate, precision_of, rounding

_DIVISION_ULPS = 8  # a reciprocal, perhaps by an estimate or with a square root, and a product


def _with_non_finite(f: Freedoms, error: Any, a: Array, b: Array, certain: Any) -> Any:
    """An exact infinity or NaN decides the result, wherever `certain()` says that enough is known."""
    x, y = wide(a), wide(b)
    special = ~(np.isfinite(x) & np.isfinite(y))
    if not special.any():
        return error
    decided = certain() & (error_of(a) + error_of(b) < np.inf)
    if f.real_algebra or (x.dtype.kind == "c" and (f.relaxed or np.any(error_of(a) + error_of(b)))):
        decided = False
    return np.where(special, np.where(decided, 0.0, UNDETERMINED), error)


def add(f: Freedoms, value: Array, a: Array, b: Array) -> Array:
    p, ea, eb = precision_of(value, f), error_of(a), error_of(b)
    error, chain = ea + eb, None
    if f.regroup:
        left, right = chain_of(a), chain_of(b)
        terms = left.terms + right.terms
        carried = terms if f.distribute else np.minimum(terms, MOST_TERMS)
        chain = Chain(left.abs_sum + right.abs_sum, np.minimum(left.lsb, right.lsb), carried)
        # In the worst grouping each term passes through every addition. Those within an inexact
        # operand are in its radius already.
        roundoff = left.abs_sum * growth(p, np.where(ea == 0, terms - 1, right.terms))
        roundoff = roundoff + right.abs_sum * growth(p, np.where(eb == 0, terms - 1, left.terms))
        error = np.where((error == 0) & is_exact(p, chain), 0.0, error + roundoff + p.tiny)
        error = np.where(chain.abs_sum < p.largest, error, UNDETERMINED)
    else:
        error = np.where(error > 0, error + rounding(p, np.abs(wide(value)) + error), 0.0)
    return finalize(f, value, _with_non_finite(f, error, a, b, lambda: True), chain)


def _signs_known(*operands: Array) -> Any:
    a, b = ((error_of(x) == 0) | (np.abs(wide(x)) > error_of(x)) for x in operands)
    return a & b


def multiply(f: Freedoms, value: Array, a: Array, b: Array) -> Array:
    p, ea, eb, is_complex = precision_of(value, f), error_of(a), error_of(b), value.dtype.kind == "c"
    x, y = np.abs(wide(a)), np.abs(wide(b))
    error, exact = x * eb + ea * (y + eb), ea + eb == 0
    if f.relaxed:
        left, right = chain_of(a, f.distribute), chain_of(b, f.distribute)
        lsb = np.where((left.abs_sum == 0) | (right.abs_sum == 0), np.inf, left.lsb * right.lsb)
        chain = Chain(left.abs_sum * right.abs_sum, lsb, left.terms * right.terms * (1 + is_complex))
        # (1 + i)(1 + i) is even, so another grouping of complex factors may need one bit more than this one.
        exact = exact & is_exact(p, chain._replace(lsb=lsb / 2) if is_complex and f.regroup else chain)
        roundoff = chain.abs_sum * growth(p, chain.terms * (1 + is_complex)) + 2 * p.tiny
    else:
        roundoff = rounding(p, x * y + error, 1 + 3 * is_complex)
    if not is_complex:  # an exact zero stays one, and its sign is known if the other's is
        zero = ((x + ea == 0) | (y + eb == 0)) & (ea + eb < np.inf) & (not f.distribute)
        exact = exact | (zero & (f.unsigned_zeros | _signs_known(a, b)))
    if f.debatable_algebra and not is_complex and value.itemsize >= 4:
        # No addend can bring back a product this large, and only algebra can avoid it.
        exact = exact | ((x > ea) & ((x - ea) * ((y - eb) / 4) > p.largest))
    error = np.where(exact, 0.0, error + roundoff)
    if f.real_algebra:
        error = np.where(immoderate(p, (a, b, value)), UNDETERMINED, error)
    error = _with_non_finite(f, error, a, b, lambda: _signs_known(a, b))
    return finalize(f, value, error, chain if f.distribute else None)


def divide(f: Freedoms, value: Array, a: Array, b: Array) -> Array:
    b = either_zero(f, b)
    p, ea, eb = precision_of(value, f), error_of(a), error_of(b)
    x, y = np.abs(wide(a)), np.abs(wide(b))
    least = np.where(y > eb, y - eb, np.nan)
    error, exact, chain = (ea + x / y * eb) / least, ea + eb == 0, None
    size, ulps = x / y + error, 1.0
    if f.regroup or f.excess_precision:
        above = chain_of(a, f.distribute)
        chain = Chain(above.abs_sum / least, above.lsb / y, above.terms)
        exact = exact & (((lowest_bit(y) == y) & is_exact(p, chain) & (not f.assumes_finite)) | (y == 0))
        size, ulps = chain.abs_sum, (2 if p.ulp > 2.0**-20 else _DIVISION_ULPS) * chain.terms
        # The reciprocal of a divisor at either end of the range is not a normal number.
        error = np.where((y * p.normal > 0.25) | (y * p.largest < 4), UNDETERMINED, error)
    error = np.where(exact, 0.0, error + rounding(p, size, ulps))
    if f.real_algebra:
        error = np.where(immoderate(p, (a, b, value)), UNDETERMINED, error)
    error = _with_non_finite(f, error, a, b, lambda: _signs_known(a, b))
    return finalize(f, value, error, chain if f.distribute else None)


RULES = {"add": add, "subtract": add, "multiply": multiply, "divide": divide}
