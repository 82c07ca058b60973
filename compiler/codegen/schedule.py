"""Turns a module into a list of steps over buffers, in the order of its instructions.

Tuples vanish. Loops and the ops that work in place overwrite their operands, which the
copy-insertion pass has made safe.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from compiler.codegen.kernels import IN_PLACE
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.control import branches
from compiler.hlo.printer import unique_names
from compiler.hlo.shape import Shape, flatten
from compiler.hlo.types import Array

Role = Literal["argument", "result", "constant", "temporary"]


@dataclass(eq=False)
class Buffer:
    name: str
    shape: Shape
    role: Role = "temporary"
    literal: Array | None = None
    merged_into: "Buffer | None" = None

    @property
    def home(self) -> "Buffer":
        """The buffer that really holds this one's contents."""
        return self if self.merged_into is None else self.merged_into.home


@dataclass
class Step:
    """A kernel, or a copy if it has no instruction, or a loop or a switch if it has blocks."""

    instruction: Instruction | None
    reads: list[Buffer]
    writes: list[Buffer]
    blocks: list[list["Step"]] = field(default_factory=list)  # condition and body, or branches
    name: str = ""  # of the instruction, unique within its computation

    @property
    def is_idle(self) -> bool:
        """Whether it writes no element, or copies a buffer to itself."""
        if self.instruction is None and self.reads[0].home is self.writes[0].home:
            return True
        return not self.blocks and not any(buffer.shape.size for buffer in self.writes)

    def walk(self) -> Iterator["Step"]:
        yield self
        for block in self.blocks:
            for step in block:
                yield from step.walk()

    def describe(self) -> str:
        i, reads = self.instruction, ", ".join(buffer.home.name for buffer in self.reads)
        if i is None:
            return f"{self.writes[0].home.name} = {self.writes[0].shape} copy({reads})"
        text = f"{self.name} = {i.shape} {i.opcode}({reads})"
        if i.opcode == "fusion":
            inside = (x.opcode for x in i.attrs["calls"].live if x.operands and x.opcode != "tuple")
            text += f" of {', '.join(dict.fromkeys(inside))}"
        return text


@dataclass
class Schedule:
    arguments: list[Buffer]
    results: list[Buffer]
    steps: list[Step]

    def describe(self) -> str:
        """Numbered as the lifetimes of buffers are."""
        numbers = itertools.count(1)

        def lines(steps: list[Step], indent: str) -> Iterator[str]:
            for step in steps:
                written = ", ".join(buffer.home.name for buffer in step.writes)
                yield f"{next(numbers):4} {indent}{step.describe()}{f' -> {written}' * bool(written)}\n"
                for k, block in enumerate(step.blocks):
                    loops = step.instruction and step.instruction.opcode == "while"
                    yield f"     {indent}  {('condition', 'body')[k] if loops else f'branch {k}'}:\n"
                    yield from lines(block, f"{indent}    ")

        return "".join(lines(self.steps, ""))


def _copy(source: Buffer, target: Buffer) -> Step:
    return Step(None, [source], [target])


class _Block:
    """The steps of one run of one computation."""

    def __init__(self, computation: Computation, arguments: Sequence[Any]) -> None:
        self.steps: list[Step] = []
        self.made: set[Buffer] = set()
        self.names = unique_names(computation.instructions)
        values = dict(zip(computation.parameters, arguments, strict=True))
        for i in computation.live:
            if i not in values:
                values[i] = self._lower(i, [values[operand] for operand in i.operands])
        self.results: list[Buffer] = flatten(values[computation.root])

    def _new(self, i: Instruction) -> list[Buffer]:
        leaves, name = i.shape.leaves(), self.names[i]
        buffers = [Buffer(f"{name}{{{k}}}" if len(leaves) > 1 else name, s) for k, s in enumerate(leaves)]
        self.made.update(buffers)
        return buffers

    def _lower(self, i: Instruction, operands: list[Any]) -> Any:
        if i.opcode == "tuple":
            return tuple(operands)
        if i.opcode == "get-tuple-element":
            return operands[0][i.attrs["index"]]
        if i.opcode == "opt-barrier":
            return operands[0]
        name = self.names[i]
        if i.opcode == "constant":
            pairs = zip(i.shape.leaves(), flatten(i.attrs["literal"]), strict=True)
            return i.shape.nest(Buffer(name, s, "constant", literal) for s, literal in pairs)
        if i.opcode == "while":
            state = operands[0]
            condition, body = _Block(i.attrs["condition"], [state]), _Block(i.attrs["body"], [state])
            body.deliver(flatten(state))
            self.steps.append(Step(i, condition.results, [], [condition.steps, body.steps], name))
            return state
        if i.opcode in IN_PLACE:
            outputs = operands[: len(i.shape.leaves())]
            scratch = self._new(i) if i.opcode == "sort" else []
            self.steps.append(Step(i, operands, outputs + scratch, name=name))
            return i.shape.nest(iter(outputs))
        outputs = self._new(i)
        if i.opcode == "copy":
            self.steps += map(_copy, flatten(operands[0]), outputs)
        elif i.opcode == "conditional":
            arms = [_Block(c, [x]) for c, x in zip(branches(i), operands[1:], strict=True)]
            self.steps.append(Step(i, operands[:1], [], [arm.deliver(outputs) for arm in arms], name))
        else:
            self.steps.append(Step(i, operands, outputs, name=name))
        return i.shape.nest(iter(outputs))

    def deliver(self, targets: Sequence[Buffer]) -> list[Step]:
        """Have the results end up in `targets`, which in a loop's body are also its inputs."""
        first_write: dict[Buffer, Step] = {}
        written_at: dict[Buffer, int] = {}
        last_use: dict[Buffer, int] = dict.fromkeys(self.results, len(self.steps))
        for time, outer in enumerate(self.steps):
            for step in outer.walk():
                for buffer in step.reads + step.writes:
                    last_use[buffer.home] = max(last_use.get(buffer.home, -1), time)
                for buffer in step.writes:
                    first_write.setdefault(buffer.home, outer)
                    written_at.setdefault(buffer.home, time)
        saves, copies, wanted = [], [], set(targets)
        for result, target in zip(self.results, targets, strict=True):
            if result is target:
                continue
            if result in self.made and result in written_at:
                time, used = written_at[result], last_use.get(target, -1)
                # A copy of the target, made when the target is last needed, can be the target.
                if used < time or (used == time and first_write[result].instruction is None):
                    self.made.remove(result)
                    result.merged_into = target
                    continue
            if result in wanted:  # another copy may overwrite it first
                saves.append(_copy(result, Buffer(f"{result.name}.saved", result.shape)))
                result = saves[-1].writes[0]
            copies.append(_copy(result, target))
        self.steps += saves + copies
        return self.steps


def schedule(module: Module) -> Schedule:
    """Arguments and results are row-major, whatever layouts the module gives them."""

    def boundary(prefix: str, role: Role, shapes: list[Shape]) -> list[Buffer]:
        return [Buffer(f"{prefix}{k}", Shape(s.type, s.dims), role) for k, s in enumerate(shapes)]

    arguments = boundary("arg", "argument", module.argument_shapes)
    results = boundary("out", "result", module.result_shapes)
    leaves = iter(arguments)
    block = _Block(module.entry, [p.shape.nest(leaves) for p in module.entry.parameters])
    return Schedule(arguments, results, block.deliver(results))
