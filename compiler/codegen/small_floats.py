"""Floats narrower than f32, converted by branch-free integer code that needs no runtime helper."""

from typing import NamedTuple

from compiler.codegen import idioms
from compiler.codegen.function import Function
from compiler.codegen.values import Value, constant
from compiler.hlo.types import BF16, E8M0, F16, ElementType

_WIDE = {"float": (23, 127), "double": (52, 1023)}  # mantissa bits and bias


class _Format(NamedTuple):
    mantissa: int
    bias: int
    sign: int
    largest: int  # the bits of the largest finite value
    overflow: int  # the bits that a larger magnitude becomes
    nan: int
    unsigned_zero: bool  # -0's bits are the one NaN


def _format(type_: ElementType) -> _Format:
    mantissa, bias = int(type_.finfo.nmant), 1 - int(type_.finfo.minexp)
    sign = 1 << type_.bits - 1
    if type_.has_infinity:
        infinity = sign - (1 << mantissa)
        return _Format(mantissa, bias, sign, infinity - 1, infinity, infinity | 1 << mantissa - 1, False)
    if type_.name.endswith("fnuz"):
        return _Format(mantissa, bias, sign, sign - 1, sign, sign, True)
    if type_.has_nan:
        return _Format(mantissa, bias, sign, sign - 2, sign - 1, sign - 1, False)
    return _Format(mantissa, bias, sign, sign - 1, sign - 1, 0, False)


def native_type(f: Function, type_: ElementType) -> str:
    """LLVM's own type for it, if the style uses that."""
    if type_ is F16 and f.style.native_half:
        return "half"
    return "bfloat" if type_ is BF16 and f.style.native_bfloat else ""


def math_type(f: Function, type_: ElementType) -> str:
    """The same, if the style also computes in it."""
    return native_type(f, type_) if idioms.SMALL_FLOAT_MATH in f.style.idioms else ""


def widen(f: Function, bits: Value, type_: ElementType) -> Value:
    """From the bits of a small float to the f32 of the same value."""
    if native := native_type(f, type_):
        return f.cast("fpext", f.cast("bitcast", bits, native), "float")
    x = f.resize(bits, 32)
    if type_ is BF16:
        return f.cast("bitcast", f.binary("shl", x, 16), "float")
    nan = x.like(0x7FC00000)
    if type_ is E8M0:
        power = f.select(f.icmp("eq", x, 0), x.like(1 << 22), f.binary("shl", x, 23))
        return f.cast("bitcast", f.select(f.icmp("eq", x, 255), nan, power), "float")
    form = _format(type_)
    size = f.binary("and", x, form.sign - 1)
    # In f32's fields the bits are too small by a power of two, subnormals included.
    shrunk = f.cast("bitcast", f.binary("shl", size, 23 - form.mantissa), "float")
    wide = f.cast("bitcast", f.binary("fmul", shrunk, 2.0 ** (127 - form.bias)), "i32")
    if form.unsigned_zero:
        wide = f.select(f.icmp("eq", x, form.nan), nan, wide)
    elif type_.has_nan:
        wide = f.select(f.icmp("ugt", size, form.largest), nan, wide)
    if type_.has_infinity:
        wide = f.select(f.icmp("eq", size, form.overflow), x.like(0x7F800000), wide)
    sign = f.binary("shl", f.binary("and", x, form.sign), 32 - type_.bits)
    return f.cast("bitcast", f.binary("or", wide, sign), "float")


def round_off(f: Function, bits: Value, count: int) -> Value:
    """Add what makes dropping the low `count` bits round to nearest even."""
    odd = f.binary("and", f.binary("lshr", bits, count), 1)
    return f.binary("add", f.binary("add", bits, (1 << count - 1) - 1), odd)


def narrow(f: Function, x: Value, type_: ElementType) -> Value:
    """From an f32 or f64 to the bits of the nearest small float."""
    if native := native_type(f, type_):
        return f.cast("bitcast", f.cast("fptrunc", x, native), "i16")
    bits, is_nan = f.cast("bitcast", x, f"i{x.bits}"), f.fcmp("uno", x, x)
    mantissa, bias = _WIDE[x.scalar]
    if type_ is E8M0:
        return _narrow_to_power(f, x, bits)
    if type_ is BF16 and x.bits == 32:
        rounded = f.resize(f.binary("lshr", round_off(f, bits, 16), 16), 16)
        return f.select(is_nan, rounded.like(0x7FC0), rounded)
    form, size = _format(type_), f.intrinsic("fabs", x)
    dropped = mantissa - form.mantissa
    rounded = f.binary("lshr", round_off(f, f.cast("bitcast", size, bits.scalar), dropped), dropped)
    normal = f.binary("sub", rounded, bias - form.bias << form.mantissa)
    # Adding a number whose last bit is worth the smallest subnormal rounds to a multiple of that.
    exponent = 1 - form.bias + dropped
    shifted = f.cast("bitcast", f.binary("fadd", size, 2.0**exponent), bits.scalar)
    subnormal = f.binary("sub", shifted, exponent + bias << mantissa)
    small = f.select(f.fcmp("olt", size, 2.0 ** (1 - form.bias)), subnormal, normal)
    small = f.select(f.icmp("ugt", small, form.largest), small.like(form.overflow), small)
    small = f.resize(small, type_.bits)
    negative = f.icmp("slt", bits, 0)
    if form.unsigned_zero:
        negative = f.binary("and", negative, f.icmp("ne", small, 0))
    signed = f.select(negative, f.binary("or", small, form.sign), small)
    return f.select(is_nan, signed.like(form.nan), signed)


def _narrow_to_power(f: Function, x: Value, bits: Value) -> Value:
    """f8e8m0fnu holds only an exponent. Ties go up, and what is not positive is NaN."""
    mantissa, bias = _WIDE[x.scalar]
    exponent = f.binary("lshr", f.binary("add", bits, 1 << mantissa - 1), mantissa)
    power = f.resize(f.binary("sub", exponent, bias - 127), 8)
    least = f.resize(f.fcmp("oge", x, 1.5 * 2.0**-127), 8)
    power = f.select(f.fcmp("olt", x, 2.0**-126), least, power)
    valid = f.binary("and", f.fcmp("ogt", x, 0), f.fcmp("olt", x, 1.5 * 2.0**127))
    return f.select(valid, power, constant("i8", 255, x.lanes))
