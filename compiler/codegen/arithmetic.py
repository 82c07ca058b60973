"""The IR for each elementwise op, on scalars or vectors. No operand makes any of it undefined."""

from collections.abc import Callable
from functools import partial

from compiler.codegen import conversion, idioms, small_floats
from compiler.codegen.conversion import convert, make_complex, parts
from compiler.codegen.function import Function
from compiler.codegen.style import FAST_MATH_FLAGS
from compiler.codegen.values import Value, constant
from compiler.hlo.ir import Instruction
from compiler.hlo.types import F32, PRED, ElementType

_FALSE = constant("i1", 0)
_PLAIN = {"add": "add", "subtract": "sub", "multiply": "mul", "and": "and", "or": "or", "xor": "xor"}
_AS_LOGIC = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}


def _extreme(which: str, f: Function, signed: bool, x: Value, y: Value) -> Value:
    prefix = "s" if signed else "u"
    if f.style.expand_intrinsics:
        return f.select(f.icmp(prefix + ("gt" if which == "max" else "lt"), x, y), x, y)
    return f.intrinsic(prefix + which, x, y)


def _division(op: str, f: Function, signed: bool, x: Value, y: Value) -> Value:
    """x / 0 is -1 and x % 0 is x. Dividing INT_MIN by 1 gives what dividing it by -1 must."""
    by_zero = undefined = f.icmp("eq", y, 0)
    if signed:
        overflows = f.binary("and", f.icmp("eq", x, 1 << x.bits - 1), f.icmp("eq", y, -1))
        undefined = f.binary("or", by_zero, overflows)
    result = f.binary(("s" if signed else "u") + op, x, f.select(undefined, y.like(1), y))
    return f.select(by_zero, x.like(-1) if op == "div" else x, result)


def _shift_arithmetic(f: Function, _: bool, x: Value, amount: Value) -> Value:
    return f.binary("ashr", x, _extreme("min", f, False, amount, x.like(x.bits - 1)))


def _abs(f: Function, _: bool, x: Value) -> Value:
    if f.style.expand_intrinsics:
        return f.select(f.icmp("slt", x, 0), f.binary("sub", x.like(0), x), x)
    return f.intrinsic("abs", x, _FALSE)


def _sign(f: Function, _: bool, x: Value) -> Value:
    return f.binary("or", f.binary("ashr", x, x.bits - 1), f.resize(f.icmp("ne", x, 0), x.bits))


def _power(f: Function, signed: bool, x: Value, y: Value) -> Value:
    """By squaring. Only the exponent's low bits matter for an odd base, but all do for an even one."""
    result, square = x.like(1), x
    for bit in range(x.bits):
        wanted = f.icmp("ne", f.binary("and", y, 1 << bit), 0)
        result = f.select(wanted, f.binary("mul", result, square), result)
        square = f.binary("mul", square, square)
    if not signed:
        return result
    unit = f.binary("or", f.icmp("eq", x, 1), f.icmp("eq", x, -1))
    return f.select(f.binary("or", unit, f.icmp("sge", y, 0)), result, x.like(0))


INTEGER: dict[str, Callable[..., Value]] = {
    "negate": lambda f, _, x: f.binary("sub", x.like(0), x),
    "not": lambda f, _, x: f.binary("xor", x, -1),
    "abs": _abs,
    "sign": _sign,
    "popcnt": lambda f, _, x: f.intrinsic("ctpop", x),
    "count-leading-zeros": lambda f, _, x: f.intrinsic("ctlz", x, _FALSE),
    "maximum": partial(_extreme, "max"),
    "minimum": partial(_extreme, "min"),
    "divide": partial(_division, "div"),
    "remainder": partial(_division, "rem"),
    "shift-left": lambda f, _, x, amount: f.shift_or("shl", x, amount, x.like(0)),
    "shift-right-logical": lambda f, _, x, amount: f.shift_or("lshr", x, amount, x.like(0)),
    "shift-right-arithmetic": _shift_arithmetic,
    "power": _power,
}


def _basic(op: str, f: Function, x: Value, y: Value) -> Value:
    return f.binary(op, x, y, FAST_MATH_FLAGS[f.style.fast_math])


