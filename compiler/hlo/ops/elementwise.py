"""Ops that compute each result element from the operands' elements at the same place."""

from compiler.hlo.attributes import INT, choice
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.table import Attr, Family, declare, require, require_reinterpretable
from compiler.hlo.shape import Shape
from compiler.hlo.types import F32, F64, PRED, Kind, complex_type

EACH = Family.ELEMENTWISE
DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")


@declare("negate", EACH, 1, kinds=Kind.NUMBER)
@declare("sign", EACH, 1, kinds=Kind.SIGNED | Kind.INEXACT)
@declare("not", EACH, 1, kinds=Kind.BITS)
@declare("popcnt count-leading-zeros", EACH, 1, kinds=Kind.INTEGER)
@declare("floor ceil round-nearest-afz round-nearest-even", EACH, 1, kinds=Kind.FLOAT)
@declare("sqrt", EACH, 1, kinds=Kind.INEXACT)
@declare("exponential exp2 exponential-minus-one", EACH, 1, kinds=Kind.INEXACT, library=True)
@declare("log log2 log-plus-one logistic rsqrt", EACH, 1, kinds=Kind.INEXACT, library=True)
@declare("sine cosine tan tanh", EACH, 1, kinds=Kind.INEXACT, library=True)
@declare("sinh cosh asin acos asinh acosh atanh", EACH, 1, kinds=Kind.INEXACT, library=True)
@declare("cbrt erf", EACH, 1, kinds=Kind.FLOAT, library=True)
@declare("add multiply", EACH, 2)
@declare("maximum minimum", EACH, 2, kinds=Kind.ORDERED)
@declare("subtract divide", EACH, 2, kinds=Kind.NUMBER)
@declare("remainder", EACH, 2, kinds=Kind.INTEGER | Kind.FLOAT)
@declare("and or xor", EACH, 2, kinds=Kind.BITS)
@declare("shift-left shift-right-logical shift-right-arithmetic mulhi", EACH, 2, kinds=Kind.INTEGER)
@declare("power", EACH, 2, kinds=Kind.NUMBER, library=True)
@declare("atan2", EACH, 2, kinds=Kind.INEXACT, library=True)
@declare("fma", EACH, 3, kinds=Kind.FLOAT)
def _same(i: Instruction) -> Shape:
    first = i.operands[0].shape
    for other in i.operands[1:]:
        require(first == other.shape, "operands must have one shape, got {} and {}", first, other.shape)
    return first


@declare("abs", EACH, 1, kinds=Kind.SIGNED | Kind.INEXACT)
@declare("real imag", EACH, 1, kinds=Kind.INEXACT)
def _component(i: Instruction) -> Shape:
    return _same(i).with_type(i.operands[0].type.component)


@declare("complex", EACH, 2, kinds=Kind.FLOAT)
def _complex(i: Instruction) -> Shape:
    shape = _same(i)
    require(shape.type in (F32, F64), "parts must be f32 or f64, got {}", shape.type)
    return shape.with_type(complex_type(shape.type))


@declare("is-finite", EACH, 1, kinds=Kind.FLOAT)
def _test(i: Instruction) -> Shape:
    return _same(i).with_type(PRED)


@declare(
    "compare",
    EACH,
    2,
    Attr("direction", choice(*DIRECTIONS)),
    Attr("type", choice("FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"), None),
)
def _compare(i: Instruction) -> Shape:
    type_, order = i.operands[0].type, i.attrs["type"]
    ordered = i.attrs["direction"] not in ("EQ", "NE")
    require(not (type_.is_complex and ordered), "complex numbers compare only by EQ and NE")
    usual = "FLOAT" if type_.is_inexact else "SIGNED" if type_.is_signed else "UNSIGNED"
    fits = order in (None, usual) or (order == "TOTALORDER" and type_.is_float)
    require(fits, "type={} does not fit {} operands", order, type_)
    return _test(i)


@declare("select", EACH, 3, kinds=Kind.PRED)
def _select(i: Instruction) -> Shape:
    test, yes, no = (operand.shape for operand in i.operands)
    require(yes == no, "both choices must have one shape, got {} and {}", yes, no)
    require(test.dims in ((), yes.dims), "the predicate {} does not match {}", test, yes)
    return yes


@declare("clamp", EACH, 3, kinds=Kind.ORDERED)
def _clamp(i: Instruction) -> Shape:
    low, shape, high = (operand.shape for operand in i.operands)
    for bound in (low, high):
        require(bound in (shape, Shape(shape.type)), "bound {} does not match {}", bound, shape)
    return shape


@declare("convert", EACH, 1)
def _convert(i: Instruction) -> Shape:
    require(i.shape.is_array, "the result must be an array, got {}", i.shape)
    return i.operands[0].shape.with_type(i.type)


@declare("bitcast-convert", EACH, 1)
def _bitcast_convert(i: Instruction) -> Shape:
    """Between types of different widths, the narrow side has one more dimension."""
    source = i.operands[0].shape
    require_reinterpretable(source, i.shape)
    if source.type.bits > i.type.bits:
        return Shape(i.type, (*source.dims, source.type.bits // i.type.bits))
    if source.type.bits < i.type.bits:
        parts = i.type.bits // source.type.bits
        require(source.dims[-1:] == (parts,), "the last dimension of {} must be {}", source, parts)
        return Shape(i.type, source.dims[:-1])
    return source.with_type(i.type)


@declare(
    "reduce-precision",
    EACH,
    1,
    Attr("exponent_bits", INT),
    Attr("mantissa_bits", INT),
    kinds=Kind.FLOAT,
)
def _reduce_precision(i: Instruction) -> Shape:
    require(i.attrs["exponent_bits"] >= 1, "exponent_bits must be at least 1")
    require(i.attrs["mantissa_bits"] >= 0, "mantissa_bits must not be negative")
    return i.operands[0].shape
