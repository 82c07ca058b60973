"""Emits one element of an instruction on demand, which is all that fusion needs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from compiler.codegen import arithmetic
from compiler.codegen.index import SCALAR, Coordinate, Index
from compiler.codegen.loops import Loops
from compiler.codegen.memory import load_constant
from compiler.codegen.values import Value
from compiler.errors import UnsupportedError
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.shape import flatten

Element = Any  # a Value, or a tuple of them for a variadic op
Source = Callable[[Index], Element]
Rule = Callable[["Elements", Instruction, Index], Element]

RULES: dict[str, Rule] = {}
_BRANCH_DEPTH = 2  # what both arms use is emitted twice, so nesting doubles the code


def rule(*opcodes: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(opcodes, function))
        return function

    return register


def is_lanewise(i: Instruction) -> bool:
    """Whether each element depends only on the operands' elements at the same place."""
    if i.opcode == "bitcast-convert":
        return i.type.bits == i.operands[0].type.bits
    return i.opcode in arithmetic.RULES


class Elements:
    def __init__(self, loops: Loops, sources: Mapping[Instruction, Source], depth: int = 0) -> None:
        self.loops, self.f, self.sources, self.depth = loops, loops.f, sources, depth

    def at(self, i: Instruction, index: Index) -> Element:
        key = (self, i, index)
        if key not in self.f.known:
            element = self._emit(i, index)
            self.f.known[key] = element
        return self.f.known[key]

    def of(self, i: Instruction, coordinates: Sequence[Coordinate]) -> Element:
        return self.at(i, Index(i.dims, tuple(coordinates)))

    def _emit(self, i: Instruction, index: Index) -> Element:
        if index.lanes == 1 and (found := self._in_vector(i, index)):
            return self.f.lane(self.at(i, found[0]), found[1])
        if source := self.sources.get(i):
            return source(index)
        if is_lanewise(i) and not (index.lanes > 1 and i.operands[0].type.is_complex):
            return self._lanewise(i, index)
        if index.lanes > 1 and i.opcode not in ("fusion", "tuple"):
            return self.f.pack([self.at(i, one) for one in self.loops.each_lane(index)])
        if i.opcode not in RULES:
            raise UnsupportedError(f"unsupported op: {i.opcode} inside a scalar computation")
        return RULES[i.opcode](self, i, index)

    def _in_vector(self, i: Instruction, index: Index) -> tuple[Index, int] | None:
        """With explicit vectors, the one that holds an element at a fixed place, and its lane.

        Rearranged elements then come to LLVM as shuffles, and sums as sums of lanes.
        """
        lanes = self.f.style.vector_lanes
        if lanes == 1 or not index.dims or not index.is_fixed:
            return None
        if not (i.opcode == "parameter" or is_lanewise(i)) or any(
            x.type.is_complex for x in (i, *i.operands)
        ):
            return None
        *outer, last = self.loops.coordinates(index)
        assert isinstance(last, int)
        first = last - last % lanes
        fits = first + lanes <= index.dims[-1]
        return (Index(index.dims, (*outer, first), None, lanes), last - first) if fits else None

    def _operand(self, i: Instruction, number: int, index: Index) -> Value:
        operand = i.operands[number]
        if operand.dims == index.dims:
            value: Value = self.at(operand, index)
            return value
        value = self.at(operand, SCALAR)  # a scalar bound of a clamp, or predicate of a select
        return value if index.lanes == 1 else self.f.pack([value] * index.lanes)

    def _lanewise(self, i: Instruction, index: Index) -> Value:
        if i.opcode == "select" and index.lanes == 1 and self.may_branch:
            test = self._operand(i, 0, index)
            return self.branch(test, *(partial(self.at, arm, index) for arm in i.operands[1:]))
        operands = [self._operand(i, number, index) for number in range(len(i.operands))]
        return arithmetic.RULES[i.opcode](self.f, i, *operands)

    @property
    def may_branch(self) -> bool:
        return self.f.style.branches and self.depth < _BRANCH_DEPTH

    def branch(self, test: Value, *arms: Callable[[], Value]) -> Value:
        self.depth += 1
        (value,) = self.loops.either(test, lambda: [arms[0]()], lambda: [arms[1]()])
        self.depth -= 1
        return value

    def apply(self, computation: Computation, arguments: Sequence[Value]) -> list[Value]:
        """Emit a scalar computation in line."""
        pairs = zip(computation.parameters, arguments, strict=True)
        inner = Elements(self.loops, {p: partial(_fixed, value) for p, value in pairs}, self.depth)
        for i in computation.live:  # in order, so that a long chain does not recurse
            if i.shape.is_array and not i.dims:
                inner.at(i, SCALAR)
        return flatten(inner.at(computation.root, SCALAR))


def _fixed(value: Value, _: Index) -> Value:
    return value


@rule("fusion")
def _fusion(e: Elements, i: Instruction, index: Index) -> Element:
    body = i.attrs["calls"]
    if (e, i) not in e.f.known:  # one instance, so that what lanes share is emitted once
        sources = {p: partial(e.at, x) for p, x in zip(body.parameters, i.operands, strict=True)}
        e.f.known[e, i] = Elements(e.loops, sources, e.depth)
    return e.f.known[e, i].at(body.root, index)


@rule("tuple")
def _tuple(e: Elements, i: Instruction, index: Index) -> Element:
    return tuple(e.at(operand, index) for operand in i.operands)


@rule("get-tuple-element")
def _get_tuple_element(e: Elements, i: Instruction, index: Index) -> Element:
    return e.at(i.operands[0], index)[i.attrs["index"]]


@rule("copy", "opt-barrier")
def _copy(e: Elements, i: Instruction, index: Index) -> Element:
    return e.at(i.operands[0], index)


@rule("map")
def _map(e: Elements, i: Instruction, index: Index) -> Element:
    return e.apply(i.attrs["to_apply"], [e.at(operand, index) for operand in i.operands])[0]


@rule("constant")
def _constant(e: Elements, i: Instruction, index: Index) -> Element:
    return load_constant(e.loops, i.attrs["literal"], index)
