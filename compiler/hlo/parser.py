"""HLO text to a verified module. Every error names the file, the line and the column."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from compiler.errors import InvalidHloError, LimitError
from compiler.hlo import attributes, legacy, limits
from compiler.hlo import builder as b
from compiler.hlo.ir import Annotations, Computation, Instruction, Module
from compiler.hlo.literal import read_array
from compiler.hlo.ops import OPS, Attr, Family, Op
from compiler.hlo.ops.opaque import UNKNOWN
from compiler.hlo.ops.table import REQUIRED
from compiler.hlo.scanner import NAME, STRING, Scanner
from compiler.hlo.shape import Shape
from compiler.hlo.types import OPAQUE, UNSUPPORTED_TYPES
from compiler.hlo.verifier import infer_shape, verify_instruction, verify_parameters

_MODULE = re.compile(rf"\s*+HloModule[ \t]++{NAME}:?")
_TABLES = re.compile(
    rf"(?:\s*+(?:FileNames|FunctionNames|FileLocations|StackFrames)\b"
    rf"(?:\s*+\d++\s*+(?:{STRING}|\{{[^{{}}]*+\}}))*+)++"
)
_COMPUTATION = re.compile(rf"\s*+(ENTRY\s++)?{NAME}\s*+(?=[({{])")
# Stricter, to tell one more computation from prose after the module.
COMPUTATION_START = re.compile(
    rf"\s*+(?:ENTRY\s|{NAME}\s*+(?:\([^\n]*->[^\n]*)?\{{\s*+(?:ROOT\s++)?{NAME}\s*+=)"
)
_ASSIGNMENT = re.compile(rf"\s*+(ROOT\s++)?{NAME}\s*+=")
_OPCODE = re.compile(r"\s*+([a-z][\w\-]*+)\s*+\(")
_BARE_OPERANDS = re.compile(r"([\w.\-%,\s]*+)\)")
_OPERAND = re.compile(rf"\s*+{NAME}")
_INDEX = re.compile(r"#([0-9]{1,9})")
_NUMBER = re.compile(r"\s*+([0-9]{1,9})\s*+\)")
_FLAT_LITERAL = re.compile(r"([^()]*+)\)")
_ELEMENT = re.compile(r"\s*+(?:(?=[{(])|[^\s,()]++)")
_ELIDED = re.compile(r"\s*+(?:\{\s*+\.\.\.\s*+\}|\.\.\.)\s*+\Z")

_ASYNCHRONOUS = re.compile(r"(.{1,40})-(start|update|done)")

# Attributes that change no value on a CPU.
_ANNOTATIONS = frozenset(
    """metadata sharding backend_config frontend_attributes statistics origin original_value
    parameter_replication operand_precision precision_config algorithm result_accuracy is_composite
    is_associative inferred_dimension outer_dimension_partitions output_to_operand_aliasing
    execution_thread convolution_kind conv_kind is_stable control-predecessors async_execution_thread
    cross_program_prefetch_index domain mode""".split()
)
_OF_THE_START = frozenset(("async_execution_thread", "control-predecessors", "sharding", "metadata"))
# Their operands and attributes do not fix their results' shapes.
_NEEDING_SHAPES = frozenset(("broadcast", "reshape", "dynamic-reshape", "bitcast", "bitcast-convert"))

_Given = dict[str, tuple[str, int]]  # each attribute's text and position


class _NotUnderstoodError(Exception):
    """An op, an attribute or a type that XLA may know, and we do not."""


@dataclass(slots=True)
class _Written:
    """An instruction as the text has it."""

    name: str
    shape: Shape | None
    opcode: str
    at: int
    operands: tuple[Instruction, ...] = ()
    given: _Given = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)  # a parameter's number, or a constant's literal


@dataclass
class _Block:
    """What has been read of one computation."""

    named: dict[str, Instruction] = field(default_factory=dict)
    instructions: list[Instruction] = field(default_factory=list)


def _annotations(given: _Given) -> Annotations:
    return tuple([(key, text) for key, (text, _) in given.items()])


class _Parser(Scanner):
    def __init__(self, text: str, source: str, first_line: int) -> None:
        super().__init__(text, source, first_line)
        self.computations: dict[str, Computation] = {}
        self.depths: dict[Computation, int] = {}
        self.in_place: dict[int, tuple[Computation, int]] = {}  # by where each starts, with where it ends
        self.nesting = 0

    def module(self) -> Module:
        header = self.take(_MODULE)
        annotations = _annotations(self.attributes())
        tables = self.take(_TABLES)
        entry = None
        while (
            not self.computations
            or self.sees(COMPUTATION_START)
            or (entry is None and self.sees(_COMPUTATION))
        ):
            start = self.position
            is_entry, last = self.computation()
            if is_entry and entry:
                self.fail("a module has only one ENTRY computation", start)
            entry = last if is_entry else entry
        if entry is None and (rest := re.search(r"^\s*ENTRY\s", self.text[self.position :], re.M)):
            self.expected(f"a computation before {rest[0].strip()}")
        if self.sees(_ASSIGNMENT):
            self.fail("this instruction is outside any computation")
        frames = re.sub(r"(?m)^[ \t]+", "", tables[0].strip()) if tables else ""
        return Module(header[1] if header else "module", entry or last, annotations, frames)

    def computation(self) -> tuple[bool, Computation]:
        header = self.need(_COMPUTATION, "a computation such as `ENTRY main {`")
        name = header[2]
        if name in self.computations:
            self.fail(f"computation {name} is defined twice", header.start(2))
        if self.text[self.position] == "(":
            self.bracketed()
            self.need_word("->")
            self.shape()
        computation = self.computations[name] = self.body(name, header.start(2))
        self.attributes()
        return bool(header[1]), computation

    def body(self, name: str, start: int) -> Computation:
        self.need_word("{")
        block, root = _Block(), None
        while assignment := self.take(_ASSIGNMENT):
            if assignment[2] in block.named:
                self.fail(f"{assignment[2]} is defined twice", assignment.start(2))
            if assignment[1] and root:
                self.fail("a computation has only one ROOT", assignment.start(1))
            block.named[assignment[2]] = last = self.instruction(assignment[2], block)
            root = last if assignment[1] else root
        if not block.instructions or not self.skip("}"):
            ending = " or '}'" if block.instructions else ""
            self.expected(f"an instruction such as `x = f32[] add(a, b)`{ending}")
        return self.finished(Computation(name, tuple(block.instructions), root or last), start)

    def finished(self, computation: Computation, start: int) -> Computation:
        try:
            verify_parameters(computation)
        except InvalidHloError as error:
            self.fail(str(error), start)
        depth = 1 + max((self.depths[c] for i in computation.instructions for c in i.called()), default=0)
        if depth > limits.NESTING:
            self.fail(f"calls nest past the limit of {limits.NESTING}", start, LimitError)
        self.depths[computation] = depth
        return computation

    @contextmanager
    def nested(self) -> Iterator[None]:
        """For an instruction or a computation that is written in the place where it is used."""
        self.nesting += 1
        if self.nesting > limits.NESTING:
            self.fail(f"instructions nest past the limit of {limits.NESTING}", error=LimitError)
        yield
        self.nesting -= 1

    def instruction(self, name: str, block: _Block) -> Instruction:
        """Adds it to the block, after any that its spelling leaves out. An operand has no name."""
        shape = self.shape() if self.sees_shape() or not self.sees(_OPCODE) else None
        opcode = self.need(_OPCODE, "an op such as add(a, b)")
        written = _Written(name, shape, opcode[1], opcode.start(1))
        if written.opcode in ("parameter", "constant") and shape is None:
            self.fail(f"a {written.opcode} needs its shape", written.at)
        if written.opcode == "parameter":
            written.attrs["number"] = int(self.need(_NUMBER, "a parameter number and ')'")[1])
        elif written.opcode == "constant" and shape:
            written.attrs["literal"] = self.literal(shape)
        else:
            written.operands = self.operands(block)
        written.given = self.attributes() if name else {}
        block.instructions += self.built(written)
        return block.instructions[-1]

    def built(self, written: _Written) -> list[Instruction]:
        """What we do not understand becomes an `UNKNOWN` op, which can be printed but not run."""
        try:
            instruction = self.declared(written)
        except _NotUnderstoodError as problem:
            return [self.unknown(written, str(problem))]
        try:
            if written.shape is None:
                return [self.with_inferred_shape(instruction)]
            verify_instruction(instruction)
        except InvalidHloError as error:
            # XLA has more forms of these than we have rules for.
            if OPS[instruction.opcode].family in (Family.COMPOSITE, Family.COLLECTIVE):
                return [self.unknown(written, str(error))]
            return legacy.modernize(instruction) or self.fail(str(error), written.at)
        return [instruction]

    def with_inferred_shape(self, i: Instruction) -> Instruction:
        if i.opcode in _NEEDING_SHAPES or OPS[i.opcode].family is Family.OPAQUE:
            raise InvalidHloError(f"{i.opcode}: needs its shape")
        return replace(i, shape=infer_shape(i))

    def declared(self, written: _Written) -> Instruction:
        given = dict(written.given)
        opcode, implied = legacy.RENAMED.get(written.opcode, (written.opcode, {}))
        opcode = legacy.read_order(opcode, given, written.operands)
        if opcode not in OPS and (stage := _ASYNCHRONOUS.fullmatch(opcode)):
            opcode = f"async-{stage[2]}"
            implied = {"calls": self.wrapped(written, stage[1], given)} if stage[2] == "start" else {}
        if opcode not in OPS or opcode == UNKNOWN:
            raise _NotUnderstoodError(opcode[:60])
        if opcode == "broadcast" and [x.dims for x in written.operands] == [()]:
            given.setdefault("dimensions", ("{}", written.at))
        op, shape = OPS[opcode], written.shape or Shape(OPAQUE)
        if self.saw_unsupported_type and opcode != "parameter":
            for leaf in (leaf for s in (shape, *(x.shape for x in written.operands)) for leaf in s.leaves()):
                if leaf.type.name in UNSUPPORTED_TYPES:
                    raise _NotUnderstoodError(f"{opcode} on {leaf.type}")
        # An attribute that we do not know may change the result, and may be a misspelling.
        if op.family is not Family.OPAQUE and op.family is not Family.SOURCE:
            for key in given:
                if key not in op.attrs and key not in _ANNOTATIONS:
                    raise _NotUnderstoodError(f"{written.opcode} with the attribute {key[:60]}")
        attrs = self.read_attrs(op, {**written.attrs, **implied}, given, written.at)
        return Instruction(opcode, shape, written.operands, attrs, written.name, _annotations(given))

    def unknown(self, written: _Written, problem: str) -> Instruction:
        if written.shape is None:
            self.fail(f"cannot infer the shape of {problem}", written.at)
        given, notes = dict(written.given), {**written.attrs, "opcode": written.opcode, "problem": problem}
        attrs = self.read_attrs(OPS[UNKNOWN], notes, given, written.at)
        return Instruction(UNKNOWN, written.shape, written.operands, attrs, written.name, _annotations(given))

    def wrapped(self, start: _Written, opcode: str, given: _Given) -> Computation:
        """`negate-start` is short for an `async-start` that calls a computation of one negate.

        This takes the attributes that belong to the wrapped op out of `given`.
        """
        if start.shape is None or len(start.shape.elements) < 2:
            raise _NotUnderstoodError(start.opcode[:60])
        parameters = tuple(b.parameter(k, x.shape) for k, x in enumerate(start.operands))
        own = {key: given.pop(key) for key in list(given) if key not in _OF_THE_START}
        body = self.built(_Written("", start.shape.elements[1], opcode, start.at, parameters, own))
        return self.finished(Computation("async_wrapped", (*parameters, *body), body[-1]), start.at)

    def read_attrs(self, op: Op, attrs: dict[str, Any], given: _Given, at: int) -> dict[str, Any]:
        """Completes `attrs`, in the declared order, and takes what it reads out of `given`."""
        complete = {}
        for attr in op.attrs.values():
            if attr.name in attrs:
                complete[attr.name] = attrs[attr.name]
            elif attr.name in given and attr.codec is not attributes.UNWRITTEN:
                complete[attr.name] = self.attribute(op, attr, *given.pop(attr.name))
            elif attr.default is REQUIRED:
                self.fail(f"{op.name}: needs the attribute {attr.name}", at)
            else:
                complete[attr.name] = attr.default
        return complete

    def attribute(self, op: Op, attr: Attr, text: str, at: int) -> Any:
        if attr.codec is attributes.COMPUTATION or attr.codec is attributes.COMPUTATIONS:
            resume, self.position = self.position, at
            value = self.callee() if attr.codec is attributes.COMPUTATION else self.callees()
            self.position = resume
            return value
        try:
            return attr.codec.read(text)
        except attributes.UnknownChoiceError:
            raise _NotUnderstoodError(f"{op.name} with {attr.name}={text[:60]}") from None
        except ValueError:
            self.fail(f"{attr.name} must be {attr.codec.expected}, found {text[:60]!r}", at)

    def callee(self) -> Computation:
        """A computation's name, or its body written in place."""
        start = self.after_space(self.position)
        if self.text.startswith("{", start):
            if start not in self.in_place:  # an instruction that we do not understand is read twice
                with self.nested():
                    self.in_place[start] = self.body("computation", start), self.position
            computation, self.position = self.in_place[start]
            return computation
        name = self.need(_OPERAND, "a computation's name")[1]
        if name not in self.computations:
            self.fail(f"computation {name[:60]} is not defined before this use", start)
        return self.computations[name]

    def callees(self) -> tuple[Computation, ...]:
        self.need_word("{")
        found: list[Computation] = []
        while not self.skip("}"):
            if found:
                self.need_word(",")
            found.append(self.callee())
        return tuple(found)

    def operands(self, block: _Block) -> tuple[Instruction, ...]:
        start = self.position
        if bare := self.take(_BARE_OPERANDS):
            try:
                return tuple([block.named[name.strip().lstrip("%")] for name in bare[1].split(",")])
            except KeyError:
                self.position = start  # the general loop finds the place, or that there are none
        found: list[Instruction] = []
        while not self.skip(")"):
            if found and not self.skip(","):
                self.expected("',' or ')'")
            found.append(self.operand(block))
        return tuple(found)

    def operand(self, block: _Block) -> Instruction:
        """A name, or a whole instruction as in `negate(add(x, y))`. Either may follow its shape."""
        start = self.position
        shape = self.shape() if self.sees_shape() else None
        if self.sees(_OPCODE):
            self.position = start
            with self.nested():
                return self.instruction("", block)
        name = self.need(_OPERAND, "an operand's name")
        if name[1] not in block.named:
            self.fail(f"{name[1][:60]} is not defined before this use", name.start())
        operand = self.element(name[1], block)
        if shape not in (None, operand.shape):
            self.fail(f"{name[1]} is {operand.shape}, not {shape}", name.start())
        return operand

    def element(self, name: str, block: _Block) -> Instruction:
        """Newer dumps write `t#1` for a get-tuple-element, which is then added to the block."""
        scope = block.named
        while index := self.take(_INDEX):
            whole, number, name = scope[name], int(index[1]), name + index[0]
            if number >= len(whole.shape.elements):
                self.fail(f"{whole.shape} has no element {number}", index.start())
            if name not in scope:
                shape = whole.shape.elements[number]
                scope[name] = Instruction("get-tuple-element", shape, (whole,), {"index": number})
                block.instructions.append(scope[name])
        return scope[name]

    def literal(self, shape: Shape) -> Any:
        start = self.position
        if flat := self.take(_FLAT_LITERAL):
            text = flat[1]
        else:
            self.position -= 1
            text = self.bracketed()[1:-1]
        if any(leaf.type.name in UNSUPPORTED_TYPES for leaf in shape.leaves()):
            return text
        if _ELIDED.match(text):
            return None
        try:
            return _read_literal(text, shape)
        except (ValueError, InvalidHloError) as error:
            self.fail(f"constant: {error}", start)


def _read_literal(text: str, shape: Shape) -> Any:
    scanner = Scanner(text, "the literal")

    def read(part: Shape) -> Any:
        if part.is_tuple:
            if re.match(r"\s*\([^{]*\[[^{]*\)\s*\(", text[scanner.position :][:4096]):
                scanner.shape()  # old dumps repeat the shape
            scanner.need_word("(")
            parts = tuple((read(inner), scanner.skip(","))[0] for inner in part.elements)
            scanner.need_word(")")
            return parts
        if not part.is_array:
            raise ValueError(f"{part} has no literals")
        if not text.startswith("(", scanner.after_space(scanner.position)) and scanner.sees_shape():
            scanner.shape()
        if part is shape:
            return read_array(text[scanner.position :], part)
        return read_array(scanner.need(_ELEMENT, "a value")[0].strip() or scanner.bracketed(), part)

    return read(shape)


def parse(text: str, source: str = "<text>", first_line: int = 1) -> Module:
    """Parse the module that `text` starts with. `pasted.py` finds modules among other text."""
    return _Parser(text, source, first_line).module()
