"""Changes of element type, by value and by bits."""

from compiler.codegen import small_floats
from compiler.codegen.function import Function
from compiler.codegen.values import Value, constant, register_type
from compiler.hlo.types import F32, F64, PRED, ElementType


def parts(f: Function, z: Value) -> tuple[Value, Value]:
    scalar = "float" if "float" in z.scalar else "double"
    return f.pure(scalar, f"extractvalue {z}, 0"), f.pure(scalar, f"extractvalue {z}, 1")


def make_complex(f: Function, real: Value, imag: Value) -> Value:
    pair = f"{{ {real.scalar}, {real.scalar} }}"
    half = f.pure(pair, f"insertvalue {pair} poison, {real}, 0")
    return f.pure(pair, f"insertvalue {half}, {imag}, 1")


def convert(f: Function, x: Value, source: ElementType, to: ElementType) -> Value:
    if source is to:
        return x
    if source.is_complex:
        real, imag = (convert(f, part, source.component, to.component) for part in parts(f, x))
        if to.is_complex:
            return make_complex(f, real, imag)
        return f.binary("or", real, imag) if to is PRED else real
    if to.is_complex:
        real = convert(f, x, source, to.component)
        return make_complex(f, real, real.like(0))
    # f32 holds every such integer, so rounding once gives what rounding twice does.
    if (native := small_floats.math_type(f, to)) and not source.is_float and source.bits <= 16:
        return f.cast("bitcast", f.cast("sitofp" if source.is_signed else "uitofp", x, native), "i16")
    if (native := small_floats.math_type(f, source)) and to.is_integer and not f.style.expand_intrinsics:
        return _saturating_call(f, f.cast("bitcast", x, native), to)
    if source.is_narrow_float:
        return convert(f, small_floats.widen(f, x, source), F32, to)
    if to.is_narrow_float:
        return small_floats.narrow(f, x if source is F64 else convert(f, x, source, F32), to)
    if to is PRED:
        return f.fcmp("une", x, 0) if source.is_float else f.icmp("ne", x, 0)
    if not source.is_float:
        if to.is_float:
            return f.cast("sitofp" if source.is_signed else "uitofp", x, register_type(to))
        return f.resize(x, to.bits, source.is_signed)
    if to.is_float:
        return f.cast("fpext" if to is F64 else "fptrunc", x, register_type(to))
    return _saturate(f, x, to)


def _saturating_call(f: Function, x: Value, to: ElementType) -> Value:
    result = constant(register_type(to), 0, x.lanes)
    return f.call(
        f"llvm.fpto{'s' if to.is_signed else 'u'}i.sat.{result.suffix}.{x.suffix}", result.scalar, x
    )


def _saturate(f: Function, x: Value, to: ElementType) -> Value:
    op, scalar = "fptosi" if to.is_signed else "fptoui", register_type(to)
    highest = constant(scalar, to.highest, x.lanes)
    if f.style.clamped_converts and to.bits <= (F32 if x.bits == 32 else F64).finfo.nmant:
        # Both limits are floats, so the cast can come last, next to its uses as it is in C.
        for test, limit in (("olt", to.lowest), ("ogt", to.highest)):
            x = f.select(f.fcmp(test, x, float(limit)), x.like(float(limit)), x)
        return f.cast(op, f.select(f.fcmp("uno", x, 0), x.like(0), x), scalar)
    if not f.style.expand_intrinsics:
        return _saturating_call(f, x, to)
    above, lowest = f.fcmp("oge", x, float(to.highest + 1)), x.like(float(to.lowest))
    inside = f.select(f.fcmp("olt", x, lowest), lowest, x)
    inside = f.select(f.fcmp("uge", x, float(to.highest + 1)), x.like(0), inside)
    return f.select(above, highest, f.cast(op, inside, scalar))


def to_bits(f: Function, x: Value) -> Value:
    return f.cast("bitcast", x, f"i{x.bits}")


def from_bits(f: Function, bits: Value, to: ElementType) -> Value:
    return f.cast("bitcast", bits, register_type(to))


def total_order_key(f: Function, x: Value) -> Value:
    bits = to_bits(f, x)
    return f.binary("xor", bits, f.binary("lshr", f.binary("ashr", bits, x.bits - 1), 1))


def reduce_precision(f: Function, x: Value, type_: ElementType, exponent: int, mantissa: int) -> Value:
    if type_.bits < 16:
        reduced = reduce_precision(f, convert(f, x, type_, F32), F32, exponent, mantissa)
        return convert(f, reduced, F32, type_)
    have_exponent, have_mantissa = int(type_.finfo.nexp), int(type_.finfo.nmant)
    bits = original = to_bits(f, x)
    sign_bit = 1 << type_.bits - 1
    infinity = sign_bit - (1 << have_mantissa)
    if (dropped := have_mantissa - mantissa) > 0:
        bits = f.binary("and", small_floats.round_off(f, bits, dropped), -(1 << dropped))
    if exponent < have_exponent:
        have_bias, bias = (1 << have_exponent - 1) - 1, (1 << exponent - 1) - 1
        field, zero = f.binary("and", bits, infinity), f.binary("and", bits, sign_bit)
        too_large = f.icmp("ugt", field, have_bias + bias << have_mantissa)
        too_small = f.icmp("ule", field, have_bias - bias << have_mantissa)
        bits = f.select(too_small, zero, f.select(too_large, f.binary("or", zero, infinity), bits))
    is_nan = f.icmp("ugt", f.binary("and", original, sign_bit - 1), infinity)
    return from_bits(f, f.select(is_nan, original, bits), type_)
