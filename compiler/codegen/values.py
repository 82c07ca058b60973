"""LLVM values, and the LLVM types that stand for element types."""

import struct
from typing import NamedTuple

import numpy as np

from compiler.hlo.types import Array, ElementType, type_of

FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


class Value(NamedTuple):
    scalar: str  # the type of one lane
    ref: str
    lanes: int = 1

    @property
    def type(self) -> str:
        return vector_type(self.scalar, self.lanes)

    @property
    def bits(self) -> int:
        return FLOAT_BITS.get(self.scalar) or int(self.scalar[1:])

    @property
    def is_float(self) -> bool:
        return self.scalar in FLOAT_BITS

    @property
    def suffix(self) -> str:
        """The type as intrinsics' names spell it."""
        name = "bf16" if self.scalar == "bfloat" else f"f{self.bits}" if self.is_float else self.scalar
        return name if self.lanes == 1 else f"v{self.lanes}{name}"

    def like(self, number: float) -> "Value":
        return constant(self.scalar, number, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"


def vector_type(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def constant(scalar: str, number: float, lanes: int = 1) -> Value:
    if scalar in FLOAT_BITS:
        text = f"0x{struct.pack('>d', number).hex().upper()}"
    else:
        half = 1 << int(scalar[1:]) - 1
        text = str((int(number) + half) % (2 * half) - half)
    if lanes > 1:
        text = "<" + ", ".join([f"{scalar} {text}"] * lanes) + ">"
    return Value(scalar, text, lanes)


def register_type(type_: ElementType) -> str:
    """Floats narrower than f32 are held as their bits."""
    if type_.is_complex:
        part = register_type(type_.component)
        return f"{{ {part}, {part} }}"
    if type_.is_float and type_.bits >= 32:
        return "float" if type_.bits == 32 else "double"
    return f"i{type_.bits}"


def memory_type(type_: ElementType) -> str:
    return "i8" if type_.bits < 8 else register_type(type_)


def literal_element(value: Array) -> Value:
    type_ = type_of(value)
    if type_.is_complex:
        real, imag = (literal_element(np.asarray(part)) for part in (value.real, value.imag))
        return Value(register_type(type_), f"{{ {real}, {imag} }}")
    number = value.view(f"u{value.itemsize}") if type_.is_narrow_float else value
    return constant(register_type(type_), number.item())


def literal_table(value: Array) -> str:
    """The type and contents of a global that holds the array's bytes."""
    width = type_of(value).component.dtype.itemsize
    words = np.ascontiguousarray(value).reshape(-1).view(f"i{width}").tolist()
    return f"[{len(words)} x i{8 * width}] [{', '.join(f'i{8 * width} {word}' for word in words)}]"
