"""Writes the text of LLVM functions, one instruction at a time.

The IR is text from the start, which is several times quicker than building objects to print. It
uses only syntax that every LLVM from 15 on reads.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from compiler.codegen.style import Style
from compiler.codegen.values import Value, vector_type

ENTRY = "entry"  # every global's name starts with this, so one replacement renames a module
ALIGNMENT = 64


class Pointer(NamedTuple):
    """An address, and what is promised about it."""

    ref: str
    bytes: int
    alignment: int = ALIGNMENT


class Unit:
    """One LLVM module. A global or a function that is asked for twice is written once."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._declarations: dict[str, None] = {}
        # Globals by what they were made from: a kind of check, or the id of a literal.
        self.tables: dict[Hashable, str] = {}

    def define(self, stem: str, text: str) -> str:
        """`text` has `@?` where the name goes."""
        return self._names.setdefault((stem, text), f"@{ENTRY}.{stem}{len(self._names)}")

    def declare(self, declaration: str) -> None:
        self._declarations[declaration] = None

    def text(self, entry: str) -> str:
        named = [text.replace("@?", name) for (_, text), name in self._names.items()]
        return "\n".join([*named, entry.replace("@?", f"@{ENTRY}"), *self._declarations, ""])


class Function:
    def __init__(self, unit: Unit, style: Style, parameters: Sequence[Pointer]) -> None:
        self.unit, self.style, self.parameters = unit, style, parameters
        self.block = "start"
        self.lines: list[str] = []
        self.slots: list[str] = []
        self.known: dict[Hashable, Any] = {}  # values computed in blocks that dominate this one
        self.copies = 1  # how many times straight-line emission repeats the current code
        self._count = 0

    def text(self, linkage: str = "", attributes: str = "") -> str:
        parameters = ", ".join(map(self._parameter, self.parameters))
        size = {"off": "", "optsize": "optsize ", "minsize": "minsize optsize "}[self.style.size]
        header = f"define {linkage}void @?({parameters}) {attributes}{size}#0 {{"
        return "\n".join([header, "start:", *self.slots, *self.lines, "  ret void", "}", ""])

    def _parameter(self, pointer: Pointer) -> str:
        promises = "noalias " * self.style.noalias
        if self.style.aligned and pointer.bytes:
            promises += f"align {pointer.alignment} dereferenceable({pointer.bytes}) "
        return f"ptr {promises}{pointer.ref}"

    def fresh(self, stem: str = "%v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def emit(self, scalar: str, text: str, lanes: int = 1) -> Value:
        name = self.fresh()
        self.lines.append(f"  {name} = {text}")
        return Value(scalar, name, lanes)

    def pure(self, scalar: str, text: str, lanes: int = 1) -> Value:
        value: Value | None = self.known.get(text)
        if value is None:
            value = self.known[text] = self.emit(scalar, text, lanes)
        return value

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is computed inside is forgotten after, since it may not have run."""
        size = len(self.known)
        yield
        while len(self.known) > size:
            self.known.popitem()

    def begin(self, block: str) -> None:
        self.block = block
        self.lines.append(f"{block}:")

    def jump(self, block: str) -> None:
        self.lines.append(f"  br label %{block}")

    def branch(self, test: Value, yes: str, no: str) -> None:
        self.lines.append(f"  br {test}, label %{yes}, label %{no}")

    def keep_rolled(self) -> None:
        """The branch just written closes a loop that LLVM is not to unroll."""
        self.unit.declare("!0 = distinct !{!0, !1}")
        self.unit.declare('!1 = !{!"llvm.loop.unroll.disable"}')
        self.lines[-1] += ", !llvm.loop !0"

    def binary(self, op: str, x: Value, y: Value | float, flags: str = "") -> Value:
        """Shifts promise an amount below the width, and divisions that they are defined."""
        y = y if isinstance(y, Value) else x.like(y)
        return self.pure(x.scalar, f"{op} {flags}{' ' * bool(flags)}{x}, {y.ref}", x.lanes)

    def shift_or(self, op: str, x: Value, amount: Value, too_wide: Value) -> Value:
        """A shift by any amount. The poison of an over-wide one is never selected."""
        shifted = self.pure(x.scalar, f"{op} {x}, {amount.ref}", x.lanes)
        return self.select(self.icmp("ult", amount, x.bits), shifted, too_wide)

    def icmp(self, predicate: str, x: Value, y: Value | float) -> Value:
        y = y if isinstance(y, Value) else x.like(y)
        return self.pure("i1", f"icmp {predicate} {x}, {y.ref}", x.lanes)

    def fcmp(self, predicate: str, x: Value, y: Value | float) -> Value:
        y = y if isinstance(y, Value) else x.like(y)
        return self.pure("i1", f"fcmp {predicate} {x}, {y.ref}", x.lanes)

    def select(self, test: Value, yes: Value, no: Value) -> Value:
        return self.pure(yes.scalar, f"select {test}, {yes}, {no}", yes.lanes)

    def cast(self, op: str, x: Value, scalar: str) -> Value:
        """fptosi and fptoui promise that the value fits."""
        if x.scalar == scalar:
            return x
        return self.pure(scalar, f"{op} {x} to {vector_type(scalar, x.lanes)}", x.lanes)

    def resize(self, x: Value, bits: int, signed: bool = False) -> Value:
        return self.cast("trunc" if bits < x.bits else "sext" if signed else "zext", x, f"i{bits}")

    def call(self, name: str, scalar: str, *arguments: Value) -> Value:
        """Call a function that only computes."""
        lanes = arguments[0].lanes
        callee = f"{vector_type(scalar, lanes)} @{name}"
        promises = "" if name.startswith("llvm.") else " nounwind readnone willreturn"
        self.unit.declare(f"declare {callee}({', '.join(a.type for a in arguments)}){promises}")
        return self.pure(scalar, f"call {callee}({', '.join(map(str, arguments))})", lanes)

    def intrinsic(self, name: str, x: Value, *rest: Value) -> Value:
        return self.call(f"llvm.{name}.{x.suffix}", x.scalar, x, *rest)

    def lane(self, vector: Value, number: int) -> Value:
        return self.pure(vector.scalar, f"extractelement {vector}, i32 {number}")

    def pack(self, lanes: Sequence[Value]) -> Value:
        vector = Value(lanes[0].scalar, "poison", len(lanes))
        for number, lane in enumerate(lanes):
            text = f"insertelement {vector}, {lane}, i32 {number}"
            vector = self.pure(lane.scalar, text, len(lanes))
        return vector

    def slot(self, type_: str, alignment: int) -> str:
        name = self.fresh("%slot")
        self.slots.append(f"  {name} = alloca {type_}, align {alignment}")
        return name

    def address(self, base: Pointer, scalar: str, width: int, offset: Value, count: int = 1) -> str:
        """Promises that `count` elements of `width` bytes, from `offset` on, lie within `base`."""
        if offset.ref == "0":
            return base.ref
        inbounds = "inbounds " * self.style.inbounds
        return self.pure("ptr", f"getelementptr {inbounds}{scalar}, ptr {base.ref}, {offset}").ref

    def load(self, scalar: str, address: str, alignment: int, lanes: int = 1) -> Value:
        text = f"load {vector_type(scalar, lanes)}, ptr {address}, align {alignment}"
        return self.emit(scalar, text, lanes)

    def store(self, value: Value, address: str, alignment: int) -> None:
        self.lines.append(f"  store {value}, ptr {address}, align {alignment}")
