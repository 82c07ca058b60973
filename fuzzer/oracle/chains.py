"""Sums that a compiler may regroup: how large their partial results get, and when all of those are exact."""

from typing import Any

import numpy as np

from compiler.hlo.types import Array
from fuzzer.oracle.allowed import Chain, Precision, error_of, wide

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
    if x.dtype.names is None or not carried:
        value = wide(x)
        return Chain(np.abs(value) + error_of(x), lowest_bit(value), 1.0)
    terms = x["terms"]
    if terms.all():
        return Chain(x["abs_sum"], x["lsb"], terms)
    alone, known = chain_of(x, carried=False), terms > 0
    abs_sum, lsb = np.where(known, x["abs_sum"], alone.abs_sum), np.where(known, x["lsb"], alone.lsb)
    return Chain(abs_sum, lsb, np.maximum(terms, 1))


def is_exact(p: Precision, chain: Chain) -> Any:
    """Whether the type can represent every partial sum, in any grouping."""
    fits = (chain.abs_sum * (p.ulp / 2) < chain.lsb) & (chain.abs_sum <= p.largest)
    return fits & (chain.lsb >= p.tiny)
