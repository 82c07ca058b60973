"""Changes of element type, by value and by bits."""

import numpy as np

from compiler.hlo.types import E8M0, F16, F32, F64, PRED, Array, ElementType, type_of

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def widen(x: Array) -> Array:
    """Into the smallest type that numpy computes in natively and exactly."""
    type_ = type_of(x)
    if type_.is_narrow_float:
        return x.astype(np.float32)
    if type_.is_integer and type_.bits < 8:
        return x.astype(np.int8 if type_.is_signed else np.uint8)
    return x


def convert(x: Array, to: ElementType) -> Array:
    """Floats round to nearest even. Integers wrap, and saturate when they come from floats."""
    source = type_of(x)
    if source is to:
        return x
    x = widen(x)
    if to is PRED:
        return np.asarray(x != 0)
    if source.is_complex and not to.is_complex:
        return convert(x.real, to)
    if to.is_integer and source.is_float:
        return _saturate(x.astype(np.float64), to)
    if to.is_narrow_float and not (source is F64 and to is F16):
        x = _round_to_odd(x) if source is F64 else x.astype(np.float32)
        if (to.bits == 8 and not to.has_infinity) or to.bits == 4:
            return _round_to_finite_type(x, to)
    return x.astype(to.dtype)


def _saturate(x: Array, to: ElementType) -> Array:
    # `highest + 1` is a power of two, and so exact where `highest` is not.
    above = x >= float(to.highest + 1)
    inside = np.where(above | np.isnan(x), 0, np.maximum(x, float(to.lowest)))
    whole = inside.astype(np.int64 if to.is_signed else np.uint64)
    whole[above] = to.highest
    return whole.astype(to.dtype)


def _round_to_odd(x: Array) -> Array:
    """f64 to f32 such that rounding further gives what rounding once would."""
    near = x.astype(np.float32)
    inexact = (near != x) & ~np.isnan(x)
    truncated = near.view(np.uint32) - (np.abs(near) > np.abs(x))
    return np.asarray(truncated | inexact).view(np.float32)


def _round_to_finite_type(x: Array, to: ElementType) -> Array:
    if to is E8M0:  # releases of ml_dtypes differ on where f32's subnormals round to
        nearest = np.where(x < 1.5 * 2.0**-127, np.float32(2.0**-127), np.float32(2.0**-126))
        x = np.where((x > 0) & (x < 2.0**-126), nearest, x)
    # A type without NaN has no right value for one. Zero is what integers get.
    return (x if to.has_nan else np.where(np.isnan(x), np.float32(0), x)).astype(to.dtype)


def to_bits(x: Array) -> Array:
    """Each element's bits, as an unsigned integer."""
    bits = type_of(x).bits
    raw = x.view(_UNSIGNED[x.itemsize])
    return raw & np.uint8((1 << bits) - 1) if bits < 8 else raw


def from_bits(bits: Array, to: ElementType) -> Array:
    raw = bits.astype(_UNSIGNED[to.dtype.itemsize], copy=False)
    return (raw & np.uint8((1 << to.bits) - 1) if to.bits < 8 else raw).view(to.dtype)


def reinterpret(x: Array, to: ElementType) -> Array:
    """A wide element is a last axis of narrow ones, the least significant first."""
    source = type_of(x)
    if source is to:
        return x
    if source.is_complex:
        x = np.ascontiguousarray(x[..., None] if source.bits > to.bits else x).view(to.dtype)
        return x[..., 0] if source.bits < to.bits else x
    bits = to_bits(x)
    if source.bits != to.bits:
        narrow, wide = sorted((source.bits, to.bits))
        shifts = np.arange(0, wide, narrow, dtype=np.uint64)
        if source.bits == wide:
            bits = bits.astype(np.uint64)[..., None] >> shifts
        else:
            bits = np.bitwise_or.reduce(bits.astype(np.uint64) << shifts, axis=-1)
    return from_bits(bits, to)


def total_order_key(x: Array) -> Array:
    """Integers that order as IEEE's totalOrder does: -NaN < -inf < -0 < +0 < +inf < +NaN."""
    x = widen(x)
    if x.dtype.kind != "f":
        return x
    bits = x.view(f"i{x.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def reduce_precision(x: Array, exponent_bits: int, mantissa_bits: int) -> Array:
    """Round to a narrower format that has no subnormals, and keep the type."""
    type_ = type_of(x)
    if type_.bits < 16:
        return convert(reduce_precision(convert(x, F32), exponent_bits, mantissa_bits), type_)
    info, value = type_.finfo, x.astype(np.float64)
    if mantissa_bits < info.nmant:
        exponent = np.maximum(np.frexp(value)[1] - 1, info.minexp)
        steps = np.ldexp(value, mantissa_bits - exponent)
        rounded = np.rint(steps)
        if mantissa_bits == 0:  # with no mantissa left, "even" is said of the stored exponent
            rounded = np.where((np.abs(steps) == 1.5) & (exponent % 2 == 1), np.sign(steps), rounded)
        value = np.ldexp(rounded, exponent - mantissa_bits)
    if exponent_bits < info.nexp:
        bias, size = (1 << exponent_bits - 1) - 1, np.abs(value)
        value = np.where(size >= 2.0 ** (bias + 1), np.copysign(np.inf, value), value)
        value = np.where(size < 2.0 ** (1 - bias), np.copysign(0, value), value)
    return value.astype(type_.dtype)
