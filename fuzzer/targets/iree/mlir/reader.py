"""Reads a module that MLIR has printed in its generic form, with one op to a line and no aliases."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from compiler.errors import UnsupportedError
from compiler.hlo.types import TYPES, ElementType

PRINTING_FLAGS = (
    "--mlir-print-op-generic",
    "--mlir-print-local-scope",
    "--mlir-print-elementsattrs-with-hex-if-larger=0",
)


class Type(NamedTuple):
    """Of a scalar or a tensor. MLIR's integers have no sign, so they have only a width."""

    dims: tuple[int | None, ...]  # None for a size that is known only at run time
    bits: int
    inexact: ElementType | None


@dataclass
class Region:
    """Only regions of one block are read."""

    arguments: list[str] = field(default_factory=list)
    ops: list["Op"] = field(default_factory=list)


@dataclass
class Op:
    name: str
    results: list[str]
    operands: list[str]
    attributes: str  # as printed
    regions: list[Region]
    operand_types: list[Type]
    result_types: list[Type]

    def text(self, name: str, pattern: str = r"[^,}]+") -> str:
        if found := re.search(rf"\b{name} = ({pattern})", self.attributes):
            return found[1]
        raise UnsupportedError(f"{self.name} has no attribute {name}")

    def number(self, name: str) -> int:
        return int(self.text(name, r"-?\d+"))

    def numbers(self, name: str) -> list[int]:
        listed = self.text(name, r"array<[^>]*>|\[[^\]]*\]")
        return [int(number) for number in re.findall(r"-?\b\d+", listed)]

    def affine_maps(self, name: str) -> list["AffineMap"]:
        listed = self.text(name, r"\[?(?:affine_map<.*?-> \(.*?\)>(?:, )?)+")
        return [_affine_map(*parts) for parts in re.findall(r"affine_map<(.*?) -> \((.*?)\)>", listed)]


# The operators of an affine expression, each with a Python operator of the same precedence to stand for it.
_AS_PYTHON = {"floordiv": "//", "ceildiv": "@", "mod": "%"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.MatMult: lambda x, y: -(-x // y),
    ast.Mod: operator.mod,
}


class AffineMap(NamedTuple):
    variables: list[str]
    expressions: list[ast.expr]

    @property
    def plain_dimensions(self) -> list[int | None]:
        """For each expression, the variable that it is, if it is nothing more."""
        return [self.variables.index(e.id) if isinstance(e, ast.Name) else None for e in self.expressions]

    def apply(self, values: Sequence[Any]) -> tuple[Any, ...]:
        def value(e: Any) -> Any:
            if isinstance(e, ast.BinOp):
                return _OPERATORS[type(e.op)](value(e.left), value(e.right))
            if isinstance(e, ast.UnaryOp):
                return -value(e.operand)
            return values[self.variables.index(e.id)] if isinstance(e, ast.Name) else e.value

        return tuple(map(value, self.expressions))


@cache
def _affine_map(variables: str, expressions: str) -> AffineMap:
    python = re.sub("|".join(_AS_PYTHON), lambda word: _AS_PYTHON[word[0]], expressions)
    parsed = ast.parse(f"[{python}]", mode="eval").body
    assert isinstance(parsed, ast.List)
    return AffineMap(re.findall(r"\w+", variables), parsed.elts)


@cache
def _type(text: str) -> Type:
    shaped = re.search(r"tensor<(?:read\w+:|writeonly:)?(?:tensor<)?((?:[\d?]+x)*)(.*)", text)
    sizes, element = shaped.groups() if shaped else ("", text)
    dims = tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1])
    if number := re.match(r"(complex<)?(b?f\d\w*)", element):
        type_ = TYPES[f"c{2 * int(number[2][1:])}" if number[1] else number[2].lower()]
        return Type(dims, type_.bits, type_)
    integer = re.match(r"[su]?i(\d+)", element)
    return Type(dims, int(integer[1]) if integer else 64, None)  # an index, or a handle


def _types(text: str) -> list[Type]:
    """A list of types is split at the commas that are not inside one."""
    parts, depth = [""], 0
    for token in re.findall(r"->|[<>,]|[^<>,-]+|-", text.removeprefix("(").removesuffix(")")):
        depth += (token == "<") - (token == ">")
        parts[-1:] = [parts[-1], ""] if token == "," and not depth else [parts[-1] + token]
    return [_type(part.strip()) for part in parts if part]


def _result_names(text: str) -> list[str]:
    name, _, count = text.partition(":")
    return [f"{name}#{k}" for k in range(int(count))] if count else [name] * bool(name)


_OP = re.compile(r'(?:(%\S+) = )?"([\w.]+)"\(([^)]*)\)(.*)')


def _signature(text: str) -> tuple[str, list[Type], list[Type]]:
    """The attributes, and the types of the operands and the results."""
    attributes, _, signature = text.rpartition(" : (")
    without_encodings = re.sub(r"affine_map<.*?-> \(.*?\)>", "", signature)
    operands, _, results = without_encodings.partition(") -> ")
    return attributes, _types(operands), _types(results)


def _op(line: str, rest: Iterator[str]) -> Op:
    if not (parts := _OP.fullmatch(line)):
        raise UnsupportedError(f"cannot read the line {line[:80]!r}")
    tail, regions = parts[4], []
    if tail.endswith("({"):
        regions = [Region()]
        while not (line := next(rest)).startswith("})"):
            if line == "}, {":
                regions.append(Region())
            elif line.startswith("^") and not regions[-1].ops:
                regions[-1].arguments = re.findall(r"%\w+", line)
            else:
                regions[-1].ops.append(_op(line, rest))
        tail += line
    attributes, operand_types, result_types = _signature(tail)
    operands = re.findall(r"%[\w#]+", parts[3])
    return Op(
        parts[2], _result_names(parts[1] or ""), operands, attributes, regions, operand_types, result_types
    )


def read_module(text: str) -> Op:
    """Raises UnsupportedError for what it cannot read."""
    lines = filter(None, map(str.strip, text.splitlines()))
    return _op(next(lines), lines)
