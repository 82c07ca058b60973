"""Element types, and the numpy dtype that holds each."""

from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Kind(Flag):
    PRED = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    FLOAT = auto()
    COMPLEX = auto()
    OTHER = auto()
    INTEGER = SIGNED | UNSIGNED
    BITS = PRED | INTEGER
    INEXACT = FLOAT | COMPLEX
    NUMBER = INTEGER | INEXACT
    ORDERED = BITS | FLOAT
    ANY = PRED | NUMBER


@dataclass(frozen=True, eq=False)
class ElementType:
    """One instance exists per type, so types compare by identity."""

    name: str
    kind: Kind
    bits: int
    dtype: np.dtype[Any]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    @cached_property
    def is_float(self) -> bool:
        return self.kind is Kind.FLOAT

    @cached_property
    def is_complex(self) -> bool:
        return self.kind is Kind.COMPLEX

    @cached_property
    def is_inexact(self) -> bool:
        return self.kind in Kind.INEXACT

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in Kind.INTEGER

    @cached_property
    def is_signed(self) -> bool:
        return self.kind is Kind.SIGNED

    @cached_property
    def is_narrow_float(self) -> bool:
        """Arithmetic on these is done in f32 and rounded back."""
        return self.is_float and self.bits < 32

    @cached_property
    def component(self) -> "ElementType":
        """The type of a complex number's parts; any other type is its own."""
        return TYPES[f"f{self.bits // 2}"] if self.is_complex else self

    @cached_property
    def finfo(self) -> Any:
        return ml_dtypes.finfo(self.component.dtype)

    @cached_property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @cached_property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    @cached_property
    def has_infinity(self) -> bool:
        return self.is_inexact and "fn" not in self.name

    @cached_property
    def has_nan(self) -> bool:
        return self.is_inexact and self.bits >= 8


def _declare() -> dict[str, ElementType]:
    rows: list[tuple[str, Kind, int, Any]] = [("pred", Kind.PRED, 1, np.bool_)]
    for bits in (2, 4, 8, 16, 32, 64):
        home = ml_dtypes if bits < 8 else np
        rows.append((f"s{bits}", Kind.SIGNED, bits, getattr(home, f"int{bits}")))
        rows.append((f"u{bits}", Kind.UNSIGNED, bits, getattr(home, f"uint{bits}")))
    rows.append(("f4e2m1fn", Kind.FLOAT, 4, ml_dtypes.float4_e2m1fn))
    for form in ("e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"):
        rows.append((f"f8{form}", Kind.FLOAT, 8, getattr(ml_dtypes, f"float8_{form}")))
    rows.append(("bf16", Kind.FLOAT, 16, ml_dtypes.bfloat16))
    rows += [(f"f{bits}", Kind.FLOAT, bits, f"float{bits}") for bits in (16, 32, 64)]
    rows += [(f"c{bits}", Kind.COMPLEX, bits, f"complex{bits}") for bits in (64, 128)]
    return {name: ElementType(name, kind, bits, np.dtype(held)) for name, kind, bits, held in rows}


TYPES = _declare()
# XLA's element types that are parsed and printed, but have no values here.
_UNSUPPORTED = ("s1", "u1", "f6e2m3fn", "f6e3m2fn", "f8e5m3fnu")
_OTHERS = {
    name: ElementType(name, Kind.OTHER, 0, np.dtype("V0"))
    for name in ("tuple", "token", "opaque", "b", *_UNSUPPORTED)
}
TUPLE, TOKEN, OPAQUE, BUFFER = (_OTHERS[name] for name in ("tuple", "token", "opaque", "b"))
UNSUPPORTED_TYPES = {name: _OTHERS[name] for name in _UNSUPPORTED}
PRED, S8, U8, S16, U16 = (TYPES[name] for name in ("pred", "s8", "u8", "s16", "u16"))
S32, U32, S64, U64 = (TYPES[name] for name in ("s32", "u32", "s64", "u64"))
F16, BF16, F32, F64 = (TYPES[name] for name in ("f16", "bf16", "f32", "f64"))
C64, C128, E8M0 = (TYPES[name] for name in ("c64", "c128", "f8e8m0fnu"))
_BY_DTYPE = {type_.dtype: type_ for type_ in TYPES.values()}


def _named(name: str) -> ElementType:
    return TYPES.get(name) or _OTHERS[name]


def type_of(array: Array) -> ElementType:
    return _BY_DTYPE[array.dtype]


def integer_type(bits: int, signed: bool) -> ElementType:
    return TYPES[f"{'s' if signed else 'u'}{bits}"]


def complex_type(component: ElementType) -> ElementType:
    return TYPES[f"c{component.bits * 2}"]
