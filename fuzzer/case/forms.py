"""Tells what kind of file a user has brought, whatever it is called, and reads its program."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from compiler.errors import InvalidHloError, LimitError, UnsupportedError, UserError
from compiler.hlo import limits, pasted
from compiler.hlo.ir import Module
from compiler.hlo.parser import parse
from fuzzer.case import comments, dumps, stablehlo
from fuzzer.case.stablehlo import Converter, StableHlo

_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_LLVM_IR = re.compile(r"^[ \t>]*+(?:; ModuleID = |target (?:triple|datalayout) = |define [^\n@]*+@)", re.M)


@dataclass(frozen=True)
class Program:
    module: Module
    fields: Mapping[str, str]  # from its `// hlofuzz` comments
    source: str  # what messages call it


def _llvm_ir_error(source: str) -> InvalidHloError:
    return InvalidHloError(
        f"{source}: this is LLVM IR, and hlofuzz reads HLO and StableHLO. Give the program that the IR "
        "was compiled from; in a folder of XLA's dumps, that is the file *.before_optimizations.txt"
    )


def _converted(program: StableHlo, converter: Converter | None) -> Module:
    if converter is None:
        raise UnsupportedError(f"{program.source}: this is StableHLO, where only HLO can be read")
    conversion = converter(program)
    module = parse(conversion.hlo, f"{program.source}, converted to HLO")
    return stablehlo.with_original(module, conversion.stablehlo)


def _from_stablehlo(text: str, source: str, number: int | None, converter: Converter | None) -> Program:
    excerpts = stablehlo.find_modules(pasted.plain(text), source)
    labels = [pasted.module_label(each.text, each.line) for each in excerpts]
    excerpt = excerpts[pasted.chosen_index(labels, source, number)]
    fields = comments.read_fields(excerpt.around, source)
    # The empty lines keep the line numbers of messages and of metadata those of the file.
    padded = "\n" * (excerpt.line - 1) + excerpt.text
    return Program(_converted(StableHlo(padded.encode(), source), converter), fields, source)


def _from_hlo(text: str, source: str, number: int | None) -> Program:
    excerpts = pasted.find_modules(text, source)
    labels = [pasted.module_label(each.text, each.line) for each in excerpts]
    index = pasted.chosen_index(labels, source, number)
    fields = comments.read_fields(comments.text_around(excerpts, index), source)
    try:
        module = excerpts[index].parse()
    except InvalidHloError:
        if "HloModule" not in text and _LLVM_IR.search(text):
            raise _llvm_ir_error(source) from None
        raise
    if "stablehlo" in fields:
        original = comments.read_original(fields["stablehlo"], excerpts[index].text, source)
        module = stablehlo.with_original(module, original)
    return Program(module, fields, source)


def program_in_text(
    text: str, source: str, number: int | None = None, converter: Converter | None = None
) -> Program:
    if stablehlo.is_text(text):
        return _from_stablehlo(text, source, number, converter)
    return _from_hlo(text, source, number)


def read_program(
    data: bytes,
    source: str,
    number: int | None = None,
    converter: Converter | None = None,
    limit: int = limits.TEXT_BYTES,
) -> Program:
    """`number` picks one of several modules. `limit` bounds the bytes of the file, also once unzipped."""
    if len(data) > limit:
        raise LimitError(f"{source}: the file is past the limit of {limit >> 20} MiB")
    if data.startswith(dumps.ZIP_MAGIC):
        data, number = dumps.chosen_member(data, source, number, limit), None
    if data.startswith(_BITCODE_MAGICS):
        raise _llvm_ir_error(source)
    is_bytecode = data.startswith(stablehlo.BYTECODE_MAGIC)
    if binary := StableHlo(data, source) if is_bytecode else stablehlo.from_export(data, source):
        pasted.chosen_index([source], source, number)
        return Program(_converted(binary, converter), {}, source)
    return program_in_text(pasted.decode(data, source), source, number, converter)


def read_file(path: Path, number: int | None = None, converter: Converter | None = None) -> Program:
    try:
        with path.open("rb") as file:
            data = file.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    return read_program(data, str(path), number, converter)
