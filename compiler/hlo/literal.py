"""Array values as HLO text."""

import re
from typing import Any

import numpy as np

from compiler.hlo.shape import Dims, Shape
from compiler.hlo.types import PRED, Array, ElementType, type_of

_SCALAR = re.compile(r"\([^()]*\)|[^\s{},()]+(?:\(0x[0-9a-fA-F]+\))?")
_PAYLOAD = re.compile(r"\(0x[0-9a-fA-F]+\)")
_TRUTH = {"true": True, "false": False, "1": True, "0": False}


def read_array(text: str, shape: Shape) -> Array:
    """Raises ValueError, naming what is wrong."""
    words = _SCALAR.findall(text)
    if len(words) != shape.size:
        raise ValueError(f"{shape} has {shape.size} elements, but the literal has {len(words)}")
    skeleton = "".join(_SCALAR.sub("x", text).replace(",", " ").split())
    if skeleton != _skeleton(shape.dims, len(skeleton)) and (words or skeleton != "{}"):
        raise ValueError(f"the literal's braces do not match {shape}")
    with np.errstate(all="ignore"):
        return _read_scalars(words, shape.type).reshape(shape.dims)


def _skeleton(dims: Dims, longest: int) -> str:
    text = "x"
    for size in reversed(dims[: dims.index(0) + 1] if 0 in dims else dims):
        if len(text) * size > longest:
            return ""
        text = "{" + text * size + "}"
    return text


def _read_scalars(words: list[str], type_: ElementType) -> Array:
    if type_.is_complex:
        pairs = [word.strip("()").split(",") for word in words]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError(f"a {type_} value is written (real, imaginary)")
        parts = _read_scalars([part for pair in pairs for part in pair], type_.component)
        return parts.view(type_.dtype)
    values: list[Any] = []
    for word in words:
        try:
            if type_.is_float:
                values.append(float(_PAYLOAD.sub("", word) if word[-1:] == ")" else word))
            else:
                values.append(_TRUTH[word] if type_ is PRED else int(word))
        except (ValueError, KeyError):
            raise ValueError(f"{word[:40]!r} is not a {type_} value") from None
    if type_.is_integer:
        for value in (min(values, default=0), max(values, default=0)):
            if not type_.lowest <= value <= type_.highest:
                raise ValueError(f"{value} is out of range for {type_}")
    return np.array(values, np.float64 if type_.is_float else type_.dtype).astype(type_.dtype)


def scalar_texts(array: Array) -> list[str]:
    """Each element in row-major order, with the digits that it needs to read back the same."""
    type_, flat = type_of(array), array.ravel()
    if type_.is_complex:
        parts = zip(scalar_texts(flat.real), scalar_texts(flat.imag), strict=True)
        pairs = [f"({real}, {imag})" for real, imag in parts]
        # The largest f32's usual digits lie just beyond it, which XLA refuses in a complex number.
        return [x.replace("3.4028235e+38", "3.4028234e+38") for x in pairs] if type_.bits == 64 else pairs
    if type_ is PRED:
        return ["true" if value else "false" for value in flat.tolist()]
    if type_.is_integer:
        return [str(int(value)) for value in flat.tolist()]
    with np.errstate(invalid="ignore"):
        texts = flat.astype(np.float32 if type_.bits <= 32 else np.float64).astype(str).tolist()
    # XLA reads `-0` as the integer 0, so that one keeps its fraction.
    return [text if text == "-0.0" else text.removesuffix(".0") for text in texts]


def nest_texts(texts: list[str], dims: Dims) -> str:
    """Put braces around the elements, all on one line."""
    for axis in reversed(range(len(dims))):
        size, groups = dims[axis], int(np.prod(dims[:axis]))
        texts = ["{" + ", ".join(texts[k * size : (k + 1) * size]) + "}" for k in range(groups)]
    return texts[0]


def write_array(array: Array) -> str:
    return nest_texts(scalar_texts(array), array.shape)


def display(array: Array, texts: list[str] | None = None) -> str:
    """A literal as XLA's tests show it: the shape, then one row a line."""

    def block(cells: list[str], dims: Dims, indent: str) -> str:
        if len(dims) <= 1:
            return "{ " + ", ".join(cells) + " }" if dims else cells[0]
        step, inner = len(cells) // max(dims[0], 1), indent + "  "
        rows = (block(cells[k * step : (k + 1) * step], dims[1:], inner) for k in range(dims[0]))
        return "{\n" + ",\n".join(inner + row for row in rows) + f"\n{indent}}}"

    cells = scalar_texts(array) if texts is None else texts
    return f"{Shape(type_of(array), array.shape)} {block(cells, array.shape, '')}"
