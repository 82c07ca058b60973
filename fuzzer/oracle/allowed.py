"""Arrays whose elements each carry a reference value and how far a result may lie from it.

An array in which every element is exact is a plain array. Any other is a structured array, which
numpy moves about like a plain one; so the interpreter's data movement serves both.

`error` is 0 for an exact element, infinite for an undetermined one, and otherwise a radius around a
finite value. A NaN that is exact is certainly a NaN, of unknown bits. A radius that reaches zero
allows a zero of either sign.

A large array is compact: its fields are f32 unless its values need more. So read fields through the
functions here, and pass arrays through `alike` before mixing their elements.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from compiler.hlo.types import F16, F64, Array, ElementType, type_of

UNDETERMINED = np.inf
LARGE = 1 << 14  # elements


class Chain(NamedTuple):
    """What is known of a sum that a compiler may regroup together with the sums that use it."""

    abs_sum: Array  # the sum of the terms' absolute values, which bounds every partial sum
    lsb: Array  # the lowest bit that is set in any term
    terms: Any  # how many


@cache
def _record(dtype: np.dtype[Any], with_chain: bool = True, is_compact: bool = False) -> np.dtype[Any]:
    type_ = type_of(np.empty(0, dtype))
    names = ("error", *Chain._fields) if with_chain and type_.is_inexact else ("error",)
    field = "f4" if is_compact and type_.component is not F64 else "f8"
    return np.dtype([("value", dtype), *((name, field) for name in names)], align=True)


def is_plain(x: Array) -> bool:
    return x.dtype.names is None


def has_chain(x: Array) -> bool:
    return len(x.dtype.names or ()) > 2


def value_of(x: Array) -> Array:
    return x if x.dtype.names is None else x["value"]


def error_of(x: Array) -> Any:
    """The radii, or the float 0.0 for a plain array."""
    return 0.0 if x.dtype.names is None else x["error"].astype(np.float64, copy=False)


def errors(x: Array) -> Array:
    return np.zeros(x.shape) if x.dtype.names is None else x["error"].astype(np.float64, copy=False)


def store(out: Array, x: Array) -> None:
    """Copy `x` into a new array that has at least its fields. Radii that lose bits are rounded up."""
    value_of(out)[...] = value_of(x)
    for name in (x.dtype.names or ())[1:]:
        field = x[name]
        if name in ("error", "abs_sum") and out.dtype[name].itemsize < field.itemsize:
            field = np.where(field == 0, 0, np.maximum(field * (1 + 2.0**-23), 2.0**-126))
        out[name] = field


def _as(x: Array, record: np.dtype[Any]) -> Array:
    if x.dtype == record:
        return x
    out = np.zeros(x.shape, record)
    store(out, x)
    return out


def as_records(x: Array) -> Array:
    """With every field, at full width."""
    return _as(x, _record(value_of(x).dtype))


def compact(x: Array, with_chain: bool = False) -> Array:
    return _as(x, _record(value_of(x).dtype, with_chain or has_chain(x), is_compact=True))


def alike(*arrays: Array) -> Sequence[Array]:
    """Arrays of one element type, in a form that lets their elements be mixed."""
    if all(x.dtype == arrays[0].dtype for x in arrays):
        return arrays
    if all(x.size <= LARGE for x in arrays):
        return [as_records(x) for x in arrays]
    return [compact(x, any(map(has_chain, arrays))) for x in arrays]


def allowed(value: Array, error: Any, chain: Chain | None = None) -> Array:
    if chain is None and not np.count_nonzero(error):
        return value
    shape = value.shape if np.shape(error) in ((), value.shape) else np.broadcast(value, error).shape
    out = np.zeros(shape, _record(value.dtype, chain is not None))
    out["value"], out["error"] = value, error
    if chain is not None:
        out["abs_sum"], out["lsb"], out["terms"] = chain
    return out


def undetermined_where(x: Array, mask: Any) -> Array:
    """`mask` may have fewer axes than `x`: it lines up with the leading ones."""
    if not np.count_nonzero(mask):
        return x
    mask = np.reshape(mask, np.shape(mask) + (1,) * (x.ndim - np.ndim(mask)))
    records = x if not is_plain(x) else _as(x, _record(x.dtype, False, x.size > LARGE))
    out = np.array(np.broadcast_to(records, np.broadcast(x, mask).shape))
    np.copyto(out["error"], UNDETERMINED, where=mask)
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
def precision(type_: ElementType, flush: bool = False, flush_halves: bool = False) -> Precision:
    info = type_.finfo
    normal = float(info.smallest_normal)
    full_range = info.nexp >= 8 and info.nmant > 0  # the others are computed in f32
    tiny = (
        normal
        if flush and (full_range or (flush_halves and type_ is F16))
        else float(info.smallest_subnormal)
    )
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
