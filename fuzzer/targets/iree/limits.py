"""The forms of ops that some release or back end of IREE refuses, so that a hunt need not generate them.

Each comes with an example, and is left out only where that example does not compile.
"""

from collections.abc import Callable
from typing import NamedTuple

from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops import OPS
from compiler.hlo.parser import parse
from compiler.hlo.types import C128, F64, Kind


class Limit(NamedTuple):
    example: str  # an instruction on x, which has the shape `operand`, and on z, a scalar of that type
    operand: str
    applies: Callable[[Instruction], bool]

    def module(self) -> Module:
        scalar = self.operand.partition("[")[0] + "[]"
        pair = f"a = {scalar} parameter(0) b = {scalar} parameter(1)"
        callees = {"sum": "add(a, b)", "at_least": "compare(a, b), direction=GE"}
        defined = (
            f"{name} {{ {pair} ROOT c = {op} }}" for name, op in callees.items() if name in self.example
        )
        body = f"x = {self.operand} parameter(0) z = {scalar} parameter(1) ROOT y = {self.example}"
        return parse(f"HloModule limit {' '.join(defined)} ENTRY main {{ {body} }}")


def _of_type(names: str) -> Callable[[Instruction], bool]:
    return lambda i: i.type.name in names.split()


def _is_unsigned(i: Instruction) -> bool:
    return any(x.type.kind is Kind.UNSIGNED for x in i.operands)


def _needs_libm_in_f64(i: Instruction) -> bool:
    """IREE links no C library, and approximates these only in f32."""
    if i.type is C128:
        return OPS[i.opcode].library or i.opcode in ("sqrt", "fft")
    return i.type is F64 and i.opcode in "sine cosine tan tanh asin acos atan2 cbrt".split()


def _has_padded_or_overlapping_windows(i: Instruction) -> bool:
    return any(w.size > w.stride or any(w.padding) for w in i.attrs["window"])


def _is_general_fft(i: Instruction) -> bool:
    """IREE has only the real transform along one axis whose length is a power of two."""
    return i.attrs["fft_type"] != "RFFT" or [length.bit_count() for length in i.attrs["fft_length"]] != [1]


LIMITS = (
    Limit("add(x, x)", "f16[4]", _of_type("f16")),
    Limit("add(x, x)", "bf16[4]", _of_type("bf16")),
    Limit("s8[4] convert(x)", "f64[4]", _of_type("f64")),
    Limit("reverse(x), dimensions={0}", "c64[4]", _of_type("c64 c128")),
    Limit("sine(x)", "f64[4]", _needs_libm_in_f64),
    Limit("cbrt(x)", "f32[4]", lambda i: i.opcode in ("cbrt", "tan", "asinh", "popcnt")),
    Limit("reverse(x), dimensions={0}", "u8[4]", lambda i: i.opcode == "reverse" and _is_unsigned(i)),
    Limit(
        "fft(x), fft_type=RFFT, fft_length={6}", "f32[6]", lambda i: i.opcode == "fft" and _is_general_fft(i)
    ),
    Limit(
        "reduce-window(x, z), window={size=2 pad=1_0}, to_apply=sum",
        "u8[4]",
        lambda i: i.opcode == "reduce-window" and _is_unsigned(i),
    ),
    Limit(
        "select-and-scatter(x, x, z), window={size=2 pad=1_0}, select=at_least, scatter=sum",
        "f32[4]",
        lambda i: (
            i.opcode == "select-and-scatter" and (_has_padded_or_overlapping_windows(i) or _is_unsigned(i))
        ),
    ),
)
