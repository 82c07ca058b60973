"""Instructions with Python's operators, so that formulas read as formulas."""

from dataclasses import dataclass
from typing import Any

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.types import ElementType


@dataclass(frozen=True)
class Term:
    i: Instruction

    def like(self, other: "Operand") -> "Term":
        """A number becomes an array of this term's shape."""
        return other if isinstance(other, Term) else Term(b.full(other, self.i.shape))

    def op(self, opcode: str, *others: "Operand", **attrs: Any) -> "Term":
        return Term(b.make(opcode, self.i, *(self.like(other).i for other in others), **attrs))

    def compare(self, direction: str, other: "Operand") -> "Term":
        return self.op("compare", other, direction=direction)

    def where(self, test: "Term", otherwise: "Operand") -> "Term":
        return test.op("select", self, self.like(otherwise))

    def to(self, type_: ElementType) -> "Term":
        return Term(b.convert(self.i, type_))

    def conjugate(self) -> "Term":
        return self.op("real").op("complex", -self.op("imag")) if self.i.type.is_complex else self

    def __add__(self, other: "Operand") -> "Term":
        return self.op("add", other)

    def __sub__(self, other: "Operand") -> "Term":
        return self.op("subtract", other)

    def __mul__(self, other: "Operand") -> "Term":
        return self.op("multiply", other)

    def __truediv__(self, other: "Operand") -> "Term":
        return self.op("divide", other)

    def __and__(self, other: "Operand") -> "Term":
        return self.op("and", other)

    def __or__(self, other: "Operand") -> "Term":
        return self.op("or", other)

    def __xor__(self, other: "Operand") -> "Term":
        return self.op("xor", other)

    def __lshift__(self, other: "Operand") -> "Term":
        return self.op("shift-left", other)

    def __rshift__(self, other: "Operand") -> "Term":
        return self.op("shift-right-arithmetic" if self.i.type.is_signed else "shift-right-logical", other)

    def __neg__(self) -> "Term":
        return self.op("negate")

    def __abs__(self) -> "Term":
        return self.op("abs")


Operand = Term | complex
