"""Gives each temporary a place: on the stack, or in one arena where dead buffers are reused."""

from dataclasses import dataclass

from compiler.codegen.function import ALIGNMENT
from compiler.codegen.schedule import Buffer, Schedule, Step

_STACK_BUDGET = 1 << 15


@dataclass(frozen=True)
class Assignment:
    schedule: Schedule
    lifetimes: dict[Buffer, tuple[int, int]]  # the first and last step that needs each temporary
    offsets: dict[Buffer, int]  # in the arena; the other temporaries are on the stack
    arena_bytes: int

    def describe(self) -> str:
        lines = [
            f"{b.role} {b.name}: {b.shape}, {b.shape.bytes} bytes"
            for b in self.schedule.arguments + self.schedule.results
        ]
        for b, (first, last) in self.lifetimes.items():
            where = f"arena+{self.offsets[b]}" if b in self.offsets else "stack"
            size = f"{b.shape.bytes} bytes at {where}"
            lines.append(f"temporary {b.name}: {b.shape.text()}, {size}, steps {first}-{last}")
        return "\n".join([*lines, f"arena: {self.arena_bytes} bytes", ""])


def round_up(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _lifetimes(steps: list[Step]) -> dict[Buffer, tuple[int, int]]:
    spans: dict[Buffer, tuple[int, int]] = {}
    time = 0

    def touch(buffers: list[Buffer]) -> None:
        for buffer in (b.home for b in buffers if b.home.role == "temporary"):
            spans[buffer] = spans.get(buffer, (time,))[0], time

    def visit(step: Step) -> None:
        nonlocal time
        time += 1
        began = time
        touch(step.reads + step.writes)
        for block in step.blocks:
            for inner in block:
                visit(inner)
        if step.instruction and step.instruction.opcode == "while":
            # What was there before a loop may be read again in its next iteration.
            used = [b for inner in step.walk() for b in inner.reads + inner.writes]
            touch([b for b in used if spans.get(b.home, (time + 1,))[0] <= began])

    for step in steps:
        visit(step)
    return spans


def assign_buffers(schedule: Schedule, stack_bytes: int) -> Assignment:
    lifetimes, budget = _lifetimes(schedule.steps), _STACK_BUDGET
    offsets: dict[Buffer, int] = {}
    held: list[tuple[int, int, int]] = []  # start, end, and the last step that needs it
    arena = 0
    for buffer, (first, last) in lifetimes.items():
        size = round_up(buffer.shape.bytes)
        if 0 < buffer.shape.bytes <= stack_bytes and size <= budget:
            budget -= size
            continue
        held = sorted(span for span in held if span[2] >= first)
        offset = 0
        for start, end, _ in held:
            if start - offset >= size:
                break
            offset = max(offset, end)
        held.append((offset, offset + size, last))
        offsets[buffer], arena = offset, max(arena, offset + size)
    return Assignment(schedule, lifetimes, offsets, arena)