def _float_extreme(name: str, f: Function, x: Value, y: Value) -> Value:
    """NaN wins, and -0 is less than +0."""
    if f.style.float_minmax:
        return f.intrinsic(name, x, y)
    # Of two equal values, the bits differ only in a zero's sign.
    order, merge = ("ogt", "and") if name == "maximum" else ("olt", "or")
    tied = f.binary(merge, conversion.to_bits(f, x), conversion.to_bits(f, y))
    first = f.binary("or", f.fcmp(order, x, y), f.fcmp("uno", x, x))
    return f.select(f.fcmp("oeq", x, y), f.cast("bitcast", tied, x.scalar), f.select(first, x, y))


def _float_sign(f: Function, x: Value) -> Value:
    return f.select(f.fcmp("one", x, 0), f.intrinsic("copysign", x.like(1), x), x)


def _intrinsic(name: str, f: Function, *operands: Value) -> Value:
    return f.intrinsic(name, *operands)


def _libm(name: str, f: Function, *operands: Value) -> Value:
    x = operands[0]
    if x.lanes > 1:
        return f.pack([_libm(name, f, *(f.lane(v, k) for v in operands)) for k in range(x.lanes)])
    return f.call(name + "f" * (x.bits == 32), x.scalar, *operands)


def _negate(f: Function, x: Value) -> Value:
    return f.pure(x.scalar, f"fneg {x}", x.lanes)


def _logistic(f: Function, x: Value) -> Value:
    """Never overflows, so that results near zero keep their precision."""
    small = f.intrinsic("exp", _negate(f, f.intrinsic("fabs", x)))
    above = f.select(f.fcmp("olt", x, 0), small, x.like(1))
    return f.binary("fdiv", above, f.binary("fadd", small, 1))


_INTRINSICS = {
    "abs": "fabs",
    "sqrt": "sqrt",
    "floor": "floor",
    "ceil": "ceil",
    "round-nearest-afz": "round",
    "round-nearest-even": "roundeven",
    "fma": "fma",
    "exponential": "exp",
    "exp2": "exp2",
    "log": "log",
    "log2": "log2",
    "sine": "sin",
    "cosine": "cos",
    "power": "pow",
}
_LIBM = {
    "exponential-minus-one": "expm1",
    "log-plus-one": "log1p",
    **{name: name for name in "tan tanh sinh cosh asin acos asinh acosh atanh atan2 cbrt erf".split()},
}
FLOAT: dict[str, Callable[..., Value]] = {
    **{op: partial(_basic, f"f{op[:3]}") for op in ("add", "subtract", "multiply", "divide")},
    **{opcode: partial(_intrinsic, name) for opcode, name in _INTRINSICS.items()},
    **{opcode: partial(_libm, name) for opcode, name in _LIBM.items()},
    **{name: partial(_float_extreme, name) for name in ("maximum", "minimum")},
    "remainder": lambda f, x, y: f.binary("frem", x, y),
    "negate": _negate,
    "sign": _float_sign,
    "rsqrt": lambda f, x: f.binary("fdiv", x.like(1), f.intrinsic("sqrt", x)),
    "logistic": _logistic,
    "is-finite": lambda f, x: f.fcmp("olt", f.intrinsic("fabs", x), float("inf")),
    "real": lambda _, x: x,
    "imag": lambda _, x: x.like(0),
    "complex": make_complex,
}
# In a 16-bit float these give what they give in f32, rounded.
_ROUNDED_ONCE = frozenset(
    "add subtract multiply divide sqrt negate abs sign maximum minimum is-finite floor ceil".split()
) | {"round-nearest-afz", "round-nearest-even"}
# Every other op on complex numbers is expanded into real ones by an HLO pass.
COMPLEX_OPS = frozenset(("real", "imag", "negate", "add", "subtract", "multiply"))


