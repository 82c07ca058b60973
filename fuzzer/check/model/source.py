"""The lines of the user's own code that instructions come from, by their metadata."""

import re
from collections.abc import Iterable, Iterator, Mapping

from compiler.hlo.ir import Instruction, Module

_FIELD = re.compile(r'(\w+)=(?:"((?:[^"\\]|\\.)*)"|(\d+))')
_ROW = re.compile(r'(\d+) (?:"(.*)"|\{(.*)\})')
_LIBRARY = re.compile(r"[/\\](?:site|dist)-packages[/\\]|^<frozen")
_SHOWN = 4
_Tables = Mapping[str, Mapping[int, str]]


def _fields(text: str) -> dict[str, str]:
    return {name: quoted or number for name, quoted, number in _FIELD.findall(text)}


def names_source(i: Instruction) -> bool:
    metadata = dict(i.annotations).get("metadata", "")
    return "stack_frame_id=" in metadata or "source_line=" in metadata


def _tables(module: Module) -> _Tables:
    tables: dict[str, dict[int, str]] = {}
    rows: dict[int, str] = {}
    for line in map(str.strip, module.stack_frames.splitlines()):
        if row := _ROW.fullmatch(line):
            rows[int(row[1])] = row[2] or row[3] or ""
        elif line:
            rows = tables.setdefault(line, {})
    return tables


def _place(file: str, line: str, function: str = "") -> str:
    if file == "-":  # what MLIR calls its input, when an op has no location of its own
        return f"line {line} of the StableHLO"
    return f"{file}:{line} in {function}" if function else f"{file}:{line}"


def _stack(tables: _Tables, number: int) -> Iterator[str]:
    """From the innermost frame outwards."""
    frames = tables.get("StackFrames", {})

    def text(table: str, key: str) -> str:
        return tables.get(table, {}).get(int(key) if key.isdigit() else 0, "?")

    while number in frames:
        frame = _fields(frames[number])
        place = _fields(text("FileLocations", frame.get("file_location_id", "")))
        file = text("FileNames", place.get("file_name_id", ""))
        yield _place(file, place.get("line", "?"), text("FunctionNames", place.get("function_name_id", "")))
        # XLA prints a parent's id plus one, and a parent always comes before its child.
        parent = frame.get("parent_frame_id", "")
        number = min(int(parent) if parent.isdigit() else 0, number) - 1


def _line(tables: _Tables, i: Instruction) -> str:
    """An op inside a library, such as Flax, is put at the user's call to it."""
    fields = _fields(dict(i.annotations).get("metadata", ""))
    if fields.get("source_file"):
        return _place(fields["source_file"], fields.get("source_line", "?"))
    number = fields.get("stack_frame_id", "")
    stack = list(_stack(tables, int(number))) if number.isdigit() else []
    return next((line for line in stack if not _LIBRARY.search(line)), stack[0] if stack else "")


def _work(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    """The last computed comes first."""
    plumbing = ("broadcast", "tuple", "get-tuple-element")
    return (i for i in reversed(list(instructions)) if i.operands and i.opcode not in plumbing)


def instruction_names(instructions: Iterable[Instruction]) -> tuple[str, ...]:
    """For a file that has no source lines, in which the user can search for these."""
    return tuple(dict.fromkeys(f"instruction {i.name} ({i.opcode})" for i in _work(instructions) if i.name))[
        :_SHOWN
    ]


def source_lines(module: Module, instructions: Iterable[Instruction]) -> tuple[str, ...]:
    """Each with its ops, as in `model.py:12 in block (convert, reduce)`."""
    tables, ops = _tables(module), dict[str, dict[str, None]]()
    for i in _work(instructions):
        if line := _line(tables, i):
            ops.setdefault("".join(filter(str.isprintable, line)), {})[i.opcode] = None
    return tuple(f"{line} ({', '.join(reversed(names))})" for line, names in ops.items())[:_SHOWN]
