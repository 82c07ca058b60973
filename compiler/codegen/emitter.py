"""Emits a scheduled module as `void entry(ptr arg0, ..., ptr out0, ..., ptr arena)`.

A profiled build takes two more pointers: to its counters, and to a function that tells the time.
"""

from collections.abc import Callable, Mapping, Sequence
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
    counters: tuple[str, ...] = ()  # what each counter of a profiled build times


class _Profile:
    """Adds the time that a piece of code takes to a 64-bit counter of its own."""

    def __init__(self, steps: int) -> None:
        self.counters, self.clock = Pointer("%counters", 8 * (steps + 1), 8), Pointer("%clock", 0)
        self.labels: list[str] = []

    def time(self, f: Function, label: str, emit_code: Callable[[], object]) -> None:
        number, now = (
            constant("i64", len(self.labels)),
            partial(f.emit, "i64", f"call i64 {self.clock.ref}()"),
        )
        self.labels.append(label)
        began = now()
        emit_code()
        elapsed, counter = f.binary("sub", now(), began), f.address(self.counters, "i64", 8, number)
        f.store(f.binary("add", f.load("i64", counter, 8), elapsed), counter, 8)


class _Writer:
    """Writes steps into one function."""

    def __init__(
        self, function: Function, pointers: Mapping[Buffer, Pointer], profile: _Profile | None = None
    ) -> None:
        self.f, self.loops, self.pointers = function, Loops(function), pointers
        self.profile = profile

    def _stored(self, buffer: Buffer) -> Stored:
        return Stored(self.pointers[buffer.home], buffer.home.shape)

    def _source(self, buffer: Buffer) -> Source:
        if buffer.literal is not None:
            return partial(load_constant, self.loops, buffer.literal)
        return partial(self._stored(buffer).load, self.loops)

    def steps(self, steps: Sequence[Step]) -> State:
        for step in steps:
            if step.is_idle:
                continue
            write = self._control if step.blocks else self._call if self.f.style.outline else self._kernel
            if self.profile:
                self.profile.time(self.f, step.describe(), partial(write, step))
            else:
                write(step)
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


def emit(module: Module, style: Style, checked: bool = False, profiled: bool = False) -> Emitted:
    """`module` has been through the pass pipeline, which leaves only ops that can be emitted."""
    plan = schedule(module)
    boundary = plan.arguments + plan.results
    if len(boundary) > limits.BUFFERS:
        raise LimitError(
            f"the program has {len(boundary)} argument and result arrays; the limit is {limits.BUFFERS}"
        )
    steps = [step for outer in plan.steps for step in outer.walk()]
    working = sum(not step.is_idle for step in steps)
    profile = _Profile(working) if profiled else None
    if len(steps) > style.unrolled_kernels:
        style = replace(style, unrolled_kernels=0)
    # In functions of their own, kernels also stay between the readings of the clock.
    if len(steps) > _KERNELS_IN_ONE_FUNCTION or profile:
        style = replace(style, outline=True)
    buffers = assign_buffers(plan, style.stack_bytes)
    pointers = {buffer: Pointer(f"%{buffer.name}", buffer.shape.bytes) for buffer in boundary}
    arena, unit = Pointer("%arena", buffers.arena_bytes), Unit()
    extra = [profile.counters, profile.clock] if profile else []
    f = (CheckedFunction if checked else Function)(unit, style, [*pointers.values(), arena, *extra])
    for buffer in buffers.lifetimes:
        size = buffer.shape.bytes
        if buffer in buffers.offsets:
            address = f.address(arena, "i8", 1, constant("i64", buffers.offsets[buffer]), size)
            pointers[buffer] = Pointer(address, size)
        else:
            pointers[buffer] = Pointer(f.slot(f"[{size} x i8]", 16), size, 16)
    write = partial(_Writer(f, pointers, profile).steps, plan.steps)
    if profile:
        profile.time(f, "[total]", write)
    else:
        write()
    return Emitted(unit.text(f.text()), buffers, tuple(profile.labels) if profile else ())
