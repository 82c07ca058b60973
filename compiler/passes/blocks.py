"""Walks the computations that run as a sequence of kernels, and rebuilds them in a fixed order."""

from collections.abc import Callable
from functools import cache

from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.rewrite import rewrite, with_callees

Change = Callable[[Computation], Computation]


def map_blocks(module: Module, change: Change, change_body: Change | None = None) -> Module:
    """Apply `change` to the entry, and to each loop and branch in it, innermost first.

    Reducers and fusions are left alone: they are emitted in line, and have no loops or buffers.
    A computation that serves as a loop's body gets `change_body` there, if that is given.
    """

    @cache
    def visit(computation: Computation, how: Change = change) -> Computation:
        return how(rewrite(computation, enter))

    def enter(i: Instruction) -> Instruction | None:
        if i.opcode == "while":
            parts = {"condition": visit(i.attrs["condition"])}
            parts["body"] = visit(i.attrs["body"], change_body or change)
            return None if parts == i.attrs else i.with_attrs(**parts)
        return with_callees(i, visit) if i.opcode == "conditional" else None

    return module.with_entry(visit(module.entry))


def replace_in_order(
    computation: Computation, rule: Callable[[Instruction, Instruction], Instruction]
) -> Computation:
    """For rules that rest on an analysis, which know an instruction as it was.

    `rule` sees that, and the same on its new operands. What it adds runs just before its result.
    """
    new: dict[Instruction, Instruction] = {}
    for old in (*computation.parameters, *computation.live):
        if old not in new:
            new[old] = rule(old, old.with_operands(new[operand] for operand in old.operands))
    if all(old is current for old, current in new.items()):
        return computation
    whole = Computation.of(computation.name, new[computation.root], new.values())
    needed = {*whole.live, *whole.parameters}
    return Computation(whole.name, tuple(i for i in whole.instructions if i in needed), whole.root)
