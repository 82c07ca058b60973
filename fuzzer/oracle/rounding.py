"""The last steps of every float rule: allow for the roundings, and give up where bounds cannot hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.hlo.types import E8M0, Array, type_of
from fuzzer.oracle.allowed import UNDETERMINED, Chain, Precision, allowed, error_of, precision, value_of, wide
from fuzzer.oracle.freedoms import Freedoms

# Radii are computed in f64, and so are themselves rounded.
_SLACK = 1 + 2.0**-30


def precision_of(value: Array, freedoms: Freedoms) -> Precision:
    return precision(type_of(value_of(value)), freedoms.flush, freedoms.flush_halves)


def finalize(freedoms: Freedoms, value: Array, error: Any, chain: Chain | None = None) -> Array:
    """Allow for flushed subnormals, and make undetermined whatever may overflow or has a NaN for a radius."""
    p, size = precision_of(value, freedoms), np.abs(wide(value))
    if freedoms.flush and p.tiny == p.normal:
        subnormal: Any = False
        for part in map(np.abs, (value.real, value.imag)) if value.dtype.kind == "c" else [size]:
            subnormal = subnormal | (part < p.normal) & (part > 0)
        if subnormal.any():
            error = error + np.where(subnormal, 2 * p.normal, 0.0)
    if not np.count_nonzero(error) and value.dtype != E8M0.dtype:
        return allowed(value, 0.0, chain)
    error = error * _SLACK
    if value.dtype == E8M0.dtype:  # it has no zero: its least value is an f32 subnormal, and below is NaN
        error = np.where((freedoms.flush | (error > 0)) & (size - error <= p.normal), UNDETERMINED, error)
    error = np.where((error == 0) | (size + error <= p.largest), error, UNDETERMINED)
    return allowed(value, error, chain)


def rounding(p: Precision, size: Any, ulps: Any = 1.0) -> Any:
    """One ULP covers two roundings: the reference's and the target's."""
    return ulps * (p.ulp * size) + p.tiny


def growth(p: Precision, steps: Any) -> Any:
    """The relative distance between two results that each took `steps` roundings."""
    return 2 * np.expm1(steps * (p.ulp / 2))


def immoderate(p: Precision, arrays: Sequence[Array]) -> Any:
    """Where an identity of real numbers could move an overflow or an underflow."""
    risky: Any = False
    for x in arrays:
        size = np.abs(wide(x))
        risky = risky | ~(size + error_of(x) < p.moderate) | ((size > 0) & (size * p.moderate < 1))
    return risky


def either_zero(freedoms: Freedoms, x: Array) -> Array:
    """For the few ops that tell -0 from +0: if zeros may have either sign, widen each to cover both."""
    if not freedoms.unsigned_zeros:
        return x
    return allowed(value_of(x), error_of(x) + np.where(wide(x) == 0, precision_of(x, freedoms).tiny, 0))
