"""What the oracle allows, as ranges of bit patterns that a reproducer can test without it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from compiler.hlo.types import Array, ElementType, type_of
from compiler.interpreter.conversion import convert, from_bits, to_bits
from fuzzer.oracle.allowed import errors, value_of
from fuzzer.oracle.judge import Expectation

_MOST = 40_000


class Check(NamedTuple):
    name: str
    element: int  # of a complex array, each part counts as one
    bytes: int
    ranges: tuple[int, int, int, int]  # two, each inclusive


def _magnitude_bits(size: float, type_: ElementType) -> int:
    return int(to_bits(convert(np.array([min(size, float(type_.finfo.max))]), type_))[0])


def _float_ranges(
    value: float, error: float, bits: int, type_: ElementType, signed_zeros: bool
) -> tuple[int, int, int, int]:
    sign = 1 << type_.bits - 1
    if np.isnan(value):
        first = _magnitude_bits(np.inf, type_) + 1 + type_.has_infinity
        return (first, sign - 1, sign + first, 2 * sign - 1) if first < sign else (bits,) * 4
    if error == 0 and (value != 0 or signed_zeros):
        return (bits,) * 4
    low, high = value - error, value + error
    positive = _magnitude_bits(max(low, 0.0), type_), _magnitude_bits(max(high, 0.0), type_)
    negative = sign + _magnitude_bits(max(0.0, -high), type_), sign + _magnitude_bits(max(0.0, -low), type_)
    if type_.name.endswith("fnuz"):  # the bits of a negative zero are its NaN
        negative = max(negative[0], sign + 1), negative[1]
    return *(positive if high >= 0 else negative), *(negative if low <= 0 else positive)


def _checks(name: str, wanted: Array, signed_zeros: bool) -> Iterator[Check]:
    value, error = value_of(wanted).flatten(), errors(wanted).ravel()
    type_ = type_of(value).component
    if type_ is not type_of(value):
        value, error = value.view(type_.dtype), error.repeat(2)
    bits = to_bits(value)
    numbers = from_bits(bits, type_).astype(np.float64) if type_.is_float else bits
    for k in np.flatnonzero(error < np.inf).tolist():
        ranges = (int(bits[k]),) * 4
        if type_.is_float and (type_.name != "f8e8m0fnu" or error[k] == 0):
            ranges = _float_ranges(float(numbers[k]), float(error[k]), int(bits[k]), type_, signed_zeros)
        elif type_.is_float:
            continue
        yield Check(name, k, value.itemsize, ranges)


def expected_bits(expectation: Expectation) -> list[Check]:
    """For the first input. Of a very large result, only the first elements are listed."""
    signed_zeros = not expectation.freedoms.unsigned_zeros
    with np.errstate(all="ignore"):
        return [
            check
            for k, wanted in enumerate(expectation.results)
            for _, check in zip(range(_MOST), _checks(f"out{k}", wanted[0, ...], signed_zeros), strict=False)
        ]
