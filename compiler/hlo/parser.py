"""HLO text to a verified module. Every error names the file, the line and the column."""

import re
from typing import Any

from compiler.errors import InvalidHloError, LimitError
from compiler.hlo import attributes, legacy, limits
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.literal import read_array
from compiler.hlo.ops import OPS, Attr, Family, Op
from compiler.hlo.ops.table import REQUIRED
from compiler.hlo.scanner import NAME, STRING, Scanner
from compiler.hlo.shape import Shape
from compiler.hlo.verifier import verify_instruction, verify_parameters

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

# Attributes that change no value on a CPU. Any other that an op does not declare is an error, since
# a misspelt optional attribute would otherwise change the result in silence.
_ANNOTATIONS = frozenset(
    """metadata sharding backend_config frontend_attributes statistics origin original_value
    parameter_replication operand_precision precision_config algorithm result_accuracy is_composite
    is_associative inferred_dimension outer_dimension_partitions output_to_operand_aliasing
    execution_thread convolution_kind conv_kind is_stable""".split()
)


class _Parser(Scanner):
    def __init__(self, text: str, source: str, first_line: int) -> None:
        super().__init__(text, source, first_line)
        self.computations: dict[str, Computation] = {}
        self.depths: dict[Computation, int] = {}

    def module(self) -> Module:
        header = self.take(_MODULE)
        annotations = tuple((key, text) for key, (text, _) in self.attributes().items())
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
        self.need_word("{")
        scope: dict[str, Instruction] = {}
        body: list[Instruction] = []
        root = None
        while assignment := self.take(_ASSIGNMENT):
            if assignment[2] in scope:
                self.fail(f"{assignment[2]} is defined twice", assignment.start(2))
            if assignment[1] and root:
                self.fail("a computation has only one ROOT", assignment.start(1))
            body += self.instruction(assignment[2], scope)
            scope[assignment[2]] = body[-1]
            root = body[-1] if assignment[1] else root
        if not body or not self.skip("}"):
            self.expected("an instruction such as `x = f32[] add(a, b)`" + " or '}'" * bool(body))
        self.attributes()
        computation = Computation(name, tuple(body), root or body[-1])
        try:
            verify_parameters(computation)
        except InvalidHloError as error:
            self.fail(str(error), header.start(2))
        depth = 1 + max((self.depths[c] for i in body for c in i.called()), default=0)
        if depth > limits.NESTING:
            self.fail(f"calls nest past the limit of {limits.NESTING}", header.start(2), LimitError)
        self.computations[name], self.depths[computation] = computation, depth
        return bool(header[1]), computation

    def instruction(self, name: str, scope: dict[str, Instruction]) -> list[Instruction]:
        """The instruction, after any that its spelling leaves out."""
        shape = self.shape()
        written = self.need(_OPCODE, "an op such as add(a, b)")
        opcode, implied = legacy.RENAMED.get(written[1], (written[1], {}))
        op = OPS.get(opcode) or self.fail(f"unknown op {opcode[:60]}", written.start(1))
        attrs: dict[str, Any] = dict(implied)
        operands: tuple[Instruction, ...] = ()
        unwritten: list[Instruction] = []
        if opcode == "parameter":
            attrs["number"] = int(self.need(_NUMBER, "a parameter number and ')'")[1])
        elif opcode == "constant":
            attrs["literal"] = self.literal(shape)
        else:
            operands = self.operands(scope, unwritten)
        given = self.attributes()
        for attr in op.attrs.values():
            if attr.name in given and attr.name not in attrs:
                attrs[attr.name] = self.attribute(attr, *given.pop(attr.name))
            elif attr.name not in attrs:
                if attr.default is REQUIRED:
                    self.fail(f"{opcode}: needs the attribute {attr.name}", written.start(1))
                attrs[attr.name] = attr.default
        annotations = self.annotations(op, given) if given else ()
        instruction = Instruction(opcode, shape, operands, attrs, name, annotations)
        try:
            verify_instruction(instruction)
        except InvalidHloError as error:
            return unwritten + (legacy.modernize(instruction) or self.fail(str(error), written.start(1)))
        return [*unwritten, instruction]

    def annotations(self, op: Op, given: dict[str, tuple[str, int]]) -> tuple[tuple[str, str], ...]:
        # These only order instructions, and would dangle as soon as one is removed.
        given.pop("control-predecessors", None)
        for key, (_, at) in given.items():
            if key not in _ANNOTATIONS and op.family is not Family.OPAQUE:
                self.fail(f"{op.name}: has no attribute {key}", at)
        return tuple((key, text) for key, (text, _) in given.items())

    def attribute(self, attr: Attr, text: str, at: int) -> Any:
        try:
            value = attr.codec.read(text)
            if attr.codec is attributes.COMPUTATION:
                return self.computations[value]
            if attr.codec is attributes.COMPUTATIONS:
                return tuple(self.computations[name] for name in value)
        except ValueError:
            self.fail(f"{attr.name} must be {attr.codec.expected}, found {text[:60]!r}", at)
        except KeyError as missing:
            self.fail(f"computation {missing.args[0][:60]} is not defined before this use", at)
        return value

    def operands(
        self, scope: dict[str, Instruction], unwritten: list[Instruction]
    ) -> tuple[Instruction, ...]:
        start = self.position
        if bare := self.take(_BARE_OPERANDS):
            try:
                return tuple([scope[name.strip().lstrip("%")] for name in bare[1].split(",")])
            except KeyError:
                self.position = start  # the general loop finds the place, or that there are none
        found: list[Instruction] = []
        while not self.skip(")"):
            if found and not self.skip(","):
                self.expected("',' or ')'")
            shape = self.shape() if self.sees_shape() else None
            name = self.need(_OPERAND, "an operand's name")
            if name[1] not in scope:
                self.fail(f"{name[1][:60]} is not defined before this use", name.start())
            found.append(self.element(name[1], scope, unwritten))
            if shape not in (None, found[-1].shape):
                self.fail(f"{name[1]} is {found[-1].shape}, not {shape}", name.start())
        return tuple(found)

    def element(self, name: str, scope: dict[str, Instruction], unwritten: list[Instruction]) -> Instruction:
        """Newer dumps write `t#1` for a get-tuple-element, which is then added to `unwritten`."""
        while index := self.take(_INDEX):
            whole, number, name = scope[name], int(index[1]), name + index[0]
            if number >= len(whole.shape.elements):
                self.fail(f"{whole.shape} has no element {number}", index.start())
            if name not in scope:
                shape = whole.shape.elements[number]
                scope[name] = Instruction("get-tuple-element", shape, (whole,), {"index": number})
                unwritten.append(scope[name])
        return scope[name]

    def literal(self, shape: Shape) -> Any:
        start = self.position
        if flat := self.take(_FLAT_LITERAL):
            text = flat[1]
        else:
            self.position -= 1
            text = self.bracketed()[1:-1]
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
