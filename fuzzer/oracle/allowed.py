"""Arrays whose elements each carry a reference value and how far a result may lie from it.

An array in which every element is exact is a plain array. Any other is a structured array, which
numpy moves about like a plain one; so the interpreter's data movement serves both.

`error` is 0 for an exact element, infinite for an undetermined one, and otherwise a radius around a
finite value. A NaN that is exact is certainly a NaN, of unknown bits. A radius that reaches zero
allows a zero of either sign.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from compiler.hlo.types import Array, ElementType, type_of

UNDETERMINED = np.inf


class Chain(NamedTuple):
    """What is known of a sum that a compiler may regroup together with the sums that use it."""

    abs_sum: Array  # the sum of the terms' absolute values, which bounds every partial sum
    lsb: Array  # the lowest bit that is set in any term
    terms: Any  # how many


@cache
def _record(dtype: np.dtype[Any]) -> np.dtype[Any]:
    chain = Chain._fields if type_of(np.empty(0, dtype)).is_inexact else ()
    return np.dtype([("value", dtype), *((name, "f8") for name in ("error", *chain))], align=True)


def is_plain(x: Array) -> bool:
    return x.dtype.names is None


def value_of(x: Array) -> Array:
    return x if x.dtype.names is None else x["value"]


def error_of(x: Array) -> Any:
    """The radii, or the float 0.0 for a plain array."""
    return 0.0 if x.dtype.names is None else x["error"]


def errors(x: Array) -> Array:
    return np.zeros(x.shape) if x.dtype.names is None else x["error"]


def as_records(x: Array) -> Array:
    if x.dtype.names is not None:
        return x
    out = np.zeros(x.shape, _record(x.dtype))
    out["value"] = x
    return out


def allowed(value: Array, error: Any, chain: Chain | None = None) -> Array:
    if chain is None and not np.count_nonzero(error):
        return value
    shape = value.shape if np.shape(error) in ((), value.shape) else np.broadcast(value, error).shape
    out = np.zeros(shape, _record(value.dtype))
    out["value"], out["error"] = value, error
    if chain is not None:
        out["abs_sum"], out["lsb"], out["terms"] = chain
    return out


def undetermined_where(x: Array, mask: Any) -> Array:
    """`mask` may have fewer axes than `x`: it lines up with the leading ones."""
    if not np.count_nonzero(mask):
        return x
    mask = np.reshape(mask, np.shape(mask) + (1,) * (x.ndim - np.ndim(mask)))
    out = np.array(np.broadcast_to(as_records(x), np.broadcast(x, mask).shape))
    out["error"] = np.where(mask, UNDETERMINED, out["error"])
    return out


def per_row(mask: Array) -> Array:
    return np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))


def wide(x: Array) -> Array:
    """The values, in f64 or c128."""
    value = value_of(x)
    return value.astype(np.complex128 if value.dtype.kind == "c" else np.float64, copy=False)


class Precision(NamedTuple):
    ulp: float  # relative, at its largest: twice the error of one rounding
    tiny: float  # the spacing near zero
    normal: float
    largest: float
    moderate: float  # products of a few values between its inverse and it cannot overflow


@cache
def precision(type_: ElementType, flush: bool = False) -> Precision:
    info = type_.finfo
    normal = float(info.smallest_normal)
    full_range = info.nexp >= 8 and info.nmant > 0  # the others are computed in f32
    tiny = normal if flush and full_range else float(info.smallest_subnormal)
    moderate = 2.0 ** (info.maxexp // 3) if full_range else 128.0 if type_.bits == 16 else np.inf
    return Precision(float(info.eps), tiny, normal, float(info.max), moderate)


def provably_differ(a: Array, b: Array, signed_zeros: bool = False) -> Array:
    """Where no value is allowed by both."""
    reach = errors(a) + errors(b)
    if not type_of(value_of(a)).is_inexact:
        return np.asarray((value_of(a) != value_of(b)) & (reach == 0))
    x, y = wide(a), wide(b)
    with np.errstate(invalid="ignore"):
        apart = ~((np.abs(x - y) <= reach) | (x == y) | (np.isnan(x) & np.isnan(y)))
    if x.dtype.kind == "c":  # a NaN in one part says nothing of the other
        apart |= (reach == 0) & (provably_differ(x.real, y.real) | provably_differ(x.imag, y.imag))
    signs = signed_zeros & (reach == 0) & (x == 0) & (np.signbit(x.real) != np.signbit(y.real))
    return np.asarray((apart | signs) & (reach < np.inf))


def join(a: Array, b: Array) -> Array:
    """What allows everything that `a` or `b` allows."""
    first, second = value_of(a), value_of(b)
    if not type_of(first).is_inexact:
        return allowed(first, np.where(first == second, errors(a) + errors(b), UNDETERMINED))
    x, y = wide(a), wide(b)
    same = (x == y) | (np.isnan(x) & np.isnan(y))
    error = np.maximum(errors(a), np.where(same, 0, np.abs(x - y) * (1 + 2.0**-40)) + errors(b))
    if x.dtype.kind == "c":
        signs = (np.signbit(x.real) != np.signbit(y.real)) | (np.signbit(x.imag) != np.signbit(y.imag))
    else:
        signs = (np.signbit(x) != np.signbit(y)) & (x == 0)
    error = np.where(signs & (error == 0), precision(type_of(first)).tiny, error)
    return allowed(first, np.where((error == 0) | (np.isfinite(x) & (error < np.inf)), error, UNDETERMINED))
