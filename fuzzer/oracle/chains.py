"""Sums that a compiler may regroup: how large their partial results get, and when all of those are exact."""

from typing import Any

import numpy as np

from compiler.hlo.types import Array, ElementType
from compiler.interpreter.conversion import convert
from fuzzer.oracle.allowed import Chain, Precision, error_of, has_chain, wide

# Where only neighbouring sums are regrouped, a longer history adds no roundings.
MOST_TERMS = 1024


def lowest_bit(value: Array) -> Array:
    """The value of each f64's lowest set bit, and infinity for zero."""
    if value.dtype.kind == "c":
        return np.asarray(np.minimum(lowest_bit(value.real), lowest_bit(value.imag)))
    size = np.abs(value)
    bits = size.view(np.int64)
    rest = np.where(bits << 12 == 0, 0.0, (bits & (bits - 1)).view(np.float64))
    return np.where(bits == 0, np.inf, size - rest)


def chain_of(x: Array, carried: bool = True) -> Chain:
    """An element that is not the result of a sum, or whose sum is not `carried`, is one term."""
    if not (carried and has_chain(x)):
        value = wide(x)
        return Chain(np.abs(value) + error_of(x), lowest_bit(value), 1.0)
    abs_sum, lsb, terms = (x[name].astype(np.float64, copy=False) for name in Chain._fields)
    if terms.all():
        return Chain(abs_sum, lsb, terms)
    alone, known = chain_of(x, carried=False), terms > 0
    abs_sum, lsb = np.where(known, abs_sum, alone.abs_sum), np.where(known, lsb, alone.lsb)
    return Chain(abs_sum, lsb, np.maximum(terms, 1))


def is_exact(p: Precision, chain: Chain) -> Any:
    """Whether the type can represent every partial sum, in any grouping."""
    fits = (chain.abs_sum * (p.ulp / 2) < chain.lsb) & (chain.abs_sum <= p.largest)
    return fits & (chain.lsb >= p.tiny)


def recentred(
    p: Precision, type_: ElementType, total: Array, abs_sum: Array, inherited: Any, terms: Any
) -> tuple[Array, Array]:
    """A real sum that was worked out in f64: its value in a narrower type, and a bound on its roundoff.

    Only the target's additions need room then, not the reference's too. Each is off by at most half an ULP
    of a partial sum, and no partial sum exceeds the total of the terms of one sign.
    """
    value = convert(total, type_)
    partial = (abs_sum + np.abs(total)) / 2 + inherited
    own_error = np.abs(wide(value) - total) + abs_sum * (terms * 2.0**-52)
    return value, partial * np.expm1(np.maximum(terms - 1, 0) * (p.ulp / 2)) + own_error
