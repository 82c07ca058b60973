"""Gives each op that works in place a copy of its own to overwrite."""

from collections.abc import Callable

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.passes.blocks import map_blocks, replace_in_order
from compiler.passes.dataflow import overwritten_operands


def with_targets(i: Instruction, change: Callable[[Instruction], Instruction]) -> Instruction:
    """Apply `change` to each array that `i` overwrites, depth first."""

    def each(x: Instruction) -> Instruction:
        if not x.shape.is_tuple:
            return change(x)
        parts = b.elements(x)
        changed = [each(part) for part in parts]
        return x if changed == parts else b.make("tuple", *changed)

    targets = overwritten_operands(i)
    return i.with_operands([*map(each, targets), *i.operands[len(targets) :]])


def copy_of(x: Instruction) -> Instruction:
    return Instruction("copy", x.shape, (x,), {})


def _insert(computation: Computation) -> Computation:
    return replace_in_order(computation, lambda _, i: with_targets(i, copy_of))


def run(module: Module) -> Module:
    return map_blocks(module, _insert)