def _complex(f: Function, opcode: str, *operands: Value) -> Value:
    pairs = [parts(f, z) for z in operands]
    if opcode in ("real", "imag"):
        return pairs[0][opcode == "imag"]
    if opcode != "multiply":
        return make_complex(f, *(FLOAT[opcode](f, *same) for same in zip(*pairs, strict=True)))
    (a, b), (c, d) = pairs
    ac, bd, ad, bc = (_basic("fmul", f, x, y) for x, y in ((a, c), (b, d), (a, d), (b, c)))
    return make_complex(f, _basic("fsub", f, ac, bd), _basic("fadd", f, ad, bc))


def _float(f: Function, opcode: str, *operands: Value) -> Value:
    return idioms.rewritten(f, opcode, True, *operands) or FLOAT[opcode](f, *operands)


def arithmetic(f: Function, opcode: str, type_: ElementType, *operands: Value) -> Value:
    """An op that has no attributes, on operands of `type_`."""
    if opcode in _ROUNDED_ONCE and (native := small_floats.math_type(f, type_)):
        result = _float(f, opcode, *(f.cast("bitcast", x, native) for x in operands))
        return result if opcode == "is-finite" else f.cast("bitcast", result, "i16")
    if type_.is_narrow_float:
        wide = _float(f, opcode, *(convert(f, x, type_, F32) for x in operands))
        return wide if opcode == "is-finite" else convert(f, wide, F32, type_)
    if type_.is_float:
        return _float(f, opcode, *operands)
    if type_.is_complex:
        return _complex(f, opcode, *operands)
    opcode = _AS_LOGIC.get(opcode, opcode) if type_ is PRED else opcode
    if f.style.idioms and (unusual := idioms.rewritten(f, opcode, type_.is_signed, *operands)):
        return unusual
    if type_ is PRED and f.style.logical_selects and opcode in ("and", "or"):
        x, y = operands
        return f.select(x, y, x.like(0)) if opcode == "and" else f.select(x, x.like(1), y)
    if opcode in _PLAIN:
        return f.binary(_PLAIN[opcode], operands[0], operands[1])
    return INTEGER[opcode](f, type_.is_signed, *operands)


def _compare(f: Function, i: Instruction, x: Value, y: Value) -> Value:
    type_, direction = i.operands[0].type, i.attrs["direction"].lower()
    if native := small_floats.math_type(f, type_):
        x, y = f.cast("bitcast", x, native), f.cast("bitcast", y, native)
    elif type_.is_narrow_float:
        x, y = convert(f, x, type_, F32), convert(f, y, type_, F32)
    predicate = "une" if direction == "ne" else f"o{direction}"
    if type_.is_complex:
        real, imag = (f.fcmp(predicate, *pair) for pair in zip(parts(f, x), parts(f, y), strict=True))
        return f.binary("or" if direction == "ne" else "and", real, imag)
    if i.attrs["type"] == "TOTALORDER":
        x, y = conversion.total_order_key(f, x), conversion.total_order_key(f, y)
    elif type_.is_float:
        return idioms.rewritten(f, direction, True, x, y) or f.fcmp(predicate, x, y)
    signed = type_.is_signed or type_.is_float
    predicate = direction if direction in ("eq", "ne") else ("s" if signed else "u") + direction
    return idioms.rewritten(f, direction, signed, x, y) or f.icmp(predicate, x, y)


def _clamp(f: Function, i: Instruction, low: Value, x: Value, high: Value) -> Value:
    return arithmetic(f, "minimum", i.type, arithmetic(f, "maximum", i.type, x, low), high)


RULES: dict[str, Callable[..., Value]] = {
    **{
        opcode: lambda f, i, *operands: arithmetic(f, i.opcode, i.operands[0].type, *operands)
        for opcode in (*_PLAIN, *INTEGER, *FLOAT)
    },
    "compare": _compare,
    "select": lambda f, _, test, yes, no: idioms.select(f, test, yes, no),
    "clamp": _clamp,
    "convert": lambda f, i, x: convert(f, x, i.operands[0].type, i.type),
    "bitcast-convert": lambda f, i, x: conversion.from_bits(f, x, i.type),
    "reduce-precision": lambda f, i, x: conversion.reduce_precision(
        f, x, i.type, i.attrs["exponent_bits"], i.attrs["mantissa_bits"]
    ),
}
