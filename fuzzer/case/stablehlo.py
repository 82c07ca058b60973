"""StableHLO as users bring it: text among other text, bytecode, or a serialized `jax.export`.

Only jaxlib can turn it into HLO, and jaxlib runs only in a sandbox, so callers pass a `Converter` in.
"""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from compiler.errors import InvalidHloError
from compiler.hlo.ir import Computation, Module

BYTECODE_MAGIC = b"ML\xefR"


@dataclass(frozen=True)
class StableHlo:
    data: bytes  # text or bytecode
    source: str  # what messages call it
    platform_index: int = 0  # which of an export's platforms to keep


@dataclass(frozen=True)
class Conversion:
    hlo: str
    stablehlo: str  # the text that was converted, whose entry is @main


Converter = Callable[[StableHlo], Conversion]


@dataclass(frozen=True, eq=False)
class _ConvertedModule(Module):
    stablehlo: str = ""
    converted_entry: Computation | None = None


def with_original(module: Module, stablehlo: str) -> Module:
    """The module, remembering the StableHLO that it was converted from.

    Converting can fold away what triggers a bug, so a target that reads StableHLO is given the original.
    """
    return _ConvertedModule(
        module.name, module.entry, module.annotations, module.stack_frames, stablehlo, module.entry
    )


def original_of(module: Module) -> str | None:
    """The StableHLO that the module was converted from, unless the module has been changed since."""
    if isinstance(module, _ConvertedModule) and module.entry is module.converted_entry:
        return module.stablehlo
    return None


# The places of two fields in the table `Exported` of JAX's serialization.fbs, which never move.
_PLATFORMS_FIELD, _MODULE_FIELD = 9, 13


class _FlatBuffer:
    """Enough of the format to read an export, so that the target's Python needs nothing beside jax."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def _number(self, format_: str, place: int) -> int:
        return int(struct.unpack_from(format_, self._data, place)[0])

    def _follow(self, place: int) -> int:
        return place + self._number("<I", place)

    def root_field(self, number: int) -> int:
        table = self._follow(0)
        vtable = table - self._number("<i", table)
        return table + self._number("<H", vtable + 4 + 2 * number)

    def bytes_at(self, place: int) -> bytes:
        vector = self._follow(place)
        return self._data[vector + 4 : vector + 4 + self._number("<I", vector)]

    def strings_at(self, place: int) -> Iterator[bytes]:
        vector = self._follow(place)
        for k in range(min(self._number("<I", vector), 16)):
            yield self.bytes_at(vector + 4 + 4 * k)


def from_export(data: bytes, source: str) -> StableHlo | None:
    """The module inside what `jax.export.Exported.serialize` wrote; None if the data is something else."""
    buffer = _FlatBuffer(data)
    try:
        bytecode = buffer.bytes_at(buffer.root_field(_MODULE_FIELD))
        if not bytecode.startswith(BYTECODE_MAGIC):
            return None
        platforms = list(buffer.strings_at(buffer.root_field(_PLATFORMS_FIELD)))
    except struct.error:
        return None
    return StableHlo(bytecode, source, platforms.index(b"cpu") if b"cpu" in platforms else 0)


# What may stand before a line's own text: mail quoting, or a logger's `file.cc:123]`.
_PREFIX = r"(?:[ \t]*+>)*+(?:[^\n\"={}/]{0,200}?\.(?:cc|cpp|h|py):\d++\])?"
_FUNCTION = re.compile(r'\b(?:func\.func|vhlo\.func_v1)(?:"\(|[ \t]++(?:\w++[ \t]++)?@)')
_HLO_HEADER = re.compile(r'^(?:(?!//)[^\n"]){0,300}?\bHloModule[ \t]', re.M)
_FIRST_LINE = re.compile(
    rf"^({_PREFIX})[ \t]*+"
    r'(?:module[ \t]*+(?:[{@]|attributes\b)|"?(?:builtin\.module|func\.func|vhlo\.func_v1|sdy\.mesh)\b'
    r"|[#!][\w.$]++[ \t]*+=)",
    re.M,
)
# The end of a function or module, a location's definition, or the end of a section of resources.
_THROUGH_LAST_LINE = re.compile(
    r"(?s:.*)^[ \t]*+(?:\}[^\n]*+|#loc\w*+[ \t]*+=[^\n]*+|(?!//)[^\n]*\}[ \t]*+$)", re.M
)
# Between the parts of a lit test, between the stages that MLIR prints, and around code in Markdown.
_SEPARATOR = re.compile(r"^(?:[ \t]*+>)*+[ \t]*+(?:// -----|```|~~~)[^\n]*+", re.M)


def is_text(text: str) -> bool:
    """Text that holds both StableHLO and HLO counts as HLO."""
    return bool(_FUNCTION.search(text)) and not ("HloModule" in text and _HLO_HEADER.search(text))


@dataclass(frozen=True)
class Excerpt:
    text: str  # one module
    line: int
    around: str  # the part of the file whose comments belong to it


def _without_prefix(text: str, prefix: str) -> str:
    """Only what stands before the first line goes, since a line of MLIR may itself start with `>`."""
    if not prefix.strip():
        return text
    pattern = re.sub(r"\d+", r"\\d++", re.escape(prefix.strip()))
    return re.sub(rf"(?m)^[ \t]*+{pattern}", lambda match: " " * len(match[0]), text)


def find_modules(text: str, source: str) -> list[Excerpt]:
    """The modules in plain text, without the prose, fences or quoting around them."""
    cuts = [0, *(match.end() for match in _SEPARATOR.finditer(text)), len(text)]
    bodies: list[tuple[str, int, int]] = []
    line = 1
    for start, end in pairwise(cuts):
        part = text[start:end]
        if (first := _FIRST_LINE.search(part)) and _FUNCTION.search(part, first.start()):
            body = _without_prefix(part[first.start() :], first[1])
            through_last = _THROUGH_LAST_LINE.match(body)
            first_line = line + part.count("\n", 0, first.start())
            bodies.append((through_last[0] if through_last else body, first_line, end))
        line += part.count("\n")
    if not bodies:
        raise InvalidHloError(f"{source}: no line starts a StableHLO module or function")
    ends = [0, *(end for _, _, end in bodies[:-1]), len(text)]
    return [
        Excerpt(body, first_line, text[start:end])
        for (body, first_line, _), (start, end) in zip(bodies, pairwise(ends), strict=True)
    ]
