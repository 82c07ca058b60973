"""Which arrays each instruction stands for, once tuples are seen through."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from compiler.codegen.kernels import IN_PLACE
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.shape import Shape, flatten

FORWARDING = frozenset(("tuple", "get-tuple-element", "opt-barrier"))
OVERWRITING = IN_PLACE | {"while"}


@dataclass(frozen=True, eq=False)
class Value:
    """One array, and the instruction that makes it."""

    source: Instruction
    shape: Shape


def overwritten_operands(i: Instruction) -> Sequence[Instruction]:
    """The leading operands, in whose memory `i` leaves its results."""
    if i.opcode not in OVERWRITING:
        return ()
    return i.operands[: 1 if i.opcode == "while" else len(i.shape.leaves())]


class Dataflow:
    def __init__(self, computation: Computation) -> None:
        self._trees: dict[Instruction, Any] = {}
        # Once for each use, so an instruction that takes a value twice is listed twice.
        self.readers: dict[Value, list[Instruction]] = {}
        self.reads: dict[Instruction, list[Value]] = {}
        self.made: dict[Instruction, list[Value]] = {}
        for i in dict.fromkeys((*computation.parameters, *computation.live)):
            operands = tuple(self._trees[operand] for operand in i.operands)
            self.reads[i] = [] if i.opcode in FORWARDING else flatten(operands)
            for value in self.reads[i]:
                self.readers[value].append(i)
            self.made[i] = []
            self._trees[i] = self._tree(i, operands)
        self.arguments = [value for p in computation.parameters for value in self.of(p)]
        self.results = self.of(computation.root)

    def of(self, i: Instruction) -> list[Value]:
        return flatten(self._trees[i])

    def _tree(self, i: Instruction, operands: tuple[Any, ...]) -> Any:
        if i.opcode == "tuple":
            return operands
        if i.opcode in FORWARDING:
            return operands[0][i.attrs["index"]] if i.opcode == "get-tuple-element" else operands[0]
        values = [Value(i, shape) for shape in i.shape.leaves()]
        if i.opcode == "while":
            body = Dataflow(i.attrs["body"])
            for k, (taken, given) in enumerate(zip(body.arguments, body.results, strict=True)):
                if taken is given:  # the loop only reads it
                    values[k] = self.reads[i][k]
        self.made[i] = [value for value in values if value.source is i]
        self.readers.update({value: [] for value in self.made[i]})
        return i.shape.nest(iter(values))
