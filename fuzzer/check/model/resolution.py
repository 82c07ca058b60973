"""How sharp the oracle's bounds are, in the terms in which noise is measured."""

import numpy as np

from compiler.hlo.types import Array, type_of
from fuzzer.oracle.allowed import errors, is_plain, value_of, wide
from fuzzer.oracle.judge import Expectation

_ONE_ROUNDING = 2.0**-24
_SAMPLE = 1 << 14


def _of_row(row: Array) -> float:
    sample = row.reshape(-1)[:: (row.size // _SAMPLE) | 1]
    size, error = np.abs(wide(sample)), errors(sample)
    usable = np.isfinite(size) & (size > 0)
    return float((error[usable] / size[usable]).min(initial=np.inf))


def _of_result(allowed: Array) -> float:
    if is_plain(allowed) or not type_of(value_of(allowed)).is_inexact:
        return 0.0
    with np.errstate(all="ignore"):
        best = min((_of_row(allowed[k, ...]) for k in range(len(allowed))), default=np.inf)
    # Zeros and NaNs have no relative error. But beside a bounded element, not every error is seen.
    return best if 0 < best < np.inf else _ONE_ROUNDING * bool(errors(allowed).any())


def resolution_of(expectation: Expectation) -> float:
    """The smallest relative error, in all of any one result, that takes an element out of its bounds."""
    return max(map(_of_result, expectation.results), default=0.0)
