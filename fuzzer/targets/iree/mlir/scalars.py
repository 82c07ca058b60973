"""The ops of the arith, math and complex dialects, on whole arrays of scalars at once.

An integer of any width is held as its bits, in a uint64. Where an op gives poison, this gives garbage.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo.types import F64, S64, U64, Array
from compiler.interpreter.conversion import convert, from_bits, to_bits, widen
from compiler.interpreter.elementwise import arithmetic, make_complex
from fuzzer.targets.iree.mlir.reader import Op, Type

_GARBAGE = np.uint64(0xA5A5_A5A5_A5A5_A5A5)
Rule = Callable[..., Any]  # takes the op and its operands


def wrapped(x: Any, bits: int) -> Array:
    return np.asarray(np.asarray(x).astype(np.uint64) & np.uint64((1 << bits) - 1))


def signed(x: Array, bits: int = 64) -> Array:
    return np.asarray((x.astype(np.int64) << 64 - bits) >> 64 - bits)


def garbage(type_: Type) -> Array:
    if type_.inexact:
        return np.array(-12345.0).astype(type_.inexact.dtype)
    return wrapped(_GARBAGE, type_.bits)


def from_bytes(data: bytes, type_: Type) -> Array:
    if type_.inexact:
        return np.frombuffer(data, type_.inexact.dtype)
    return wrapped(np.frombuffer(data, f"<u{-(-type_.bits // 8)}"), type_.bits)


def _number(word: str, type_: Type) -> Array:
    if not type_.inexact:
        return wrapped(int({"true": "1", "false": "0"}.get(word, word)) % 2**64, type_.bits)
    part = type_.inexact.component
    return (
        from_bits(np.array(int(word, 16), np.uint64), part)
        if "x" in word
        else convert(np.array(float(word)), part)
    )


def literal(text: str, type_: Type) -> Array:
    """A scalar, a splat, or a tensor that is printed as its bytes."""
    dims: Any = type_.dims
    if raw := re.match(r'dense<"0x(\w*)"', text):
        return from_bytes(bytes.fromhex(raw[1]), type_).reshape(dims)
    words = re.findall(r"true|false|(?<!\w)-?\d[\w.+-]*", text.partition("> : ")[0])
    if not words:
        return np.broadcast_to(garbage(type_), dims)
    parts = [_number(word, type_) for word in words]
    if type_.inexact and type_.inexact.is_complex:
        parts = list(map(make_complex, parts[::2], parts[1::2]))
    return np.stack(parts).reshape(dims) if len(parts) > 1 else np.broadcast_to(parts[0], dims)


def _on_signed(function: Callable[..., Any]) -> Rule:
    return lambda op, *xs: function(*(signed(x, op.operand_types[0].bits) for x in xs))


def _on_unsigned(function: Callable[..., Any]) -> Rule:
    return lambda _, *xs: function(*xs)


def _dividing(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: np.where(y == 0, _GARBAGE.astype(y.dtype), function(x, y))


def _shift(function: Rule) -> Rule:
    return lambda op, x, y: np.where(y < op.result_types[0].bits, wrapped(function(op, x, y), 64), _GARBAGE)


def _compare_integers(op: Op, x: Array, y: Array) -> Any:
    """The predicates are eq, ne, and then lt, le, gt, ge for signed and again for unsigned."""
    predicate, orders = op.number("predicate"), [np.less, np.less_equal, np.greater, np.greater_equal]
    function = [np.equal, np.not_equal, *orders, *orders][predicate]
    return (_on_signed if 2 <= predicate < 6 else _on_unsigned)(function)(op, x, y)


def _compare_floats(op: Op, x: Array, y: Array) -> Any:
    """The predicates are false, seven that a NaN fails, seven that it passes, and true."""
    predicate, x, y = op.number("predicate"), widen(x), widen(y)
    is_nan = np.isnan(x) | np.isnan(y)
    ordered = [x == y, x > y, x >= y, x < y, x <= y, (x < y) | (x > y)]
    return [is_nan & False, *ordered, ~is_nan, *(each | is_nan for each in ordered), is_nan, is_nan | True][
        predicate
    ]


def _to_float(op: Op, x: Array) -> Array:
    type_ = op.result_types[0].inexact
    assert type_
    return convert(x, type_)


def _bitcast(op: Op, x: Array) -> Array:
    source, to = op.operand_types[0].inexact, op.result_types[0].inexact
    if any(type_ and type_.is_complex for type_ in (source, to)):
        raise UnsupportedError("a bitcast of complex numbers is not interpreted")
    bits = to_bits(x) if source else x
    return from_bits(bits, to) if to else bits


def _as_hlo(opcode: str) -> Rule:
    return lambda op, *xs: arithmetic(opcode, op.result_types[0].inexact, *np.broadcast_arrays(*xs))


_FLOAT_OPCODES = {
    "arith": "addf:add subf:subtract mulf:multiply divf:divide remf:remainder negf:negate maximumf:maximum "
    "minimumf:minimum",
    "math": "absf:abs ceil floor round:round-nearest-afz roundeven:round-nearest-even sqrt rsqrt cbrt erf "
    "exp:exponential expm1:exponential-minus-one log log1p:log-plus-one sin:sine cos:cosine tan tanh "
    "sinh cosh asin acos asinh acosh atanh atan2 powf:power",
    "complex": "add sub:subtract mul:multiply div:divide neg:negate abs sign sqrt rsqrt exp:exponential "
    "expm1:exponential-minus-one log log1p:log-plus-one sin:sine cos:cosine tan tanh atan2 pow:power",
}
RULES: dict[str, Rule] = {
    **{
        f"{dialect}.{pair.partition(':')[0]}": _as_hlo(pair.rpartition(":")[2])
        for dialect, pairs in _FLOAT_OPCODES.items()
        for pair in pairs.split()
    },
    **dict.fromkeys(
        ("arith.constant", "complex.constant"), lambda op: literal(op.text("value", ".*"), op.result_types[0])
    ),
    **dict.fromkeys(("arith.extsi", "arith.index_cast"), _on_signed(np.asarray)),
    **dict.fromkeys(("arith.extui", "arith.index_castui", "arith.trunci"), _on_unsigned(np.asarray)),
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.uitofp"), _to_float),
    **dict.fromkeys(("arith.bitcast", "tensor.bitcast"), _bitcast),
    "arith.addi": _on_unsigned(np.add),
    "arith.subi": _on_unsigned(np.subtract),
    "arith.muli": _on_unsigned(np.multiply),
    "arith.andi": _on_unsigned(np.bitwise_and),
    "arith.ori": _on_unsigned(np.bitwise_or),
    "arith.xori": _on_unsigned(np.bitwise_xor),
    "arith.maxsi": _on_signed(np.maximum),
    "arith.minsi": _on_signed(np.minimum),
    "arith.maxui": _on_unsigned(np.maximum),
    "arith.minui": _on_unsigned(np.minimum),
    "arith.divsi": _on_signed(_dividing(lambda x, y: (x - np.fmod(x, y)) // y)),
    "arith.remsi": _on_signed(_dividing(np.fmod)),
    "arith.divui": _on_unsigned(_dividing(np.floor_divide)),
    "arith.remui": _on_unsigned(_dividing(np.remainder)),
    "arith.shli": _shift(_on_unsigned(np.left_shift)),
    "arith.shrui": _shift(_on_unsigned(np.right_shift)),
    "arith.shrsi": _shift(_on_signed(np.right_shift)),
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.select": lambda _, test, yes, no: np.where(test != 0, yes, no),
    "arith.maxnumf": lambda _, x, y: np.fmax(x, y),
    "arith.minnumf": lambda _, x, y: np.fmin(x, y),
    "arith.sitofp": lambda op, x: _to_float(op, signed(x, op.operand_types[0].bits)),
    "arith.fptosi": lambda _, x: convert(x, S64),
    "arith.fptoui": lambda _, x: convert(x, U64),
    "math.absi": _on_signed(np.abs),
    "math.ctpop": lambda _, x: arithmetic("popcnt", U64, x),
    "math.ctlz": lambda op, x: (
        arithmetic("count-leading-zeros", U64, x) - np.uint64(64 - op.result_types[0].bits)
    ),
    "math.copysign": lambda op, x, y: _to_float(
        op, np.asarray(np.copysign(convert(x, F64), convert(y, F64)))
    ),
    "complex.create": lambda _, x, y: make_complex(*np.broadcast_arrays(x, y)),
    "complex.re": lambda _, z: z.real,
    "complex.im": lambda _, z: z.imag,
    "complex.conj": lambda _, z: np.conj(z),
    "complex.eq": lambda _, x, y: x == y,
    "complex.neq": lambda _, x, y: x != y,
}


def evaluate(op: Op, operands: list[Array]) -> Array:
    result, type_ = RULES[op.name](op, *operands), op.result_types[0]
    return np.asarray(result) if type_.inexact else wrapped(result, type_.bits)
