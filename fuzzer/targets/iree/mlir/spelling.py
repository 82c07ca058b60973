"""Types, literals and attributes as MLIR spells them."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo.shape import Shape
from compiler.hlo.types import PRED, Array, ElementType, type_of
from compiler.interpreter.conversion import to_bits

_LONGEST_LIST = 256  # a longer literal is written as its bytes


def element_type(type_: ElementType) -> str:
    if type_.is_complex:
        return f"complex<{type_.component.name}>"
    if type_.is_float:
        return type_.name if type_.bits > 8 else "f" + type_.name[1:].upper()
    return f"i{type_.bits}" if type_.is_signed or type_ is PRED else f"ui{type_.bits}"


def tensor_type(shape: Shape) -> str:
    if not shape.is_array or shape.is_dynamic:
        raise UnsupportedError(f"IREE is given only arrays of fixed size, and the program has a {shape}")
    return f"tensor<{'x'.join([*map(str, shape.dims), element_type(shape.type)])}>"


def _float_texts(flat: Array) -> list[str]:
    """MLIR wants a decimal point in every float, and the bits of what is not finite."""
    with np.errstate(invalid="ignore"):
        numbers = flat.astype(np.float64).tolist()
    return [
        np.format_float_scientific(number, trim="0") if math.isfinite(number) else f"0x{bits:X}"
        for number, bits in zip(numbers, to_bits(flat).tolist(), strict=True)
    ]


def _element_texts(flat: Array) -> list[str]:
    type_ = type_of(flat)
    if type_.is_complex:
        parts = _float_texts(flat.real.copy()), _float_texts(flat.imag.copy())
        return [f"({real}, {imaginary})" for real, imaginary in zip(*parts, strict=True)]
    return _float_texts(flat) if type_.is_float else [str(value).lower() for value in flat.tolist()]


def _nested(texts: list[str], dims: tuple[int, ...]) -> str:
    for size in reversed(dims):
        texts = [listed(texts[k : k + size]) for k in range(0, len(texts), size)]
    return texts[0]


def dense(array: Array) -> str:
    """Bit for bit the same array."""
    shape, flat = Shape(type_of(array), array.shape), np.ascontiguousarray(array).reshape(-1)
    if flat.tobytes() == flat[:1].tobytes() * flat.size:
        text = "".join(_element_texts(flat[:1]))
    elif flat.size > _LONGEST_LIST and shape.type.bits >= 8:
        text = f'"0x{flat.tobytes().hex()}"'
    else:
        text = _nested(_element_texts(flat), array.shape)
    return f"dense<{text}> : {tensor_type(shape)}"


def listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def array(items: Iterable[object], type_: str = "i64") -> str:
    text = ", ".join(map(str, items)).lower()
    return f"array<{type_}: {text}>" if text else f"array<{type_}>"


def assignments(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())
