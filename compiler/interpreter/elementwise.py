"""The meaning of each elementwise op."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.types import Array, ElementType, type_of
from compiler.interpreter import conversion, fused
from compiler.interpreter.conversion import convert, widen

Function = Callable[..., Any]
COMPARISONS: dict[str, Function] = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}


def make_complex(real: Array, imag: Array) -> Array:
    out = np.empty(np.broadcast(real, imag).shape, f"c{2 * real.itemsize}")
    out.real, out.imag = real, imag
    return out


def _remainder(_: int, x: Array, y: Array) -> Any:
    return np.where(y == 0, x, np.fmod(x, y))


def _divide(_: int, x: Array, y: Array) -> Any:
    """Rounds toward zero. x / 0 has all bits set, and INT_MIN / -1 wraps."""
    return np.where(y == 0, ~y, (x - np.fmod(x, y)) // y)


def _shift(shift: Function, signed: bool) -> Function:
    def apply(bits: int, x: Array, amount: Array) -> Any:
        spare = 64 - bits
        top = x.astype(np.uint64) << np.uint64(spare)
        value = (top.view(np.int64) if signed else top) >> spare
        # numpy defines a shift by the whole width: the bits all go.
        count = np.minimum(amount.astype(np.uint64) & np.uint64((1 << bits) - 1), np.uint64(64))
        return shift(value, count.astype(value.dtype))

    return apply


def _popcount(bits: int, x: Array) -> Any:
    return np.bitwise_count(x.astype(np.uint64) & np.uint64((1 << bits) - 1))


def _leading_zeros(bits: int, x: Array) -> Any:
    smeared = x.astype(np.uint64) & np.uint64((1 << bits) - 1)
    for step in range(bits.bit_length() - 1):
        smeared |= smeared >> np.uint64(1 << step)
    return bits - np.bitwise_count(smeared)


def _power(_: int, x: Array, y: Array) -> Any:
    """A negative exponent gives 0, unless the base is 1 or -1."""
    power = np.power(x.astype(np.uint64), y.astype(np.uint64))
    return np.where((y < 0) & (np.abs(x) != 1), np.uint64(0), power)


# These take the width first, and the caller wraps the result to it.
_INTEGER: dict[str, Function] = {
    "divide": _divide,
    "remainder": _remainder,
    "power": _power,
    "mulhi": fused.mulhi,
    "shift-left": _shift(np.left_shift, signed=False),
    "shift-right-logical": _shift(np.right_shift, signed=False),
    "shift-right-arithmetic": _shift(np.right_shift, signed=True),
    "popcnt": _popcount,
    "count-leading-zeros": _leading_zeros,
}
UFUNCS: dict[str, Any] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "negate": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
}


def _round_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_FLOAT: dict[str, Function] = {
    **UFUNCS,
    "divide": np.divide,
    "remainder": np.fmod,
    "fma": fused.fma,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "round-nearest-even": np.rint,
    "round-nearest-afz": _round_away,
    "sign": lambda x: np.copysign(np.sign(x), x),
    # Equal operands differ only if they are zeros, where -0 counts as the smaller.
    "maximum": lambda x, y: np.where((x == y) & np.signbit(x), y, np.where(x == y, x, np.maximum(x, y))),
    "minimum": lambda x, y: np.where((x == y) & np.signbit(x), x, np.where(x == y, y, np.minimum(x, y))),
    "is-finite": np.isfinite,
    "real": lambda x: x,
    "imag": np.zeros_like,
    "complex": make_complex,
}

# Evaluated in f64 and rounded.
LIBRARY: dict[str, Function] = {
    "exponential": np.exp,
    "exp2": np.exp2,
    "exponential-minus-one": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log-plus-one": np.log1p,
    "logistic": lambda x: np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x))),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": np.cbrt,
    "erf": lambda x: import_module("scipy.special").erf(x),
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asin": np.arcsin,
    "acos": np.arccos,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    # numpy's shortcut for a repeated exponent of 0.5 mishandles -inf and -0.
    "power": lambda x, y: np.where(y == 0.5, np.where(x == -np.inf, -x, np.sqrt(x + 0.0)), x**y),
    "atan2": np.arctan2,
}


def complex_multiply(x: Array, y: Array) -> Array:
    """numpy's own product may fuse a multiply with the add."""
    return make_complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def _complex_log1p(z: Array) -> Any:
    near = 0.5 * np.log1p(z.real * (2 + z.real) + z.imag**2)
    real = np.where(np.abs(z) < 0.5, near, np.log(np.hypot(1 + z.real, z.imag)))
    return make_complex(real, np.arctan2(z.imag, 1 + z.real))


_COMPLEX: dict[str, Function] = {
    "add": np.add,
    "subtract": np.subtract,
    "negate": np.negative,
    "multiply": complex_multiply,
    "real": np.real,
    "imag": np.imag,
}
# Evaluated in c128 and rounded. No standard fixes their last bits.
COMPLEX_LIBRARY: dict[str, Function] = {
    **LIBRARY,
    "log-plus-one": _complex_log1p,
    "power": np.power,
    "atan2": lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)),
    "divide": np.divide,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": lambda z: np.where(z == 0, 0, make_complex(z.real / np.abs(z), z.imag / np.abs(z))),
}


def arithmetic(opcode: str, result: ElementType, *operands: Array) -> Array:
    """An op that has no attributes, and operands of one type."""
    type_ = type_of(operands[0])
    if type_.bits < 32:
        operands = tuple(map(widen, operands))
    if type_.is_float:
        if opcode in _FLOAT:
            return convert(_FLOAT[opcode](*operands), result)
        return convert(LIBRARY[opcode](*(x.astype(np.float64) for x in operands)), result)
    if type_.is_complex:
        if opcode in _COMPLEX:
            return np.asarray(_COMPLEX[opcode](*operands))
        wide = (x.astype(np.complex128) for x in operands)
        return np.asarray(COMPLEX_LIBRARY[opcode](*wide), result.dtype)
    value = UFUNCS[opcode](*operands) if opcode in UFUNCS else _INTEGER[opcode](type_.bits, *operands)
    return np.asarray(value).astype(result.dtype, copy=False)


def like(x: Array, other: Array) -> Array:
    """A scalar operand, shaped to broadcast against `other`."""
    return x if x.ndim == other.ndim else x.reshape(x.shape + (1,) * (other.ndim - 1))


def _compare(i: Instruction, x: Array, y: Array) -> Any:
    key = conversion.total_order_key if i.attrs["type"] == "TOTALORDER" else widen
    return COMPARISONS[i.attrs["direction"]](key(x), key(y))


def _clamp(i: Instruction, low: Array, x: Array, high: Array) -> Array:
    raised = arithmetic("maximum", i.type, x, like(low, x))
    return arithmetic("minimum", i.type, raised, like(high, x))


RULES: dict[str, Function] = {
    **{
        opcode: lambda i, *operands: arithmetic(i.opcode, i.type, *operands)
        for opcode in (*_INTEGER, *_FLOAT, *LIBRARY)
    },
    "compare": _compare,
    "select": lambda _, test, yes, no: np.where(like(test, yes), yes, no),
    "clamp": _clamp,
    "convert": lambda i, x: convert(x, i.type),
    "bitcast-convert": lambda i, x: conversion.reinterpret(x, i.type),
    "reduce-precision": lambda i, x: conversion.reduce_precision(x, **i.attrs),
}
