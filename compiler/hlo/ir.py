"""Instructions, computations and modules: an immutable graph whose nodes compare by identity."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from compiler.hlo.shape import Shape
from compiler.hlo.types import ElementType

# Attributes that change no value (metadata, sharding, backend_config), kept as written.
Annotations = tuple[tuple[str, str], ...]
_WHATEVER_THE_SIGNATURE = ("is_scheduled", "num_partitions", "replica_count", "frontend_attributes")


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Instruction:
    opcode: str
    shape: Shape
    operands: tuple["Instruction", ...]
    attrs: Mapping[str, Any]  # one entry for each attribute that the op declares
    name: str = ""
    annotations: Annotations = ()

    @property
    def type(self) -> ElementType:
        return self.shape.type

    @property
    def dims(self) -> tuple[int, ...]:
        return self.shape.dims

    def called(self) -> list["Computation"]:
        found: list[Computation] = []
        for value in self.attrs.values():
            if type(value) is Computation:
                found.append(value)
            elif type(value) is tuple and value and type(value[0]) is Computation:
                found += value
        return found

    def with_operands(self, operands: Iterable["Instruction"]) -> "Instruction":
        operands = tuple(operands)
        if operands == self.operands:
            return self
        return Instruction(self.opcode, self.shape, operands, self.attrs, self.name, self.annotations)

    def with_attrs(self, **attrs: Any) -> "Instruction":
        return replace(self, attrs={**self.attrs, **attrs})

    def __repr__(self) -> str:
        return f"<{self.name} = {self.shape} {self.opcode}>"


def post_order(roots: Iterable[Instruction]) -> list[Instruction]:
    """Everything that `roots` depend on, operands first. Iterative: chains can be long."""
    order: list[Instruction] = []
    seen: set[Instruction] = set()
    stack: list[tuple[Instruction | None, Iterator[Instruction]]] = [(None, iter(roots))]
    while stack:
        node, pending = stack[-1]
        for operand in pending:
            if operand not in seen:
                seen.add(operand)
                stack.append((operand, iter(operand.operands)))
                break
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


@dataclass(frozen=True, eq=False, repr=False)
class Computation:
    name: str
    # Operands come before their users. As the first field that holds instructions, this also
    # keeps pickle from recursing down a long chain.
    instructions: tuple[Instruction, ...]
    root: Instruction

    @staticmethod
    def of(name: str, root: Instruction, keep: Iterable[Instruction] = ()) -> "Computation":
        """The computation of `root`. `keep` adds what it may not use, such as parameters."""
        return Computation(name, tuple(post_order([*keep, root])), root)

    @cached_property
    def parameters(self) -> tuple[Instruction, ...]:
        found = (i for i in self.instructions if i.opcode == "parameter")
        return tuple(sorted(found, key=lambda parameter: parameter.attrs["number"]))

    @cached_property
    def live(self) -> tuple[Instruction, ...]:
        """The instructions that the root depends on, in order."""
        needed = {self.root}
        for instruction in reversed(self.instructions):
            if instruction in needed:
                needed.update(instruction.operands)
        return tuple(i for i in self.instructions if i in needed)

    @cached_property
    def is_dynamic(self) -> bool:
        """Whether any of its own instructions has a dynamic dimension."""
        return any(i.shape.is_dynamic for i in self.instructions)

    @cached_property
    def users(self) -> Mapping[Instruction, list[Instruction]]:
        users: dict[Instruction, list[Instruction]] = {i: [] for i in self.instructions}
        for instruction in self.instructions:
            for operand in dict.fromkeys(instruction.operands):
                users[operand].append(instruction)
        return users

    @cached_property
    def last_uses(self) -> Mapping[Instruction, list[Instruction]]:
        """For each live instruction, the operands that nothing later needs."""
        last = {operand: i for i in self.live for operand in i.operands}
        dying: dict[Instruction, list[Instruction]] = {i: [] for i in self.live}
        for operand, user in last.items():
            dying[user].append(operand)
        return dying

    @cached_property
    def callees(self) -> tuple["Computation", ...]:
        """Every computation that this one reaches, callees first."""
        found: dict[Computation, None] = {}
        for instruction in self.instructions:
            for callee in instruction.called():
                if callee not in found:
                    found.update(dict.fromkeys((*callee.callees, callee)))
        return tuple(found)

    def __repr__(self) -> str:
        return f"<computation {self.name}>"


@dataclass(frozen=True, eq=False)
class Module:
    name: str
    entry: Computation
    annotations: Annotations = ()
    stack_frames: str = ""  # the tables that `metadata={stack_frame_id=...}` points into

    @property
    def computations(self) -> tuple[Computation, ...]:
        return (*self.entry.callees, self.entry)

    @property
    def instruction_count(self) -> int:
        return sum(len(computation.instructions) for computation in self.computations)

    @property
    def is_scheduled(self) -> bool:
        """True of XLA's own output, which has been through its optimizer."""
        return ("is_scheduled", "true") in self.annotations

    @property
    def num_partitions(self) -> int:
        written = dict(self.annotations).get("num_partitions", "")
        return int(written) if written.isdecimal() else 1

    @cached_property
    def argument_shapes(self) -> list[Shape]:
        return [leaf for parameter in self.entry.parameters for leaf in parameter.shape.leaves()]

    @cached_property
    def result_shapes(self) -> list[Shape]:
        return self.entry.root.shape.leaves()

    def all_instructions(self) -> Iterator[Instruction]:
        for computation in self.computations:
            yield from computation.instructions

    def with_entry(self, entry: Computation) -> "Module":
        """The annotations that describe the entry's signature go if that changes."""
        if entry is self.entry:
            return self
        signatures = [
            [i.shape for i in (*computation.parameters, computation.root)]
            for computation in (self.entry, entry)
        ]
        kept = self.annotations
        if signatures[0] != signatures[1]:
            kept = tuple(pair for pair in kept if pair[0] in _WHATEVER_THE_SIGNATURE)
        return Module(self.name, entry, kept, self.stack_frames)
