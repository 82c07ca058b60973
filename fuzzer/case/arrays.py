"""Arrays in .npz files and in a case's comments, bit for bit."""

import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from compiler.errors import UserError
from compiler.hlo import limits
from compiler.hlo.literal import nest_texts, read_array, scalar_texts
from compiler.hlo.shape import Shape
from compiler.hlo.types import F16, Array, ElementType, type_of
from compiler.interpreter.conversion import to_bits, widen


def _stored_dtype(type_: ElementType) -> np.dtype[np.generic]:
    """numpy's files know only numpy's types: other floats go as their bits, other integers as 8 bits."""
    if type_.is_narrow_float and type_ is not F16:
        return np.dtype(f"u{type_.dtype.itemsize}")
    return widen(np.empty(0, type_.dtype)).dtype if type_.is_integer else type_.dtype


def to_npz(named: Mapping[str, Array]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, x in named.items():
            type_ = type_of(x)
            stored = x.view(_stored_dtype(type_)) if type_.is_float else x.astype(_stored_dtype(type_))
            # With a fixed date, so that the same arrays always give the same hash.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, stored.copy(order="C"))
    return buffer.getvalue()


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > limits.TOTAL_BYTES:
            raise UserError(f"{path} is past the limit of {limits.TOTAL_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def _typed(x: Array, shape: Shape, name: str) -> Array:
    type_, stored = shape.type, _stored_dtype(shape.type)
    if x.shape != shape.dims:
        raise UserError(f"{name} must have the dimensions of {shape}, not {list(x.shape)}")
    as_bits = type_.is_float and stored.kind == "u"
    if as_bits and x.dtype.kind in "uV" and x.itemsize == stored.itemsize:
        return x.view(type_.dtype)
    if x.dtype == type_.dtype:
        return x
    if (
        x.dtype.kind in "biufc"
        and not (as_bits and x.dtype.kind in "iu")
        and (x.dtype.kind != "c" or type_.is_complex)
    ):
        with np.errstate(all="ignore"):
            typed = x.astype(type_.dtype)
            if np.array_equal(widen(typed), x, equal_nan=x.dtype.kind in "fc"):
                return typed
    raise UserError(f"{name} holds {x.dtype} values that are not exactly {type_} values; save it as {stored}")


def _member_names(held: Sequence[str], count: int, prefix: str) -> list[str]:
    """The names that hold the arrays. `np.savez(file, *arguments)` calls them arr_0, arr_1 and so on."""
    stems = [prefix, "arr_"] if prefix == "arg" else [prefix]
    numbered = [name for name in held if re.fullmatch(rf"(?:{'|'.join(stems)})\d+", name)]
    for stem in stems:
        names = [f"{stem}{k}" for k in range(count)]
        if sorted(numbered) == sorted(names):
            return names
    wanted = {0: "no arguments", 1: f"{prefix}0"}.get(count, f"{prefix}0 to {prefix}{count - 1}")
    raise UserError(f"the .npz file must hold {wanted}; it holds {', '.join(held[:8]) or 'nothing'}")


def _read_member(archive: zipfile.ZipFile, name: str, shape: Shape) -> Array:
    member = archive.getinfo(f"{name}.npy")
    if member.file_size > 16 * shape.size + 4096:
        raise UserError(f"{name} in the .npz file is larger than a {shape}")
    with archive.open(member) as stream:
        x: Array = np.lib.format.read_array(stream)
        # Only a read to the very end compares the member with its checksum.
        if stream.read(1):
            raise ValueError(f"{name} has more bytes than its header says")
    return _typed(x.astype(x.dtype.newbyteorder("="), copy=False), shape, name)


def from_npz(data: bytes, shapes: Sequence[Shape], prefix: str = "arg") -> list[Array]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            held = [name.removesuffix(".npy") for name in archive.namelist()]
            names = _member_names(held, len(shapes), prefix)
            return [_read_member(archive, name, shape) for name, shape in zip(names, shapes, strict=True)]
    except UserError:
        raise
    except Exception as error:  # damage can surface from zipfile, any decompressor, numpy or Python's parser
        raise UserError(f"cannot read the inputs as an .npz file: {str(error)[:200]}") from None


def to_text(x: Array) -> str:
    """A literal; or the bytes in hexadecimal, if a NaN has bits that a literal would lose."""
    shape, literal = Shape(type_of(x), x.shape), nest_texts(scalar_texts(x), x.shape)
    x = to_bits(x).view(x.dtype) if shape.type.bits < 8 else x
    exact = read_array(literal, shape).tobytes() == x.tobytes()
    return f"{shape} {literal}" if exact else f"{shape} bytes {x.tobytes().hex()}"


def from_text(text: str, shape: Shape, name: str) -> Array:
    written, _, literal = text.partition(" ")
    try:
        if written != str(shape):
            raise ValueError(f"the program takes {shape}, not {written[:40]}")
        if literal.startswith("bytes "):
            raw: Array = np.frombuffer(bytes.fromhex(literal.removeprefix("bytes ")), np.uint8)
            raw = raw & (1 << min(shape.type.bits, 8)) - 1
            return raw.view(shape.type.dtype).reshape(shape.dims)
        return read_array(literal, shape)
    except ValueError as error:
        raise UserError(f"{name}: {error}") from None
