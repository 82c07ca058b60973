"""Writes the C++ header for a compiled module."""

import re
from dataclasses import dataclass, replace
from importlib.resources import files

from compiler.aot.names import CppClass, Names, string_literal
from compiler.codegen.emitter import Emitted
from compiler.codegen.function import ALIGNMENT, ENTRY
from compiler.errors import UserError
from compiler.hlo.shape import Shape
from compiler.hlo.types import PRED, TYPES, ElementType

# The members that the class declares or must inherit. It cannot share a name with one.
_MEMBER = re.compile(
    r"(?:set_|num_)?(?:arg|result)(?:s|\d+|\d*_\w+)?|kNum(?:Args|Results)|Run|error_msg|AllocMode|Describe"
    r"|Lookup(?:Arg|Result)Index|ProgramShape|PrintHloProfile|hlo_profiling_enabled|profile_\w+|built_with"
)


@dataclass(frozen=True)
class Interface:
    """What the user chooses about the class."""

    cpp_class: CppClass
    name_to_index: bool = False
    program_shape: bool = False
    profile: bool = False

    def __post_init__(self) -> None:
        if _MEMBER.fullmatch(name := self.cpp_class.name):
            raise UserError(f"bad class name: {name!r} is the name of one of the class's own members")


@dataclass(frozen=True)
class _Array:
    name: str
    shape: Shape

    @property
    def cpp_type(self) -> str:
        return cpp_type(self.shape.type)

    @property
    def indices(self) -> str:
        return ", ".join(f"std::size_t dim{axis}" for axis in range(self.shape.rank))

    @property
    def offset(self) -> str:
        text = "dim0" if self.shape.rank else "0"
        for axis, size in enumerate(self.shape.dims[1:], 1):
            text = f"{f'({text})' if axis > 1 else text} * {size} + dim{axis}"
        return text


def cpp_type(type_: ElementType) -> str:
    """A type that C++ lacks is held as its bits."""
    if type_ is PRED:
        return "bool"
    if type_.is_complex:
        return f"std::complex<{cpp_type(type_.component)}>"
    if type_.is_float and not type_.is_narrow_float:
        return "float" if type_.bits == 32 else "double"
    signed = type_.is_signed and type_.bits >= 8
    return f"std::{'' if signed else 'u'}int{max(type_.bits, 8)}_t"


def with_entry_point(emitted: Emitted, cpp_class: CppClass) -> Emitted:
    return replace(emitted, ir=emitted.ir.replace(f"@{ENTRY}", f"@{cpp_class.entry_point}"))


def write_header(emitted: Emitted, interface: Interface, names: Names, built_with: str) -> str:
    import jinja2

    def arrays(given: tuple[str, ...], shapes: list[Shape]) -> list[_Array]:
        return [_Array(*pair) for pair in zip(given, shapes, strict=True)]

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (files(__package__) / name).read_text()),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = string_literal
    schedule = emitted.buffers.schedule
    return environment.get_template("class.h.jinja").render(
        interface=interface,
        cls=interface.cpp_class,
        arguments=arrays(names.arguments, [buffer.shape for buffer in schedule.arguments]),
        results=arrays(names.results, [buffer.shape for buffer in schedule.results]),
        arena_bytes=emitted.buffers.arena_bytes,
        counters=emitted.counters,
        built_with=built_with,
        alignment=ALIGNMENT,
        types=TYPES,
    )
