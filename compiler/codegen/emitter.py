"""Emits a scheduled module as `void entry(ptr arg0, ..., ptr out0, ..., ptr arena)`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from compiler.codegen.buffers import Assignment, assign_buffers
from compiler.codegen.checked import CheckedFunction
from compiler.codegen.elements import Elements, Source
from compiler.codegen.function import Function, Pointer, Unit
from compiler.codegen.index import SCALAR, Index
from compiler.codegen.kernels import IN_PLACE, KERNELS, fill
from compiler.codegen.loops import Loops, State
from compiler.codegen.memory import Stored, load_constant
from compiler.codegen.schedule import Buffer, Step, schedule
from compiler.codegen.style import Style
from compiler.codegen.values import Value, constant
from compiler.errors import LimitError
from compiler.hlo import limits
from compiler.hlo.ir import Module

# Several of LLVM's passes take more than linear time in the number of loops in one function.
_KERNELS_IN_ONE_FUNCTION = 24


@dataclass(frozen=True)
class Emitted:
    ir: str  # for no particular target: `toolchain.options.for_target` completes it
    buffers: Assignment


class _Writer:
    """Writes steps into one function."""

    def __init__(self, function: Function, pointers: Mapping[Buffer, Pointer]) -> None:
        self.f, self.loops, self.pointers = function, Loops(function), pointers

    def _stored(self, buffer: Buffer) -> Stored:
        return Stored(self.pointers[buffer.home], buffer.home.shape)

    def _source(self, buffer: Buffer) -> Source:
        if buffer.literal is not None:
            return partial(load_constant, self.loops, buffer.literal)
        return partial(self._stored(buffer).load, self.loops)

    def steps(self, steps: Sequence[Step]) -> State:
        for step in steps:
            if step.blocks:
                self._control(step)
            elif not any(buffer.shape.size for buffer in step.writes) or (
                step.instruction is None and step.reads[0].home is step.writes[0].home
            ):
                continue
            elif self.f.style.outline:
                self._call(step)
            else:
                self._kernel(step)
        return ()

    def _control(self, step: Step) -> None:
        read = partial(self._source(step.reads[0]), SCALAR)
        blocks = [partial(self.steps, block) for block in step.blocks]
        if step.instruction and step.instruction.opcode == "while":

            def test() -> Value:
                blocks[0]()
                return Value(*read())

            self.loops.repeat(test, blocks[1])
        elif (selector := read()).bits == 1:
            self.loops.either(selector, *blocks)
        else:
            self.loops.switch(selector, blocks)

    def _kernel(self, step: Step) -> None:
        outputs, i = [self._stored(buffer) for buffer in step.writes], step.instruction
        with self.f.scope():
            if i is None:
                self._copy(self._source(step.reads[0]), outputs[0])
                return
            reads = zip(i.operands, step.reads, strict=True)
            sources = {
                operand: self._source(buffer)
                for operand, buffer in reads
                if i.opcode not in IN_PLACE or buffer not in step.writes
            }
            KERNELS.get(i.opcode, fill)(Elements(self.loops, sources), i, outputs)

    def _copy(self, source: Source, target: Stored) -> None:
        def visit(index: Index) -> None:
            target.store(self.loops, index, source(index))

        self.loops.each(target.shape.dims, visit, flat=True)

    def _call(self, step: Step) -> None:
        homes = dict.fromkeys(b.home for b in step.reads + step.writes if b.literal is None)
        inside = {b: self.pointers[b]._replace(ref=f"%p{k}") for k, b in enumerate(homes)}
        function = type(self.f)(self.f.unit, self.f.style, list(inside.values()))
        _Writer(function, inside)._kernel(step)
        name = self.f.unit.define("kernel", function.text("internal ", "noinline "))
        arguments = ", ".join(f"ptr {self.pointers[buffer].ref}" for buffer in homes)
        self.f.lines.append(f"  call void {name}({arguments})")


def emit(module: Module, style: Style, checked: bool = False) -> Emitted:
    """`module` has been through the pass pipeline, which leaves only ops that can be emitted."""
    plan = schedule(module)
    boundary = plan.arguments + plan.results
    if len(boundary) > limits.BUFFERS:
        raise LimitError(
            f"the program has {len(boundary)} argument and result arrays; the limit is {limits.BUFFERS}"
        )
    if sum(1 for step in plan.steps for _ in step.walk()) > _KERNELS_IN_ONE_FUNCTION:
        style = replace(style, outline=True)
    buffers = assign_buffers(plan, style.stack_bytes)
    pointers = {buffer: Pointer(f"%{buffer.name}", buffer.shape.bytes) for buffer in boundary}
    arena, unit = Pointer("%arena", buffers.arena_bytes), Unit()
    f = (CheckedFunction if checked else Function)(unit, style, [*pointers.values(), arena])
    for buffer in buffers.lifetimes:
        size = buffer.shape.bytes
        if buffer in buffers.offsets:
            address = f.address(arena, "i8", 1, constant("i64", buffers.offsets[buffer]), size)
            pointers[buffer] = Pointer(address, size)
        else:
            pointers[buffer] = Pointer(f.slot(f"[{size} x i8]", 16), size, 16)
    _Writer(f, pointers).steps(plan.steps)
    return Emitted(unit.text(f.text()), buffers)
